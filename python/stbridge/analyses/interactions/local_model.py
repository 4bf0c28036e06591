"""Expression relative to the nearest cells of the same type, and its null covariance.

Subtracting the local rate is a high-pass filter H. It removes a gene's regional pattern, and leaves
residuals with a short-range covariance. That is fitted as a linear combination of a few sparse
matrices, among them H·Hᵀ, the covariance of filtered white noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from ...core.neighbors import add_self_loops, build_neighbor_graph
from ...stats.null_model.residuals import NullModel

_FILTER_NEIGHBORS = 12
_SHORT_RANGE_NEIGHBORS = 4
# Relative to independent residuals. A variance fitted on few cells can be negative.
_MIN_VARIANCE_RATIO = 0.25
_RANK_TOLERANCE = 1e-8


@dataclass(frozen=True)
class CovarianceBasis:
    """Symmetric matrices, cells by cells, that span the covariance of a gene's residuals."""

    matrices: list[sparse.csr_array]
    """The first is the identity."""
    inverse_gram: np.ndarray

    def compute_moments(self, values: np.ndarray) -> np.ndarray:
        """For each column of `values`: its quadratic form in each matrix, then its sum of cubes."""
        forms = [dot_columns(values, matrix @ values) for matrix in self.matrices]
        return np.array([*forms, dot_columns(values, values * values)])

    def compute_cumulants(self, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The null variance and third moment of Σ weight·residual, given the weights.

        `weights` and `residuals` are from `compute_moments`, and are broadcast together.
        """
        n_cells = self.matrices[0].shape[0]
        variance = np.sum(weights[:-1] * (self.inverse_gram @ residuals[:-1]), axis=0)
        min_variance = _MIN_VARIANCE_RATIO * weights[0] * residuals[0] / n_cells
        return np.array([np.maximum(variance, min_variance), weights[-1] * residuals[-1] / n_cells])


@dataclass(frozen=True)
class LocalModel:
    """The null model of the cells of one type in one tile. Values are counts over √depth."""

    root_depth: np.ndarray
    high_pass: sparse.csr_array
    mean_basis: np.ndarray
    """Orthonormal columns that span the filtered effects of depth and covariates."""
    matrices: list[sparse.csr_array]
    """Those of `CovarianceBasis`, for all cells."""
    products: sparse.csr_array
    """The elementwise products of each two `matrices`, stacked in the order of `tril_indices`."""

    @classmethod
    def from_cells(
        cls, coords: np.ndarray, depth: np.ndarray, covariates: np.ndarray
    ) -> LocalModel:
        samples, root_depth = np.zeros(len(depth), np.int8), np.sqrt(depth)
        window = add_self_loops(build_neighbor_graph(coords, samples, _FILTER_NEIGHBORS))
        low_pass = (
            sparse.diags_array(root_depth / (window @ depth))
            @ window
            @ sparse.diags_array(root_depth)
        ).tocsr()
        identity = sparse.eye_array(len(depth), format="csr")
        high_pass = identity - low_pass
        matrices = [
            identity,
            high_pass @ high_pass.T,
            low_pass + low_pass.T,
            build_neighbor_graph(coords, samples, _SHORT_RANGE_NEIGHBORS).astype(np.float64),
            # Overdispersion raises the variance of deep cells.
            sparse.diags_array(depth / depth.mean(), format="csr"),
        ]
        means = NullModel.from_regression(depth, covariates).mean_basis
        products = sparse.vstack(
            [left * right for row, left in enumerate(matrices) for right in matrices[: row + 1]],
            format="csr",
        )
        return cls(root_depth, high_pass, compute_span(high_pass @ means), matrices, products)

    @cached_property
    def covariance(self) -> CovarianceBasis:
        return self.build_covariance(np.ones(len(self.root_depth), bool))

    def build_covariance(self, is_selected: np.ndarray) -> CovarianceBasis:
        """The covariance basis of the cells in the mask `is_selected`."""
        cells, gram = np.flatnonzero(is_selected), np.zeros((len(self.matrices),) * 2)
        row_sums = (self.products @ is_selected.astype(np.float64)).reshape(-1, len(is_selected))
        gram[np.tril_indices_from(gram)] = row_sums[:, cells].sum(axis=1)
        return CovarianceBasis(
            [matrix[cells][:, cells] for matrix in self.matrices],
            np.linalg.pinv(gram + np.tril(gram, -1).T, _RANK_TOLERANCE, hermitian=True),
        )

    def compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """Filter `values` (cells by columns), and remove the effects of depth and covariates."""
        return project_out(self.mean_basis, self.high_pass @ values)


def compute_span(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of `columns`, without the directions whose norm is rounding error."""
    basis, singular_values, _ = linalg.svd(columns, full_matrices=False)
    return np.ascontiguousarray(basis[:, singular_values > 1e-6])


def project_out(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The part of `values` that is orthogonal to the orthonormal columns of `basis`."""
    return np.asarray(values - basis @ (basis.T @ values))


def dot_columns(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", left, right))
