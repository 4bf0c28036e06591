"""`find_domains(smooth=False)`: clusters of cells that need not be contiguous in space."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.neighbors import build_averaging_matrix, build_similarity_graph
from ...core.spatial_graph import SpatialGraph
from ...core.validation import InputError, check_unused_options
from ...stats.gaussian_mixture import encode_one_hot
from .embeddings import METHODS, DomainEmbedding
from .labeling import cluster_embedding
from .parameters import DomainParameters

DEFAULT_CLUSTER = "mixture"
_CELL_TYPE_MIX = 0.8  # the value that Spot2vector's authors use for cell types
_CONFIDENCE_NEIGHBORS = 6


def check_options(parameters: DomainParameters, method_options: dict[str, Any]) -> None:
    """Raise `InputError` for the options that depend on spatial smoothing."""
    if parameters.n_domains is None:
        raise InputError(
            "smooth=False needs n_domains: the automatic choice counts spatial patterns."
        )
    if parameters.cluster == "consensus":
        raise InputError("cluster='consensus' smooths in space, and cannot take smooth=False.")
    if parameters.method == "star":
        raise InputError(
            "method='star' averages over spatial neighbors, and cannot take smooth=False."
        )
    check_unused_options(
        "smooth=False", **{name: method_options.get(name) for name in ("pool_size", "alpha")}
    )


def embed_cells(
    dataset: SpatialDataset,
    spatial_graph: SpatialGraph,
    parameters: DomainParameters,
    method_options: dict[str, Any],
) -> DomainEmbedding:
    """Embed `dataset` by `parameters.method`, without pooling or smoothing the result."""
    defaults: dict[str, Any] = {}
    if parameters.method == "spot2vector":
        defaults = {"mix": _CELL_TYPE_MIX}
    elif parameters.method == "consensus" and parameters.use_rep is None:
        defaults = {"pool_size": 1}
    embedded = METHODS[parameters.method].embed(
        dataset,
        spatial_graph,
        parameters.use_rep,
        parameters.random_state,
        **defaults | method_options,
    )
    return replace(
        embedded,
        embedding=embedded.components,
        description=embedded.components_description or embedded.description,
        options={k: v for k, v in embedded.options.items() if k not in ("pool_size", "alpha")},
    )


def assign_cell_labels(
    embedded: DomainEmbedding, cluster: str, n_clusters: int, seed: int
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the labels, their confidence, and a description of the method.

    The confidence is the label's frequency among a cell and its nearest neighbors in the embedding.
    """
    labels, name = cluster_embedding(embedded, cluster, n_clusters, seed)
    graph = build_similarity_graph(
        embedded.embedding, embedded.spatial_graph.batches, _CONFIDENCE_NEIGHBORS
    )
    frequencies = build_averaging_matrix(graph) @ encode_one_hot(labels).T
    confidence = np.clip(frequencies[np.arange(len(labels)), labels], 0, 1)
    return labels, confidence, f"Clusters were found by {name}, without spatial refinement."
