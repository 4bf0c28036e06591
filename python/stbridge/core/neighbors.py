"""Spatial neighbour graphs. No edge joins two sections."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .array_cache import cache_by_content
from .counts import repeat_per_entry, replace_values
from .thread_pool import get_thread_count, map_threads
from .validation import InputError

N_NEIGHBORS = 6
MAX_SEARCH_SIZE = 2**15
_MAX_TREE_DIMENSIONS = 12  # above this, an exhaustive search is faster than a k-d tree
_SEARCH_ROWS = 64
_TIE_TOLERANCE = 1.05  # keeps equidistant neighbors, so that a rotation changes no edge
_MAX_EDGE_RATIO = 3.0  # over the local k-th neighbor distance; longer edges cross gaps
_MAX_MEAN_DEGREE = 200


def get_group_indices(codes: np.ndarray) -> list[np.ndarray]:
    """The indices that hold each of the codes 0, 1, 2 and so on, in increasing order."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def compute_spacing(coords: np.ndarray) -> float:
    """The median distance from a position to the nearest different one, within one section."""
    return float(np.median(compute_nearest_distances(coords)))


@cache_by_content
def compute_nearest_distances(coords: np.ndarray) -> np.ndarray:
    """The distance from each distinct position to the nearest other one, in arbitrary order."""
    tree = KDTree(coords, balanced_tree=False)
    distances = tree.query(coords[tree.indices], k=[2], workers=get_thread_count())[0][:, 0]
    return distances if distances.all() else compute_nearest_distances(np.unique(coords, axis=0))


def build_neighbor_graph(
    coords: np.ndarray,
    samples: np.ndarray,
    n_neighbors: int = N_NEIGHBORS,
    radius: float | None = None,
) -> sparse.csr_array:
    """The symmetric 0/1 graph, without self-loops, of nearest neighbours or spots in `radius`."""
    if n_neighbors == N_NEIGHBORS and radius is None:
        return _build_default_graph(coords, samples.astype(np.int32))
    return _search_neighbors(coords, samples, n_neighbors, radius)


@cache_by_content
def _build_default_graph(coords: np.ndarray, samples: np.ndarray) -> sparse.csr_array:
    """The graph that domains, markers, patterns and cell types all use."""
    return _search_neighbors(coords, samples, N_NEIGHBORS, None)


def _search_neighbors(
    coords: np.ndarray, samples: np.ndarray, n_neighbors: int, radius: float | None
) -> sparse.csr_array:
    sources, targets = [], []
    for spots in get_group_indices(samples):
        if len(spots) > 1:
            points = coords[spots]
            edges = (
                _iter_radius_edges(points, radius)
                if radius
                else _iter_knn_edges(points, n_neighbors)
            )
            for source, target in edges:
                sources.append(spots[source].astype(np.int32))
                targets.append(spots[target].astype(np.int32))
    empty = [np.empty(0, np.int32)]
    edge_indices = (np.concatenate(sources + empty), np.concatenate(targets + empty))
    graph = sparse.csr_array(
        (np.ones(len(edge_indices[0]), np.float32), edge_indices), shape=(len(coords),) * 2
    )
    return graph.maximum(graph.T)


def build_similarity_graph(
    points: np.ndarray, samples: np.ndarray, n_neighbors: int
) -> sparse.csr_array:
    """The directed 0/1 graph in which each row lists the spot's nearest others in its section.

    In many dimensions a search slows down with the number of spots, so a large section is
    searched in chunks of similar spots.
    """
    sources, targets = [], []
    for chunk in (
        chunk for spots in get_group_indices(samples) for chunk in _split_at_median(points, spots)
    ):
        spots = chunk[KDTree(points[chunk]).indices]  # near spots are then near in memory
        search = _search_tree if points.shape[1] <= _MAX_TREE_DIMENSIONS else _search_exhaustively
        rows, neighbors = search(points[spots], min(n_neighbors, len(spots) - 1))
        sources.append(spots[rows])
        targets.append(spots[neighbors])
    edge_indices = (np.concatenate(sources), np.concatenate(targets))
    return sparse.csr_array(
        (np.ones(len(edge_indices[0]), np.float32), edge_indices), shape=(len(points),) * 2
    )


