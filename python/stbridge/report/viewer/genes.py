"""Selects the genes that the map can look up, and packs their counts."""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_ids, get_gene_labels, to_string_index
from ...stats.multiple_testing import FDR
from ..run_results import RunResults
from .packing import pack_array, pack_integers

_MIN_GENE_COUNT = 1000  # the most abundant other genes fill the list up to this length
_MIN_BYTES_PER_COUNT = 0.5  # bounds the non-zero counts that are read


def rank_genes(results: RunResults, table_genes: Iterable[str]) -> np.ndarray:
    """Indices into `dataset.var`: extra genes, `table_genes`, then markers and variable genes.

    The markers of each group and the variable genes alternate, so that a size limit keeps the
    best of each.
    """
    dataset = results.dataset
    marker_tables = [results.markers, results.cell_types.cluster_markers]
    marker_tables.append(results.regions.markers if results.regions else None)
    rankings = [results.variable_genes.index.to_numpy()] if results.svg_key else []
    for table in marker_tables:
        if table is not None:
            significant = table[(table["qvalue"] < FDR) & (table["score"] > 0)]
            for _, indices in significant.groupby("group", observed=True)["gene_index"]:
                rankings.append(dataset.gene_selection.locate(indices.to_numpy(int)))
    ranks = np.full(len(dataset.var), np.inf)
    for ranking in rankings:
        ranks[ranking] = np.minimum(ranks[ranking], np.arange(len(ranking)))
    is_in_table = pd.Index(get_gene_labels(dataset.var)).isin(set(table_genes))
    is_extra = np.isin(np.arange(len(ranks)), results.extra_genes)
    order = np.lexsort((-dataset.counts.totals.gene_counts, ranks, ~is_in_table, ~is_extra))
    return order[: max((is_extra | is_in_table | np.isfinite(ranks)).sum(), _MIN_GENE_COUNT)]


def pack_genes(
    dataset: SpatialDataset, gene_indices: np.ndarray, spots: np.ndarray, max_bytes: int
) -> list[list[str]]:
    """The label, name, id, row gaps and counts of the first genes whose JSON fits `max_bytes`."""
    entry_counts = dataset.counts.totals.gene_spots[gene_indices] * len(spots) / dataset.n_spots
    gene_indices = gene_indices[np.cumsum(entry_counts) * _MIN_BYTES_PER_COUNT <= max_bytes]
    matrix = _read_counts(dataset, spots, gene_indices)
    pack_counts = pack_integers if dataset.counts.totals.is_integer else pack_array
    var = dataset.var
    names = np.column_stack([get_gene_labels(var), to_string_index(var.index), get_gene_ids(var)])
    genes = []
    for column, gene_names in enumerate(names[gene_indices].tolist()):
        span = slice(*matrix.indptr[column : column + 2])
        gaps = matrix.indices[span].copy()
        gaps[1:] -= matrix.indices[span][:-1]
        arrays = [pack_integers(gaps), pack_counts(matrix.data[span])]
        max_bytes -= len(json.dumps(gene_names)) + sum(map(len, arrays)) + len(',"","",')
        if max_bytes < 0:
            break
        genes.append([*gene_names, *arrays])
    return genes


def _read_counts(dataset: SpatialDataset, spots: np.ndarray, genes: np.ndarray) -> sparse.csc_array:
    def select_entries(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
        first, last = np.searchsorted(spots, [rows.start, rows.stop])
        if last - first < block.shape[0]:
            block = block[spots[first:last] - rows.start]
        return block[:, genes]

    return sparse.vstack(list(dataset.counts.map(select_entries)), format="csr").tocsc()
