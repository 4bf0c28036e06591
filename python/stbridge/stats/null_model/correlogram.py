"""Effect sizes and length scales, from the score test's statistics at each scale.

A score divided by the sum of its kernel's off-diagonal entries is the mean correlation of
residuals at about that distance. Over the scales, these form a correlogram.
"""

import numpy as np
from scipy import special

from .score_test import KernelSums, ScoreStatistics

_REGRESSION_MODEL, _OFFSET_MODEL = 0, 1
_STANDARD_ERRORS = 2
_LENGTHS_PER_OCTAVE = 8
_MIN_LOG2_LENGTH = -1.5  # relative to the finest grid spacing: about half the neighbor distance
# A grid kernel of spacing h has the variance of an RBF kernel of length scale h / √3.
_LOG2_SPACING_PER_LENGTH = np.log2(3) / 2


def estimate_effects(statistics: ScoreStatistics, pvalues: np.ndarray) -> np.ndarray:
    """A lower confidence bound on the fraction of variance that neighboring spots share.

    The estimate's relative error has two parts: the null variation, 1 / z for the z-score of the
    p-value, and that of the few spots that carry the variance of a rare gene.
    """
    correlation = np.clip(_compute_correlogram(statistics)[_OFFSET_MODEL, :2].max(axis=0), 0, 1)
    z = np.maximum(-special.ndtri(pvalues), 1e-6)
    relative_error = np.sqrt(
        z**-2 + 1 / np.maximum(statistics.effective_spots[_OFFSET_MODEL, 0], 1)
    )
    return correlation * np.maximum(1 - _STANDARD_ERRORS * relative_error, 0)


def estimate_length_scales(statistics: ScoreStatistics) -> np.ndarray:
    """The length scale of the RBF kernel whose correlogram fits each gene's by least squares.

    It uses the residuals of the regression model, which are those that VISGP fits.
    """
    n_levels = len(statistics.scales)
    # Beyond about a third of the tissue's width, all length scales give the same gradient.
    n_steps = int(_LENGTHS_PER_OCTAVE * (max(n_levels - 3, 0) - _MIN_LOG2_LENGTH))
    log2_lengths = _MIN_LOG2_LENGTH + np.arange(n_steps + 1) / _LENGTHS_PER_OCTAVE
    expected = np.zeros((n_levels, len(log2_lengths)))
    for sums in statistics.kernel_sums:
        expected[: len(sums.trace)] += _compute_rbf_scores(sums, log2_lengths)
    expected /= _sum_pair_weights(statistics)[:, None]
    products = expected.T @ _compute_correlogram(statistics)[_REGRESSION_MODEL]
    squares = np.maximum(np.square(expected).sum(axis=0), 1e-300)[:, None]
    spatial_fraction = np.clip(products / squares, 0, 1)
    explained = spatial_fraction * (2 * products - spatial_fraction * squares)
    return statistics.scales[0] * 2 ** log2_lengths[explained.argmax(axis=0)]


def _compute_correlogram(statistics: ScoreStatistics) -> np.ndarray:
    return statistics.score / _sum_pair_weights(statistics)[:, None]


def _sum_pair_weights(statistics: ScoreStatistics) -> np.ndarray:
    """Σ K_ij over distinct spots, for each scale."""
    weights = np.zeros(len(statistics.scales))
    for sums in statistics.kernel_sums:
        weights[: len(sums.trace)] += sums.total - sums.trace
    return np.maximum(weights, 1e-12)


def _compute_rbf_scores(sums: KernelSums, log2_lengths: np.ndarray) -> np.ndarray:
    """The expected scores of centered fields with RBF kernels: scales by `log2_lengths`.

    A product of two Gaussian kernels is a narrower one, whose row sums are interpolated from those
    of the sample's grids. So the sample's shape and number of axes are accounted for.
    """
    levels = np.arange(len(sums.trace))
    log2_sizes = np.log2(sums.total / sums.trace)

    def count_neighbors(log2_spacings: np.ndarray) -> np.ndarray:
        below_finest = np.minimum(log2_spacings, 0) * (log2_sizes[1] - log2_sizes[0])
        return np.maximum(2 ** (np.interp(log2_spacings, levels, log2_sizes) + below_finest) - 1, 0)

    log2_spacings = log2_lengths + _LOG2_SPACING_PER_LENGTH
    product_spacings = -np.log2(4.0 ** -levels[:, None] + 4.0**-log2_spacings) / 2
    mean_correlation = count_neighbors(log2_spacings) / (sums.n_spots - 1)
    centering = count_neighbors(levels)[:, None] * mean_correlation
    return np.asarray(sums.trace[:, None] * (count_neighbors(product_spacings) - centering))
