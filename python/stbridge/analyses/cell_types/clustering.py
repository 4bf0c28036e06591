"""Clusters of cells by expression alone."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import MIN_SPOTS, SpatialDataset
from ...core.limits import MAX_SAMPLES, check_limit
from ...core.notes import log_note
from ...core.result import Result
from ...core.spatial_graph import SpatialGraph
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError
from ...stats.batch_correction import align_batches_mnn
from ...stats.expression_pca import compute_content_order, compute_expression_scores
from ...stats.hvg import select_highly_variable_genes
from ...stats.kmeans import renumber_labels
from .cluster_parameters import ClusterParameters
from .landmark_leiden import cluster_points

PCA_KEY = "X_pca"
_N_COMPONENTS = 50


@use_serial_blas()
def cluster_cells(
    dataset: SpatialDataset,
    resolution: float = ClusterParameters.resolution,
    *,
    n_genes: int = ClusterParameters.n_genes,
    use_rep: str | None = None,
    batch_key: str | None = None,
    key_added: str = ClusterParameters.key_added,
    random_state: int = ClusterParameters.random_state,
) -> Result:
    """Cluster the principal components of the counts, or the embedding `use_rep`, by Leiden."""
    parameters = ClusterParameters(
        resolution=resolution,
        n_genes=n_genes,
        use_rep=use_rep,
        batch_key=batch_key,
        key_added=key_added,
        random_state=random_state,
    )
    dataset.check_output_keys(key_added, obs=[key_added])
    batches = np.zeros(dataset.n_spots, np.intp)
    if batch_key is not None:
        batches = dataset.get_groups("batch_key", batch_key).codes
        check_limit(int(batches.max()) + 1, MAX_SAMPLES, "batches", "check batch_key")
    result = Result(key_added, dict(vars(parameters)))
    if use_rep is None:
        embedding_key = _choose_embedding_key(dataset, key_added)
        dataset.check_output_keys(key_added, obsm=[embedding_key])
        cells, points, result.details["n_genes"] = _embed_counts(dataset, parameters.n_genes)
    else:
        cells, points = _sort_embedding(dataset.get_embedding("use_rep", use_rep))
    points = _align_batches(points, renumber_labels(batches[cells]))
    codes = np.full(dataset.n_spots, -1)
    codes[cells] = cluster_points(points, parameters.resolution, parameters.random_state)
    n_clusters, n_empty_spots = int(codes.max()) + 1, dataset.n_spots - len(cells)
    names = [str(index + 1) for index in range(n_clusters)]
    result.obs[key_added] = pd.Categorical.from_codes(codes, names)
    result.details |= {"n_clusters": n_clusters, "n_empty_spots": n_empty_spots}
    if n_empty_spots:
        log_note(
            f"{n_empty_spots:,} of {dataset.n_spots:,} cells have no counts, and so no cluster."
        )
    if use_rep is None:
        embedding = np.zeros((dataset.n_spots, points.shape[1]), np.float32)
        embedding[cells] = points
        result.obsm[embedding_key] = embedding
        result.details["embedding_key"] = embedding_key
        result.details["embedding_checksum"] = _compute_checksum(embedding)
        if embedding_key != PCA_KEY:
            log_note(
                f"The existing {PCA_KEY!r} is unchanged; the components that were clustered are "
                f"in {embedding_key!r}. To cluster the existing ones, set use_rep={PCA_KEY!r}."
            )
    return result


def _embed_counts(dataset: SpatialDataset, n_genes: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the cells with counts in content order, their scores, and the number of genes used."""
    counts = dataset.counts
    cells, genes = compute_content_order(counts)
    _check_cell_count(len(cells))
    if len(genes) > n_genes:
        genes = genes[np.isin(genes, select_highly_variable_genes(counts, n_genes))]
    depth = counts.totals.spot_counts
    points = compute_expression_scores(counts, cells, genes, depth, _N_COMPONENTS)
    if not points.shape[1]:
        raise InputError("No gene varies between cells after normalization by depth.")
    return cells, points, len(genes)


def _sort_embedding(embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices in lexicographic order, and those rows, centered."""
    _check_cell_count(len(embedding))
    if not np.ptp(embedding, axis=0).any():
        raise InputError("All cells have the same values in use_rep.")
    cells = np.lexsort(embedding.T[::-1])
    points = embedding[cells]
    points -= points.mean(axis=0)
    points /= points.std()
    return cells, points.astype(np.float32)


def _check_cell_count(n_cells: int) -> None:
    if n_cells < MIN_SPOTS:
        raise InputError(f"At least {MIN_SPOTS} cells with data are needed; there are {n_cells}.")


def _align_batches(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Translate each batch onto the others. A graph without edges disables spatial smoothing."""
    no_edges = sparse.csr_array((len(points),) * 2, dtype=np.float32)
    return align_batches_mnn(points, SpatialGraph(no_edges, batches, np.arange(len(points))))


def _choose_embedding_key(dataset: SpatialDataset, key: str) -> str:
    """`X_pca` if it is absent or as the result `key` wrote it, and otherwise `X_<key>`.

    The record's list of written names is not enough, since scanpy may have overwritten the values.
    """
    if PCA_KEY in dataset.reserved_keys.get("obsm", {}):
        return f"X_{key}"
    if PCA_KEY not in dataset.embeddings:
        return PCA_KEY
    checksum = _compute_checksum(dataset.embeddings[PCA_KEY])
    is_unchanged = any(
        record.get("embedding_key") == PCA_KEY
        and np.isclose(record["embedding_checksum"], checksum, rtol=1e-9, atol=0)
        for record in dataset.label_records.get(key, ())
    )
    return PCA_KEY if is_unchanged else f"X_{key}"


def _compute_checksum(embedding: Any) -> float:
    return float(np.abs(np.asarray(embedding)).sum(dtype=np.float64))
