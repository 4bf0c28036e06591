"""A semi-supervised classifier: kernel regression, refined by a mixture of the unlabeled spots."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from ...core.neighbors import get_group_indices
from ...core.row_operations import iter_row_chunks
from ...core.sampling import subsample_evenly
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.thread_pool import map_threads
from .features import SMOOTHING_STEPS, Features
from .kernel_regression import KernelRegression

_MAX_EXAMPLES = 1000  # divided equally between the regions
# The candidates for the mean log-odds between a spot's two best regions.
_MEAN_LOG_ODDS = np.arange(3.0, 9.0)
_LOG_ODDS_PENALTY = 2.0
_PROPORTION_STEPS = 3
_MIN_PROPORTION = 1e-4
# The EM steps of a mixture, and the weight of all examples relative to all unlabeled spots.
_WEAK_FIT, _FINAL_FIT = (10, 0.2), (5, 1.0)
_FULL_WEIGHT_EXAMPLES = 10  # a region with fewer examples has a proportionally lower weight
# The ridge on the covariance, relative to the mean variance, and its increase per feature per spot.
_MIN_RIDGE, _RIDGE_SLOPE = 0.1, 5.0


@dataclass(frozen=True)
class Prediction:
    probabilities: np.ndarray
    """Of shape (spots, regions). They rank the regions, but are not calibrated."""
    margins: np.ndarray
    """The regression score of each spot's best region, less the highest score of another."""
    fit_indices: np.ndarray
    """The sample of unlabeled spots on which the mixture was fitted."""
    example_indices: np.ndarray
    """The examples that were used."""
    held_out_labels: np.ndarray
    """The region of each of those, as predicted from the others."""


