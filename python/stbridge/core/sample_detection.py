"""Detects the column that names sections which are separate in space."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .limits import MAX_SAMPLES
from .sample_overlap import check_no_overlap, is_sample_column
from .sampling import subsample_evenly
from .thread_pool import get_thread_count
from .validation import InputError

_MIN_MEDIAN_SPOTS = 10
_MAX_QUERY_SPOTS = 100_000
_NEIGHBOR_COUNT = 4
# A group of n spots that is cut from continuous tissue has about sqrt(n) or more border spots.
_MAX_BORDER_RATIO = 0.25


def find_sample_column(coords: np.ndarray, obs: pd.DataFrame) -> str | None:
    """The section-named column with the most groups, among those whose groups are separate.

    Returns `None` if sections overlap, so that `check_no_overlap` reports them.
    """
    candidates = {}
    for name, column in obs.items():
        if is_sample_column(name):
            codes = pd.factorize(column)[0]
            sizes = np.bincount(codes[codes >= 0])
            if 2 <= len(sizes) <= MAX_SAMPLES and np.median(sizes) >= _MIN_MEDIAN_SPOTS:
                candidates[str(name)] = codes
    if not candidates:
        return None
    tree = KDTree(coords, balanced_tree=False)
    # The tree's order is spatial, so the query spots cover every border evenly.
    query_indices = subsample_evenly(tree.indices, _MAX_QUERY_SPOTS)
    neighbors = tree.query(coords[query_indices], _NEIGHBOR_COUNT + 1, workers=get_thread_count())[
        1
    ]
    separate = [
        name
        for name, codes in candidates.items()
        if _is_spatially_separate(codes, query_indices, neighbors)
    ]
    if not separate:
        return None
    try:
        check_no_overlap(coords, obs)
    except InputError:
        return None
    # A column without missing values is preferred.
    return max(separate, key=lambda name: (candidates[name].min(), candidates[name].max()))


def _is_spatially_separate(
    codes: np.ndarray, query_indices: np.ndarray, neighbors: np.ndarray
) -> bool:
    """Whether too few spots have a neighbor in another group for the groups to share borders."""
    is_border = (codes[neighbors] != codes[query_indices, None]).any(axis=1)
    border_count = len(codes) * np.mean(is_border & (codes[query_indices] >= 0))
    sizes = np.sort(np.bincount(codes[codes >= 0]))
    # The largest group may enclose the others, so its border does not grow with its size.
    return bool(border_count <= _MAX_BORDER_RATIO * np.sqrt(sizes[:-1]).sum())
