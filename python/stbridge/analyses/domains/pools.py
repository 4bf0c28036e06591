"""Pools of neighboring spots, for data whose single spots have too few counts to cluster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from ...core.counts import Counts, Totals, replace_values
from ...core.neighbors import get_group_indices
from ...core.row_operations import build_indicator_matrix, compute_group_means
from ...core.sampling import subsample_evenly
from ...core.spatial_graph import SpatialGraph
from ...core.thread_pool import map_threads
from ...stats.kmeans import renumber_labels

_TARGET_DEPTH = 2000  # counts per pool: about those of a Visium spot
# Target counts per effective gene: a small panel needs fewer counts, and so keeps its fine regions.
_TARGET_DEPTH_PER_GENE = 8
_MIN_POOLS_PER_SAMPLE = 3000  # fewer would blur thin layers
_MIN_POOLS_PER_GROUP = 30
_POOLS_PER_TASK = 2048
_MAX_BUFFERED_NONZEROS = 2**24  # above this, the buffered blocks are summed


def choose_pool_size(totals: Totals, samples: np.ndarray) -> int:
    """Return the spots per pool that reach the target depth, limited by the median sample size."""
    n_spots = np.median(np.bincount(samples)[samples])
    n_genes = np.exp(special.entr(totals.gene_counts / totals.gene_counts.sum()).sum())
    target_depth = min(_TARGET_DEPTH, _TARGET_DEPTH_PER_GENE * n_genes)
    required_size = target_depth / np.median(totals.spot_counts)
    return max(int(min(required_size, n_spots / _MIN_POOLS_PER_SAMPLE)), 1)


def compute_max_pool_size(samples: np.ndarray) -> int:
    return max(int(np.bincount(samples).max()) // _MIN_POOLS_PER_GROUP, 1)


@dataclass(frozen=True)
class Pools:
    spot_graph: SpatialGraph
    codes: np.ndarray
    """Each spot's pool."""
    depth: np.ndarray

    @classmethod
    def from_graph(
        cls, spot_graph: SpatialGraph, depth: np.ndarray, samples: np.ndarray, size: int
    ) -> Pools:
        """Grow pools from every `size`-th spot. A very small sample or batch gets smaller pools."""
        group_codes = samples.astype(np.intp) * spot_graph.n_batches + spot_graph.batches
        groups = renumber_labels(group_codes)[spot_graph.order]
        seeds = [
            subsample_evenly(indices, max(len(indices) // size, _MIN_POOLS_PER_GROUP))
            for indices in get_group_indices(groups)
        ]
        codes = _grow_regions(spot_graph.graph, spot_graph.order[np.sort(np.concatenate(seeds))])
        return cls(spot_graph, codes, np.bincount(codes, depth))

    @cached_property
    def pool_graph(self) -> SpatialGraph:
        """The graph of the pools, in which two are adjacent if any of their spots are."""
        spot_graph, order = self.spot_graph, self.spot_graph.order
        indicator = build_indicator_matrix(self.codes, len(self.depth)).tocsr()
        graph = sparse.triu(indicator @ spot_graph.graph @ indicator.T, 1, "csr")
        graph = replace_values(graph, np.ones_like(graph.data))
        first_spots = order[np.unique(self.codes[order], return_index=True)[1]]
        centroids = (
            None
            if spot_graph.coords is None
            else compute_group_means(spot_graph.coords, self.codes, len(first_spots))
        )
        return SpatialGraph(
            graph + graph.T, renumber_labels(spot_graph.batches[first_spots]), self.depth, centroids
        )

    def sum_counts(
        self, counts: Counts, pools: np.ndarray, genes: np.ndarray | None = None
    ) -> sparse.csr_array:
        """Return the summed counts of `genes` (default: all), with one row for each of `pools`."""
        output_rows = np.full(len(self.depth), -1, np.int32)
        output_rows[pools] = np.arange(len(pools))
        output_rows = output_rows[self.codes]

        def select_block(
            block: sparse.csr_array, rows: slice
        ) -> tuple[sparse.csr_array, np.ndarray]:
            selected = np.flatnonzero(output_rows[rows] >= 0)
            if len(selected) < block.shape[0]:
                block = block[selected]
            return block if genes is None else block[:, genes], output_rows[rows][selected]

        def sum_blocks(buffered: list[tuple[sparse.csr_array, np.ndarray]]) -> sparse.csr_array:
            blocks, codes = zip(*buffered, strict=True)
            indicator = build_indicator_matrix(np.concatenate(codes), len(pools)).tocsr()
            values = sparse.vstack(blocks, format="csr")
            chunks = [slice(i, i + _POOLS_PER_TASK) for i in range(0, len(pools), _POOLS_PER_TASK)]
            sums = map_threads(lambda chunk: indicator[chunk] @ values, chunks)
            return sparse.vstack(list(sums), format="csr")

        buffered = []
        for selection in counts.map(select_block):
            buffered.append(selection)
            if sum(block.nnz for block, _ in buffered[1:]) > _MAX_BUFFERED_NONZEROS:
                buffered = [(sum_blocks(buffered), np.arange(len(pools)))]
        return sum_blocks(buffered)


def _grow_regions(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Label each spot with its nearest seed, by multi-source BFS. Ties go to the first seed."""
    codes = np.full(graph.shape[0], unassigned := len(seeds))
    codes[frontier := seeds] = np.arange(unassigned)
    while len(frontier):
        adjacency = graph[frontier]
        is_new = codes[adjacency.indices] == unassigned
        reached = adjacency.indices[is_new]
        np.minimum.at(codes, reached, np.repeat(codes[frontier], np.diff(adjacency.indptr))[is_new])
        frontier = np.unique(reached)
    # A connected component without a seed becomes one pool.
    unreached = np.flatnonzero(codes == unassigned)
    codes[unreached] += connected_components(graph[unreached][:, unreached], directed=False)[1]
    return codes
