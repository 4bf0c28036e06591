"""Multiple-testing correction in which a pair and its reverse are one test."""

import numpy as np

from ...stats.multiple_testing import adjust_pvalues


def find_first_listings(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same two non-negative codes, in either order."""
    smaller, larger = np.minimum(left, right), np.maximum(left, right)
    keys = smaller.astype(np.int64) * (larger.max() + 1) + larger
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[inverse]


def adjust_distinct_pvalues(pvalues: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """Each row's q-value among the distinct tests, which are the rows in `first_rows`."""
    distinct, inverse = np.unique(first_rows, return_inverse=True)
    return adjust_pvalues(pvalues[distinct])[inverse]
