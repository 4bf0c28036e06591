"""Gene-set scores of the spots in an AnnData."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Literal, overload

from anndata import AnnData

from ..analyses.enrichment import scores
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_recorded_dataset, write_result


@overload
def score_gene_sets(
    adata: AnnData,
    gene_sets: str | PathLike[str] | Mapping[str, Iterable[str]],
    *,
    min_size: int = ...,
    layer: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    copy: Literal[False] = ...,
) -> None: ...
@overload
def score_gene_sets(
    adata: AnnData,
    gene_sets: str | PathLike[str] | Mapping[str, Iterable[str]],
    *,
    min_size: int = ...,
    layer: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    copy: Literal[True],
) -> AnnData: ...
def score_gene_sets(
    adata: AnnData,
    gene_sets: str | PathLike[str] | Mapping[str, Iterable[str]],
    *,
    min_size: int = 1,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    key_added: str = "gene_set_scores",
    copy: bool = False,
) -> AnnData | None:
    """Score each spot for each gene set, so that the expected score does not depend on depth.

    A score is the mean, over the set's genes, of the z-score of count / depth.

    Parameters
    ----------
    adata
        Raw counts. No coordinates are needed.
    gene_sets
        The path of a GMT file, or gene names by set.
    min_size
        A set is scored if at least this many of its genes are in the data and vary.
    layer
        The layer with the counts, or ``"X"``.
    allow_fractional
        Accept counts that are not integers, as decontamination and segmentation tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward depth.
    key_added
        The name of the result in ``obsm`` and ``uns``.
    copy
        Return an annotated copy, and leave `adata` unchanged.

    Returns
    -------
    AnnData or None
        The copy, if `copy` is set. These entries are written:

        ``obsm[key_added]``
            A data frame of spots by sets. Scores are missing for a spot without counts.
        ``uns[key_added]``
            The options, the number of genes used for each set (``set_sizes``), and the numbers of
            sets, genes and spots that were excluded.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> genes = list(adata.var_names)
    >>> stbridge.score_gene_sets(adata, {"first": genes[:10], "second": genes[10:30]})
    >>> list(adata.obsm["gene_set_scores"].columns)
    ['first', 'second']
    """
    dataset = to_recorded_dataset(
        adata,
        key_added,
        layer=layer,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=not copy,
    )
    result = scores.score_gene_sets(dataset, gene_sets, min_size=min_size, key_added=key_added)
    return write_result(adata, dataset, result, copy)
