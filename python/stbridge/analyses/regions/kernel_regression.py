"""Gaussian process regression of the examples' region indicators on their features."""

import numpy as np

from .features import Features

_NOISE_VARIANCE = 0.15  # relative to a prior variance of 1


def compute_squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * others.T)
    distances += np.square(points).sum(axis=1)[:, None]
    distances += np.square(others).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


class KernelRegression:
    """The kernel is the mean of one Gaussian kernel for each view of the features."""

    def __init__(self, features: Features, example_indices: np.ndarray, labels: np.ndarray) -> None:
        self._views, self._examples = features.views, features.values[example_indices]
        sizes = np.bincount(labels)
        targets = np.eye(len(sizes))[labels] - 1 / len(sizes)
        # Noise in proportion to the number of examples gives every region the same total weight.
        noise = _NOISE_VARIANCE * sizes[labels] / sizes.mean()
        precision = np.linalg.inv(self._compute_kernel(self._examples) + np.diag(noise))
        self._weights = precision @ targets
        self.held_out_scores: np.ndarray = targets - self._weights / precision.diagonal()[:, None]
        """The scores of each example, as predicted from all the others."""

    def predict_scores(self, points: np.ndarray) -> np.ndarray:
        """Return scores of shape (points, regions), which tend to 0 far from every example."""
        return self._compute_kernel(points) @ self._weights

    def _compute_kernel(self, points: np.ndarray) -> np.ndarray:
        kernel = np.zeros((len(points), len(self._examples)), np.float32)
        for view in self._views:
            exponents = compute_squared_distances(points[:, view], self._examples[:, view])
            np.minimum(exponents, 100, out=exponents)  # denormal numbers are slow
            exponents *= -0.5
            kernel += np.exp(exponents, out=exponents)
        return kernel / len(self._views)
