"""A Gaussian mixture with one shared covariance (mclust's EEE), fitted by EM.

On whitened points the shared covariance is the identity less the covariance of the means, so a
step is two thin matrix products. scikit-learn's mixture takes ten times as long.
"""

from dataclasses import dataclass

import numpy as np

from .pca import compute_covariance, compute_whitening_matrix


def apply_softmax(scores: np.ndarray) -> np.ndarray:
    """Convert log-scores of shape (groups, points) to probabilities, in place."""
    _normalize_log_scores(scores)
    return scores


def _normalize_log_scores(scores: np.ndarray) -> np.ndarray:
    """Apply the softmax to `scores` in place, and return each point's log-sum-exp."""
    scores -= (max_scores := scores.max(axis=0))
    np.exp(np.maximum(scores, -50, out=scores), out=scores)  # denormal numbers are slow
    scores /= (totals := scores.sum(axis=0))
    return max_scores + np.log(totals)


def encode_one_hot(labels: np.ndarray, n_groups: int | None = None) -> np.ndarray:
    """Return the indicator matrix of `labels`, of shape (groups, points)."""
    groups = np.arange(labels.max() + 1 if n_groups is None else n_groups)
    return (groups[:, None] == labels).astype(np.float32)


@dataclass(frozen=True)
class GaussianMixture:
    slopes: np.ndarray
    offsets: np.ndarray
    log_weights: np.ndarray
    log_likelihood: float
    """The mean over points, up to a constant that depends only on the data."""

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return log-densities of shape (groups, points), up to a constant per point."""
        return self.slopes @ points.T + self.offsets[:, None]

    def predict_probabilities(self, points: np.ndarray) -> np.ndarray:
        return apply_softmax(self.compute_log_density(points) + self.log_weights[:, None])


class WhitenedPoints:
    """Points that are centered and whitened once, for any number of mixture fits."""

    def __init__(self, points: np.ndarray, projection: np.ndarray | None = None) -> None:
        """If `projection` is given, only the subspace of its columns is modeled."""
        self._center = points.mean(axis=0)
        basis = np.eye(points.shape[1]) if projection is None else projection
        self._transform = basis @ compute_whitening_matrix(compute_covariance(points @ basis))
        self.points = (points - self._center) @ self._transform.astype(np.float32)

    def fit(self, labels: np.ndarray, n_steps: int, tolerance: float = 1e-4) -> GaussianMixture:
        """Run EM, initialized with `labels`. `n_steps=1` is linear discriminant analysis."""
        n_points, n_axes = self.points.shape
        transposed = np.ascontiguousarray(self.points.T)
        total_covariance = (1 + 1e-4) * np.eye(n_axes)
        responsibilities, log_likelihood = encode_one_hot(labels), -np.inf
        for _ in range(n_steps):
            sizes = responsibilities.sum(axis=1, dtype=np.float64) + 1e-6
            means = responsibilities @ self.points / sizes[:, None]
            precision = np.linalg.inv(total_covariance - (means.T * (sizes / n_points)) @ means)
            slopes = means @ precision
            offsets = -0.5 * (slopes * means).sum(axis=1)
            log_weights = np.log(sizes / n_points)
            responsibilities = slopes.astype(np.float32) @ transposed
            responsibilities += (offsets + log_weights).astype(np.float32)[:, None]
            log_evidence = _normalize_log_scores(responsibilities).mean(dtype=np.float64)
            previous_log_likelihood = log_likelihood
            log_likelihood = log_evidence + 0.5 * (
                np.linalg.slogdet(precision)[1] - precision.trace()
            )
            if abs(log_likelihood - previous_log_likelihood) < tolerance:
                break
        slopes = slopes @ self._transform.T
        arrays = (slopes, offsets - slopes @ self._center, log_weights)
        slopes, offsets, log_weights = (array.astype(np.float32) for array in arrays)
        return GaussianMixture(slopes, offsets, log_weights, float(log_likelihood))
