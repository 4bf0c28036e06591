"""A test of a trend along a covariate, against an independent feature of equal smoothness.

The covariate and the feature's residuals are split into bands of smooth modes, from coarse to fine,
and a remainder. Within a band, the null distribution of their correlation depends on the band's
size alone. The remainder has a spatial sandwich variance. Each part is weighted by the covariate's
norm over the feature's standard deviation in it, as in generalized least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ...stats.null_model.adjusted_sample import AdjustedSample
from ...stats.null_model.score_test import is_nonconstant
from ...stats.null_model.smooth_space import (
    SmoothSpace,
    compute_normal_scores,
    compute_residual_squares,
)
from .trend_effects import MIN_DETECTED_SPOTS, MIN_RESIDUAL_FRACTION, RANGE_COUNT, RangeSlopes

STATISTIC_COUNT = 2 + 2 * RANGE_COUNT
_MAX_MODE_FRACTION = 1 / 2  # of the degrees of freedom
_MIN_BAND_SIZE = 5
_MAX_CORRELATION = 1 - 1e-6
# Spots differ in variance, so modes are not exactly exchangeable. On real depths, null scores have
# 0.95 to 1.1 times the variance of the formula, depending on the gene's abundance.
_VARIANCE_INFLATION = 1.1
_EPSILON = 1e-30


@dataclass(frozen=True)
class TrendTest:
    """The parts of the test that depend only on one sample's positions, depths and covariate."""

    sample_space: SmoothSpace
    modes: np.ndarray
    """Nodes by modes. `sample_space.evaluate_at_spots` maps them to orthonormal columns."""
    band_starts: np.ndarray
    residual: np.ndarray
    """The covariate times √depth, minus the null model's fit."""
    coefficients: np.ndarray
    """The coefficient of `residual` for each mode."""
    remainder: np.ndarray
    """`residual`, minus its projection on the modes."""
    windows: sparse.csr_array
    """Nodes by spots: `remainder` times overlapping windows whose squares sum to 1."""
    window_fit: np.ndarray
    """The products of `windows` with the null model's basis and with the modes."""
    range_slopes: RangeSlopes

    @classmethod
    def from_sample(cls, sample: AdjustedSample, covariate: np.ndarray) -> TrendTest | None:
        """Return `None` if the sample's null model explains `covariate`."""
        basis = sample.model.mean_basis
        weighted = np.sqrt(sample.model.depth, dtype=np.float64) * covariate
        residual = weighted - basis @ (basis.T @ weighted)
        if residual @ residual <= MIN_RESIDUAL_FRACTION * (weighted @ weighted):
            return None
        space = SmoothSpace.from_sample(sample)
        modes = space.inverse @ space.compute_mode_axes(_MAX_MODE_FRACTION)
        coefficients = modes.T @ (space.weighted.T @ residual)
        remainder = residual - space.evaluate_at_spots(slice(None), modes @ coefficients)
        windows = (space.features.sqrt().T @ sparse.diags_array(remainder)).tocsr()
        basis_fit = windows @ basis
        mode_fit = (windows @ space.weighted - basis_fit @ space.explained) @ modes
        return cls(
            space,
            modes,
            _compute_band_starts(modes.shape[1]),
            residual,
            coefficients,
            remainder,
            windows,
            np.hstack([basis_fit, mode_fit]),
            RangeSlopes.from_model(sample.model, covariate),
        )

    def compute_statistics(self, tile: sparse.csr_array) -> np.ndarray:
        """`STATISTIC_COUNT` rows that are additive over samples, for a `tile` of features by spots.

        They are the score and its null variance, then the rows of `RangeSlopes.compute_sums`.
        An untestable feature has zeros.
        """
        space, model = self.sample_space, self.sample_space.model
        scaled = model.scale_counts(tile).T.astype(np.float64)
        squares = compute_residual_squares(model, scaled)
        is_testable = (squares > 0) & (np.diff(tile.indptr) >= MIN_DETECTED_SPOTS)
        fit = model.mean_basis.T @ scaled
        values = self.modes.T @ ((space.weighted.T @ scaled).toarray() - space.explained.T @ fit)
        remainder_size = model.degrees_of_freedom - len(values)
        noise = np.maximum((squares - np.square(values).sum(axis=0)) / remainder_size, _EPSILON)

        band_scores, band_weights = self._score_bands(
            values, noise, self._estimate_excess_noise(scaled.tocsr(), fit, values)
        )
        remainder_squares = self.remainder @ self.remainder
        remainder_scores = self._score_remainder(scaled, np.vstack([fit, values]))
        depth = model.depth.astype(np.float64)
        rates = np.sqrt(depth) @ scaled / depth.sum()
        # A given fold change has a slope that is proportional to the rate in this sample.
        weights = rates * np.vstack([band_weights, np.sqrt(remainder_squares / noise)])
        statistics = [
            np.sum(weights * np.vstack([band_scores, remainder_scores]), axis=0),
            _VARIANCE_INFLATION * np.square(weights).sum(axis=0),
            *self.range_slopes.compute_sums(scaled),
        ]
        return np.where(is_testable & is_nonconstant(tile), statistics, 0)

    def _estimate_excess_noise(
        self, scaled: sparse.csr_array, fit: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """How far each feature's noise variance exceeds its mean where the covariate has leverage.

        The bands' null assumes equal variances, which overdispersed and rare counts do not have.
        """
        space, node_values = self.sample_space, self.modes @ values
        weights = self.residual**2 / (self.residual @ self.residual) - 1 / len(self.residual)
        excess = np.zeros(scaled.shape[1])
        for rows in space.iter_spot_chunks():
            noise = scaled[rows].toarray() - space.model.mean_basis[rows] @ fit
            noise -= space.evaluate_at_spots(rows, node_values)
            excess += weights[rows] @ noise**2
        return np.maximum(excess, 0) * len(weights) / (space.model.degrees_of_freedom - len(values))

    def _score_bands(
        self, values: np.ndarray, noise: np.ndarray, excess_noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standard normal scores, and weights that depend only on norms: bands by features."""
        starts, coefficients = self.band_starts, self.coefficients[:, None]
        if not len(starts):
            return np.empty((0, len(noise))), np.empty((0, len(noise)))
        sizes = np.diff(starts, append=len(values))[:, None]
        covariate_squares = np.add.reduceat(coefficients**2, starts)
        squares = np.add.reduceat(values**2, starts)
        cosines = np.add.reduceat(coefficients * values, starts) / np.sqrt(
            np.maximum(covariate_squares * squares, _EPSILON)
        )
        scores = compute_normal_scores(cosines, sizes, _MAX_CORRELATION)
        power = np.maximum(squares / sizes, noise)
        return scores / np.sqrt(1 + excess_noise / power), np.sqrt(covariate_squares / power)

    def _score_remainder(self, scaled: sparse.sparray, fit: np.ndarray) -> np.ndarray:
        window_sums = (self.windows @ scaled).toarray() - self.window_fit @ fit
        # The fit shrinks the windows' sums. This makes the variance unbiased for white noise.
        squares = self.remainder @ self.remainder
        correction = squares / max(squares - np.square(self.window_fit).sum(), _EPSILON)
        variance = correction * np.square(window_sums).sum(axis=0)
        return np.asarray(self.remainder @ scaled / np.sqrt(np.maximum(variance, _EPSILON)))


def compute_trend_pvalues(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Two-sided p-values from summed `scores` and their positive `variances`."""
    return np.asarray(2 * special.ndtr(-np.abs(scores) / np.sqrt(variances)))


def _compute_band_starts(mode_count: int) -> np.ndarray:
    """The index of each band's first mode. A band has half as many modes as all coarser ones."""
    starts, index = [], 0
    while index + (size := max(_MIN_BAND_SIZE, index // 2)) <= mode_count:
        starts.append(index)
        index += size
    return np.array(starts, np.intp)
