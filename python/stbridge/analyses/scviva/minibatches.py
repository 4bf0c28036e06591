"""scVIVA's mini-batches. The niche targets of each are computed from a neighbor table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...core.row_operations import iter_row_chunks
from ...nn import blas_binding  # noqa: F401  (importing nn prepares torch for R and forks)

_MAX_CACHE_BYTES = 2**27


class Niches(NamedTuple):
    composition: Tensor
    """Cells by types. All zero for a cell without neighbors."""
    present: Tensor | None
    """The indices of the nonzero entries of the flattened composition; `None` means all."""
    states: Tensor
    """For each of those entries, the mean embedding of the neighbors of that type."""


class NeighborTable:
    def __init__(
        self, table: np.ndarray, types: np.ndarray, n_types: int, embedding: np.ndarray
    ) -> None:
        """`table` lists each cell's neighbors, which all have a type, and is padded with -1."""
        self.n_types, self.embedding = n_types, torch.from_numpy(embedding)
        self.types = np.append(types, n_types).astype(np.int16)[table]
        # Sort each row by type, so that the neighbors of one type are contiguous.
        for offset in range(0, len(table), 2**16):
            rows = slice(offset, offset + 2**16)
            order = np.argsort(self.types[rows], axis=1, kind="stable")
            for array in (table, self.types):
                array[rows] = np.take_along_axis(array[rows], order, axis=1)
        self.table = table
        self._cache: tuple[np.ndarray, np.ndarray] | None = None

    def cache_niches(self) -> None:
        """Compute every cell's niche once for all epochs, if they fit in `_MAX_CACHE_BYTES`."""
        n_cells, n_components = len(self.table), self.embedding.shape[1]
        if 4 * n_cells * self.n_types * (n_components + 1) > _MAX_CACHE_BYTES:
            return
        composition, present, present_states = self._aggregate(np.arange(n_cells))
        states = np.zeros((composition.size, n_components), np.float32)
        states[present] = present_states
        self._cache = composition, states

    def __call__(self, cells: np.ndarray, device: torch.device | str = "cpu") -> Niches:
        arrays = self._read_cache(cells, *self._cache) if self._cache else self._aggregate(cells)
        return Niches(*(torch.from_numpy(array).to(device) for array in arrays))

    def _read_cache(
        self, cells: np.ndarray, composition: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        fractions = composition.take(cells, axis=0)
        present = np.flatnonzero(fractions > 0)
        slots = cells[:, None] * self.n_types + np.arange(self.n_types)
        return fractions, present, states.take(slots.take(present), axis=0)

    def _aggregate(self, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        table, slots = self.table[cells], np.arange(len(cells))[:, None] * self.n_types
        is_neighbor = table >= 0
        slots = (slots + self.types[cells])[is_neighbor]
        sizes = np.bincount(slots, minlength=len(cells) * self.n_types)
        present = np.flatnonzero(sizes)
        lengths = sizes[present].astype(np.int32)
        starts = torch.from_numpy(np.cumsum(lengths, dtype=np.int32) - lengths)
        sums = embedding_bag(
            torch.from_numpy(table[is_neighbor]), self.embedding, starts, mode="sum"
        )
        fractions = sizes.reshape(len(cells), -1) / np.maximum(
            is_neighbor.sum(axis=1, keepdims=True), 1
        )
        return fractions.astype(np.float32), present, sums.numpy() / lengths[:, None].astype("f")


class Minibatch(NamedTuple):
    counts: Tensor
    types: Tensor
    """-1 for a cell without a type."""
    batches: Tensor
    niches: Niches | None


@dataclass(frozen=True)
class CellLoader:
    counts: sparse.csr_array
    types: np.ndarray
    batches: np.ndarray
    neighbors: NeighborTable | None
    device: torch.device

    def __call__(self, cells: np.ndarray) -> Minibatch:
        dense_counts = self.counts[cells].toarray().astype(np.float32, copy=False)
        arrays = dense_counts, self.types[cells], self.batches[cells]
        counts, types, batches = (torch.from_numpy(array).to(self.device) for array in arrays)
        niches = None
        if self.neighbors:
            niches = self.neighbors(cells, self.device)
        return Minibatch(counts, types, batches, niches)

    @torch.no_grad()
    def map_batches(self, function: Callable[[Minibatch], Tensor]) -> np.ndarray:
        """Apply `function` to all cells in mini-batches, and concatenate the results."""
        n_cells, n_genes = self.counts.shape
        all_cells, chunks = np.arange(n_cells), iter_row_chunks(n_cells, 4 * n_genes)
        return np.concatenate([function(self(all_cells[rows])).cpu().numpy() for rows in chunks])
