"""Spatial patterns of the genes in an AnnData."""

from collections.abc import Sequence
from typing import Literal, overload

from anndata import AnnData

from ..analyses.patterns import analysis as patterns
from ..analyses.patterns.parameters import PatternParameters
from ..analyses.svgs import analysis as svgs
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_recorded_dataset, write_result


@overload
def find_patterns(
    adata: AnnData,
    n_patterns: int | None = ...,
    *,
    genes: str | Sequence[str] | None = ...,
    covariates: str | Sequence[str] | None = ...,
    svg_key: str = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    copy: Literal[False] = ...,
) -> None: ...
@overload
def find_patterns(
    adata: AnnData,
    n_patterns: int | None = ...,
    *,
    genes: str | Sequence[str] | None = ...,
    covariates: str | Sequence[str] | None = ...,
    svg_key: str = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    copy: Literal[True],
) -> AnnData: ...
@overload
def find_patterns(
    adata: AnnData,
    n_patterns: int | None = ...,
    *,
    genes: str | Sequence[str] | None = ...,
    covariates: str | Sequence[str] | None = ...,
    svg_key: str = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    copy: bool,
) -> AnnData | None: ...
def find_patterns(
    adata: AnnData,
    n_patterns: int | None = None,
    *,
    genes: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    svg_key: str = "svg",
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    key_added: str = "pattern",
    copy: bool = False,
) -> AnnData | None:
    """Cluster the spatially variable genes by spatial pattern, adjusted for sequencing depth.

    Parameters
    ----------
    adata
        Raw counts with coordinates. `find_svgs` is run first if its result is absent.
    n_patterns
        The number of patterns, up to 50. By default the number is chosen from the data.
    genes
        Names, symbols or ids of the genes to group, in place of the variable ones.
    covariates
        Columns of ``obs`` whose effect is removed first. Without `genes`, the default is those
        that `find_svgs` was given.
    svg_key
        The `key_added` that `find_svgs` was given.
    sample_key, layer, spatial_key, allow_fractional
        As in `find_svgs`. The defaults are the values recorded with `svg_key`.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.
    key_added
        The prefix of the names written, and the key in ``uns``.
    copy
        Return an annotated copy instead of writing into `adata`.

    Returns
    -------
    anndata.AnnData or None
        The annotated copy if `copy` is true, and otherwise ``None``.

        ``var["pattern"]``
            ``"1"``, ``"2"`` and so on from the largest, and missing for the other genes.
        ``var["pattern_correlation"]``
            The correlation of the gene's spatial component with its pattern.
        ``var["pattern_moran"]``
            Moran's I of the depth-adjusted counts, for every gene that varies.
        ``obsm["X_pattern"]``
            One column per pattern: its value at each spot, in standard deviations. Spots without
            counts have NaN.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> stbridge.find_patterns(adata, n_patterns=3)
    >>> adata.obsm["X_pattern"].shape
    (600, 3)
    """
    dataset = to_recorded_dataset(
        adata,
        svg_key,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=not copy,
    )
    PatternParameters(n_patterns=n_patterns)  # validate before the genes are tested
    svg_result = None
    if genes is None and svg_key == "svg" and "svg_qvalue" not in dataset.var:
        svg_result = svgs.find_svgs(dataset, covariates=covariates)
        dataset.var = dataset.var.assign(**svg_result.var)
    result = patterns.find_patterns(
        dataset,
        n_patterns,
        genes=genes,
        covariates=covariates,
        svg_key=svg_key,
        key_added=key_added,
    )
    annotated_copy = write_result(adata, dataset, result, copy)
    if svg_result:
        write_result(
            adata if annotated_copy is None else annotated_copy, dataset, svg_result, copy=False
        )
    return annotated_copy
