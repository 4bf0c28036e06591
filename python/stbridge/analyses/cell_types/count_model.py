"""Counts as a Poisson mixture of the reference's types, with a platform factor for each gene."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma

from .profiles import ReferenceProfiles
from .spot_fractions import compute_gradient

MAX_GENES = 500
_PSEUDOCOUNT = 0.15  # per type and gene, for a gene of average expression
_ITERATION_COUNT = 100  # also regularizes: further iterations can merge similar types
_MAX_EFFECTIVE_COUNTS = 50
_EFFECTIVE_SPOTS = 100  # the weight of the subsample against the prior on the platform factors
_CONCENTRATION = 2.0  # of the Dirichlet prior on a spot's fractions
_UNIFORM_WEIGHT = 0.5  # in the mean of that prior; it keeps a rare type from vanishing


@dataclass(frozen=True)
class TypeRates:
    """The expression of each type, on the genes that distinguish the types."""

    gene_indices: np.ndarray
    """For each gene, its column in the data's counts."""
    rates: np.ndarray
    """Types by genes: the mean counts of one cell in the reference. All are positive."""


@dataclass(frozen=True)
class CountModel:
    """A spot's counts are Poisson, with a non-negative combination of `rates` as the mean."""

    gene_indices: np.ndarray
    rates: np.ndarray
    """Types by genes: the counts of one cell in the data, up to a constant factor."""
    rna_proportions: np.ndarray
    """The mean over spots of each type's fraction of the counts."""


def select_type_rates(profiles: ReferenceProfiles, mean_counts: np.ndarray) -> TypeRates:
    """Select up to `MAX_GENES` genes, equally many for each type, by their information about it.

    `mean_counts` is the mean over spots of each column of the data.
    """
    sums, cell_counts = profiles.gene_sums, profiles.cell_counts[:, None]
    totals = sums.sum(axis=1, keepdims=True)
    shares = sums + _PSEUDOCOUNT * (sums / totals).mean(axis=0) * sums.shape[1] + 0.01
    shares /= shares.sum(axis=1, keepdims=True)
    ratios = shares / shares.mean(axis=0)

    mean_counts = mean_counts[profiles.gene_indices]
    # The Poisson divergence from the mean type, discounted for low counts in either data set.
    information = (ratios * np.log(ratios) - ratios + 1) * (ratios > 1)
    information *= np.minimum(sums.sum(axis=0) / 50, 1) * mean_counts / (1 + mean_counts)
    ranks = np.argsort(-information, axis=1, kind="stable").argsort(axis=1).min(axis=0)
    genes = np.flatnonzero((mean_counts > 0) & sums.any(axis=0))
    genes = genes[np.argsort(ranks[genes], kind="stable")[:MAX_GENES]]
    return TypeRates(profiles.gene_indices[genes], (shares * totals / cell_counts)[:, genes])


def fit_count_model(counts: np.ndarray, reference: TypeRates) -> CountModel:
    """Fit the platform factors and the type proportions by variational EM.

    `counts` is a dense subsample of non-empty spots, by the genes of `reference`.

    The likelihood alone hardly separates a type's abundance from the factors of its markers. The
    sparse Dirichlet prior does, since a spot holds few types. Counts and spots are limited to
    effective numbers, so that systematic deviations from the model do not outweigh the priors.
    """
    reference_rates = reference.rates.astype(np.float32)
    type_count = len(reference_rates)
    depths, gene_totals = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    tempering = 1 / (1 + depths / _MAX_EFFECTIVE_COUNTS)
    rates, log_factors = reference_rates, np.zeros_like(gene_totals)
    # Spots by types: the cells that the assigned counts imply, and their posterior geometric mean.
    cells = geometric_cells = np.tile(depths / rates.sum(), type_count)
    for _ in range(_ITERATION_COUNT):
        cell_sizes = rates.sum(axis=1)
        assigned_counts = geometric_cells * compute_gradient(counts, rates, geometric_cells)
        cells = (assigned_counts + 1e-3) / cell_sizes
        cell_totals = cells.sum(axis=1, keepdims=True)
        proportions = (cells / cell_totals).mean(axis=0)
        prior_mean = (1 - _UNIFORM_WEIGHT) * proportions + _UNIFORM_WEIGHT / type_count
        gamma_shape = tempering * assigned_counts + _CONCENTRATION * prior_mean
        gamma_rate = tempering * cell_sizes + _CONCENTRATION / cell_totals
        geometric_cells = (np.exp(digamma(gamma_shape)) + 1e-12) / gamma_rate

        # One step toward the mode of the log factors, whose normal prior has their variance.
        expected = cells.sum(axis=0) @ rates + 0.01
        log_ratios = np.log((gene_totals + 0.01) / expected)
        variance = (log_factors + log_ratios).var() + 1e-3
        precision = len(counts) / _EFFECTIVE_SPOTS / variance
        log_factors += (expected * log_ratios - precision * log_factors) / (expected + precision)
        log_factors -= log_factors.mean()
        rates = reference_rates * np.exp(log_factors)

    rates = reference.rates * (gene_totals + 0.5) / (cells.sum(axis=0) @ reference.rates)
    rna = cells * rates.sum(axis=1)
    rna_proportions = (rna / rna.sum(axis=1, keepdims=True)).mean(axis=0)
    return CountModel(reference.gene_indices, rates, rna_proportions)
