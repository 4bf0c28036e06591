"""Weighted ridge regression of many sparse targets on shared features."""

import numpy as np
from scipy import sparse

# Relative to the mean eigenvalue of the features' Gram matrix.
_PENALTIES = np.logspace(-2, 5, 22)


def fit_ridge(
    features: np.ndarray, targets: sparse.csr_array, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, of shape (n_targets, n_features), and the intercepts.

    Each target's penalty minimizes its generalized cross-validation error, so the prediction of a
    target that is unrelated to `features` is nearly constant.
    """
    weights = weights / weights.sum()
    feature_means, target_means = weights @ features, weights @ targets
    centered = features - feature_means
    weighted = weights[:, None] * centered
    eigenvalues, eigenvectors = np.linalg.eigh(weighted.T @ centered)
    eigenvalues = np.maximum(eigenvalues, 0)
    covariances = (targets.T @ weighted) @ eigenvectors
    variances = weights @ targets.astype(np.float64).power(2) - target_means**2
    inverses = 1 / (eigenvalues + _PENALTIES[:, None] * (eigenvalues.mean() or 1))
    leverages = eigenvalues * inverses
    residuals = variances[:, None] - covariances**2 @ (inverses * (2 - leverages)).T
    errors = residuals / (len(features) - leverages.sum(axis=1)) ** 2
    coefficients = (covariances * inverses[errors.argmin(axis=1)]) @ eigenvectors.T
    return coefficients, target_means - coefficients @ feature_means
