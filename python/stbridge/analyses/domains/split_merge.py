"""Split-and-merge moves, which correct a consensus that cuts across a smooth gradient.

Where expression gradients are stronger than the differences between domains, most members of the
ensemble make the same error: they split one domain along a gradient, and merge two others.
"""

import numpy as np
from scipy import sparse

from ...core.neighbors import get_group_indices
from ...core.row_operations import compute_group_means, iter_row_chunks
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...stats.gaussian_mixture import GaussianMixture, WhitenedPoints
from ...stats.kmeans import (
    compute_likelihood_cost,
    fit_bisecting_kmeans,
    merge_clusters,
    renumber_labels,
)
from ...stats.pca import compute_covariance, compute_whitening_matrix
from .refinement import refine_by_potts_model

_MAX_ITERATIONS = 5
_EM_STEPS = 8
_MIN_LOG_LIKELIHOOD_GAIN = 0.01  # per spot; a smaller gain ends the iterations
_MIN_SHARPNESS_Z_SCORE = 2.0
_MIN_SIZE_TO_SUPPORT_RATIO = 0.1  # a domain with a lower ratio is degenerate
_MIN_NESTED_FRACTION = 0.9


def has_degenerate_domain(labels: np.ndarray, support: np.ndarray) -> bool:
    """Test whether a domain has far fewer spots than its expected size, the sum of its `support`.

    This occurs when the consensus divides one uniform region into two clusters, and one of them
    has the higher support at almost every spot. A rare, distinct domain has its expected size.
    """
    sizes = np.bincount(labels, minlength=support.shape[1])
    return bool(np.any(sizes < _MIN_SIZE_TO_SUPPORT_RATIO * support.sum(axis=0, dtype=np.float64)))


def _is_nested(labels: np.ndarray, reference: np.ndarray) -> bool:
    """Test whether each domain of `labels` lies almost entirely in one domain of `reference`."""
    return all(
        np.bincount(reference[indices]).max() >= _MIN_NESTED_FRACTION * len(indices)
        for indices in get_group_indices(renumber_labels(labels))
    )


def refine_by_split_and_merge(
    labels: np.ndarray,
    support: np.ndarray,
    components: np.ndarray,
    spatial_graph: SpatialGraph,
    smoothing_steps: int,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return new labels and their support, or None if `labels` should be kept.

    The new labels must have a higher likelihood and significantly sharper boundaries. Likelihood
    alone is not sufficient, because real domains are not Gaussian with one shared covariance.
    Sharpness is not compared if the new labels only replace a degenerate domain with a part of
    another: they keep the existing boundaries, and a real added one need not raise the mean.
    """
    # One smoothing step implies fine structure, which a mixture of smoothed values would erase.
    if smoothing_steps == 1 or not labels.any():
        return None
    smoothed = spatial_graph.smooth_values(components, smoothing_steps)
    fit_indices = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    n_domains = int(np.count_nonzero(np.bincount(labels)))
    is_degenerate = has_degenerate_domain(labels, support)
    initial, optimized = _optimize_mixture(smoothed[fit_indices], labels[fit_indices], n_domains)
    if optimized is initial and not is_degenerate:
        return None
    # Both partitions come from smoothed values alone. The Potts model fits boundaries to each
    # spot's own noise, which would inflate their sharpness.
    initial_labels, new_labels = (
        _predict_labels(mixture, smoothed) for mixture in (initial, optimized)
    )
    if np.count_nonzero(np.bincount(new_labels)) != n_domains:
        return None
    is_replacement = is_degenerate and _is_nested(new_labels, labels)
    if not is_replacement and not is_sharper(new_labels, initial_labels, components, spatial_graph):
        return None
    support = np.empty((len(labels), len(optimized.offsets)), np.float32)
    for rows in iter_row_chunks(*smoothed.shape):
        support[rows] = optimized.predict_probabilities(smoothed[rows]).T
    return refine_by_potts_model(new_labels, components, spatial_graph), support


def _predict_labels(mixture: GaussianMixture, points: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [
            mixture.predict_probabilities(points[rows]).argmax(axis=0)
            for rows in iter_row_chunks(*points.shape)
        ]
    )


def _optimize_mixture(
    points: np.ndarray, labels: np.ndarray, n_domains: int
) -> tuple[GaussianMixture, GaussianMixture]:
    """Return the mixture that EM reaches from `labels`, and the best after split-and-merge moves.

    A move bisects every cluster, runs EM, and merges back to `n_domains` clusters.
    """
    whitened, labels = WhitenedPoints(points), renumber_labels(labels)
    initial = best = whitened.fit(labels, _EM_STEPS)
    for _ in range(_MAX_ITERATIONS):
        split_labels = _bisect_clusters(whitened.points, _predict_labels(best, points))
        split_labels = _predict_labels(whitened.fit(split_labels, _EM_STEPS), points)
        merged_labels = merge_clusters(
            whitened.points, split_labels, compute_likelihood_cost, n_domains
        )
        candidate = whitened.fit(merged_labels, _EM_STEPS)
        if candidate.log_likelihood < best.log_likelihood + _MIN_LOG_LIKELIHOOD_GAIN:
            break
        best = candidate
    return initial, best


def _bisect_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Split each cluster along the axis on which it varies most, relative to all clusters."""
    labels = renumber_labels(labels)
    residuals = points - compute_group_means(points, labels, labels.max() + 1)[labels]
    residuals, split_labels = WhitenedPoints(residuals).points, 2 * labels
    for indices in get_group_indices(labels):
        split_labels[indices] += fit_bisecting_kmeans(residuals[indices], 2, n_iterations=0)
    return renumber_labels(split_labels)


def is_sharper(
    labels: np.ndarray, reference: np.ndarray, components: np.ndarray, spatial_graph: SpatialGraph
) -> bool:
    """Test whether the boundaries of `labels` are significantly sharper than those of `reference`.

    Sharpness is the regression slope of the difference between adjacent spots in two domains on
    the difference between those domains' means: 1 for a step, and near 0 for a gradient.
    """
    sources, targets = sparse.triu(spatial_graph.graph, 1, "coo").coords
    is_boundary = (labels[sources] != labels[targets]) | (reference[sources] != reference[targets])
    sources, targets = sources[is_boundary], targets[is_boundary]
    fit_indices = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    noise = components[fit_indices] - spatial_graph.average[fit_indices] @ components
    whitening = compute_whitening_matrix(compute_covariance(noise)).astype(np.float32)
    observed = (components[sources] - components[targets]) @ whitening
    slopes, influences = [], []
    for partition in (labels, reference):
        codes = renumber_labels(partition)
        means = compute_group_means(components, codes, codes.max() + 1) @ whitening
        expected = means[codes[sources]] - means[codes[targets]]
        products, squares = np.vecdot(expected, observed), np.vecdot(expected, expected)
        if not (total := squares.sum(dtype=np.float64)):
            return False
        slopes.append(products.sum(dtype=np.float64) / total)
        influences.append((products - slopes[-1] * squares) / total)
    # Edges that share a spot are correlated, so their influences are summed per spot. Each edge
    # counts at both ends, which makes the standard error conservative.
    spot_influences = np.bincount(
        np.r_[sources, targets], np.tile(influences[0] - influences[1], 2)
    )
    standard_error = np.linalg.norm(spot_influences)
    return bool(slopes[0] - slopes[1] > _MIN_SHARPNESS_Z_SCORE * standard_error)
