"""A score test of each group of spots against the rest, on depth-adjusted residuals.

A rank test on normalized counts is confounded by depth, since a low-depth spot has more zeros. The
residuals of the variable-gene test's two null models are not, and a marker must reject both. Spots
are compared within their sample, and the samples' statistics are summed.
"""

import numpy as np

from ...core.counts import Counts
from ...core.neighbors import get_group_indices
from ...core.row_operations import build_indicator_matrix, iter_row_chunks
from ...core.thread_pool import map_threads, use_serial_blas
from ...stats.null_model.depth import compute_stable_depth
from ...stats.null_model.residual_sums import ResidualSums
from ...stats.null_model.residuals import NullModel, make_regression_model
from ...stats.null_model.sample_counts import SampleCounts
from ...stats.null_model.scaled_tile import ScaledTile
from ...stats.null_model.score_test import TileTest, apply_tile_tests
from .effect_sizes import Comparison

_MIN_VARIANCE_RATIO = 0.5  # of the variance fitted on depth, which is noisy, to the pooled variance
_PRIOR_SPOTS = 20  # that ratio is shrunk halfway to 1 if so few spots carry the variance
_MIN_SKEWNESS = 0.02
# A Tweedie distribution is bounded on its short tail, but a gene with outliers is not.
_MAX_SHORT_TAIL_GAIN = 0.5


@use_serial_blas()
def compute_group_zscores(
    counts: Counts, comparison: Comparison, pools: np.ndarray, genes: np.ndarray | None = None
) -> np.ndarray:
    """Signed normal scores, as genes by groups; NaN where a gene is untestable.

    Depth is measured on the genes that vary least between `pools`, which has a code for each spot.
    `genes` are the increasing indices of the genes to test, by default all.
    """
    gene_count = counts.shape[1] if genes is None else len(genes)
    moments = np.zeros((4, 2, comparison.group_sizes.shape[1], gene_count))
    for indices in get_group_indices(comparison.samples):
        spots, groups = comparison.spots[indices], comparison.groups[indices]
        if len(np.unique(groups)) > 1:
            sample = SampleCounts(counts, spots)
            codes = np.unique(pools[spots], return_inverse=True)[1]
            moments += _test_sample(sample, groups, moments.shape[2], codes, genes)
    return _intersect_zscores(*_compute_normal_scores(*moments)).T


def _compute_normal_scores(
    score: np.ndarray, variance: np.ndarray, third_cumulant: np.ndarray, fourth_cumulant: np.ndarray
) -> np.ndarray:
    """Normal quantiles of the Tweedie distribution with these cumulants, by the saddlepoint r*.

    That family runs from the Poisson to the gamma distribution. A gamma tail alone is far too heavy
    for a gene that only a few spots express, and would miss the markers of small groups.
    """
    std = np.sqrt(np.where(variance > 0, variance, np.nan))
    direction = np.where(third_cumulant < 0, -1, 1)
    z = direction * score / std
    skewness = np.maximum(np.abs(third_cumulant) / std**3, _MIN_SKEWNESS)
    power = 1 / (2 - np.clip(fourth_cumulant / std**4 / skewness**2, 1.01, 1.49))
    scale = skewness / power
    # At its mean of 1, r* is 0 / 0.
    value = np.maximum(1 + scale * np.where(np.abs(z) < 0.01, 0.01, z), 1e-6)
    saddlepoint = (value ** (1 - power) - 1) / (1 - power)
    half_deviance = value * saddlepoint - (value ** (2 - power) - 1) / (2 - power)
    root = np.sign(saddlepoint) * np.sqrt(2 * half_deviance) / scale
    quantile = root + np.log(saddlepoint * value ** (power / 2) / scale / root) / root
    quantile = np.where(z < 0, np.clip(quantile, z - _MAX_SHORT_TAIL_GAIN, z), quantile)
    return np.asarray(direction * quantile)


def _intersect_zscores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The z-score nearer to zero, or zero if the signs differ.

    That alone rejects too seldom if both null models hold. Where the two z-scores agree to within
    their noise, the result therefore moves toward the other, by at most 0.11.
    """
    difference = np.abs(first - second)
    magnitude = (
        np.minimum(np.abs(first), np.abs(second)) + difference * np.exp(-(difference**2)) / 4
    )
    return np.where(first * second < 0, 0, np.sign(first) * magnitude)


def _test_sample(
    sample: SampleCounts,
    groups: np.ndarray,
    n_groups: int,
    pools: np.ndarray,
    genes: np.ndarray | None,
) -> np.ndarray:
    """The score and its null cumulants of order 2 to 4: 4 by null models by groups by genes."""
    no_covariates = np.empty((len(groups), 0))
    total_counts = sample.counts.totals.spot_counts[sample.spots]
    models = (
        make_regression_model(compute_stable_depth(sample, pools), total_counts, no_covariates),
        NullModel.from_offset(total_counts, no_covariates),
    )
    tests = map_threads(
        lambda model: _make_tile_test(model, models[0].depth, groups, n_groups), models
    )
    return apply_tile_tests(sample, models[0], list(tests), "Markers", genes)


def _make_tile_test(
    model: NullModel, tile_depth: np.ndarray, groups: np.ndarray, n_groups: int
) -> TileTest:
    n_spots, basis = len(groups), model.variance_basis
    membership = build_indicator_matrix(groups, n_groups).tocsr()
    fitted = membership @ model.mean_basis
    # A group's sum of residuals is cᵀ·u for this contrast c, of which the moments need powers.
    squares, (cubes, fourths) = np.zeros((basis.shape[1], n_groups)), np.zeros((2, n_groups))
    for rows in iter_row_chunks(n_spots, n_groups):
        contrasts = -fitted @ model.fit_basis[rows].T
        contrasts[groups[rows], np.arange(contrasts.shape[1])] += 1
        squared_contrasts = np.square(contrasts)
        squares += (squared_contrasts @ basis[rows]).T
        cubes += np.vecdot(squared_contrasts, contrasts)
        fourths += np.vecdot(squared_contrasts, squared_contrasts)
    norms = basis.sum(axis=0) @ squares
    usable = (norms > 1e-6) & (model.degrees_of_freedom > 1)
    ones = np.ones(n_spots)
    residual_sums = ResidualSums([membership], model, tile_depth, [ones, *basis.T], [ones])

    def run_test(tile: ScaledTile, varies: np.ndarray) -> np.ndarray:
        scores, sums, (residual_fourths,), residual_cubes, _, rounding_error = (
            residual_sums.sum_groups(tile)
        )
        testable = (varies & (sums[0] > rounding_error))[:, None] & usable
        pooled_variance = np.where(
            testable, sums[0][:, None] / max(model.degrees_of_freedom, 1), np.inf
        )
        ratio = sums[1:].T @ squares / pooled_variance / np.where(usable, norms, 1)
        effective_spots = sums[0] ** 2 / np.maximum(residual_fourths, 1e-300)
        weight = (effective_spots / (effective_spots + _PRIOR_SPOTS))[:, None]
        ratio = np.maximum(1 + weight * (ratio - 1), _MIN_VARIANCE_RATIO)
        factor = ratio / pooled_variance
        excess_fourths = residual_fourths / n_spots - 3 * np.square(sums[0] / n_spots)
        moments = [
            scores.T / np.sqrt(pooled_variance),
            testable * norms * ratio,
            residual_cubes[:, None] / n_spots * cubes * factor**1.5,
            excess_fourths[:, None] * fourths * factor**2,
        ]
        return np.swapaxes(moments, 1, 2)

    return run_test
