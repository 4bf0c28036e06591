"""Spatially variable genes of an AnnData."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, overload

from anndata import AnnData

from ..analyses.svgs import analysis
from ..analyses.svgs.parameters import KernelName, SvgTest
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset, write_result
from .path_input import open_input


@overload
def find_svgs(
    adata: AnnData,
    *,
    covariates: str | Sequence[str] | None = ...,
    test: SvgTest = ...,
    kernel: KernelName | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str = ...,
    allow_fractional: bool = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    scheduler: object = ...,
    copy: Literal[False] = ...,
) -> None: ...
@overload
def find_svgs(
    adata: AnnData,
    *,
    covariates: str | Sequence[str] | None = ...,
    test: SvgTest = ...,
    kernel: KernelName | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str = ...,
    allow_fractional: bool = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    scheduler: object = ...,
    copy: Literal[True],
) -> AnnData: ...
@overload
def find_svgs(
    adata: str | PathLike[str],
    *,
    covariates: str | Sequence[str] | None = ...,
    test: SvgTest = ...,
    kernel: KernelName | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str = ...,
    allow_fractional: bool = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    scheduler: object = ...,
    copy: bool = ...,
) -> AnnData: ...
@overload
def find_svgs(
    adata: AnnData | str | PathLike[str],
    *,
    covariates: str | Sequence[str] | None = ...,
    test: SvgTest = ...,
    kernel: KernelName | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    spatial_key: str = ...,
    allow_fractional: bool = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    scheduler: object = ...,
    copy: bool = ...,
) -> AnnData | None: ...
def find_svgs(
    adata: AnnData | str | PathLike[str],
    *,
    covariates: str | Sequence[str] | None = None,
    test: SvgTest = "adjusted",
    kernel: KernelName | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str = "spatial",
    allow_fractional: bool = False,
    mask_var: GeneMask = None,
    key_added: str = "svg",
    scheduler: object = None,
    copy: bool = False,
) -> AnnData | None:
    """Find genes that vary in space by more than sequencing depth or uneven capture explains.

    Each gene gets a score test for a Gaussian-process component in its depth-adjusted counts, at
    scales from neighboring spots to the whole tissue. The test is deterministic.

    Parameters
    ----------
    adata
        Raw counts, with coordinates in ``obsm[spatial_key]``. Given a path, the annotated
        AnnData is returned, with the counts of an .h5ad file or Zarr store left on disk.
    covariates
        Columns of ``obs``, numeric or categorical, whose effect is removed first. With a column of
        cell types or domains, the test asks for patterns within them. A table of fractions in
        ``obsm``, such as ``"cell_fractions"``, may be named too.
    test
        ``"adjusted"`` is the depth-adjusted score test. ``"published"`` reproduces the VISGP paper
        and needs the ``models`` extra. It ignores depth, and so reports genes that have no pattern.
    kernel
        The kernel of `VISGP`: ``"rbf"``, ``"matern"`` or ``"sum"``. It is valid only with
        ``test="published"``, where it defaults to ``"rbf"``.
    sample_key
        The column of ``obs`` that names each spot's section. Sections are adjusted separately, so
        differences between them have no effect, and their scores are summed into one p-value.
    layer
        The layer that holds the counts, if ``X`` does not.
    spatial_key
        The entry of ``obsm`` that holds the coordinates, in one to three dimensions.
    allow_fractional
        Accept counts that are not integers, as decontamination tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.
    key_added
        The prefix of the columns written, and the key in ``uns``.
    scheduler
        A Dask ``Client``, or the address of its scheduler, whose workers share the work.
    copy
        Return an annotated copy instead of writing into `adata`.

    Returns
    -------
    anndata.AnnData or None
        ``None`` if `adata` was annotated in place, and otherwise the annotated AnnData. Genes that
        are constant or detected in under two spots get NaN statistics.

        ``var["svg_pvalue"]``, ``var["svg_qvalue"]``
            The p-value over all scales, and its Benjamini-Hochberg adjustment.
        ``var["svg_effect"]``
            A lower confidence bound, from 0 to 1, on the fraction of the gene's depth-normalized
            variance that neighboring spots share. Rank significant genes by it.
        ``var["svg_length_scale"]``
            The length scale of an RBF kernel, as in `VISGP`, in the unit of the coordinates.
        ``var["svg_mean_count"]``, ``var["svg_fraction_detected"]``
            The gene's mean count, and the fraction of spots that have it, over the spots with
            counts.
        ``var["svg_untested_reason"]``
            Why a gene has no p-value: ``"no_counts"``, ``"few_spots"``, ``"constant"`` or, in the
            published test, ``"low_counts"``.
        ``uns["svg"]``
            The options and version, ``n_tested``, ``n_called`` (at a q-value under ``fdr``),
            ``n_spots`` (those with counts), ``n_sections``, ``scales``, and the counts
            ``n_untested``, ``untested_reasons``, ``n_empty_spots`` and ``n_unlabeled_spots``.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> stbridge.find_svgs(adata)
    >>> significant = adata.var.query("svg_qvalue < 0.05")
    >>> len(significant.nlargest(5, "svg_effect"))
    5
    """
    opened = open_input(adata)
    dataset = to_dataset(
        opened,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=not copy,
    )
    result = analysis.find_svgs(
        dataset,
        covariates=covariates,
        test=test,
        kernel=kernel,
        key_added=key_added,
        scheduler=scheduler,
    )
    annotated_copy = write_result(opened, dataset, result, copy)
    return annotated_copy if copy or isinstance(adata, AnnData) else opened
