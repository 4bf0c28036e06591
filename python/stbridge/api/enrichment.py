"""Gene-set over-representation analysis."""

from collections.abc import Iterable, Mapping
from os import PathLike

import pandas as pd
from anndata import AnnData

from ..analyses.enrichment.analysis import compute_enrichment
from ..io.anndata_adapter import to_dataset


def enrich(
    genes: AnnData | pd.DataFrame | Iterable[str] | Mapping[str, Iterable[str]],
    gene_sets: str | PathLike[str] | Mapping[str, Iterable[str]],
    background: Iterable[str] | None = None,
    *,
    min_size: int = 5,
    max_size: int = 500,
    svg_key: str | None = None,
    pattern_key: str | None = None,
) -> pd.DataFrame:
    """Test gene sets for over-representation, by the hypergeometric distribution.

    For an AnnData, a set's expected overlap is adjusted for its genes' expression levels.

    Parameters
    ----------
    genes
        Gene names, or several lists of them by name. An AnnData stands for its variable genes and
        each of its patterns, and a table from `find_interactions` for the genes of significant
        pairs.
    gene_sets
        The path of a GMT file, or gene names by set.
    background
        The genes that were tested. An AnnData or a table of pairs defines the background itself.
    min_size, max_size
        A set is tested if it has this many genes in the background.
    svg_key, pattern_key
        With an AnnData, the `key_added` of `find_svgs` and of `find_patterns`. By default, the
        results stored under ``"svg"`` and, if present, ``"pattern"``.

    Returns
    -------
    pandas.DataFrame
        A row for each ``group`` of genes and each set (``term``, ``description``) that it overlaps,
        by ``pvalue``: ``overlap``, ``set_size``, ``group_size``, ``background_size``,
        ``fold_enrichment``, ``qvalue`` (Benjamini-Hochberg, over all sets for that group) and the
        shared ``genes``. ``attrs`` counts the sets and members that were excluded.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> genes = list(adata.var_names)
    >>> gene_sets = {"first": genes[:10], "second": genes[10:30]}
    >>> table = stbridge.enrich(genes[:12], gene_sets, background=genes)
    >>> table[["term", "overlap", "set_size"]].values.tolist()
    [['first', 10, 10], ['second', 2, 20]]
    """
    return compute_enrichment(
        to_dataset(genes, detect_samples=False) if isinstance(genes, AnnData) else None,
        genes=genes,
        gene_sets=gene_sets,
        background=background,
        min_size=min_size,
        max_size=max_size,
        svg_key=svg_key,
        pattern_key=pattern_key,
    )
