"""The probability that a cluster of cells has one of the reference's types.

A posterior over types cannot show that every type is wrong, and one cell has too few counts to. So
a cluster is tested in two directions: whether the types explain it, and whether it explains a type.
"""

import numpy as np
from scipy import special

from ...core.row_operations import build_indicator_matrix
from .cell_sample import CellClusters, normalize_rows
from .profiles import ReferenceProfiles

_ITERATION_COUNT = 50
_BASE_VARIANCE = 0.3  # the squared relative error of a profile that any gene is allowed
_DISPERSION_SHAPE = 3.0
_NOISE_MARGIN = 2.0  # standard deviations of the deviance of Poisson counts
_USAGE_SCALE = 0.3  # at this usage, twice the misfit is allowed
_MISFIT_THRESHOLD = 0.05
_MISFIT_EXPONENT = 6.0


def match_reference(
    clusters: CellClusters,
    probabilities: np.ndarray,
    scaled_profiles: np.ndarray,
    profiles: ReferenceProfiles,
) -> np.ndarray:
    """One probability per cluster.

    `probabilities` are of the sampled cells' types, and `scaled_profiles` include platform factors.
    """
    sizes = build_indicator_matrix(clusters.labels, len(clusters.gene_sums)) @ probabilities
    weights = normalize_rows(sizes.astype(np.float64) + 0.5)
    misfits = _compute_misfits(
        clusters, weights, scaled_profiles, _compute_relative_variances(profiles)
    )
    misfits /= 1 + _compute_usage(clusters, weights, profiles.gene_sums) / _USAGE_SCALE
    return np.asarray(1 / (1 + (misfits / _MISFIT_THRESHOLD) ** _MISFIT_EXPONENT))


def _compute_relative_variances(profiles: ReferenceProfiles) -> np.ndarray:
    """Types by genes: the relative variance of a rate between cells, plus that of its mean."""
    sums = profiles.gene_sums
    fractions = normalize_rows(sums + 0.5)
    excess = profiles.squared_sums - (sums + profiles.cell_counts[:, None]) * fractions
    variances = np.maximum(excess, 0) / sums.sum(axis=1, keepdims=True) / fractions**2
    return np.asarray(variances + 1 / (sums + 0.5))


def _compute_misfits(
    clusters: CellClusters, weights: np.ndarray, profiles: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """The deviance per count of each cluster from its best mixture of types.

    Each gene is discounted by its variance within those types. The platform factors are refitted
    with Student's t weights, since they otherwise absorb the markers of a missing type.
    """
    sums = clusters.held_out_sums + 0.01 * clusters.background
    totals = sums.sum(axis=1, keepdims=True)
    for _ in range(_ITERATION_COUNT):
        components = 0.99 * profiles + 0.01 * clusters.background
        for _ in range(3):
            weights = weights * (sums / (weights @ components) @ components.T) / totals
        expected = totals * (weights @ components)
        squared_scores = np.log((sums + 1) / (expected + 1)) ** 2 / (1 / (expected + 1) + 0.2)
        precisions = 1 / ((expected + _DISPERSION_SHAPE) * (1 + squared_scores / 2))
        profiles = normalize_rows(profiles * _fit_gene_factors(sums, expected, precisions))
    fractions = weights @ components
    tolerances = _BASE_VARIANCE + weights @ (components**2 * variances) / fractions**2
    noise_means, noise_variances = _compute_deviance_moments(expected)
    excess = ((special.kl_div(sums, expected) - noise_means) / tolerances).sum(axis=1)
    excess -= _NOISE_MARGIN * np.sqrt((noise_variances / tolerances**2).sum(axis=1))
    return np.asarray(np.maximum(excess, 0) / totals[:, 0])


def _compute_usage(
    clusters: CellClusters, weights: np.ndarray, type_sums: np.ndarray
) -> np.ndarray:
    """Each cluster's weight in the mixtures of clusters that fit the types, over its size.

    It is near 1, its maximum, for a state that the reference includes in a type, and near 0 for
    cells that the reference lacks.
    """
    count_shares = weights * clusters.gene_sums.sum(axis=1, keepdims=True)
    mixtures = normalize_rows(normalize_rows(count_shares.T) + 0.01)
    fractions = normalize_rows(clusters.gene_sums + 100 * clusters.background)
    totals = type_sums.sum(axis=1, keepdims=True)
    factors = (type_sums.sum(axis=0) + 1) / (totals * (mixtures @ fractions)).sum(axis=0)
    for _ in range(_ITERATION_COUNT):
        components = normalize_rows(fractions * factors)
        for _ in range(3):
            mixtures *= (type_sums / (mixtures @ components) @ components.T) / totals
        expected = totals * (mixtures @ components)
        factors *= _fit_gene_factors(type_sums, expected, 1 / (expected + _DISPERSION_SHAPE))
    mixtures = normalize_rows(mixtures / (fractions @ factors))
    return np.asarray(np.minimum(count_shares.sum(axis=0) @ mixtures / count_shares.sum(axis=1), 1))


def _fit_gene_factors(sums: np.ndarray, expected: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    observed_total, expected_total = (
        (values * precisions).sum(axis=0) + 0.1 for values in (sums, expected)
    )
    return np.asarray(observed_total / expected_total)


def _compute_deviance_moments(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of `kl_div(count, mean)` for Poisson counts. Both tend to 1/2."""
    grid, values = np.geomspace(1e-6, 50, 200), np.arange(150)[:, None]
    masses = np.exp(values * np.log(grid) - grid - special.gammaln(values + 1))
    first, second = (
        np.interp(means, grid, (masses * special.kl_div(values, grid) ** power).sum(axis=0))
        for power in (1, 2)
    )
    return first, second - first**2
