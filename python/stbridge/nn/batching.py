"""Mini-batches of a graph: seed spots and the k-hop subgraph that their outputs depend on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from .sparse import SparseMatrix

# Above this number of spots, mini-batches also converge sooner than full batches.
_MAX_FULL_BATCH_SPOTS = 16_384
_MEMORY_BUDGET_BYTES = 2**31  # a constant, so that a fit does not depend on the machine
_BYTES_PER_ACTIVATION = 64  # a value, its gradient and their temporaries
_MAX_BATCH_SIZE = 4096
_TILES_PER_BATCH = 16


@dataclass(frozen=True)
class Subgraph:
    inputs: SparseMatrix
    """Expression, with the rows of the seeds first and then those of each further hop."""
    spots: np.ndarray
    blocks: list[SparseMatrix]
    """The adjacency matrix of each layer. The rows of the last are the seeds."""


def extract_subgraph(
    values: sparse.csr_array,
    graph: sparse.csr_array,
    seeds: np.ndarray,
    n_layers: int,
    device: torch.device,
) -> Subgraph:
    """Extract the `n_layers`-hop subgraph of `seeds`.

    `graph` has self-loops, and its row for each spot lists the sources of that spot's messages.
    """
    local_indices = np.full(graph.shape[0], -1, np.int32)
    local_indices[seeds] = np.arange(len(seeds))
    spots, blocks = seeds, []
    for _ in range(n_layers):
        edges = graph[spots]
        new_spots = np.unique(edges.indices[local_indices[edges.indices] < 0])
        local_indices[new_spots] = len(spots) + np.arange(len(new_spots))
        spots = np.concatenate([spots, new_spots])
        csr_arrays = (edges.data, local_indices[edges.indices], edges.indptr)
        blocks.append(
            SparseMatrix(sparse.csr_array(csr_arrays, shape=(edges.shape[0], len(spots))), device)
        )
    return Subgraph(SparseMatrix(values[spots], device), spots, blocks[::-1])


def choose_batch_size(n_spots: int, width: int) -> int:
    """`n_spots`, unless `width` activations per spot would exceed the memory budget."""
    max_spots = _MEMORY_BUDGET_BYTES // (_BYTES_PER_ACTIVATION * width)
    return (
        n_spots
        if n_spots <= min(max_spots, _MAX_FULL_BATCH_SPOTS)
        else max(min(max_spots // 4, _MAX_BATCH_SIZE), 1)
    )


def split_batches(order: np.ndarray, batch_size: int = _MAX_BATCH_SIZE) -> list[np.ndarray]:
    return np.array_split(order, -(-len(order) // batch_size))


def iter_shuffled_batches(
    order: np.ndarray, batch_size: int, tiled: bool, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield shuffled batches indefinitely.

    With `tiled`, a batch consists of contiguous slices of `order`, which are spatially compact, so
    that most neighbors of its spots are in the batch too.
    """
    while not tiled:
        yield from split_batches(rng.permutation(order), batch_size)
    tiles = split_batches(order, -(-batch_size // _TILES_PER_BATCH))
    while True:
        for tile_indices in np.array_split(
            rng.permutation(len(tiles)), -(-len(order) // batch_size)
        ):
            yield np.concatenate([tiles[tile] for tile in tile_indices])
