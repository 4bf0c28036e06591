"""The null distribution of pair counts, given each cell type's own spatial autocorrelation.

For a source type a and a target type b, the observed minus the expected count is sᵀ·w. Here s is
the centered number of neighbors of type a, and w is the residual of b among the spots that are not
a. The test holds s fixed. It models w as a sum of independent components: white noise, and one
random field on each grid of the pyramid.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from ...core.thread_pool import map_threads
from .pair_counts import Stratum, compute_expected_counts, compute_target_shares

_RIDGE = 1e-6
_MIN_SKEWNESS = 1e-3  # the gamma distribution is undefined at 0
_TINY = 1e-300
_BACKGROUND_FACTOR = 4
_BATCH_CONTRASTS = 7  # their neighbor sums are in memory at once
_CHUNK_ENTRIES = 2**16
_MAX_THREADED_ENTRIES = 2**25  # of spots by types; each thread holds about three such arrays


class Contrast(NamedTuple):
    """Compares the neighbors within `radius` with the composition within `background_radius`."""

    radius: float
    background_radius: float | None
    """`None` for the whole stratum. A local background removes the variance of broad patterns."""


@dataclass(frozen=True)
class PairMoments:
    """Arrays of contrasts by source types by target types. Each is additive over strata."""

    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    spatial_variance: np.ndarray
    """The part of `variance` that is not from white noise in the target."""
    third_cumulant: np.ndarray
    covariance: np.ndarray
    """With the count of the previous contrast, and 0 for the first."""

    def __add__(self, other: PairMoments) -> PairMoments:
        return PairMoments(*(value + vars(other)[name] for name, value in vars(self).items()))


class _ScaleBasis:
    """The kernels Φ·Φᵀ of one stratum: the identity, and then one for each grid."""

    def __init__(self, stratum: Stratum) -> None:
        self._steps = [step.astype(np.float64) for step in stratum.pyramid.build_pooling_steps()]
        self._masses = self.pool_values(np.ones(len(stratum.fractions)))
        self.node_sizes = np.array([np.sum(mass**3) / np.sum(mass**2) for mass in self._masses])
        products = self._compute_kernel_products()
        self._norms = np.sqrt(np.maximum(products.diagonal(), _RIDGE))
        correlation = products / np.outer(self._norms, self._norms)
        self._factor = linalg.cholesky(correlation + _RIDGE * np.eye(len(products)))

    def pool_values(self, values: np.ndarray) -> list[np.ndarray]:
        """Φᵀ·`values` for each kernel."""
        pooled = [values]
        for step in self._steps:
            pooled.append(step @ pooled[-1])
        return pooled

    def fit_variances(self, squares: np.ndarray) -> np.ndarray:
        """The non-negative kernel weights that fit w·wᵀ by least squares, given |Φᵀ·w|².

        The first axis of `squares` and of the result indexes the kernels.
        """
        scaled = squares.reshape(len(squares), -1) / self._norms[:, None]
        targets = linalg.solve_triangular(self._factor, scaled, trans="T")
        weights = np.array([optimize.nnls(self._factor, target)[0] for target in targets.T])
        return (weights / self._norms).T.reshape(squares.shape)

    def _compute_kernel_products(self) -> np.ndarray:
        """The Frobenius inner product of each two kernels, after centering."""
        masses, spot_count = self._masses, len(self._masses[0])
        products = np.zeros((len(masses),) * 2)
        products[0, 0] = spot_count - 1
        gram = self._steps[0] @ self._steps[0].T
        for fine in range(1, len(masses)):
            identity_product = gram.trace() - np.sum(masses[fine] ** 2) / spot_count
            products[0, fine] = products[fine, 0] = identity_product
            cross = gram
            for coarse in range(fine, len(masses)):
                if coarse > fine:
                    cross = self._steps[coarse - 1] @ cross
                if coarse == fine + 1:
                    gram = cross @ self._steps[fine].T
                products[fine, coarse] = products[coarse, fine] = (
                    cross.data @ cross.data
                    - 2 * masses[coarse] @ (cross @ masses[fine]) / spot_count
                    + np.sum(masses[fine] ** 2) * np.sum(masses[coarse] ** 2) / spot_count**2
                )
        return products


def list_contrasts(radii: np.ndarray) -> list[Contrast]:
    """The local contrasts and then the global ones, ordered so that adjacent ones correlate."""
    local_radii = radii[2 * radii <= radii[-1] * (1 + 1e-9)]
    return [Contrast(radius, _BACKGROUND_FACTOR * radius) for radius in local_radii[::-1]] + [
        Contrast(radius, None) for radius in radii
    ]


class _ContrastSums(NamedTuple):
    """The part of a contrast's moments that does not depend on the target's variances."""

    observed: np.ndarray
    expected: np.ndarray
    scale: np.ndarray
    """The factor of the target's variances, as source types by target types."""
    pooled: list[np.ndarray]
    """Φᵀ·s for each kernel."""
    squares: np.ndarray
    cubes: np.ndarray


