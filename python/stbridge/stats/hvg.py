"""Highly variable genes by the Seurat v3 rule, from raw counts."""

import numpy as np
from scipy import sparse

from ..core.counts import Counts, column_sums

_LOESS_SPAN = 0.3
_N_QUANTILE_KNOTS = 100


def select_highly_variable_genes(
    counts: Counts, n_genes: int, gene_mask: np.ndarray | None = None
) -> np.ndarray:
    """Return the sorted indices of the genes whose variance most exceeds the mean-variance trend.

    `gene_mask` is a mask of the candidate genes. Constant genes are never selected.
    """
    n_spots = counts.shape[0]
    mean = counts.totals.gene_counts / n_spots
    sum_of_squares = counts.sum(
        lambda block, _: column_sums(block, block.data.astype(np.float64) ** 2)
    )
    variance = (sum_of_squares - n_spots * mean**2) / (n_spots - 1)
    is_variable = variance > 1e-9 * mean**2
    genes = np.flatnonzero(is_variable if gene_mask is None else is_variable & gene_mask)
    if len(genes) <= n_genes:
        return genes
    expected_variance = np.ones(len(mean))
    expected_variance[genes] = 10 ** _fit_loess(np.log10(mean[genes]), np.log10(variance[genes]))
    clip_values = mean + np.sqrt(expected_variance * n_spots)

    def sum_squared_deviations(block: sparse.csr_array, _: slice) -> np.ndarray:
        clipped = np.minimum(block.data, clip_values[block.indices])
        return column_sums(block, clipped * (clipped - 2 * mean[block.indices]))

    score = (counts.sum(sum_squared_deviations) + n_spots * mean**2) / expected_variance
    return genes[select_top_scores(score[genes], n_genes)]


def select_top_scores(scores: np.ndarray, n_top: int) -> np.ndarray:
    """Return a mask of the `n_top` highest scores.

    All ties at the threshold are included, so that the result does not depend on input order.
    """
    threshold = np.partition(scores, -n_top)[-n_top]
    return scores >= threshold - 1e-6 * abs(threshold)


def _fit_loess(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit LOESS: local quadratic regression with tricube weights, interpolated between knots."""
    knots = np.union1d(
        np.quantile(x, np.linspace(0, 1, _N_QUANTILE_KNOTS)), np.linspace(x.min(), x.max(), 30)
    )
    fitted = []
    for knot in knots:
        offset = x - knot
        bandwidth = np.quantile(np.abs(offset), _LOESS_SPAN) + 1e-9
        in_window = np.abs(offset) < bandwidth
        weight = (1 - np.abs(offset[in_window] / bandwidth) ** 3) ** 1.5
        design = np.vander(offset[in_window], 3) * weight[:, None]
        fitted.append(np.linalg.lstsq(design, y[in_window] * weight, rcond=None)[0][-1])
    return np.interp(x, knots, fitted)
