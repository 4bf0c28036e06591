"""The signed distance of spots to the boundary of a group."""

import numpy as np
from scipy.spatial import KDTree

from ...core.neighbors import N_NEIGHBORS, get_group_indices
from ...core.thread_pool import get_thread_count

_LATTICE_TOLERANCE = 1.05  # allows for spot coordinates that were rounded to pixels
_TIE_TOLERANCE = 1e-6  # relative; exceeds the rounding error of a rotation


def compute_signed_distances(
    coords: np.ndarray, samples: np.ndarray, is_member: np.ndarray, is_labeled: np.ndarray
) -> np.ndarray:
    """The distance to the nearest labeled spot on the other side; negative inside, even if zero.

    An unlabeled spot is on the side of its nearest labeled spot, and outside in a tie. A section
    without a boundary has NaN.
    """
    distances = np.full(len(coords), np.nan)
    for spots in get_group_indices(samples):
        inside, outside = is_member[spots], is_labeled[spots] & ~is_member[spots]
        if inside.any() and outside.any():
            to_inside = _compute_nearest_distances(coords[spots], inside)
            to_outside = _compute_nearest_distances(coords[spots], outside)
            is_inside = inside | (to_inside < (1 - _TIE_TOLERANCE) * to_outside)
            distances[spots] = np.where(is_inside, -to_outside, to_inside)
    return distances


def estimate_contact_distance(
    coords: np.ndarray, samples: np.ndarray, distances: np.ndarray
) -> float:
    """The median distance to the sixth-nearest spot, in the sections that have `distances`.

    On a lattice, it includes exactly the adjacent spots.
    """
    radii = []
    for spots in get_group_indices(samples):
        if not np.isnan(distances[spots[0]]):
            tree, rank = (
                KDTree(coords[spots], balanced_tree=False),
                min(N_NEIGHBORS + 1, len(spots)),
            )
            radii.append(tree.query(tree.data[tree.indices], [rank], workers=get_thread_count())[0])
    return _LATTICE_TOLERANCE * float(np.median(np.concatenate(radii)))


def flag_spots_in_range(
    distances: np.ndarray, min_distance: float, max_distance: float | None
) -> np.ndarray:
    """Whether the absolute distance is within the limits, which are inclusive."""
    upper_limit = np.inf if max_distance is None else max_distance * (1 + _TIE_TOLERANCE)
    magnitudes = np.abs(distances)
    return np.asarray(
        (magnitudes >= min_distance * (1 - _TIE_TOLERANCE)) & (magnitudes <= upper_limit)
    )


def _compute_nearest_distances(points: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    distances = np.zeros(len(points))
    tree = KDTree(points[is_target], balanced_tree=False)
    distances[~is_target] = tree.query(points[~is_target], workers=get_thread_count())[0]
    return distances
