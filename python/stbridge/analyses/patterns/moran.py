"""Moran's I of depth-adjusted residuals: of each gene, between genes, and with given maps.

Residuals are r = u - Z·Zᵀ·u for a sparse u and the null model's basis Z, so the full residual
matrix is never formed. Every sum is additive over samples.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry, replace_values
from ...core.neighbors import build_averaging_matrix, build_neighbor_graph
from ...core.row_operations import iter_row_chunks
from ...core.sampling import subsample_evenly
from ...core.thread_pool import map_threads
from ...stats.null_model.adjusted_sample import AdjustedSample
from ...stats.null_model.residuals import cap_and_scale, subtract_fit

_MAX_SPARSE_DENSITY = 0.05  # above this, a tile is faster to process as a dense array


@dataclass(frozen=True)
class ScaledCounts:
    """u, spots by genes. It is computed from the counts block by block, and never stored."""

    sample: AdjustedSample
    caps: np.ndarray
    beta: np.ndarray
    """uᵀ·Z."""

    def scale_block(self, block: sparse.csr_array, spot_indices: np.ndarray) -> sparse.csr_array:
        depth = repeat_per_entry(block, self.sample.model.depth[spot_indices])
        limits = self.caps.take(block.indices, axis=1)
        return replace_values(block, cap_and_scale(block.data, depth, *limits))

    def multiply_loadings(self, loadings: np.ndarray) -> np.ndarray:
        """u·loadings."""
        counts, loadings = self.sample.counts, loadings.astype(np.float32)
        maps = np.empty((len(counts.spots), loadings.shape[1]), np.float32)
        for spot_indices, product in counts.map(
            lambda block, indices: (indices, self.scale_block(block, indices) @ loadings)
        ):
            maps[spot_indices] = product
        return maps

    def multiply_transposed(self, maps: np.ndarray) -> np.ndarray:
        """uᵀ·maps."""
        products = self.sample.counts.map(
            lambda block, indices: self.scale_block(block, indices).T @ maps[indices]
        )
        return np.asarray(sum(product.astype(np.float64) for product in products))


@dataclass(frozen=True)
class SampleGraph:
    """One sample and its neighbor graph."""

    sample: AdjustedSample
    graph: sparse.csr_array

    @classmethod
    def from_sample(cls, sample: AdjustedSample, coords: np.ndarray) -> SampleGraph:
        """`coords` has a row for each row of the whole count matrix."""
        # In the order of the input, the graph is the one that earlier steps have cached.
        spots, indices = np.unique(sample.counts.spots, return_inverse=True)
        graph = build_neighbor_graph(coords[spots], np.zeros(len(spots), np.intp))
        return cls(sample, graph[indices][:, indices].sorted_indices())

    @cached_property
    def weights(self) -> sparse.csr_array:
        """W: the graph, scaled so that a spot's weights add up to 1 on average."""
        return self.graph * np.float32(self.graph.shape[0] / self.graph.nnz)

    def compute_moran_sums(self) -> tuple[np.ndarray, ScaledCounts]:
        """The two rows rᵀ·W·r and rᵀ·r, with a column for each gene, and u."""
        model, weights = self.sample.model, self.weights
        basis = model.mean_basis
        neighbor_basis = weights @ basis
        basis_gram = basis.T @ neighbor_basis

        def process_tile(tile: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            caps = model.compute_caps(tile)
            scaled = model.scale_counts(tile, caps)
            scaled64 = replace_values(scaled, scaled.data.astype(np.float64))
            beta = scaled64 @ basis
            if tile.nnz > _MAX_SPARSE_DENSITY * tile.shape[0] * tile.shape[1]:
                residuals = model.compute_residuals(scaled)
                pairs = np.einsum("ij,ij->j", residuals, weights @ residuals, dtype=np.float64)
            else:
                pairs = (scaled64 @ weights).multiply(scaled64).sum(axis=1)
                pairs += np.sum(
                    beta * (beta @ basis_gram - 2 * (scaled64 @ neighbor_basis)), axis=1
                )
            total_squares = replace_values(scaled64, np.square(scaled64.data)).sum(axis=1)
            squares = total_squares - np.square(beta).sum(axis=1)
            # The residual of a gene that the null model fully explains is rounding error.
            return np.array([pairs, squares]) * (squares > 1e-9 * total_squares), caps, beta.T

        tiles = self.sample.counts.map_genes(process_tile, "Moran's I")
        sums, caps, beta = map(np.hstack, zip(*tiles, strict=True))
        return sums, ScaledCounts(self.sample, caps, beta.T)

    def compute_spatial_covariance(
        self, scaled: ScaledCounts, genes: np.ndarray, max_spots: int
    ) -> np.ndarray:
        """Rᵀ·W·R for `genes`, estimated from up to `max_spots` spots and their neighbors."""
        model, spots = self.sample.model, self.sample.counts.spots
        subsample = np.sort(subsample_evenly(np.argsort(model.depth, kind="stable"), max_spots))
        required_spots = np.union1d(self.weights[subsample].indices, subsample)
        required_spots = required_spots[np.argsort(spots[required_spots])]
        counts = self.sample.counts.counts.get_rows(spots[required_spots], genes)
        scaled = replace(scaled, caps=scaled.caps[:, genes], beta=scaled.beta[genes])
        scaled_rows = scaled.scale_block(counts, required_spots)
        row_indices = np.zeros(len(spots), np.intp)
        row_indices[required_spots] = np.arange(len(required_spots))

        def sum_products(rows: slice) -> np.ndarray:
            weights = self.weights[subsample[rows]]
            neighborhood = np.union1d(weights.indices, subsample[rows])
            basis = model.mean_basis[neighborhood].astype(np.float32)
            residuals = subtract_fit(scaled_rows[row_indices[neighborhood]].T, basis, scaled.beta)
            center_residuals = residuals[np.searchsorted(neighborhood, subsample[rows])]
            return (center_residuals.T @ (weights[:, neighborhood] @ residuals)).astype(np.float64)

        chunks = list(iter_row_chunks(len(subsample), 4 * len(genes)))
        total = np.asarray(sum(map_threads(sum_products, chunks)))
        return (total + total.T) / 2 * len(spots) / len(subsample)

    def multiply_spatial_covariance(self, scaled: ScaledCounts, loadings: np.ndarray) -> np.ndarray:
        """Rᵀ·W·R·loadings: genes by maps."""
        maps = self._residualize_maps(
            self.weights @ self._residualize_maps(scaled.multiply_loadings(loadings))
        )
        return scaled.multiply_transposed(maps)

    def compute_rate_maps(self, scaled: ScaledCounts, loadings: np.ndarray) -> np.ndarray:
        """Locally averaged counts per depth, minus their fit on the covariates: spots by maps.

        Residuals are unsuitable for plotting: they lack the component of a pattern that is
        correlated with depth.
        """
        depth = self.sample.model.depth.astype(np.float64)[:, None]
        basis = np.sqrt(depth) * np.c_[np.ones(len(depth)), self.sample.covariates]
        maps = scaled.multiply_loadings(loadings)
        inverse = np.linalg.pinv(basis).astype(np.float32)
        maps -= basis.astype(np.float32) @ (inverse @ maps)
        averaging_matrix = build_averaging_matrix(self.graph)
        maps *= np.sqrt(depth)
        return averaging_matrix @ maps / (averaging_matrix @ depth).astype(np.float32)

    def _residualize_maps(self, maps: np.ndarray) -> np.ndarray:
        basis = self.sample.model.mean_basis.astype(np.float32)
        maps -= basis @ (basis.T @ maps)
        return maps
