"""Leiden clustering in linear time: communities of landmark cells, extended to all cells."""

from collections.abc import Sequence

import numpy as np

from ...core.neighbors import get_group_indices
from ...core.row_operations import compute_group_means, iter_row_chunks
from ...core.sampling import subsample_evenly
from ...core.thread_pool import map_threads
from ...stats.igraph_seed import seed_igraph
from ...stats.kmeans import fit_bisecting_kmeans, renumber_labels

MAX_LANDMARKS = 24_000
_OUTLIER_FRACTION = 0.25  # of the landmarks, if there are more cells than `MAX_LANDMARKS`
_N_COARSE_CENTROIDS = 100
_N_NEIGHBORS = 15
_N_ITERATIONS = 2
_FINE_RESOLUTION_FACTOR = 20
_MIN_INTERNAL_FRACTION = 0.5
_MIN_SEPARATION = 2.5  # a cut through a uniform distribution gives 1.73
_LANDMARKS_PER_PROTOTYPE = 15


def cluster_points(points: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """Return a label for each row of `points`: 0 for the largest cluster, and so on.

    Each community of landmarks is summarized by k-means centroids, its prototypes. Every point
    gets the label of its nearest prototype.
    """
    landmarks = points[select_landmarks(points)]
    communities = _detect_communities(landmarks, resolution, seed)
    prototypes = [
        _fit_centroids(landmarks[rows], -(-len(rows) // _LANDMARKS_PER_PROTOTYPE))
        for rows in get_group_indices(communities)
    ]
    prototype_labels = np.repeat(np.arange(len(prototypes)), list(map(len, prototypes)))
    labels = renumber_labels(prototype_labels[_find_nearest(points, np.vstack(prototypes))[0]])
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def select_landmarks(points: np.ndarray) -> np.ndarray:
    """Return at most `MAX_LANDMARKS` row indices: an even subsample, and the worst-fitted rows.

    A rare type has too few cells in an even subsample to form a community. Its cells are far from
    the centroids of a coarse k-means model, relative to the other cells of their centroid.
    """
    rows = np.arange(len(points))
    if len(points) <= MAX_LANDMARKS:
        return rows
    n_outliers = int(_OUTLIER_FRACTION * MAX_LANDMARKS)
    even_rows = subsample_evenly(rows, MAX_LANDMARKS - n_outliers)
    nearest, distances = _find_nearest(
        points, _fit_centroids(points[even_rows], _N_COARSE_CENTROIDS)
    )
    nearest = renumber_labels(nearest)
    medians = np.array([np.median(distances[group]) for group in get_group_indices(nearest)])
    scores = distances / np.maximum(medians, 1e-30)[nearest]
    scores[even_rows] = -np.inf
    return np.union1d(even_rows, np.argsort(-scores, kind="stable")[:n_outliers])


def _fit_centroids(points: np.ndarray, n_centroids: int) -> np.ndarray:
    labels = fit_bisecting_kmeans(points, n_centroids)
    return compute_group_means(points, labels, labels.max() + 1)


def _find_nearest(points: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each point's nearest centroid, and the squared distance to it."""
    half_norms = 0.5 * np.square(centroids).sum(axis=1)

    def search_rows(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        similarity = points[rows] @ centroids.T
        similarity -= half_norms
        nearest = similarity.argmax(axis=1)
        return nearest, np.square(points[rows] - centroids[nearest]).sum(axis=1)

    chunks = list(iter_row_chunks(len(points), max(centroids.shape)))
    nearest, distances = zip(*map_threads(search_rows, chunks), strict=True)
    return np.concatenate(nearest), np.concatenate(distances)


def _detect_communities(points: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """Return the Leiden communities of the nearest-neighbor graph, with rare types split off.

    Modularity merges a small community into a large one over a few edges, however distant it is.
    So a community at a much higher resolution gets its own label if it contains most of its
    members' neighbors, and a gap separates it from the rest of its parent.
    """
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(_N_NEIGHBORS, len(points) // 2)).fit(points)
    neighbors = search.kneighbors(return_distance=False)
    labels, fine_labels = _run_leiden(
        neighbors, [resolution, _FINE_RESOLUTION_FACTOR * resolution], seed
    )
    for rows in get_group_indices(labels):
        for indices in get_group_indices(renumber_labels(fine_labels[rows])):
            group = rows[indices]
            if (
                len(group) < len(rows) / 2
                and np.isin(neighbors[group], group).mean() > _MIN_INTERNAL_FRACTION
                and _is_separated(points[group], points[np.delete(rows, indices)])
            ):
                labels[group] = labels.max() + 1
    return renumber_labels(labels)


def _run_leiden(neighbors: np.ndarray, resolutions: Sequence[float], seed: int) -> list[np.ndarray]:
    """Return a partition for each resolution. Row i of `neighbors` has the neighbors of node i."""
    import igraph

    sources = np.repeat(np.arange(len(neighbors)), neighbors.shape[1])
    graph = igraph.Graph(len(neighbors), np.column_stack([sources, neighbors.ravel()])).simplify()
    with seed_igraph(seed):
        partitions = [
            graph.community_leiden("modularity", resolution=value, n_iterations=_N_ITERATIONS)
            for value in resolutions
        ]
    return [np.array(partition.membership) for partition in partitions]


def _is_separated(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the means differ by `_MIN_SEPARATION` summed standard deviations along their axis."""
    axis = first.mean(axis=0) - second.mean(axis=0)
    return bool(axis @ axis > _MIN_SEPARATION * ((first @ axis).std() + (second @ axis).std()))
