"""Selection of the number of smoothing steps, and of the spatially coherent axes."""

import numpy as np

from ...core.spatial_graph import SpatialGraph
from ...stats.pca import compute_covariance, compute_whitening_matrix

# More steps would always predict better in noisy data, and would erase thin layers.
_MAX_SMOOTHING_STEPS = 4
_MAX_SAMPLED_SPOTS = 5000


def select_smoothing_steps(components: np.ndarray, spatial_graph: SpatialGraph) -> int:
    """Return the number of smoothing steps with the lowest leave-one-out prediction error."""
    sample_indices = spatial_graph.subsample_spots(_MAX_SAMPLED_SPOTS)
    sample_indices = sample_indices[np.diff(spatial_graph.graph.indptr)[sample_indices] > 0]
    if not len(sample_indices):
        return 1
    weights, observed, errors = (
        spatial_graph.average[sample_indices],
        components[sample_indices],
        [],
    )
    for step in range(_MAX_SMOOTHING_STEPS):
        weights = weights @ spatial_graph.average if step else weights
        neighbor_weight = 1 - np.ravel(weights[np.arange(len(sample_indices)), sample_indices])
        errors.append(np.square((observed - weights @ components) / neighbor_weight[:, None]).sum())
    return int(np.argmin(errors)) + 1


def compute_coherent_axes(
    components: np.ndarray, spatial_graph: SpatialGraph
) -> tuple[np.ndarray, np.ndarray]:
    """Return axes in decreasing order of spatial coherence, and the coherence of each.

    Coherence is the fraction of variance that remains after two smoothing steps. Each axis is
    scaled to have that fraction as its variance.
    """
    whitening = compute_whitening_matrix(compute_covariance(components))
    coherences, axes = np.linalg.eigh(
        whitening.T @ compute_covariance(spatial_graph.smooth_values(components, 2)) @ whitening
    )
    coherences = np.maximum(coherences[::-1], 1e-6)
    return (whitening @ axes[:, ::-1] * np.sqrt(coherences)).astype(np.float32), coherences
