"""Deterministic bisecting k-means and agglomerative merging of clusters."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..core.row_operations import compute_group_means

type MergeCost = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps the clusters' means and sizes to the matrix of pairwise merge costs."""

# A cluster's variance is shrunk toward that of all points, with the weight of this many points.
_PRIOR_POINTS = 5
_CHUNK_POINTS = 4096  # their similarities to the means fit in the CPU cache


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Renumber `labels` consecutively from 0, preserving their order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def fit_bisecting_kmeans(points: np.ndarray, n_groups: int, n_iterations: int = 6) -> np.ndarray:
    """Run bisecting k-means, followed by up to `n_iterations` of Lloyd's algorithm.

    The cluster with the largest sum of squares is repeatedly split along its first principal axis.
    There are fewer than `n_groups` clusters only if there are fewer distinct points.
    """
    labels = np.zeros(len(points), np.intp)
    members = [np.arange(len(points))]
    centered = [points - points.mean(axis=0)]
    inertias = [float(np.vdot(centered[0], centered[0]))]
    min_inertia = 1e-9 * inertias[0]
    while len(inertias) < n_groups and max(inertias) > min_inertia:
        split_index = int(np.argmax(inertias))
        cluster = centered[split_index]
        axis = cluster[np.einsum("ij,ij->i", cluster, cluster).argmax()]
        for _ in range(6):
            axis = (cluster @ axis) @ cluster
            axis /= np.linalg.norm(axis)
        is_positive = cluster @ axis > 0
        if is_positive.all() or not is_positive.any():
            inertias[split_index] = 0.0
            continue
        halves = np.flatnonzero(~is_positive), np.flatnonzero(is_positive)
        members[split_index], new_members = (members[split_index][half] for half in halves)
        members.append(new_members)
        labels[new_members] = len(inertias)
        negative, positive = (_center_rows(cluster, half) for half in halves)
        centered[split_index], inertias[split_index] = negative, float(np.vdot(negative, negative))
        centered.append(positive)
        inertias.append(float(np.vdot(positive, positive)))
    for _ in range(n_iterations):
        means = compute_group_means(points, labels, len(inertias))
        new_labels = _find_nearest_means(points, means)
        has_empty_cluster = not np.bincount(new_labels, minlength=len(inertias)).all()
        if has_empty_cluster or np.array_equal(new_labels, labels):
            break
        labels = new_labels
    return labels


def _center_rows(points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    rows = points.take(indices, axis=0)
    rows -= np.einsum("ij->j", rows) / len(rows)  # faster than `mean` on narrow rows
    return rows


def _find_nearest_means(points: np.ndarray, means: np.ndarray) -> np.ndarray:
    half_norms = 0.5 * np.square(means).sum(axis=1)
    labels = np.empty(len(points), np.intp)
    for start in range(0, len(points), _CHUNK_POINTS):
        similarity = points[start : start + _CHUNK_POINTS] @ means.T
        similarity -= half_norms
        labels[start : start + _CHUNK_POINTS] = similarity.argmax(axis=1)
    return labels


def merge_clusters(
    points: np.ndarray, labels: np.ndarray, cost: MergeCost, n_groups: int
) -> np.ndarray:
    """Merge the lowest-`cost` pair of clusters until `n_groups` remain; return the labels."""
    labels = renumber_labels(labels)
    sizes = np.bincount(labels).astype(np.float64)
    means = compute_group_means(points, labels, len(sizes)).astype(np.float64)
    label_map = np.arange(len(sizes))
    while len(sizes) > n_groups:
        costs = cost(means, sizes)
        np.fill_diagonal(costs, np.inf)
        low, high = sorted(divmod(int(costs.argmin()), len(sizes)))
        sizes[low] += sizes[high]
        means[low] += (means[high] - means[low]) * sizes[high] / sizes[low]
        keep_mask = np.arange(len(sizes)) != high
        means, sizes = means[keep_mask], sizes[keep_mask]
        label_map = np.where(label_map == high, low, label_map - (label_map > high))
    return label_map[labels]


def merge_similar_clusters(
    whitened_points: np.ndarray, labels: np.ndarray, n_groups: int
) -> np.ndarray:
    """Merge clusters by `_compute_mahalanobis_cost` until `n_groups` remain."""
    return merge_clusters(
        np.c_[whitened_points, np.einsum("ij,ij->i", whitened_points, whitened_points)],
        labels,
        _compute_mahalanobis_cost,
        n_groups,
    )


def _compute_mahalanobis_cost(moments: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis distance, over the pair's variance, times √(effective size).

    Ward's criterion uses the effective size itself, and so would absorb a small distinct region
    before it joins two halves of a large uniform one. Dividing by the variance keeps noisy regions
    from being split.
    """
    means, n_axes = moments[:, :-1], moments.shape[1] - 1
    variances = moments[:, -1] - np.square(means).sum(axis=1)
    variances = (variances * sizes + n_axes * _PRIOR_POINTS) / (sizes + _PRIOR_POINTS)
    distance = _compute_mahalanobis_distances(means, sizes)
    return distance * np.sqrt(_compute_effective_sizes(sizes)) / np.add.outer(variances, variances)


def compute_likelihood_cost(whitened_means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the decrease in a tied Gaussian mixture's classification log-likelihood per point.

    A merge increases the determinant of the shared covariance, and decreases the labels' entropy.
    """
    fractions = sizes / sizes.sum()
    distance = _compute_mahalanobis_distances(whitened_means, sizes)
    entropies, merged_entropies = (
        special.entr(fractions),
        special.entr(np.add.outer(fractions, fractions)),
    )
    entropy_decrease = np.add.outer(entropies, entropies) - merged_entropies
    return 0.5 * np.log1p(distance * _compute_effective_sizes(fractions)) - entropy_decrease


def _compute_mahalanobis_distances(whitened_means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the squared distances between the means, under the within-cluster covariance."""
    between_covariance = (whitened_means.T * (sizes / sizes.sum())) @ whitened_means
    within_covariance = (1 + 1e-4) * np.eye(len(between_covariance)) - between_covariance
    return _compute_squared_distances(
        whitened_means @ np.linalg.solve(within_covariance, whitened_means.T)
    )


def compute_ward_cost(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return Ward's criterion: the increase in the within-cluster sum of squares."""
    return _compute_squared_distances(means @ means.T) * _compute_effective_sizes(sizes)


def compute_average_linkage_cost(means: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Return the negative mean inner product between the points of each pair of clusters."""
    return -(means @ means.T)


def _compute_squared_distances(gram: np.ndarray) -> np.ndarray:
    return np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram


def _compute_effective_sizes(sizes: np.ndarray) -> np.ndarray:
    return np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