def _search_tree(points: np.ndarray, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each pair of a point and one of its nearest others."""
    tree = KDTree(points, leafsize=48)
    ranks = np.arange(n_neighbors + 1) + 1
    index = tree.query(tree.data[tree.indices], ranks, workers=get_thread_count())[1]
    is_other = index != tree.indices[:, None]
    is_other &= is_other.cumsum(axis=1) <= n_neighbors  # a duplicate may precede the spot
    return np.repeat(tree.indices, is_other.sum(axis=1)), index[is_other]


def _search_exhaustively(points: np.ndarray, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_search_tree`, by matrix products on a few rows at a time."""
    centered = (points - points.mean(axis=0)).astype(np.float32)
    half_norms = 0.5 * np.square(centered).sum(axis=1)

    def search_rows(rows: np.ndarray) -> np.ndarray:
        similarity = centered[rows] @ centered.T
        similarity -= half_norms
        nearest = [rows]
        for _ in range(n_neighbors):
            similarity[np.arange(len(rows)), nearest[-1]] = -np.inf
            nearest.append(similarity.argmax(axis=1))
        return np.column_stack(nearest)[:, 1:].ravel()

    rows = np.arange(len(points))
    neighbors = map_threads(search_rows, np.array_split(rows, -(-len(rows) // _SEARCH_ROWS)))
    return np.repeat(rows, n_neighbors), np.concatenate(list(neighbors))


def _split_at_median(points: np.ndarray, spots: np.ndarray) -> list[np.ndarray]:
    """Split at the median of the axis of largest variance, down to `MAX_SEARCH_SIZE` spots."""
    if len(spots) <= MAX_SEARCH_SIZE:
        return [spots]
    chunk_points = points[spots]
    order = spots[
        np.argsort(
            chunk_points[:, chunk_points.var(axis=0, dtype=np.float64).argmax()], kind="stable"
        )
    ]
    return [chunk for half in np.array_split(order, 2) for chunk in _split_at_median(points, half)]


def add_self_loops(graph: sparse.csr_array) -> sparse.csr_array:
    return graph + sparse.eye_array(graph.shape[0], dtype=np.float32, format="csr")


def build_averaging_matrix(graph: sparse.csr_array) -> sparse.csr_array:
    """The matrix that averages each spot with its neighbours."""
    looped = add_self_loops(graph)
    return replace_values(looped, looped.data / repeat_per_entry(looped, looped.sum(axis=1)))


def _iter_knn_edges(
    points: np.ndarray, n_neighbors: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    n_spots = len(points)
    k = min(n_neighbors, n_spots - 1)
    tree = KDTree(points, balanced_tree=False)
    # In the tree's order, successive queries visit the same nodes.
    pending = tree.indices
    kth_distance = np.empty(n_spots)
    widths = (min(k + 4, n_spots), min(4 * k + 24, n_spots))
    for width in widths:
        distance, index = tree.query(points[pending], k=width, workers=get_thread_count())
        if width == widths[0]:
            kth_distance[pending] = distance[:, k]
            median_distance = np.median(kth_distance)
        is_neighbor = distance <= _TIE_TOLERANCE * kth_distance[pending, None]
        unfinished = is_neighbor[:, -1] & (width < widths[1])
        is_neighbor &= ~unfinished[:, None] & (index != pending[:, None])
        source, target = np.repeat(pending, is_neighbor.sum(axis=1)), index[is_neighbor]
        local = np.maximum(np.minimum(kth_distance[source], kth_distance[target]), median_distance)
        is_short = distance[is_neighbor] <= _MAX_EDGE_RATIO * local
        yield source[is_short], target[is_short]
        pending = pending[unfinished]
        if not len(pending):
            return


def _iter_radius_edges(
    points: np.ndarray, radius: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    tree = KDTree(points)
    query_points = points[:: max(len(points) // 200, 1)]
    degree = tree.query_ball_point(query_points, radius, return_length=True) - 1
    if np.median(degree) < 1 or degree.mean() > _MAX_MEAN_DEGREE:
        raise InputError(
            f"radius={radius:g} gives a spot {degree.mean():,.1f} neighbours on average. Is it in "
            f"the unit of the coordinates? Neighbours are typically "
            f"{compute_spacing(points):.4g} apart."
        )
    pairs = tree.query_pairs(radius, output_type="ndarray")
    yield pairs[:, 0], pairs[:, 1]
