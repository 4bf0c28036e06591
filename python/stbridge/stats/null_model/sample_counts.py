"""The counts of one sample, read by spot or by gene with bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.counts import Counts
from ...core.dask_executor import map_distributed

_MAX_PANEL_ENTRIES = 2**26  # non-zero counts that are in memory in gene-major order at once
_TILE_ENTRIES = 2**19  # a dense tile of this size stays in the cache
_TILE_GENES = 16  # narrower tiles waste vector instructions
_MAX_TILE_ENTRIES = 2**25


@dataclass(frozen=True)
class SampleCounts:
    """The rows `spots` of a count matrix, in that order."""

    counts: Counts
    spots: np.ndarray

    def map[Value](
        self, function: Callable[[sparse.csr_array, np.ndarray], Value]
    ) -> Iterator[Value]:
        """Yield `function(block, indices)`, where the block's rows are `spots[indices]`."""

        def apply_to_block(
            block: sparse.csr_array, selection: tuple[np.ndarray, np.ndarray]
        ) -> Value:
            rows, spot_indices = selection
            return function(block[rows] if len(rows) < block.shape[0] else block, spot_indices)

        return self.counts.map_slices(apply_to_block, self._block_selections)

    def compute_weighted_totals(self, weights: np.ndarray) -> np.ndarray:
        """Each spot's sum of counts, weighted by the per-gene `weights`."""
        totals = np.empty(len(self.spots))
        for spot_indices, values in self.map(lambda block, indices: (indices, block @ weights)):
            totals[spot_indices] = values
        return totals

    def map_genes[Value](
        self,
        function: Callable[[sparse.csr_array], Value],
        label: str | None = None,
        genes: np.ndarray | None = None,
    ) -> Iterator[Value]:
        """Yield `function(tile)` in order, where a tile is a few genes by all spots.

        `genes` are increasing indices, by default those of all genes.
        """
        genes = np.arange(self.counts.shape[1]) if genes is None else genes
        spot_fraction = len(self.spots) / self.counts.shape[0]
        cumulative_entries = np.cumsum(self.counts.totals.gene_spots[genes]) * spot_fraction
        starts = np.flatnonzero(np.diff(cumulative_entries // _MAX_PANEL_ENTRIES)) + 1
        for panel_genes in np.split(genes, starts):
            yield from self._map_panel(function, panel_genes, label)

    def _map_panel[Value](
        self, function: Callable[[sparse.csr_array], Value], genes: np.ndarray, label: str | None
    ) -> Iterator[Value]:
        n_genes = len(genes)
        has_all_genes = n_genes == self.counts.shape[1]

        def transpose_block(
            block: sparse.csr_array, spot_indices: np.ndarray
        ) -> tuple[np.ndarray, ...]:
            columns = (block if has_all_genes else block[:, genes]).tocsc()
            return columns.data, spot_indices.astype(np.int32).take(columns.indices), columns.indptr

        values, spot_indices, indptrs = zip(*self.map(transpose_block), strict=True)
        indptr_table = np.array(indptrs)
        max_width = max(_MAX_TILE_ENTRIES // len(self.spots), 1)
        width = max(_TILE_ENTRIES // len(self.spots), min(_TILE_GENES, max_width))

        def build_tile(start: int) -> sparse.csr_array:
            bounds = indptr_table[:, start : start + width + 1]
            data, indices = (
                np.concatenate(
                    [array[a:b] for array, (a, b) in zip(arrays, bounds[:, [0, -1]], strict=True)]
                )
                for arrays in (values, spot_indices)
            )
            # Each block has one contiguous segment of entries per gene. Make each gene's segments
            # adjacent.
            lengths = np.diff(bounds)
            segments = sparse.csr_array(
                (data, indices, np.r_[0, np.cumsum(lengths)].astype(np.int32)),
                shape=(lengths.size, len(self.spots)),
            )[np.arange(lengths.size).reshape(lengths.shape).T.ravel()]
            return sparse.csr_array(
                (segments.data, segments.indices, segments.indptr[:: len(indptr_table)].copy()),
                shape=(lengths.shape[1], len(self.spots)),
            )

        return map_distributed(function, range(0, n_genes, width), build_tile, label)

    @cached_property
    def _block_selections(self) -> list[tuple[slice, tuple[np.ndarray, np.ndarray]]]:
        """For each block with any of `spots`: its slice, and their indices in it and in `spots`."""
        order = np.argsort(self.spots)
        ends = np.searchsorted(self.spots[order], [rows.stop for rows in self.counts.slices])
        blocks = zip(self.counts.slices, np.split(order, ends[:-1]), strict=True)
        return [
            (rows, (self.spots[indices] - rows.start, indices))
            for rows, indices in blocks
            if len(indices)
        ]
