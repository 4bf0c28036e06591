"""A cell's counts as a multinomial mixture of its own type and spill-over from a source type."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, sparse, special

from ...core.row_operations import iter_row_chunks
from .cell_sample import compute_background, normalize_rows

_SPILL_OVER_FRACTION = 0.3
_BACKGROUND_FRACTION = 0.02
_MAX_SOURCES = 12  # the least abundant types are pooled, so that time is linear in the types
_NEIGHBOR_WEIGHT = 0.5
_FACTOR_SHRINKAGE = 0.15
_ADAPTATION = 0.3
_ITERATION_COUNT = 20
_MIN_LOG_RATIO = -60.0  # keeps float32 products clear of subnormal numbers, which are slow


@dataclass(frozen=True)
class TypeModel:
    profiles: np.ndarray
    """Types by genes: each gene's fraction of the type's counts, on the platform of the data."""
    proportions: np.ndarray
    background: np.ndarray
    """Each gene's fraction of all counts."""

    @cached_property
    def source_membership(self) -> np.ndarray:
        """Types by sources of spill-over: 1 if the type belongs to the source."""
        ranks = np.argsort(np.argsort(-self.proportions, kind="stable"))
        source_count = min(len(ranks), _MAX_SOURCES)
        return np.eye(source_count)[np.minimum(ranks, source_count - 1)]

    @cached_property
    def state_profiles(self) -> np.ndarray:
        """Genes by types by sources: the expected fractions of a cell's counts."""
        sources = normalize_rows(self.source_membership.T * self.proportions) @ self.profiles
        spill_over = _SPILL_OVER_FRACTION * sources.T[:, None, :]
        spill_over = np.repeat(spill_over, len(self.profiles), axis=1)
        # The source that includes the cell's own type stands for no foreign counts.
        types, own_sources = np.nonzero(self.source_membership)
        spill_over[:, types, own_sources] = _SPILL_OVER_FRACTION * self.profiles.T
        mixed = (1 - _SPILL_OVER_FRACTION) * self.profiles.T[:, :, None] + spill_over
        background = _BACKGROUND_FRACTION * self.background[:, None, None]
        return ((1 - _BACKGROUND_FRACTION) * mixed + background).astype(np.float32, order="C")

    @cached_property
    def _log_state_profiles(self) -> np.ndarray:
        return np.asarray(np.log(self.state_profiles).reshape(len(self.background), -1))

    def compute_temperatures(self, counts: np.ndarray | sparse.csr_array) -> np.ndarray:
        """The divisor of each cell's log-likelihood, as a column.

        Cells of one type differ, so evidence grows only as the square root of the expected log
        likelihood ratio: the depth times the types' mean divergence from their mean profile.
        """
        divergences = special.rel_entr(self.profiles, self.profiles.mean(axis=0)).sum(axis=1)
        log_ratios = counts.sum(axis=1) * float(divergences.mean())
        return np.asarray(np.sqrt(np.maximum(log_ratios, 1)))[:, None]

    def compute_priors(self, neighbor_fractions: np.ndarray) -> np.ndarray:
        """Mix the types of each cell's neighbors, all 0 if it has none, with `proportions`."""
        local = _NEIGHBOR_WEIGHT * neighbor_fractions
        return np.asarray(local + (1 - local.sum(axis=1, keepdims=True)) * self.proportions)

    def compute_state_probabilities(
        self, counts: np.ndarray | sparse.csr_array, priors: np.ndarray
    ) -> np.ndarray:
        """Cells by types by sources. `priors`, for all cells or for each, apply to both."""
        values = counts @ self._log_state_profiles
        values -= values.max(axis=1, keepdims=True)
        values /= self.compute_temperatures(counts)
        np.exp(np.maximum(values, _MIN_LOG_RATIO, out=values), out=values)
        values = values.reshape(len(values), *self.source_membership.shape)
        values *= priors.astype(np.float32)[..., :, None]
        values *= (priors @ self.source_membership).astype(np.float32)[..., None, :]
        values /= values.sum(axis=(1, 2), keepdims=True)
        return np.asarray(values)

    def predict_types(
        self, counts: np.ndarray | sparse.csr_array, neighbor_fractions: np.ndarray | None = None
    ) -> np.ndarray:
        """Cells by types: the posterior probabilities."""
        probabilities = np.empty((counts.shape[0], len(self.profiles)), np.float32)
        for rows in iter_row_chunks(counts.shape[0], self.source_membership.size):
            priors = self.proportions
            if neighbor_fractions is not None:
                priors = self.compute_priors(neighbor_fractions[rows])
            probabilities[rows] = self.compute_state_probabilities(counts[rows], priors).sum(axis=2)
        return probabilities

    def compute_expectations(
        self, sample: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The E-step: the proportions, and types by genes, the counts that are not spill-over."""
        sizes, state_sums = np.ones(len(self.profiles)), np.zeros_like(self._log_state_profiles)
        for rows in iter_row_chunks(len(sample), self.source_membership.size):
            states = self.compute_state_probabilities(sample[rows], self.proportions)
            if weights is not None:
                states *= weights[rows, None, None]
            sizes += states.sum(axis=(0, 2), dtype=np.float64)
            state_sums += sample[rows].T @ states.reshape(len(states), -1)
        ratios = (state_sums.reshape(self.state_profiles.shape) / self.state_profiles).sum(axis=2)
        return normalize_rows(sizes), self.profiles * ratios.T


def smooth_profiles(gene_sums: np.ndarray) -> np.ndarray:
    """Convert counts, types by genes, to positive fractions.

    One pseudocount shrinks a type with few counts toward the mean profile. The other gives a gene
    with few counts similar fractions in all types, however large its platform factor is.
    """
    type_prior = compute_background(gene_sums) * gene_sums.shape[1] / 2
    totals = gene_sums.sum(axis=1, keepdims=True) + 1
    return normalize_rows(gene_sums + type_prior + totals / totals.mean())


def fit_type_model(sample: np.ndarray, profiles: np.ndarray) -> tuple[TypeModel, np.ndarray]:
    """Fit to `sample` by EM. Also return the reference's `profiles` times the platform factors.

    Each step shrinks the log factors toward their initial values. Otherwise, if the reference fits
    poorly, the factors drift until one type takes the cells of another. The model's profiles are
    then moved part of the way to those of the data, since a platform effect can depend on the type.
    """
    background = compute_background(sample)
    proportions = _estimate_count_fractions(profiles, background)
    profiles = initial_profiles = normalize_rows(profiles * background / (proportions @ profiles))
    model = TypeModel(profiles, proportions, background)
    for _ in range(_ITERATION_COUNT):
        proportions, own_sums = model.compute_expectations(sample)
        for _ in range(3):
            expected = own_sums.sum(axis=1) @ profiles
            profiles = normalize_rows(profiles * (own_sums.sum(axis=0) + 0.1) / (expected + 0.1))
        profiles = normalize_rows(profiles * (initial_profiles / profiles) ** _FACTOR_SHRINKAGE)
        adapted = profiles * (own_sums / profiles + len(background)) ** _ADAPTATION
        model = TypeModel(normalize_rows(adapted), proportions, background)
    return model, profiles


def _estimate_count_fractions(profiles: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The mixture of `profiles` that needs the least variable log platform factors."""

    def compute_loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(logits)
        mixture = weights @ profiles
        residuals = np.log(background / mixture)
        residuals -= residuals.mean()
        loss = (residuals @ residuals + logits @ logits / 4) / 2
        return loss, logits / 4 - weights * (profiles @ (residuals / mixture))

    fit = optimize.minimize(compute_loss, np.zeros(len(profiles)), jac=True, method="L-BFGS-B")
    return np.asarray(special.softmax(fit.x))
