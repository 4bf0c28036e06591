"""The effect size of a trend, over the range of distances that supports it most.

The trend test favors fine scales, so it detects a change near the boundary even if the profile
reverses farther away. A slope over all distances would then be near zero, or have the other sign.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ...stats.null_model.residuals import NullModel

# The upper limits of the absolute covariate in nested ranges. The last range has all spots.
_RANGE_LIMITS = np.arange(2, 9) / 8
RANGE_COUNT = len(_RANGE_LIMITS)
MIN_DETECTED_SPOTS = 10
MIN_COVARIATE_RANGE = 0.1  # less is rounding error in the coordinates of a lattice
MIN_RESIDUAL_FRACTION = 1e-8  # of the covariate's sum of squares
_NEAR_AND_FAR_QUANTILES = (0.05, 0.95)
_MAX_LOG2_FOLD_CHANGE = 10
_HISTOGRAM_BINS = 256


@dataclass(frozen=True)
class RangeSlopes:
    """Least-squares slopes along one sample's covariate, within each range."""

    masks: np.ndarray
    """Ranges by spots: whether the spot is in the range."""
    rate_weights: np.ndarray
    """Ranges by spots: maps scaled counts to the mean rate in the range."""
    contrasts: np.ndarray
    """Ranges by spots: the covariate in the range times √depth, minus its fit by the null model
    and an intercept for the range. Zero if the slope is not identifiable."""

    @classmethod
    def from_model(cls, model: NullModel, covariate: np.ndarray) -> RangeSlopes:
        masks, basis = _build_range_masks(covariate), model.mean_basis
        root_depth = np.sqrt(model.depth, dtype=np.float64)
        rate_weights, contrasts = np.zeros((2, *masks.shape))
        for index, mask in enumerate(masks):
            if not mask.any() or np.ptp(covariate[mask]) < MIN_COVARIATE_RANGE:
                continue
            terms = np.column_stack([mask * root_depth, mask * root_depth * covariate])
            min_squares = MIN_RESIDUAL_FRACTION * np.square(terms).sum(axis=0)
            intercept, contrast = (terms - basis @ (basis.T @ terms)).T
            if intercept @ intercept > min_squares[0]:
                contrast -= intercept * (intercept @ contrast) / (intercept @ intercept)
            if contrast @ contrast > min_squares[1]:
                contrasts[index] = contrast
                rate_weights[index] = terms[:, 0] / np.square(terms[:, 0]).sum()
        return cls(masks, rate_weights, contrasts)

    def compute_sums(self, scaled: sparse.sparray) -> np.ndarray:
        """The numerators, then the denominators, of each range's slope relative to its mean rate.

        `scaled` is spots by features. A range with under `MIN_DETECTED_SPOTS` detections has zeros.
        """
        is_usable = self.masks @ scaled.astype(bool).astype(np.int32) >= MIN_DETECTED_SPOTS
        squares = np.square(self.contrasts).sum(axis=1, keepdims=True)
        sums = (self.contrasts @ scaled, self.rate_weights @ scaled * squares)
        return np.vstack([is_usable * rows for rows in sums])


def estimate_effects(
    signs: np.ndarray,
    sums: np.ndarray,
    covariate: np.ndarray,
    distances: np.ndarray,
    depth: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's log2 fold change, and the largest absolute distance in its range.

    `sums` is from `RangeSlopes.compute_sums`. The range is the one whose slope has the largest
    Poisson z-score in the direction of `signs`. If no slope has that direction, the fold change is
    0, and the range has all spots.
    """
    numerators, denominators = np.split(sums, 2)
    denominators = np.where(denominators > 0, denominators, np.inf)
    z_scores = signs * numerators / np.sqrt(denominators)
    range_indices = np.where(z_scores.max(axis=0) > 0, z_scores.argmax(axis=0), -1)
    fold_changes = np.zeros(len(signs))
    effect_distances = np.full(len(signs), np.abs(distances).max())
    for index, mask in enumerate(_build_range_masks(covariate)):
        if (is_selected := range_indices == index).any():
            slopes = numerators[index, is_selected] / denominators[index, is_selected]
            fold_changes[is_selected] = _estimate_fold_changes(slopes, covariate[mask], depth[mask])
            effect_distances[is_selected] = np.abs(distances[mask]).max()
    return fold_changes, effect_distances


def _build_range_masks(covariate: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(covariate) <= _RANGE_LIMITS[:, None])


def _estimate_fold_changes(
    relative_slopes: np.ndarray, covariate: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """The log2 fold change from the 5th to the 95th percentile of `covariate`.

    It is that of a log-linear rate whose least-squares slope, over its mean, is `relative_slopes`.
    Without other covariates, this is the estimate of a Poisson regression.
    """
    span = np.ptp(np.quantile(covariate, _NEAR_AND_FAR_QUANTILES)) or np.ptp(covariate)
    weights, edges = np.histogram(covariate, _HISTOGRAM_BINS, weights=depth)
    values = (edges[1:] + edges[:-1])[weights > 0] / 2
    weights = weights[weights > 0] / weights.sum()
    values -= weights @ values
    effects = np.linspace(-_MAX_LOG2_FOLD_CHANGE, _MAX_LOG2_FOLD_CHANGE, 801)
    tilted = special.softmax(np.log(weights) + np.outer(effects * np.log(2) / span, values), axis=1)
    return np.asarray(np.interp(relative_slopes, tilted @ values / (weights @ values**2), effects))
