"""The probability that a predicted region is correct."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ...core.row_operations import iter_row_chunks
from ...core.spatial_graph import SpatialGraph
from ...core.thread_pool import map_threads
from .classifier import Prediction
from .features import Features
from .kernel_regression import compute_squared_distances

# The logistic regression on `Evidence.predictors`, from `report_coefficients` in the benchmarks.
COEFFICIENTS = (-1.54, 1.43, 0.54, 2.92, -0.67)
_SUPPORT_STEPS = 4
_PROBABILITY_MARGIN = 0.01  # keeps the logit finite
_DISTANCE_QUANTILE = 0.25  # at least this fraction of the spots is assumed to resemble an example
# At this multiple of the typical squared distance to an example, the confidence is halved.
_NOVELTY_THRESHOLD, _NOVELTY_EXPONENT = 5.0, 4
_MIN_DISTANCE = 1e-3


@dataclass(frozen=True)
class Evidence:
    predictors: np.ndarray
    """For each spot: 1, the margin, the log-odds of its label among its neighbors, the examples'
    held-out agreement, and the log of how much closer they are to each other than to other spots.
    """
    familiarity: np.ndarray
    """From 1 for tissue that resembles an example, to 0 for tissue unlike any."""
    region_count: int

    def compute_confidence(self, coefficients: tuple[float, ...] = COEFFICIENTS) -> np.ndarray:
        # The most probable region is no less likely than a random one.
        probabilities = np.maximum(expit(self.predictors @ coefficients), 1 / self.region_count)
        return np.asarray(probabilities * self.familiarity, np.float32)


def collect_evidence(
    prediction: Prediction, features: Features, codes: np.ndarray, spatial_graph: SpatialGraph
) -> Evidence:
    """Measure the support for each predicted label. `codes` is -1 for unlabeled spots."""
    probabilities = prediction.probabilities.copy()
    labels, is_example = probabilities.argmax(axis=1), codes >= 0
    probabilities[is_example] = codes[is_example, None] == np.arange(probabilities.shape[1])
    support = spatial_graph.smooth_values(probabilities, _SUPPORT_STEPS)[
        np.arange(len(labels)), labels
    ]
    example_labels = codes[prediction.example_indices]
    distance_ratios, clustering = _measure_distances(
        features.values[:, features.views[-1]], labels, prediction, example_labels
    )
    predictors = np.broadcast_arrays(
        1,
        prediction.margins,
        logit((support + _PROBABILITY_MARGIN) / (1 + 2 * _PROBABILITY_MARGIN)),
        _compute_agreement(example_labels, prediction.held_out_labels),
        clustering,
    )
    familiarity = 1 / (1 + (distance_ratios / _NOVELTY_THRESHOLD) ** _NOVELTY_EXPONENT)
    return Evidence(np.column_stack(predictors), familiarity, probabilities.shape[1])


def _compute_agreement(labels: np.ndarray, held_out_labels: np.ndarray) -> float:
    """Return the held-out accuracy on a scale from chance (0) to 1, with a weak prior of 0.75."""
    sizes = np.bincount(labels)
    is_correct = (labels == held_out_labels)[sizes[labels] > 1]  # one example cannot be held out
    n_by_chance = len(is_correct) / len(sizes)
    return float((is_correct.sum() - n_by_chance + 1.5) / (len(is_correct) - n_by_chance + 2))


def _measure_distances(
    points: np.ndarray, labels: np.ndarray, prediction: Prediction, example_labels: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return each squared distance to the nearest example, relative to what is typical.

    The second value is the log of the median distance of unlabeled spots over that of examples. It
    is 0 for a random sample, and positive for patches, whose held-out accuracy is optimistic.
    """
    examples = points[prediction.example_indices]

    def compute_nearest_distances(rows: slice) -> np.ndarray:
        return np.asarray(compute_squared_distances(points[rows], examples).min(axis=1), np.float64)

    chunks = list(iter_row_chunks(len(points), len(examples)))
    distances = np.concatenate(list(map_threads(compute_nearest_distances, chunks))) + _MIN_DISTANCE
    between_examples = compute_squared_distances(examples, examples) + _MIN_DISTANCE
    np.fill_diagonal(between_examples, np.inf)
    sampled_distances = distances[prediction.fit_indices]
    clustering = np.log(np.median(sampled_distances) / np.median(between_examples.min(axis=1)))

    typical = np.full(example_labels.max() + 1, np.quantile(sampled_distances, _DISTANCE_QUANTILE))
    for region in np.flatnonzero(np.bincount(example_labels) > 1):
        rows = np.flatnonzero(example_labels == region)
        spacing = np.median(between_examples[np.ix_(rows, rows)].min(axis=1))
        typical[region] = max(typical[region], spacing)
    return distances / typical[labels], max(float(clustering), 0.0)