def predict_regions(
    features: Features, codes: np.ndarray, spatial_graph: SpatialGraph
) -> Prediction:
    """Classify all spots. `codes` is -1 for unlabeled spots."""
    n_regions, order = codes.max() + 1, spatial_graph.order
    labeled, unlabeled = order[codes[order] >= 0], order[codes[order] < 0]
    example_indices = np.concatenate(
        [
            subsample_evenly(labeled[rows], _MAX_EXAMPLES // n_regions)
            for rows in get_group_indices(codes[labeled])
        ]
    )
    labels = codes[example_indices]
    regression = KernelRegression(features, example_indices, labels)
    fit_indices = subsample_evenly(unlabeled if len(unlabeled) else order, MAX_FIT_SPOTS)
    points = features.values[fit_indices]
    scores = regression.predict_scores(points)
    score_scale = _select_score_scale(scores, regression.held_out_scores, labels)

    # A few examples say nothing about a region's size, so sizes are estimated by EM.
    known_fractions = np.bincount(codes[labeled]) / len(codes)
    log_proportions = np.zeros(n_regions)
    for _ in range(_PROPORTION_STEPS):
        log_proportions = _estimate_log_proportions(
            softmax(score_scale * scores + log_proportions, 1), known_fractions
        )
    initial = softmax(score_scale * scores + log_proportions, 1)
    examples, fine_view = features.values[example_indices], features.views[-1]
    # A mixture in few dimensions and at a fine scale can leave the surroundings of the examples.
    slopes, offsets = _fit_mixture(
        points[:, fine_view], initial, examples[:, fine_view], labels, known_fractions, *_WEAK_FIT
    )
    bias = _estimate_sampling_bias(codes, spatial_graph)
    initial += bias * (softmax(points[:, fine_view] @ slopes + offsets, 1) - initial)
    slopes, offsets = _fit_mixture(points, initial, examples, labels, known_fractions, *_FINAL_FIT)

    def predict_chunk(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        chunk_scores = regression.predict_scores(features.values[rows])
        probabilities = softmax(score_scale * chunk_scores + log_proportions, 1)
        probabilities *= 1 - bias
        probabilities += (1 + bias) * softmax(features.values[rows] @ slopes + offsets, 1)
        margins = _compute_margins(chunk_scores, probabilities.argmax(axis=1))
        return (probabilities / 2).astype(np.float32), margins

    chunks = list(iter_row_chunks(len(codes), max(len(labels), features.values.shape[1])))
    probabilities, margins = zip(*map_threads(predict_chunk, chunks, "Labeling spots"), strict=True)
    return Prediction(
        np.concatenate(probabilities),
        np.concatenate(margins),
        fit_indices,
        example_indices,
        regression.held_out_scores.argmax(axis=1),
    )


def _estimate_sampling_bias(codes: np.ndarray, spatial_graph: SpatialGraph) -> float:
    """Return how poorly the examples represent their regions, from 0 to 1.

    It is high if they are few, or if they are adjacent to each other in unlabeled surroundings.
    """
    is_example = codes >= 0
    indicator, adjacency = is_example.astype(np.float32), spatial_graph.graph[is_example]
    near_density = (adjacency @ indicator).sum() / max(adjacency.sum(), 1)
    far_density = spatial_graph.smooth_values(indicator, SMOOTHING_STEPS[-1])[is_example].mean()
    scarcity = 1 - np.median(np.bincount(codes[is_example])) / _FULL_WEIGHT_EXAMPLES
    return float(max(near_density - far_density, scarcity, 0))


def _select_score_scale(
    scores: np.ndarray, held_out_scores: np.ndarray, labels: np.ndarray
) -> float:
    """Return the factor from scores to log-odds that best predicts the held-out `labels`."""
    scales = _MEAN_LOG_ODDS / max(_compute_margins(scores, scores.argmax(axis=1)).mean(), 1e-6)
    log_probabilities = log_softmax(scales[:, None, None] * held_out_scores, axis=2)
    log_likelihoods = log_probabilities[:, np.arange(len(labels)), labels].sum(axis=1)
    # An exponential prior: a few examples, even if all are predicted, support only the lowest.
    return float(scales[(log_likelihoods - _LOG_ODDS_PENALTY * _MEAN_LOG_ODDS).argmax()])


def _compute_margins(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_selected = labels[:, None] == np.arange(scores.shape[1])
    return np.asarray(scores[is_selected] - np.where(is_selected, -np.inf, scores).max(axis=1))


def _estimate_log_proportions(probabilities: np.ndarray, known_fractions: np.ndarray) -> np.ndarray:
    """`known_fractions` is the fraction of all spots that are examples of each region."""
    proportions = known_fractions + (1 - known_fractions.sum()) * probabilities.mean(axis=0)
    return np.asarray(np.log(proportions + _MIN_PROPORTION))


def _fit_mixture(
    points: np.ndarray,
    probabilities: np.ndarray,
    examples: np.ndarray,
    labels: np.ndarray,
    known_fractions: np.ndarray,
    n_steps: int,
    example_weight: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and offsets of a Gaussian mixture with a tied, regularized covariance.

    EM starts from the `probabilities` of `points`, and `examples` keep their `labels`.
    """
    (n_points, n_features), sizes = points.shape, np.bincount(labels)
    region_weight = example_weight * n_points / len(sizes)
    example_weights = region_weight / np.maximum(sizes, _FULL_WEIGHT_EXAMPLES)[labels, None]
    memberships = np.eye(len(sizes))[labels] * example_weights
    points, examples = points.astype(np.float64), examples.astype(np.float64)
    second_moments = points.T @ points + examples.T @ (examples * example_weights)
    ridge = _MIN_RIDGE + _RIDGE_SLOPE * n_features / n_points
    for _ in range(n_steps):
        totals = probabilities.sum(axis=0) + memberships.sum(axis=0)
        means = (points.T @ probabilities + examples.T @ memberships) / totals
        covariance = (second_moments - (means * totals) @ means.T) / totals.sum()
        covariance += (ridge * covariance.diagonal().mean() + 1e-8) * np.eye(n_features)
        slopes = np.linalg.solve(covariance, means)
        offsets = _estimate_log_proportions(probabilities, known_fractions) - 0.5 * (
            means * slopes
        ).sum(axis=0)
        probabilities = softmax(points @ slopes + offsets, 1)
    return slopes, offsets
