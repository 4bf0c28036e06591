"""Subsamples of spots that depend neither on a seed nor on the order of the input."""

import numpy as np
from scipy import sparse

_TIE_BREAKING_STEPS = 4  # on a lattice with a few counts a bin, nearby sums are often equal


def compute_canonical_order(
    values: np.ndarray, average: sparse.csr_array, coords: np.ndarray | None = None
) -> np.ndarray:
    """Sort spots by `values`, breaking ties by the values around them, near ones first.

    Spots that also share all their neighbours go by their distance from the centroid of those.
    """
    neighbor_means = average @ values.astype(np.float64)
    smoothed = average @ neighbor_means
    keys = [(neighbor_means + smoothed).astype(np.float32), values]
    order = np.lexsort(keys)
    same = np.flatnonzero((np.diff(keys[0][order]) == 0) & (np.diff(values[order]) == 0))
    if not len(same):
        return order
    tied_indices = np.union1d(same, same + 1)
    tied = order[tied_indices]
    keys = [key[tied] for key in keys]
    for _ in range(_TIE_BREAKING_STEPS):
        smoothed = average @ smoothed
        keys.insert(0, smoothed[tied].astype(np.float32))
    if coords is not None:
        weights = average[tied].astype(np.float64)
        offsets = coords[tied] - (weights @ coords) / weights.sum(axis=1)[:, None]
        keys.insert(0, np.linalg.norm(offsets, axis=1))
    order[tied_indices] = tied[np.lexsort(keys)]
    return order


def subsample_evenly(order: np.ndarray, max_size: int) -> np.ndarray:
    """At most `max_size` entries, at equal steps along `order`."""
    size = min(max_size, len(order))
    return order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]