def compute_pair_moments(stratum: Stratum, contrasts: Sequence[Contrast]) -> PairMoments:
    """The pair counts of `stratum` and their null moments, for each of `contrasts`."""
    fractions = stratum.fractions
    shares = compute_target_shares(np.tile(fractions.mean(axis=0), (fractions.shape[1], 1)))
    map_tasks: Callable[..., Iterator[Any]] = (
        map_threads if fractions.size <= _MAX_THREADED_ENTRIES else map
    )

    def fit_basis() -> tuple[_ScaleBasis, np.ndarray, np.ndarray]:
        basis = _ScaleBasis(stratum)
        return basis, *_fit_targets(fractions, shares, basis)

    rows, previous = [], None
    fits: list[tuple[_ScaleBasis, np.ndarray, np.ndarray]] = []
    for batch in batched(contrasts, _BATCH_CONTRASTS, strict=False):
        radii = sorted({radius for contrast in batch for radius in contrast if radius is not None})
        tasks: list[Callable[[], Any]] = [] if fits else [fit_basis]
        tasks += [partial(stratum.sum_neighbors, radius) for radius in radii]
        results = list(map_tasks(call, tasks))
        fits = fits or [results.pop(0)]
        basis, variances, jump_sizes = fits[0]
        neighbor_sums = dict(zip(radii, results, strict=True))
        for sums in map_tasks(
            partial(_sum_contrast, fractions, shares, basis, neighbor_sums), batch
        ):
            components = sums.squares[..., None] * variances * sums.scale
            covariance = np.zeros_like(shares)
            if previous:
                products = _sum_products(sums.pooled, previous.pooled)[..., None]
                covariance = (products * variances).sum(axis=0) * np.sqrt(
                    sums.scale * previous.scale
                )
            rows.append(
                (
                    sums.observed,
                    sums.expected,
                    components.sum(axis=0),
                    components[1:].sum(axis=0),
                    np.sum(sums.cubes[..., None] * variances * jump_sizes, axis=0) * sums.scale,
                    covariance,
                )
            )
            previous = sums
        del results, neighbor_sums
    return PairMoments(*map(np.array, zip(*rows, strict=True)))


def _sum_contrast(
    fractions: np.ndarray,
    shares: np.ndarray,
    basis: _ScaleBasis,
    neighbor_sums: dict[float, np.ndarray],
    contrast: Contrast,
) -> _ContrastSums:
    """`neighbor_sums` maps each radius of `contrast` to `Stratum.sum_neighbors`."""
    neighbors = neighbor_sums[contrast.radius]
    ones = np.ones(len(shares))  # a matrix product sums short rows faster than `sum`
    observed, sizes = np.maximum(neighbors.T @ fractions, 0), neighbors @ ones
    if contrast.background_radius is None:
        composition = observed.sum(axis=1) / max(observed.sum(), _TINY)
        baseline = np.outer(composition, sizes @ fractions)
        residuals = np.einsum("i,a->ia", sizes, composition)
    else:
        background = neighbor_sums[contrast.background_radius]
        background_sizes = background @ ones
        residuals = np.einsum("i,ia->ia", sizes / np.maximum(background_sizes, 1e-6), background)
        baseline = residuals.T @ fractions
    np.subtract(neighbors, residuals, out=residuals)
    residuals -= np.einsum("ia->a", residuals) / len(residuals)
    scale = np.ones_like(shares)
    if contrast.background_radius is not None:
        # The target's variance is binomial in its local share, where the source varies.
        counts, step = np.zeros_like(shares), _CHUNK_ENTRIES // len(shares)
        for rows in (slice(start, start + step) for start in range(0, len(residuals), step)):
            weights = np.square(residuals[rows])
            weights /= background_sizes[rows, None] + 1
            counts += weights.T @ (background[rows] + fractions[rows])
        local = compute_target_shares(counts)
        scale = np.abs(local * (1 - local)) / np.maximum(shares * (1 - shares), 1e-12)
    pooled = basis.pool_values(residuals)
    return _ContrastSums(
        observed,
        compute_expected_counts(observed, baseline),
        scale,
        pooled,
        _sum_products(pooled, pooled),
        _sum_products(pooled, pooled, pooled),
    )


