"""Spots without counts are excluded from clustering, and labeled afterwards."""

import numpy as np
from scipy.spatial import KDTree

from .dataset import MIN_SPOTS, SpatialDataset
from .neighbors import get_group_indices
from .validation import InputError, format_names

_MAX_TIES = 8


def drop_empty_spots(dataset: SpatialDataset) -> SpatialDataset:
    """The spots that have counts; `dataset` itself if all do."""
    has_counts = dataset.counts.totals.spot_counts > 0
    if has_counts.all():
        return dataset
    samples = dataset.samples
    empty_samples = samples.categories[np.bincount(samples.codes, has_counts) == 0]
    if len(empty_samples):
        raise InputError(
            f"There are no counts in the sections {format_names(empty_samples)}: remove them."
        )
    if has_counts.sum() < MIN_SPOTS:
        raise InputError(
            f"At least {MIN_SPOTS} spots with counts are needed; "
            f"all but {has_counts.sum()} of {dataset.n_spots:,} are empty."
        )
    return dataset.subset(np.flatnonzero(has_counts))


def extend_to_empty_spots(
    dataset: SpatialDataset, labels: np.ndarray, confidence: np.ndarray, embedding: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Results for every spot: an empty one copies the nearest in its section, at confidence 0."""
    has_counts = dataset.counts.totals.spot_counts > 0
    rows = np.cumsum(has_counts) - 1
    for spots in get_group_indices(dataset.samples.codes):
        source_spots, empty = spots[has_counts[spots]], spots[~has_counts[spots]]
        if len(empty):
            ranks = np.arange(min(_MAX_TIES, len(source_spots))) + 1
            distance, index = KDTree(dataset.coords[source_spots]).query(
                dataset.coords[empty], ranks
            )
            neighbor_rows = rows[source_spots[index]]
            # On a lattice several are equidistant, so ties go by confidence and not by input order.
            priority = np.where(distance <= 1.001 * distance[:, :1], confidence[neighbor_rows], -1)
            rows[empty] = neighbor_rows[np.arange(len(empty)), priority.argmax(axis=1)]
    return labels[rows], confidence[rows] * has_counts, embedding[rows]
