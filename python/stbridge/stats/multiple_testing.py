"""Control of the false discovery rate."""

import numpy as np

FDR = 0.05
"""The false discovery rate at which genes, markers, pairs and gene sets are called."""


def adjust_pvalues(pvalues: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values. A NaN stays NaN, and is not counted as a test."""
    # SciPy has this function, but importing scipy.stats is slow.
    pvalues = np.asarray(pvalues, dtype=np.float64)
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]  # NaN sorts last
    scaled = np.clip(pvalues[order], 0, 1) * (len(order) / np.arange(1, len(order) + 1))
    qvalues = np.full(len(pvalues), np.nan)
    qvalues[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return qvalues
