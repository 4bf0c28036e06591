"""Convert a dataset to scVIVA's input: counts, type codes, batch codes and niches."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.graph_builder import build_spatial_graph
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.validation import InputError, format_names
from ...stats.laplacian_prior import compute_batch_centered_axes
from ...stats.normalization import compute_depth_factors, log_normalize
from .neighbor_search import find_nearest_neighbors

if TYPE_CHECKING:
    from .minibatches import CellLoader
    from .model import ScvivaModel


def prepare_training_cells(
    model: ScvivaModel, dataset: SpatialDataset, counts: sparse.csr_array, order: np.ndarray
) -> CellLoader:
    """Prepare the cells for training. A query without cell types has no niches."""
    return _create_cells_with_niches(
        model, dataset, counts, order, _get_batch_codes(model, dataset)
    )


def prepare_inference_cells(
    model: ScvivaModel, dataset: SpatialDataset, batches: bool = False, niches: bool = False
) -> CellLoader:
    """Prepare the cells for inference. Batches and niches are read only if requested."""
    from .minibatches import CellLoader

    counts, zeros = get_aligned_counts(model, dataset), np.zeros(dataset.n_spots, np.int64)
    codes = _get_batch_codes(model, dataset) if batches else zeros
    if not niches:
        return CellLoader(counts, zeros, codes, None, model.device)
    cells = _create_cells_with_niches(
        model, dataset, counts, build_spatial_graph(dataset).order, codes
    )
    if cells.neighbors is None:
        raise InputError(f"No cell has a type in {model.metadata['chosen']['cell_type_key']!r}.")
    return cells


def get_aligned_counts(model: ScvivaModel, dataset: SpatialDataset) -> sparse.csr_array:
    rows = model.match_genes(dataset)
    counts = dataset.counts.get_columns(rows[rows >= 0])
    if (rows >= 0).all():
        return counts
    csr_arrays = counts.data, np.flatnonzero(rows >= 0)[counts.indices], counts.indptr
    return sparse.csr_array(csr_arrays, shape=(dataset.n_spots, len(rows)))


def format_labels(groups: pd.Categorical) -> pd.Index:
    """Format the categories. A missing value casts integers to floats, so 3.0 becomes "3"."""
    return pd.Index(pd.Series(groups.categories).convert_dtypes().astype(str))


def get_batches(model: ScvivaModel, dataset: SpatialDataset) -> pd.Categorical:
    key = model.metadata["chosen"]["batch_key"]
    if key is None:
        batch_name = model.metadata.get("query", "reference")
        return pd.Categorical.from_codes(np.zeros(dataset.n_spots, np.int8), [batch_name])
    return dataset.get_groups("batch_key", key)


def fit_state_embedding(
    model: ScvivaModel,
    dataset: SpatialDataset,
    counts: sparse.csr_array,
    spatial_graph: SpatialGraph,
) -> None:
    """Store the embedding of neighbor states in the model, for reuse on a query."""
    fitted_options = model.metadata["chosen"]
    if fitted_options["use_rep"] is not None:
        fitted_options["n_components"] = dataset.get_embedding(
            "use_rep", fitted_options["use_rep"]
        ).shape[1]
        return
    depth = dataset.counts.totals.spot_counts
    model.arrays["depth"] = np.median(depth[depth > 0], keepdims=True)
    cells = np.sort(spatial_graph.subsample_spots(2 * MAX_FIT_SPOTS))
    log_expression = _compute_log_expression(model, counts[cells])
    subgraph = SpatialGraph(
        spatial_graph.graph[cells][:, cells], spatial_graph.batches[cells], depth[cells]
    )
    axes = compute_batch_centered_axes(log_expression, subgraph, model.options["n_components"])
    scores = log_expression @ axes
    scale = np.sqrt(scores.var(axis=0).mean())
    model.arrays |= {"axes": axes / scale, "centre": scores.mean(axis=0) / scale}
    fitted_options["n_components"] = axes.shape[1]


def _create_cells_with_niches(
    model: ScvivaModel,
    dataset: SpatialDataset,
    counts: sparse.csr_array,
    order: np.ndarray,
    batches: np.ndarray,
) -> CellLoader:
    from .minibatches import CellLoader, NeighborTable

    types, neighbors = _get_type_codes(model, dataset), None
    if (types >= 0).any():
        if n_untyped := np.count_nonzero(types < 0):
            logging.getLogger("stbridge").warning(
                "%d cells have no type. They are modelled, but count in no cell's niche.", n_untyped
            )
        samples, n_neighbors = dataset.samples.codes, model.options["n_neighbors"]
        table = find_nearest_neighbors(dataset.coords, samples, n_neighbors, types >= 0, order)
        embedding = _compute_embedding(model, dataset, counts)
        neighbors = NeighborTable(table, types, len(model.metadata["types"]), embedding)
    return CellLoader(counts, types, batches, neighbors, model.device)


def _get_type_codes(model: ScvivaModel, dataset: SpatialDataset) -> np.ndarray:
    """Return the index of each cell's type in the model, or -1 if it has none."""
    key = model.metadata["chosen"]["cell_type_key"]
    if key not in dataset.obs:
        return np.full(dataset.n_spots, -1)
    types = dataset.get_groups("cell_type_key", key, allow_missing=True)
    return _encode_labels(
        types, model.metadata["types"], "cell types", "Rename them, or leave them missing."
    )


def _get_batch_codes(model: ScvivaModel, dataset: SpatialDataset) -> np.ndarray:
    return _encode_labels(
        get_batches(model, dataset), model.metadata["batches"], "batches", "Use map_query."
    )


def _encode_labels(
    groups: pd.Categorical, model_labels: list[str], description: str, hint: str
) -> np.ndarray:
    group_labels = format_labels(groups)
    if len(unknown_labels := group_labels.difference(model_labels)):
        raise InputError(
            f"The model does not know the {description} {format_names(unknown_labels)}. {hint}"
        )
    return np.append(pd.Index(model_labels).get_indexer(group_labels), -1)[groups.codes]


def _compute_log_expression(model: ScvivaModel, counts: sparse.csr_array) -> sparse.csr_array:
    return log_normalize(
        counts, compute_depth_factors(counts.sum(axis=1), model.arrays["depth"][0])
    )


def _compute_embedding(
    model: ScvivaModel, dataset: SpatialDataset, counts: sparse.csr_array
) -> np.ndarray:
    fitted_options = model.metadata["chosen"]
    if fitted_options["use_rep"] is None:
        blocks = (_compute_log_expression(model, counts[rows]) for rows in dataset.counts.slices)
        scores = np.concatenate([block @ model.arrays["axes"] for block in blocks])
        return np.asarray(scores - model.arrays["centre"], np.float32)
    values = dataset.get_embedding("use_rep", fitted_options["use_rep"]).astype(np.float32)
    if values.shape[1] != fitted_options["n_components"]:
        raise InputError(
            f"{fitted_options['use_rep']!r} has {values.shape[1]} columns, and had "
            f"{fitted_options['n_components']} when the model was fitted."
        )
    return values
