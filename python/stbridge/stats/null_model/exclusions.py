"""Counts of the spots and genes that a gene statistic excludes, for the result's record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset

UNTESTED_REASONS = {
    "no_counts": "without counts",
    "few_spots": "detected in under two spots of each section",
    "low_counts": "with too few counts for the published test",
    "constant": "constant, given depth and covariates",
}
"""The description of each reason for which a gene has no p-value."""


def count_incomplete_spots(dataset: SpatialDataset, covariates: Sequence[str]) -> dict[str, int]:
    """The numbers of spots without counts, and of other spots that lack a covariate's label."""
    has_counts = dataset.counts.totals.spot_counts > 0
    is_unlabeled = np.zeros(dataset.n_spots, bool)
    for name in covariates:
        is_table = dataset.is_table_key(name)
        table = dataset.get_fractions("covariates", name) if is_table else dataset.obs[[name]]
        is_unlabeled |= table.isna().to_numpy(bool).any(axis=1)
    return {
        "n_empty_spots": int((~has_counts).sum()),
        "n_unlabeled_spots": int((is_unlabeled & has_counts).sum()),
    }


def find_untested_reasons(
    dataset: SpatialDataset,
    is_untested: np.ndarray,
    spots: np.ndarray | None = None,
    min_counts: float = 0,
) -> pd.Categorical:
    """Each gene's key in `UNTESTED_REASONS`, which is missing unless it `is_untested`.

    The test used the mask `spots`, by default all, and required `min_counts` of a gene in them.
    """
    totals = dataset.counts.totals
    gene_counts, max_detected = totals.gene_counts.copy(), totals.gene_spots.copy()
    if len(genes := np.flatnonzero(is_untested & (totals.gene_spots > 1))):
        entries = dataset.counts.get_columns(genes).tocoo()
        is_used = (entries.data > 0) & (True if spots is None else spots[entries.row])
        columns, samples = entries.col[is_used], dataset.samples.codes[entries.row[is_used]]
        gene_counts[genes] = np.bincount(columns, entries.data[is_used], len(genes))
        groups, n_detected = np.unique([columns, samples], axis=1, return_counts=True)
        max_detected[genes] = 0
        np.maximum.at(max_detected, genes[groups[0]], n_detected)
    reasons = np.select(
        [~is_untested, totals.gene_counts == 0, gene_counts < min_counts, max_detected < 2],
        ["", "no_counts", "low_counts", "few_spots"],
        "constant",
    )
    categories = pd.Index(list(UNTESTED_REASONS))
    return pd.Categorical.from_codes(categories.get_indexer(reasons), categories)


def count_untested_genes(reasons: pd.Categorical) -> dict[str, int | dict[str, int]]:
    """The number of untested genes, in total and by reason."""
    counts = {str(reason): int(count) for reason, count in reasons.value_counts().items()}
    return {"n_untested": sum(counts.values()), "untested_reasons": counts}
