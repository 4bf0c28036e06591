"""The sums over spots of each gene's residuals r that the score tests need."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry, replace_values
from .residuals import NullModel, subtract_fit
from .scaled_tile import ScaledTile

_MAX_SPARSE_DENSITY = 0.03  # above this, pooled values are faster to process as a dense array
_CHUNK_ENTRIES = 2**17
_MAX_CHUNK_ROWS = 4096


class GeneSums(NamedTuple):
    """Arrays whose last axis is the gene."""

    pooled: np.ndarray
    """One row for each kernel or group."""
    squares: np.ndarray
    """Σ w·r² for each w of `square_weights`."""
    fourths: np.ndarray
    """Σ w·r⁴ for each w of `fourth_weights`."""
    cubes: np.ndarray
    sixths: np.ndarray
    rounding_error: np.ndarray
    """A gene whose Σ r² does not exceed this is constant under the model."""


class ResidualSums:
    """Computes the `GeneSums` of `model`, for tiles that were scaled by the depth `tile_depth`.

    A residual is r = f·(u - B·β), for the tile's values u and f = √(`tile_depth` / `model.depth`).
    The factor f is folded into the weights and the first of `steps`, so all models share one tile.
    """

    def __init__(
        self,
        steps: Sequence[sparse.csr_array],
        model: NullModel,
        tile_depth: np.ndarray,
        square_weights: Sequence[np.ndarray],
        fourth_weights: Sequence[np.ndarray],
    ) -> None:
        factors = np.sqrt(tile_depth / model.depth.astype(np.float64))
        first_values = steps[0].data * factors.take(steps[0].indices)
        self._steps = [replace_values(steps[0], first_values.astype(np.float32)), *steps[1:]]
        self._basis = (model.mean_basis / factors[:, None]).astype(np.float32)
        self._node_basis = (steps[0] @ model.mean_basis).astype(np.float32)
        # The last row gives the sum of the scaled counts, and the others give β.
        self._fit_weights = np.vstack([model.fit_basis.T * factors, factors], dtype=np.float32)
        squares = (factors * factors).astype(np.float32)
        self._square_weights = np.array(square_weights, np.float32) * squares
        self._fourth_weights = np.array(fourth_weights, np.float32) * np.square(squares)
        self._cube_weights = squares * self._fit_weights[-1]
        self._sixth_weights = np.square(self._cube_weights)

    def sum_kernels(self, tile: ScaledTile) -> GeneSums:
        """`pooled` is rᵀ·K·r after each of `steps`, from `GridPyramid.build_pooling_steps`."""
        return self._compute_sums(tile, self._compute_sparse_forms, self._compute_dense_forms)

    def sum_groups(self, tile: ScaledTile) -> GeneSums:
        """`pooled` is the product of the only step, an indicator matrix, with r."""
        return self._compute_sums(
            tile,
            lambda scaled, beta: subtract_fit(
                scaled @ self._pooled_basis[0][0], self._node_basis, beta
            ),
            self._pool_residuals,
        )

    def _compute_sums(
        self,
        tile: ScaledTile,
        pool_sparse: Callable[[sparse.csr_array, np.ndarray], np.ndarray],
        pool_dense: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> GeneSums:
        parts = []
        if tile.is_rare.any():
            fit = tile.rare @ self._spot_major_weights[0]
            beta = fit[:, :-1]
            powers = self._sum_sparse_powers(tile.rare, beta)
            parts.append(np.vstack([pool_sparse(tile.rare, beta), powers, fit[:, -1]]))
        if not tile.is_rare.all():
            values = tile.common
            fit = _add_chunks([self._fit_weights[:, i] @ values[i] for i in _split_rows(values)]).T
            beta = fit[:, :-1].astype(np.float32)
            powers = self._sum_dense_powers(values, beta)
            parts.append(np.vstack([pool_dense(values, beta), powers, fit[:, -1]]))
        sums = np.empty((len(parts[0]), len(tile.is_rare)))
        sums[:, np.argsort(~tile.is_rare, kind="stable")] = np.hstack(parts)
        fourths_start = -3 - len(self._fourth_weights)
        squares_start = fourths_start - len(self._square_weights)
        return GeneSums(
            sums[:squares_start],
            sums[squares_start:fourths_start],
            sums[fourths_start:-3],
            sums[-3],
            sums[-2],
            1e-9 * np.square(sums[-1]) / len(self._basis),
        )

    def _sum_dense_powers(self, values: np.ndarray, beta: np.ndarray) -> np.ndarray:
        chunks = _split_rows(values)
        split = len(self._square_weights)
        sums = np.empty((len(chunks), split + len(self._fourth_weights) + 2, len(beta)), np.float32)
        buffers = np.empty((2, *values[chunks[0]].shape), np.float32)
        for rows, output in zip(chunks, sums, strict=True):
            odd, even = buffers[:, : len(values[rows])]
            np.subtract(values[rows], np.matmul(self._basis[rows], beta.T, out=odd), out=odd)
            np.matmul(self._square_weights[:, rows], np.square(odd, out=even), out=output[:split])
            np.matmul(self._cube_weights[rows], np.multiply(odd, even, out=odd), out=output[-2])
            np.matmul(self._sixth_weights[rows], np.square(odd, out=odd), out=output[-1])
            np.square(even, out=even)
            np.matmul(self._fourth_weights[:, rows], even, out=output[split:-2])
        return _add_chunks(sums)

    def _pool_residuals(self, values: np.ndarray, beta: np.ndarray) -> np.ndarray:
        pooled = self._steps[0] @ values
        for rows in _split_rows(pooled):
            pooled[rows] -= self._node_basis[rows] @ beta.T
        return np.asarray(pooled)

    def _compute_dense_forms(self, values: np.ndarray, beta: np.ndarray) -> np.ndarray:
        return np.array(list(_iter_forms(self._pool_residuals(values, beta), self._steps[1:])))

    def _compute_sparse_forms(self, scaled: sparse.csr_array, beta: np.ndarray) -> np.ndarray:
        pooled = scaled
        forms: list[np.ndarray] = []
        for level, (step, node_values, gram) in enumerate(self._pooled_basis):
            pooled = pooled @ step
            if pooled.nnz > _MAX_SPARSE_DENSITY * pooled.shape[0] * pooled.shape[1]:
                dense = subtract_fit(pooled, node_values, beta)
                return np.array([*forms, *_iter_forms(dense, self._steps[level + 1 :])])
            squared = replace_values(pooled, np.square(pooled.data, dtype=np.float64))
            fit_terms = beta * (beta @ gram - 2 * (pooled @ node_values))
            forms.append(squared.sum(axis=1) + fit_terms.sum(axis=1))
        return np.array(forms)

    def _sum_sparse_powers(self, scaled: sparse.csr_array, beta: np.ndarray) -> np.ndarray:
        """Compute the sums in time proportional to the non-zeros of `scaled`.

        Powers above the second omit the zeros, whose residuals are negligible in so rare a gene.
        """
        _, square_weights, fourth_weights = self._spot_major_weights
        genes = repeat_per_entry(scaled, np.arange(len(beta)))
        basis = self._basis.take(scaled.indices, axis=0)
        fitted = np.einsum("ij,ij->i", basis, beta.take(genes, axis=0))
        residuals = scaled.data - fitted
        squares = residuals * residuals
        cubes = squares * residuals * self._cube_weights.take(scaled.indices)

        def sum_weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
            return (replace_values(scaled, values.astype(np.float32)) @ weights).T

        fitted_squares = np.sum(beta @ self._weighted_grams * beta, axis=2)
        return np.vstack(
            [
                sum_weighted(squares - fitted**2, square_weights) + fitted_squares,
                sum_weighted(squares**2, fourth_weights),
                *(np.bincount(genes, values, len(beta)) for values in (cubes, cubes**2)),
            ]
        )

    @cached_property
    def _spot_major_weights(self) -> list[np.ndarray]:
        """The fit, square and fourth weights, with a row for each spot."""
        weights = self._fit_weights.astype(np.float64), self._square_weights, self._fourth_weights
        return [np.ascontiguousarray(rows.T) for rows in weights]

    @cached_property
    def _pooled_basis(self) -> list[tuple[sparse.csr_array, np.ndarray, np.ndarray]]:
        """For each scale: its step transposed, Φᵀ·Z and Zᵀ·K·Z."""
        node_values, levels = self._basis.astype(np.float64), []
        for step in self._steps:
            node_values = step @ node_values
            levels.append(
                (step.T.tocsr(), node_values.astype(np.float32), node_values.T @ node_values)
            )
        return levels

    @cached_property
    def _weighted_grams(self) -> np.ndarray:
        columns = np.ascontiguousarray(self._basis.T, np.float64)
        return np.array([(columns * weights) @ columns.T for weights in self._square_weights])


def _iter_forms(pooled: np.ndarray, steps: Sequence[sparse.csr_array]) -> Iterator[np.ndarray]:
    """Yield each column's sum of squares, for `pooled` and after each of `steps`."""
    chunks = _split_rows(pooled)
    ones = np.ones(len(pooled[chunks[0]]), np.float32)
    yield _add_chunks([ones[: len(pooled[rows])] @ np.square(pooled[rows]) for rows in chunks])
    if steps:
        yield from _iter_forms(steps[0] @ pooled, steps[1:])


def _split_rows(values: np.ndarray) -> list[slice]:
    """Row slices short enough to stay in the CPU cache and for a float32 sum to be accurate."""
    step = min(max(_CHUNK_ENTRIES // values.shape[1], 1), _MAX_CHUNK_ROWS)
    return [slice(start, start + step) for start in range(0, len(values), step)]


def _add_chunks(chunk_sums: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    return np.asarray(np.sum(chunk_sums, axis=0, dtype=np.float64))
