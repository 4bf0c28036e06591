"""Sums over the discs around the points of an integer lattice."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import sparse

_CHUNK_ENTRIES = 2**17
_MAX_KEYS_PER_POINT = 32  # up to this, a lookup table is faster than a binary search


def sum_discs(lattice: np.ndarray, values: np.ndarray, radius: float) -> np.ndarray:
    """For each point of `lattice`, the sum of the rows of `values` within `radius`, with its own.

    A disc is a few intervals along the first axis, and an interval's sum is a difference of two
    cumulative sums. So the cost does not depend on the number of points in a disc.
    """
    reach = int(radius)
    keys, strides = _encode_points(lattice, reach)
    offsets = np.array(list(product(range(-reach, reach + 1), repeat=len(strides) - 1)), np.int64)
    squared_widths = radius**2 - np.square(offsets).sum(axis=1)
    centers = offsets[squared_widths >= 0] @ strides[1:]
    half_widths = np.sqrt(squared_widths[squared_widths >= 0]).astype(np.int64)
    bounds = np.column_stack([centers + half_widths + 1, centers - half_widths]).reshape(-1, 1)

    nodes = np.sort(keys)
    nodes = nodes[np.diff(nodes, prepend=-1) > 0]
    count_below = _make_rank_function(nodes, len(keys))
    node_indices = count_below(keys)
    pooling = sparse.csc_array((np.ones(len(keys)), node_indices + 1, np.arange(len(keys) + 1)))
    cumulative = pooling @ values  # row 0 is empty
    np.cumsum(cumulative, axis=0, out=cumulative)
    sums = np.empty((len(nodes), values.shape[1]))
    step = max(_CHUNK_ENTRIES // len(bounds), 1)
    signs = np.tile([1.0, -1.0], step * len(centers))
    for start in range(0, len(nodes), step):
        columns = count_below(nodes[start : start + step] + bounds).T.ravel()
        indptr = np.arange(0, len(columns) + 1, len(bounds), dtype=columns.dtype)
        shape = (len(indptr) - 1, len(cumulative))
        differences = sparse.csr_array((signs[: len(columns)], columns, indptr), shape)
        sums[start : start + step] = differences @ cumulative
    return sums.take(node_indices, axis=0)


def _make_rank_function(nodes: np.ndarray, point_count: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function that counts, for each key, the sorted and distinct `nodes` below it."""
    if nodes[-1] > _MAX_KEYS_PER_POINT * point_count:
        return nodes.searchsorted
    lengths = np.diff(nodes, prepend=-1, append=nodes[-1] + 1)
    ranks = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return lambda keys: ranks.take(keys, mode="clip")


def _encode_points(lattice: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """An integer key for each point, and the stride of each axis. The first stride is 1.

    Gaps wider than `reach` are shortened, so that distant points do not overflow the keys.
    """
    keys, strides = np.zeros(len(lattice), np.int64), np.ones(lattice.shape[1] + 1, np.int64)
    for axis, coordinates in enumerate(lattice.T):
        unique, indices = np.unique(coordinates, return_inverse=True)
        positions = np.r_[0, np.cumsum(np.minimum(np.diff(unique), reach + 1))].astype(np.int64)
        keys += strides[axis] * positions.take(indices)
        strides[axis + 1] = strides[axis] * (positions[-1] + reach + 1)
    return keys, strides[:-1]
