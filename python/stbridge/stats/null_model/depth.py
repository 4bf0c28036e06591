"""A sequencing depth estimate that is robust to spatially variable genes."""

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry
from .sample_counts import SampleCounts

_ITERATIONS = 3
_STANDARD_ERRORS = 3


def compute_stable_depth(counts: SampleCounts, pools: np.ndarray) -> np.ndarray:
    """Sum each spot's counts over the half of the genes that vary least between `pools` of spots.

    Total counts rise wherever highly expressed genes do, so that every constant gene would appear
    to fall there.
    """
    shape = (pools.max() + 1, counts.counts.shape[1])

    def sum_pools(block: sparse.csr_array, indices: np.ndarray) -> np.ndarray:
        entry_coords = (
            repeat_per_entry(block, pools[indices].astype(block.indices.dtype)),
            block.indices,
        )
        return sparse.coo_array((block.data.astype(np.float64), entry_coords), shape).toarray()

    stable = _select_stable_genes(np.asarray(sum(counts.map(sum_pools)))).astype(np.float32)
    # The pseudocount keeps the depth positive for a spot that has counts in other genes only.
    return counts.compute_weighted_totals(stable) + 0.5


def _select_stable_genes(pooled: np.ndarray) -> np.ndarray:
    """Mask the half of the genes that vary least, and those not significantly more variable.

    `pooled` is pools by genes. Including the second kind reduces the noise in depth, which would
    look like a weak spatial pattern.
    """
    totals = pooled.sum(axis=0)
    stable = detected = totals > 0
    # Capped at the median, so that a few highly expressed genes with a common pattern do not
    # determine the expected profile.
    gene_weights = np.minimum(totals, np.median(totals[detected]))
    totals = np.where(detected, totals, 1)
    fractions = pooled / totals
    squares = np.einsum("pg,pg->g", fractions, fractions)
    for _ in range(_ITERATIONS):
        expected = fractions @ (gene_weights * stable) / (gene_weights @ stable)
        # Squared Euclidean distance: Pearson's chi-square would penalize any count in a small pool,
        # and drive that pool's depth to zero.
        distance = squares - 2 * expected @ fractions + expected @ expected
        poisson_distance = (1 - expected @ expected) / totals
        excess = distance - poisson_distance
        median_excess = max(np.median(excess[detected]), 0)
        stable = detected & (excess <= median_excess + 1e-12)
    standard_error = np.sqrt(2 * expected @ expected) * (median_excess + poisson_distance)
    return detected & (excess <= median_excess + _STANDARD_ERRORS * standard_error + 1e-12)
