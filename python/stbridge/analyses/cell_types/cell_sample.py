"""The cells on which `annotate_cells` fits its model, and fine clusters of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.counts import Counts
from ...core.row_operations import build_indicator_matrix
from ...core.sampling import subsample_evenly
from ...stats.kmeans import fit_bisecting_kmeans
from ...stats.pca import compute_principal_axes

MAX_MODEL_GENES = 2000
_MAX_SAMPLE_CELLS = 8000
_MIN_CLUSTER_COUNT = 40
_MIN_MEAN_CLUSTER_SIZE = 20
_COMPONENT_COUNT = 25
_HELD_OUT_FRACTION = 1 / 3


@dataclass(frozen=True)
class CellClusters:
    labels: np.ndarray
    """The cluster of each sampled cell."""
    gene_sums: np.ndarray
    """Clusters by genes."""
    held_out_sums: np.ndarray
    """The part of `gene_sums` that was not used for clustering, so its noise is not selected."""

    @cached_property
    def background(self) -> np.ndarray:
        return compute_background(self.gene_sums)


def normalize_rows(values: np.ndarray) -> np.ndarray:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def compute_background(counts: np.ndarray) -> np.ndarray:
    """Each gene's fraction of all `counts`, with a pseudocount."""
    return normalize_rows(counts.sum(axis=0, dtype=np.float64) + 1)


def select_genes(block: sparse.csr_array, genes: np.ndarray) -> sparse.csr_array:
    """The columns `genes`, with sorted indices, so that sums do not depend on the input's order."""
    return block[:, genes].sorted_indices()


def sample_cells(counts: Counts, genes: np.ndarray) -> np.ndarray:
    """The dense counts of `genes` in a subsample of the cells that have any.

    Cells are ordered by a hash of these counts, so the order of the input does not matter.
    """
    weights = np.random.default_rng(0).uniform(1, 2, len(genes))
    hashes = counts.stack(lambda block, _: select_genes(block, genes) @ weights)
    cells = subsample_evenly(np.argsort(hashes)[(hashes == 0).sum() :], _MAX_SAMPLE_CELLS)
    sorted_cells = np.sort(cells)

    def select_cells(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
        first, last = np.searchsorted(sorted_cells, [rows.start, rows.stop])
        return block[sorted_cells[first:last] - rows.start][:, genes]

    sample = sparse.vstack(list(counts.map(select_cells)), format="csr")
    return np.asarray(sample[np.searchsorted(sorted_cells, cells)].toarray())


def cluster_sample(sample: np.ndarray, type_count: int) -> CellClusters:
    """Split `sample` into more clusters than types, by k-means on a random part of its counts."""
    units = np.ceil(sample).astype(np.int32)  # a fractional count is split into equal units
    held_out = np.random.default_rng(0).binomial(units, _HELD_OUT_FRACTION).astype(np.float64)
    held_out *= sample / np.maximum(units, 1)
    values = sample - held_out.astype(np.float32)
    values = np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
    values -= values.mean(axis=0)
    cluster_count = min(
        max(_MIN_CLUSTER_COUNT, 2 * type_count), max(len(sample) // _MIN_MEAN_CLUSTER_SIZE, 2)
    )
    points = values @ compute_principal_axes([values], _COMPONENT_COUNT)
    labels = fit_bisecting_kmeans(points, cluster_count, 20)
    membership = build_indicator_matrix(labels, labels.max() + 1)
    return CellClusters(labels, membership @ sample.astype(np.float64), membership @ held_out)
