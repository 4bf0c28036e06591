"""A test of two genes' colocalization, against independent genes of the same smoothness.

The statistic is r_ligandᵀ·K·r_receptor, taken in bands of K's eigenvectors from coarse to fine.
Within a band it is a correlation, whose null distribution depends on the band's size alone,
however smooth the genes are. Bands are weighted by both genes' signal-to-noise ratios in them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...stats.null_model.score_test import compute_gamma_tail
from ...stats.null_model.smooth_space import (
    SmoothSpace,
    compute_normal_scores,
    compute_residual_squares,
)

_MAX_MODE_FRACTION = 2 / 3  # of the degrees of freedom
_COARSE_MODE_FRACTION = 1 / 4
_MAX_CORRELATION = 0.99  # one band of two modes must not decide a pair
# Two genes' variances rise together where depth does, so a band has fewer independent terms than
# modes. On real samples, null scores have 1.0 to 1.3 times the variance of the formula.
_VARIANCE_INFLATION = 1.17
# The skewness of a sum of products of two fields, over that of independent terms. It is exact for
# noise under a Gaussian kernel in the plane.
_SKEWNESS_RATIO = 0.75
_EPSILON = 1e-30


@dataclass(frozen=True)
class PairStatistics:
    """One value per pair. Each statistic is additive over samples."""

    score: np.ndarray
    variance: np.ndarray
    third_moment: np.ndarray
    effect: np.ndarray
    """The spatial part of the residuals' correlation, times the number of spots."""


def compute_pair_statistics(
    space: SmoothSpace, scaled: sparse.csr_array, left: np.ndarray, right: np.ndarray
) -> PairStatistics:
    """The statistics of the column pairs `left` and `right` of `scaled` (spots by complexes)."""
    degrees_of_freedom = space.model.degrees_of_freedom
    axes = space.compute_mode_axes(_MAX_MODE_FRACTION)
    modes, values = space.inverse @ axes, axes.T @ space.compute_coordinates(scaled)
    if len(values) < 2:
        return PairStatistics(*np.zeros((4, len(left))))
    bands = _build_band_matrix(len(values))
    sizes = bands.sum(axis=1, keepdims=True)
    n_coarse = min(int(_COARSE_MODE_FRACTION * degrees_of_freedom), len(values))
    noise, same_spot = _compute_diagonal_terms(
        space, scaled, modes, values[:n_coarse], bands, left, right
    )

    power = np.maximum(bands @ values**2, _EPSILON)
    norms = np.sqrt(power[:, left] * power[:, right])
    cross_products = bands @ (values[:, left] * values[:, right]) - same_spot
    gains = sizes ** (2 / 3) * np.maximum(1 - noise / power, 0.5 / np.sqrt(sizes + 2))
    weights = gains[:, left] * gains[:, right]
    variance = np.sum(weights**2 / sizes * (1 + np.minimum(np.square(same_spot / norms), 1)), 0)
    # The diagonal term of the coarse modes is estimated from the others, with an error of its own.
    noise_ratio = np.minimum(np.sqrt(noise[:, left] * noise[:, right]) / norms, 9)
    coarse = bands[:, :n_coarse].sum(axis=1)
    error = np.square((coarse / sizes[:, 0]) @ (weights * noise_ratio)) / (
        degrees_of_freedom - n_coarse
    )

    # Rare genes and hotspots overlap seldom but strongly, which lengthens the upper tail.
    skew = _compute_skewness(space, modes, values * (bands.T @ (gains / np.sqrt(power))))
    residual_squares = compute_residual_squares(space.model, scaled)
    scores = compute_normal_scores(cross_products / norms, sizes, _MAX_CORRELATION)
    return PairStatistics(
        np.sum(weights / np.sqrt(sizes) * scores, axis=0),
        _VARIANCE_INFLATION * (variance + error),
        _SKEWNESS_RATIO
        * skew[left]
        * skew[right]
        * _VARIANCE_INFLATION**1.5
        * variance**2
        / weights.sum(axis=0),
        scaled.shape[0]
        * cross_products.sum(axis=0)
        / np.sqrt(residual_squares[left] * residual_squares[right]),
    )


def compute_pair_pvalues(statistics: PairStatistics) -> np.ndarray:
    """The upper tail of a gamma distribution with the null's three moments; NaN if untested."""
    std = np.sqrt(np.where(statistics.variance > 0, statistics.variance, np.nan))
    return compute_gamma_tail(statistics.score / std, statistics.third_moment / std**3)


def _build_band_matrix(n_modes: int) -> np.ndarray:
    """Bands by modes, as 0 and 1.

    In the plane there are 2 gradients, 3 quadratic terms and so on. Finer bands grow faster.
    """
    ends, size = [0], 2
    while ends[-1] + 2 * size <= n_modes:
        ends.append(ends[-1] + size)
        size = max(size + 1, ends[-1] // 3)
    band = np.searchsorted(ends[1:], np.arange(n_modes), side="right")
    return np.equal.outer(np.unique(band), band).astype(np.float64)


def _compute_diagonal_terms(
    space: SmoothSpace,
    scaled: sparse.csr_array,
    modes: np.ndarray,
    coarse: np.ndarray,
    bands: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The same-spot terms of each band: in a complex's sum of squares, and in a pair's products.

    Genes of one cell type share spots even if those are scattered. The `coarse` coefficients of the
    first modes are subtracted first, so that a shared pattern is not attributed to shared spots.
    """
    fit = space.model.mean_basis.T @ scaled
    smooth = modes[:, : len(coarse)] @ coarse
    noise, same_spot = np.zeros((len(bands), scaled.shape[1])), np.zeros((len(bands), len(left)))
    for rows in space.iter_spot_chunks():
        basis = space.model.mean_basis[rows]
        residuals = scaled[rows].toarray() - basis @ fit - space.evaluate_at_spots(rows, smooth)
        leverage = np.square(space.evaluate_at_spots(rows, modes))
        residual_leverage = (
            1 - leverage[:, : len(coarse)].sum(axis=1) - np.square(basis).sum(axis=1)
        )
        band_weights = bands @ leverage.T / np.maximum(residual_leverage, 0.05)
        noise += band_weights @ residuals**2
        same_spot += band_weights @ (residuals.take(left, axis=1) * residuals.take(right, axis=1))
    return noise, same_spot


def _compute_skewness(space: SmoothSpace, modes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The skewness over spots of the field with each column of `values` as coefficients, or 0 if it
    is negative.
    """
    node_values = modes @ values
    fields = (space.evaluate_at_spots(rows, node_values) for rows in space.iter_spot_chunks())
    cubes = sum(np.einsum("ij,ij,ij->j", field, field, field) for field in fields)
    squares = np.maximum(np.square(values).sum(axis=0), _EPSILON)
    return np.asarray(np.maximum(cubes, 0) * np.sqrt(len(space.model.depth)) / squares**1.5)
