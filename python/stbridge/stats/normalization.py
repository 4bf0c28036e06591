"""Depth normalization of count blocks."""

import numpy as np
from scipy import sparse

from ..core.counts import repeat_per_entry, replace_values


def compute_depth_factors(depth: np.ndarray, target: float | None = None) -> np.ndarray:
    """Return factors that scale `depth` to `target` (default: the median); 0 for empty spots."""
    has_counts = depth > 0
    factors = np.zeros(len(depth), np.float32)
    factors[has_counts] = (target or np.median(depth[has_counts])) / depth[has_counts]
    return factors


def log_normalize(block: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Return log(1 + count * factor), with one of `factors` per row of `block`."""
    values = repeat_per_entry(block, factors)
    values *= block.data
    values += 1  # NumPy vectorizes `log` on more processors than `log1p`
    return replace_values(block, np.log(values, out=values))
