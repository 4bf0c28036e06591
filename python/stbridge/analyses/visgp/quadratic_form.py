"""The tail of a weighted sum of chi-squared variables."""

import numpy as np

_QUADRATURE_NODES = (np.arange(120) + 0.5) / 8
_CONTOUR_CURVATURE = 0.3


def compute_davies_pvalues(weights: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Return P(Σ weight·χ²₁ > statistic) by Davies' inversion of the characteristic function.

    Davies integrates along a line, with an absolute error, so that strong genes get p = 0. This
    integrates along a hyperbola through the saddle point, where the error is relative.
    """
    largest = weights.max()
    is_significant = weights > 1e-5 * largest  # the remaining terms are treated as a constant
    q = np.maximum((statistics - weights[~is_significant].sum()) / largest, 1e-12)[:, None]
    weights = weights[is_significant] / largest
    low, high = np.zeros_like(q), np.full_like(q, 0.5)
    for _ in range(45):
        saddle = (low + high) / 2
        terms = weights / (1 - 2 * saddle * weights)
        is_above_saddle = terms.sum(axis=1, keepdims=True) > q + 1 / saddle
        low, high = np.where(is_above_saddle, low, saddle), np.where(is_above_saddle, saddle, high)
    width = (2 * np.square(terms).sum(axis=1, keepdims=True) + saddle**-2) ** -0.5
    contour = saddle + width * (
        1j * np.sinh(_QUADRATURE_NODES) + _CONTOUR_CURVATURE * (np.cosh(_QUADRATURE_NODES) - 1)
    )
    contour_derivative = width * (
        1j * np.cosh(_QUADRATURE_NODES) + _CONTOUR_CURVATURE * np.sinh(_QUADRATURE_NODES)
    )
    exponent = -contour * q
    for weight in weights:
        exponent -= 0.5 * np.log(1 - 2 * weight * contour)
    step = _QUADRATURE_NODES[1] - _QUADRATURE_NODES[0]
    return np.clip(
        (np.exp(exponent) * contour_derivative / contour).imag.sum(axis=1) * step / np.pi, 1e-300, 1
    )
