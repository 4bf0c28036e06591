"""The Gaussian process classifier of niche-aware DE: logistic link, Laplace approximation.

The kernel is smooth in its two features, so a Nyström approximation with a few landmarks suffices,
and the time is linear in the number of genes.
"""

from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit

_LOG_BOUNDS = np.log([(1e-3, 1e3), (10, 100), (1e-3, 1)])  # variance, length scale, mixture
_MAX_LANDMARKS = 40


def predict_probabilities(features: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return each gene's in-sample probability of being `positive`. Both classes must occur."""
    landmarks = _sample_farthest_points(features)
    squared_distances = cdist(features, features[landmarks], "sqeuclidean")
    signs = np.where(positive, 1.0, -1.0)

    def compute_basis(log_hyperparameters: np.ndarray) -> np.ndarray:
        variance, scale, mixture = np.exp(log_hyperparameters)
        kernel = variance * (1 + squared_distances / (2 * mixture * scale**2)) ** -mixture
        eigenvalues, eigenvectors = np.linalg.eigh(kernel[landmarks])
        mask = eigenvalues > 1e-10 * eigenvalues[-1]
        return kernel @ (eigenvectors[:, mask] / np.sqrt(eigenvalues[mask]))

    def compute_loss(log_hyperparameters: np.ndarray) -> float:
        return -_fit_laplace_approximation(compute_basis(log_hyperparameters), signs)[0]

    # A grid of initial values replaces random restarts.
    starts = np.log(list(product([10, 1e3], [10, 30], [1e-2, 1])))
    optimum = minimize(
        compute_loss,
        min(starts, key=compute_loss),
        bounds=_LOG_BOUNDS,
        options={"eps": 1e-4, "ftol": 1e-6},
    )
    columns = compute_basis(optimum.x)
    _, weights, precision = _fit_laplace_approximation(columns, signs)
    variance = np.sum(columns * np.linalg.solve(precision, columns.T).T, axis=1)
    nodes, quadrature_weights = np.polynomial.hermite_e.hermegauss(61)
    latent = (columns @ weights)[:, None] + np.sqrt(variance)[:, None] * nodes
    return expit(latent) @ quadrature_weights / quadrature_weights.sum()


def _fit_laplace_approximation(
    basis: np.ndarray, signs: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log marginal likelihood, and the mode and precision of N(0, I) weights."""
    weights = np.zeros(basis.shape[1])
    for _ in range(100):
        error_probability = expit(-signs * (basis @ weights))
        precision = (
            np.eye(len(weights)) + (basis.T * (error_probability * (1 - error_probability))) @ basis
        )
        step = np.linalg.solve(precision, basis.T @ (signs * error_probability) - weights)
        weights += step
        if step @ step < 1e-14:
            break
    log_posterior = log_expit(signs * (basis @ weights)).sum() - weights @ weights / 2
    return log_posterior - np.linalg.slogdet(precision)[1] / 2, weights, precision


def _sample_farthest_points(points: np.ndarray) -> list[int]:
    indices = [int(points[:, 0].argmax())]
    distance = np.full(len(points), np.inf)
    for _ in range(min(_MAX_LANDMARKS, len(points)) - 1):
        distance = np.minimum(distance, np.square(points - points[indices[-1]]).sum(axis=1))
        indices.append(int(distance.argmax()))
    return indices
