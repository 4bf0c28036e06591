"""Gaussian-process profiles of many genes, in closed form on shared inducing points.

A gene's count over √depth is the null model's mean, plus √depth·f, plus noise. f is interpolated
from a grid of inducing points, so a gene enters only through a few hundred sums.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...stats.null_model.smooth_space import SmoothSpace, compute_residual_squares

_SIGNAL_TO_NOISE = np.logspace(-4, 3, 29)  # in one spot
# Relative to a gene's mean rate. A rate of zero would make the KL divergence infinite.
_MIN_RELATIVE_RATE = 0.05


@dataclass(frozen=True)
class Profiles:
    """Each gene's posterior mean rate over its mean rate, as nodes by genes."""

    space: SmoothSpace
    node_values: np.ndarray

    @classmethod
    def from_counts(cls, space: SmoothSpace, scaled: sparse.csr_array) -> Profiles:
        """`scaled` is spots by genes, from `NullModel.scale_counts`."""
        depth = space.model.depth.astype(np.float64)
        fields = compute_posterior_means(
            space, space.compute_coordinates(scaled), compute_residual_squares(space.model, scaled)
        )
        fields -= (depth / depth.sum()) @ space.features @ fields
        rates = np.sqrt(depth / depth.mean()) @ scaled / len(depth)
        return cls(space, 1 + fields / np.where(rates > 0, rates, np.inf))

    def compute_log_profiles(self, rows: slice, subunits: sparse.csr_array) -> np.ndarray:
        """Log profiles, spots by complexes. `subunits` (genes by complexes) averages the genes."""
        rates = np.maximum(self.space.features[rows] @ self.node_values, _MIN_RELATIVE_RATE)
        return np.asarray(np.log(rates) @ subunits)

    def compute_divergences(
        self, subunits: sparse.csr_array, ligands: np.ndarray, receptors: np.ndarray
    ) -> np.ndarray:
        """KL(ligand ‖ receptor) in nats, for all combinations of `ligands` and `receptors`."""
        totals, self_terms = np.zeros(subunits.shape[1]), np.zeros(len(ligands))
        cross_terms = np.zeros((len(ligands), len(receptors)))
        for rows in self.space.iter_spot_chunks():
            logs = self.compute_log_profiles(rows, subunits)
            rates = np.exp(logs)
            totals += rates.sum(axis=0)
            self_terms += np.einsum("ij,ij->j", rates, logs)[ligands]
            cross_terms += rates[:, ligands].T @ logs[:, receptors]
        mass = totals[ligands, None]
        return np.maximum(
            (self_terms[:, None] - cross_terms) / mass + np.log(totals[receptors] / mass), 0
        )


def compute_posterior_means(
    space: SmoothSpace, coordinates: np.ndarray, residual_squares: np.ndarray
) -> np.ndarray:
    """f at the nodes, at the length scale and noise that maximize each gene's restricted likelihood
    (REML).

    One eigendecomposition per length scale diagonalizes every gene's covariance.
    """
    fields = np.zeros((len(space.nodes), len(residual_squares)))
    min_deviance = np.full(len(residual_squares), np.inf)
    for length_scale in space.get_length_scales():
        cross = space.compute_kernel(length_scale) @ space.root.T
        eigenvalues, axes = np.linalg.eigh(space.root @ cross)
        rotated = axes.T @ coordinates
        signal = np.outer(_SIGNAL_TO_NOISE, np.maximum(eigenvalues, 0))
        noise = np.maximum(residual_squares - (signal / (1 + signal)) @ rotated**2, 1e-300)
        deviance = (
            space.model.degrees_of_freedom * np.log(noise) + np.log1p(signal).sum(axis=1)[:, None]
        )
        is_improved = deviance.min(axis=0) < min_deviance
        min_deviance[is_improved] = deviance.min(axis=0)[is_improved]
        ratio_indices = deviance.argmin(axis=0)[is_improved]
        gain = _SIGNAL_TO_NOISE[ratio_indices] / (1 + signal[ratio_indices].T)
        fields[:, is_improved] = cross @ (axes @ (gain * rotated[:, is_improved]))
    return fields
