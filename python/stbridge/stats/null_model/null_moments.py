"""The sums over pairs and triples of spots that determine the null distribution of rᵀ·K·r.

With Z the null model's basis, P = I - Z·Zᵀ and D a diagonal matrix, the statistic is a quadratic
form of the noise with matrix A = P·(K - D)·P. A is never formed: it is sparse plus low rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry
from .kernels import Grid
from .residuals import NullModel


@dataclass(frozen=True)
class NullMoments:
    """The sums that give the null moments, for one kernel and one null model."""

    diagonal: np.ndarray
    """D. It leaves A almost no diagonal, so the statistic has mean zero whatever the variances."""
    kernel_sum: float
    """Σ K_ij."""
    kernel_trace: float
    pairs: np.ndarray
    """Σ A_ij²·u_i·v_j, for each two columns u and v of the variance basis."""
    squares: float
    """Σ A_ij²."""
    cubes: float
    """Σ A_ij³, approximately."""
    triangles: float
    """The trace of A³."""


class ModelBases:
    """The parts of a null model that all kernels share. NumPy is slow along short rows, so the
    bases have one row for each vector.
    """

    def __init__(self, model: NullModel) -> None:
        self.fit_columns = model.fit_basis
        self.fit = np.ascontiguousarray(model.fit_basis.T)
        self.variance = np.ascontiguousarray(model.variance_basis.T)
        self.leverage_factors = 1 / np.maximum(1 - np.square(self.fit).sum(axis=0), 1e-6)
        self.weighted_grams = np.array([(self.fit * row) @ self.fit.T for row in self.variance])


def compute_null_moments(grid: Grid, bases: Sequence[ModelBases]) -> list[NullMoments]:
    """The sums for the kernel of `grid`, under each of the models of `bases`."""
    phi, kernel_diagonal = grid.build_features(), grid.compute_diagonal()
    ones, squared_diagonal = np.ones(len(kernel_diagonal)), np.square(kernel_diagonal)
    raw_cubes = (
        grid.compute_power_sums(3, ones[:, None]).item() - squared_diagonal @ kernel_diagonal
    )
    raw_triangles = _compute_cube_trace(phi.T.tocsr() @ phi)
    kernel_sum = np.square(phi.T @ ones).sum()
    projections = [_project_kernel(phi, kernel_diagonal, model) for model in bases]
    # The columns of all models share one pass: for each, its variance basis and then its D.
    columns = [
        np.vstack([model.variance, d]) for model, (d, *_) in zip(bases, projections, strict=True)
    ]
    square_sums = grid.compute_power_sums(2, np.ascontiguousarray(np.vstack(columns).T))

    moments, stop = [], 0
    for model, (d, low_rank_pairs, low_rank_triangles) in zip(bases, projections, strict=True):
        v, start, stop = model.variance, stop, stop + len(model.variance) + 1
        own_sums = square_sums[start:stop, start : stop - 1]
        raw_pairs = own_sums[:-1] - (v * squared_diagonal) @ v.T
        pairs = raw_pairs + (v * np.square(kernel_diagonal - d)) @ v.T + low_rank_pairs
        constant = v @ ones  # the coordinates of a column of ones in the variance basis
        squares, raw_squares = constant @ pairs @ constant, constant @ raw_pairs @ constant
        # Projection is assumed to shrink all entries of the kernel by the same factor.
        cubes = raw_cubes * np.clip(squares / max(raw_squares, 1e-12), 0, 1) ** 1.5
        triangles = (
            raw_triangles
            - 3 * own_sums[-1] @ constant
            + np.square(d) @ (3 * kernel_diagonal - d)
            + low_rank_triangles
        )
        moments.append(
            NullMoments(d, kernel_sum, kernel_diagonal.sum(), pairs, squares, cubes, triangles)
        )
    return moments


def _compute_cube_trace(gram: sparse.csr_array) -> float:
    """The trace of the cube of a symmetric matrix, with each triangle of indices visited once."""
    diagonal, upper = gram.diagonal(), sparse.triu(gram, 1, format="csr")
    pair_terms = np.square(upper.data) @ (
        repeat_per_entry(upper, diagonal) + diagonal[upper.indices]
    )
    return float(
        np.square(diagonal) @ diagonal + 3 * pair_terms + 6 * (upper @ upper).multiply(upper).sum()
    )


def _project_kernel(
    phi: sparse.csr_array, kernel_diagonal: np.ndarray, model: ModelBases
) -> tuple[np.ndarray, np.ndarray, float]:
    """D, and the terms that projection adds to `NullMoments.pairs` and to `triangles`.

    With H = (K - D)·Z and J = H - Z·Zᵀ·H / 2, A = K - D - Z·Jᵀ - J·Zᵀ. Here `z`, `h` and `j` are
    the transposes.
    """
    z, v = model.fit, model.variance
    pooled_z = phi.T @ model.fit_columns
    h = np.array([phi @ column for column in pooled_z.T])
    d = kernel_diagonal - np.einsum("ji,ji->i", z, 2 * h - (pooled_z.T @ pooled_z) @ z)
    d *= model.leverage_factors
    h -= d * z
    m = z @ h.T
    j = h - (m / 2) @ z

    cross_terms = -(v * (d * np.einsum("ji,ji->i", z, j))) @ v.T
    zj, jj = np.empty((2, len(v), len(z), len(z)))
    pooled_squares = 0.0
    products = np.empty((2 * len(v) + 1, len(d)))
    for index in range(len(z)):
        np.multiply(v, z[index], out=products[: len(v)])
        np.multiply(v, j[index], out=products[len(v) : -1])
        products[-1] = h[index]
        zj[:, index], jj[:, index] = np.split(products[:-1] @ j.T, 2)
        pooled = phi.T @ products.T
        gram = pooled.T @ pooled
        cross_terms += gram[: len(v), len(v) : -1]
        pooled_squares += gram[-1, -1]
    half = (
        np.einsum("aij,bij->ab", model.weighted_grams, jj)
        + np.einsum("aij,bji->ab", zj, zj)
        - 2 * cross_terms
    )
    triangles = np.sum(m * (3 * (h @ h.T) - m @ m)) - 3 * (
        pooled_squares - d @ np.einsum("ji,ji->i", h, h)
    )
    return d, half + half.T, triangles
