"""Counts with outliers capped, and with depth and covariates projected out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry

_CAP_RANK = 4
_SEGMENT_COUNT = 8
# Counts may be any linear combination of these powers of depth. Power 0 is a constant background.
_DEPTH_POWERS = (0.0, 0.5, 1.0)
MIN_SAMPLE_SPOTS = len(_DEPTH_POWERS) + 5  # five degrees of freedom


@dataclass(frozen=True)
class NullModel:
    """The mean and variance structure of a gene without a spatial pattern, in one sample."""

    depth: np.ndarray
    mean_basis: np.ndarray
    """Columns that span the expected value of count / √depth."""
    variance_basis: np.ndarray
    """Orthonormal columns that span its variance."""
    fit_basis: np.ndarray
    """Orthonormal columns to which residuals are orthogonal. A gene's inner products with them are
    its coefficients for `mean_basis`. In a least-squares fit the two bases are the same."""

    @classmethod
    def from_regression(
        cls, depth: np.ndarray, covariates: np.ndarray, powers: Sequence[float] = _DEPTH_POWERS
    ) -> NullModel:
        """The regression model: counts are a smooth function of `depth`, fitted by least squares.

        `covariates` is spots by columns. They act on a gene's rate, its count per depth.
        """
        relative_depth = depth.astype(np.float64)[:, None] / depth.mean()
        covariates = covariates - covariates.mean(axis=0)
        means = np.hstack([*(relative_depth**p for p in powers), relative_depth * covariates])
        basis = _orthonormalize_columns(means / np.sqrt(relative_depth))
        return cls(depth.astype(np.float32), basis, _make_variance_basis(depth, covariates), basis)

    @classmethod
    def from_offset(cls, total_counts: np.ndarray, covariates: np.ndarray) -> NullModel:
        """The offset model: counts are proportional to `total_counts`.

        The rate is fitted so that residuals sum to zero. They then have mean zero at any capture
        efficiency, even if cell types differ in their totals. Least-squares residuals do not.
        """
        covariates = covariates - covariates.mean(axis=0)
        fit_basis = _orthonormalize_columns(np.c_[np.ones(len(total_counts)), covariates])
        means = np.sqrt(total_counts)[:, None] * fit_basis
        return cls(
            total_counts.astype(np.float32),
            means @ np.linalg.inv(fit_basis.T @ means),
            _make_variance_basis(total_counts, covariates),
            fit_basis,
        )

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.depth) - self.mean_basis.shape[1]

    def compute_caps(self, tile: sparse.csr_array) -> np.ndarray:
        """Two rows: each gene's fourth-highest count, and its fourth-highest rate."""
        rates = tile.data / self.depth.take(tile.indices)
        return np.array([_select_row_caps(tile, tile.data), _select_row_caps(tile, rates)])

    def scale_counts(
        self, tile: sparse.csr_array, caps: np.ndarray | None = None
    ) -> sparse.csr_array:
        """Capped counts over √depth, for a tile of genes by spots."""
        limits = (
            repeat_per_entry(tile, cap)
            for cap in (self.compute_caps(tile) if caps is None else caps)
        )
        values = cap_and_scale(tile.data, self.depth.take(tile.indices), *limits)
        return sparse.csr_array((values, tile.indices, tile.indptr), tile.shape)

    def compute_residuals(self, scaled: sparse.csr_array) -> np.ndarray:
        """The residuals of a tile from `scale_counts`: a dense float32 array of spots by genes."""
        return subtract_fit(scaled, self._float32_basis, scaled @ self.fit_basis)

    @cached_property
    def _float32_basis(self) -> np.ndarray:
        return self.mean_basis.astype(np.float32)


def make_regression_model(
    depth: np.ndarray, total_counts: np.ndarray, covariates: np.ndarray
) -> NullModel:
    """`NullModel.from_regression`, for a `depth` that is summed over some of the genes.

    If the totals vary less than that, as after downsampling, depth falls wherever the other genes
    rise, and a free function of it would explain them. Counts are then proportional to depth.
    """
    is_equalized = total_counts.std() < 0.9 * depth.std()
    return NullModel.from_regression(depth, covariates, [1.0] if is_equalized else _DEPTH_POWERS)


def cap_and_scale(
    counts: np.ndarray, depth: np.ndarray, count_cap: np.ndarray, rate_cap: np.ndarray
) -> np.ndarray:
    """`counts` / √`depth`, with `counts` capped at max(`count_cap`, `rate_cap` · `depth`).

    One outlier would otherwise account for most of a gene's variance, and mask its pattern.
    """
    values = rate_cap * depth
    np.minimum(counts, np.maximum(count_cap, values, out=values), out=values)
    values /= np.sqrt(depth)
    return values


def subtract_fit(tile: sparse.csr_array, basis: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """tileᵀ - basis·betaᵀ, in float32."""
    dense = tile.T.tocoo(copy=False).toarray(order="C")
    dense -= basis @ beta.T.astype(np.float32)
    return dense


def _make_variance_basis(depth: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    relative_depth = depth.astype(np.float64) / depth.mean()
    powers = [relative_depth**power for power in (-1, 0, 1)]
    return _orthonormalize_columns(np.column_stack([*powers, covariates]))


def _orthonormalize_columns(columns: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    basis, singular_values, _ = np.linalg.svd(
        columns[:, norms > 0] / norms[norms > 0], full_matrices=False
    )
    return np.ascontiguousarray(basis[:, singular_values > 1e-7])


def _select_row_caps(tile: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Each row's fourth-highest of the positive float32 `values`, or its lowest if it has fewer."""
    # The fourth-highest of the maxima of a row's segments is a lower bound that few values exceed.
    offsets = np.diff(tile.indptr)[:, None] * np.arange(_SEGMENT_COUNT + 1) // _SEGMENT_COUNT
    edges = tile.indptr[:-1, None] + offsets
    is_nonempty = np.diff(edges) > 0
    maxima = np.zeros(is_nonempty.shape, np.float32)
    maxima[is_nonempty] = np.maximum.reduceat(values, edges[:, :-1][is_nonempty])
    caps = np.sort(maxima)[:, -_CAP_RANK].copy()

    candidates = np.flatnonzero(values > repeat_per_entry(tile, caps))
    bounds = np.searchsorted(candidates, tile.indptr)
    sizes = np.diff(bounds)
    # Positive floats sort as their bit patterns do, so one integer sort orders every row.
    keys = np.repeat(np.arange(len(caps)) << 32, sizes) | values[candidates].view(np.int32)
    keys.sort()
    has_higher_cap = sizes >= np.where(caps > 0, _CAP_RANK, 1)
    selected = keys[np.maximum(bounds[1:] - _CAP_RANK, bounds[:-1])[has_higher_cap]]
    caps[has_higher_cap] = selected.astype(np.int32).view(np.float32)
    return caps
