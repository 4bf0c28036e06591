"""Detection and correction of batch effects in an embedding, by mutual nearest neighbors."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..core.neighbors import get_group_indices
from ..core.sampling import subsample_evenly
from ..core.spatial_graph import SpatialGraph
from .kmeans import renumber_labels
from .pca import compute_covariance, compute_whitening_matrix

_MAX_BATCH_POINTS = 1500  # per batch
_MAX_REFERENCE_POINTS = 6000
_N_STEPS = 10
_N_SHIFT_NEIGHBORS = 7  # with one, so few pairs are mutual that the shift is unstable
# Above this, mutual nearest neighbors differ more by a common offset than by anything else.
_MAX_OFFSET_FRACTION = 0.5
_MIN_OFFSET_STANDARD_ERRORS = 2


def group_matching_batches(components: np.ndarray, spatial_graph: SpatialGraph) -> np.ndarray:
    """Return a group code for each batch. Batches of one group show no batch effect.

    `components` must be uncorrected. Without a batch effect, the displacements between mutual
    nearest neighbors point in all directions; with one, they have a common offset. Each group is
    merged with the group that has most of its mutual nearest neighbors, until all such pairs have
    an offset. Batches without common tissue can thus be linked through others.
    """
    residuals = components - spatial_graph.smooth_values(components, 1)
    if not residuals.any():
        return np.arange(spatial_graph.n_batches)
    whitening = compute_whitening_matrix(compute_covariance(residuals)).astype(np.float32)
    points = spatial_graph.smooth_values(components @ whitening, 2)[spatial_graph.order]
    # The expected squared distance between two smoothed spots that differ only by noise.
    noise_variance = 2 * points.shape[1] * spatial_graph.compute_smoothed_noise_variance()
    batches = spatial_graph.batches[spatial_graph.order]
    groups, merged = np.arange(spatial_graph.n_batches), DisjointSet(range(spatial_graph.n_batches))
    while groups.max() > 0:
        point_groups = groups[batches]
        group_rows = get_group_indices(point_groups)
        for group, rows in enumerate(group_rows):
            query = points[subsample_evenly(rows, _MAX_BATCH_POINTS)]
            others = subsample_evenly(np.flatnonzero(point_groups != group), _MAX_REFERENCE_POINTS)
            query_rows, other_rows, _ = _find_mutual_neighbors(query, points[others])
            partners = point_groups[others[other_rows]]
            is_closest = partners == partners[np.bincount(partners)[partners].argmax()]
            matched = others[other_rows[is_closest]]
            displacements = points[matched] - query[query_rows[is_closest]]
            if not _has_common_offset(displacements, noise_variance):
                merged.merge(batches[rows[0]], batches[matched[0]])
        if merged.n_subsets == len(group_rows):
            break
        groups = renumber_labels(np.array([merged[batch] for batch in range(len(groups))]))
    return groups


def align_batches_mnn(components: np.ndarray, spatial_graph: SpatialGraph) -> np.ndarray:
    """Translate each batch onto the others, by mutual nearest neighbors of smoothed `components`.

    Centering alone would displace a batch that has different domains, or different proportions of
    them. Mutual nearest neighbors match only the domains that two batches have in common, and a
    translation cannot merge an unmatched domain into the rest of its batch.
    """
    if spatial_graph.n_batches == 1:
        return components
    smoothed = spatial_graph.smooth_values(components, 2)
    batch_spots = [
        spatial_graph.order[rows]
        for rows in get_group_indices(spatial_graph.batches[spatial_graph.order])
    ]
    points = [smoothed[subsample_evenly(batch, _MAX_BATCH_POINTS)] for batch in batch_spots]
    # Largest batch first. Ties are broken by the canonical spot order, not by batch name.
    first_indices = np.unique(spatial_graph.batches[spatial_graph.order], return_index=True)[1]
    largest_batch, *other_batches = np.lexsort((first_indices, -np.bincount(spatial_graph.batches)))
    shifts = np.zeros((spatial_graph.n_batches, components.shape[1]), np.float32)
    aligned_points = points[largest_batch]
    for batch in other_batches:
        reference = subsample_evenly(aligned_points, _MAX_REFERENCE_POINTS)
        for _ in range(_N_STEPS):
            shifts[batch] += _compute_mnn_shift(points[batch] + shifts[batch], reference)
        aligned_points = np.vstack([aligned_points, points[batch] + shifts[batch]])
    return components + shifts[spatial_graph.batches]


def _has_common_offset(displacements: np.ndarray, noise_variance: float) -> bool:
    """Whether the mean of the rows exceeds its standard error and explains most of their norm."""
    n_pairs, total_square = len(displacements), np.square(displacements).sum()
    squared_sum = np.square(displacements.sum(axis=0)).sum()
    if squared_sum <= _MIN_OFFSET_STANDARD_ERRORS**2 * n_pairs * noise_variance:
        return False
    # Inner products of distinct rows estimate the squared offset without bias.
    cross_products = squared_sum - total_square
    return n_pairs == 1 or bool(
        cross_products > _MAX_OFFSET_FRACTION * (n_pairs - 1) * total_square
    )


def _compute_mnn_shift(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the weighted mean displacement from `points` to their mutual nearest neighbors.

    A pair's weight falls to 0 as it ceases to be mutual, so rounding cannot make the shift jump.
    """
    point_rows, reference_rows, margins = _find_mutual_neighbors(
        points, reference, _N_SHIFT_NEIGHBORS
    )
    displacements = reference[reference_rows] - points[point_rows]
    weights = np.minimum(margins, margins.mean()) + 1e-12
    return np.asarray(np.average(displacements, axis=0, weights=weights))


def _find_mutual_neighbors(
    points: np.ndarray, reference: np.ndarray, n_neighbors: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each mutual pair's rows in `points` and `reference`, and its margin of similarity."""
    similarity = points @ reference.T
    similarity -= 0.5 * np.square(reference).sum(axis=1)
    similarity -= 0.5 * np.square(points).sum(axis=1)[:, None]
    rank = min(n_neighbors, *similarity.shape)
    row_bounds = np.partition(similarity, -rank, axis=1)[:, -rank]
    point_rows, reference_rows = np.nonzero(similarity >= row_bounds[:, None])
    candidates, columns = np.unique(reference_rows, return_inverse=True)
    column_bounds = np.partition(similarity.T[candidates], -rank, axis=1)[:, -rank]
    bounds = np.maximum(row_bounds[point_rows], column_bounds[columns])
    margins = similarity[point_rows, reference_rows] - bounds
    is_mutual = margins >= 0
    return point_rows[is_mutual], reference_rows[is_mutual], margins[is_mutual]