def _sum_products(*factors: list[np.ndarray]) -> np.ndarray:
    """The column sums of the elementwise product of `factors`, for each kernel."""
    subscripts = ",".join(["ia"] * len(factors)) + "->a"
    return np.array([np.einsum(subscripts, *level) for level in zip(*factors, strict=True)])


def _fit_targets(
    fractions: np.ndarray, share: np.ndarray, basis: _ScaleBasis
) -> tuple[np.ndarray, np.ndarray]:
    """Each component's variance in w, and the ratio of its third cumulant to that variance.

    Both are kernels by source types by target types. Since w = x_b + share·x_a for the centered
    fractions x, its power sums follow from the binomial theorem.
    """
    squares, cubes = [], []
    for level in basis.pool_values(fractions - fractions.mean(axis=0)):
        second, third = level.T @ level, np.square(level).T @ level
        squares.append(
            second.diagonal() + share * (2 * second + share * second.diagonal()[:, None])
        )
        cubes.append(
            third.diagonal()
            + share * (3 * third.T + share * (3 * third + share * third.diagonal()[:, None]))
        )
    square_sums = np.maximum(squares, 0)
    jump_sizes = np.array(cubes) / np.maximum(square_sums, 1e-12)
    return basis.fit_variances(square_sums), jump_sizes / basis.node_sizes[:, None, None]


def compute_pair_pvalues(moments: PairMoments, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's two-sided p-value over all contrasts, and the index of the most significant.

    Both directions of a pair must deviate as in `signs`. Their scores are averaged, but the weaker
    must be as significant in a one-sided test: one type's clustering can cause the other alone.
    """
    scores = signs * _compute_normal_scores(moments)
    reverse = scores.swapaxes(1, 2)
    weaker = np.minimum(scores, reverse)
    # The score whose two-sided p-value equals the weaker direction's one-sided p-value.
    limit = -special.ndtri_exp(special.log_ndtr(-weaker) - np.log(2))
    strengths = np.where(weaker > 0, np.minimum((scores + reverse) / 2, limit), 0)
    maximum = strengths.max(axis=0)
    deviations = np.sqrt(moments.variance)
    correlation = moments.covariance[1:] / np.maximum(deviations[1:] * deviations[:-1], _TINY)
    correlation = np.clip((correlation + correlation.swapaxes(1, 2)) / 2, 0, 1)
    # Hunter's bound: add the probability that each contrast exceeds `maximum` and the previous not.
    crossings = 4 * special.owens_t(maximum, np.sqrt((1 - correlation) / (1 + correlation)))
    pvalues = 2 * special.ndtr(-maximum) + crossings.sum(axis=0)
    return np.clip(pvalues, _TINY, 1), strengths.argmax(axis=0)


def _compute_normal_scores(moments: PairMoments) -> np.ndarray:
    """The normal quantile of each count under a shifted gamma distribution with its moments."""
    deviation = np.sqrt(np.maximum(moments.variance, 1e-12))
    z = (moments.observed - moments.expected) / deviation
    variation = deviation / np.maximum(moments.expected, 1e-12)
    skewness = moments.third_cumulant / deviation**3
    # A count is not negative, so its lower tail is as short as a negative binomial's, whose limit
    # is the unshifted gamma distribution.
    lower_skewness = skewness + 2 * variation * moments.spatial_variance / deviation**2
    skewness = np.where(z < 0, np.minimum(lower_skewness, 2 * variation), skewness)
    # The Wilson-Hilferty transformation, which does not underflow.
    skewness = np.maximum(skewness, _MIN_SKEWNESS)
    scores = 6 / skewness * (np.cbrt(np.maximum(1 + z * skewness / 2, 0)) - 1) + skewness / 6
    # Patches may not overlap at all: a compound Poisson-exponential count has this mass at 0.
    scores = np.maximum(scores, special.ndtri_exp(-2 / variation**2))
    return np.where(scores * z > 0, scores, 0)
