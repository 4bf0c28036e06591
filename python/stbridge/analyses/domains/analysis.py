"""Spatial domains."""

import logging
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from ...core.dask_executor import add_scheduler_option
from ...core.dataset import SpatialDataset
from ...core.empty_spots import drop_empty_spots, extend_to_empty_spots
from ...core.graph_builder import build_spatial_graph, resolve_graph_options
from ...core.result import Result
from ...core.spatial_graph import count_isolated_spots
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError, check_unused_options
from . import cell_types, labeling
from .batches import select_batches
from .embeddings import METHODS
from .parameters import DomainParameters
from .refinement import compute_confidence, renumber_by_size
from .sharing import compute_domain_sharing, select_sharing_groups
from .support import choose_domain_count, describe_unsupported, has_spatial_pattern

_MIN_SPOTS_PER_DOMAIN = 3
# `DomainParameters` has these fields, but each is accepted by only some of the methods.
_METHOD_FIELDS = {"n_genes", "pool_size", "alpha"}
_COMMON_FIELDS = {field.name for field in fields(DomainParameters)} - _METHOD_FIELDS


@add_scheduler_option
@use_serial_blas()
def find_domains(
    dataset: SpatialDataset,
    n_domains: int | None = None,
    *,
    check_support: bool = True,
    **options: Any,
) -> Result:
    """Embed `dataset` with `method`, and cluster the embedding into `n_domains` domains.

    `options` are fields of `DomainParameters`, and options of the trained model that `method`
    names. A caller that keeps only the labels can save time with `check_support=False`.
    """
    common_options = {k: v for k, v in options.items() if k in _COMMON_FIELDS}
    method_options = {k: v for k, v in options.items() if k not in _COMMON_FIELDS and v is not None}
    parameters = DomainParameters(n_domains=n_domains, **common_options)
    n_domains, key_added, seed = parameters.n_domains, parameters.key_added, parameters.random_state
    use_rep, batch_key = parameters.use_rep, parameters.batch_key
    embed, option_names, default_cluster = METHODS[parameters.method]
    unused_options = {k: v for k, v in method_options.items() if k not in option_names}
    check_unused_options(f"method={parameters.method!r}", **unused_options)
    smooth = parameters.smooth
    if not smooth:
        cell_types.check_options(parameters, method_options)
    cluster = parameters.cluster or (default_cluster if smooth else cell_types.DEFAULT_CLUSTER)
    labeling.check_dependencies(cluster)
    columns, embedding_key = [key_added, f"{key_added}_confidence"], f"X_{key_added}"
    dataset.check_output_keys(key_added, obs=columns, obsm=[embedding_key])
    graph_options = resolve_graph_options(parameters.n_neighbors, parameters.radius)

    nonempty = drop_empty_spots(dataset) if use_rep is None else dataset
    n_empty = dataset.n_spots - nonempty.n_spots
    if n_domains is not None:
        _check_spot_count(nonempty, n_domains, n_empty)

    spatial_graph = build_spatial_graph(
        nonempty, use_rep=use_rep, batch_key=batch_key, **graph_options
    )
    n_batches, is_consensus = spatial_graph.n_batches, parameters.method == "consensus"
    selection = select_batches(
        nonempty, spatial_graph, use_rep, **(method_options if is_consensus else {})
    )
    spatial_graph = selection.spatial_graph
    if not smooth:
        embedded = cell_types.embed_cells(nonempty, spatial_graph, parameters, method_options)
    elif is_consensus and selection.uncorrected:
        embedded = selection.uncorrected
    else:
        embedded = embed(nonempty, spatial_graph, use_rep, seed, **method_options)
    if n_domains is not None and len(embedded.components) < _MIN_SPOTS_PER_DOMAIN * n_domains:
        raise InputError(
            f"{n_domains} domains need at least {_MIN_SPOTS_PER_DOMAIN * n_domains} pools, and "
            f"there are {len(embedded.components)}: lower pool_size."
        )
    details: dict[str, Any] = {
        "n_empty_spots": n_empty,
        "n_isolated_spots": count_isolated_spots(spatial_graph.graph),
    }
    if n_domains is None:
        n_clusters, details["evidence"] = choose_domain_count(
            nonempty, spatial_graph, embedded, use_rep, selection.technical_batches
        )
        details["supported"] = True
    else:
        n_clusters = n_domains
        if check_support and smooth:
            details["supported"] = n_clusters == 1 or has_spatial_pattern(
                nonempty, embedded.replace_batches(selection.technical_batches), use_rep
            )
    if smooth:
        labels, support, clustering_description = labeling.assign_labels(
            embedded, cluster, n_clusters, seed
        )
        confidence = compute_confidence(labels, support, spatial_graph)
    else:
        labels, confidence, clustering_description = cell_types.assign_cell_labels(
            embedded, cluster, n_clusters, seed
        )
    n_clusters = len(np.unique(labels))
    if n_domains is not None and n_clusters < n_domains:
        raise InputError(
            f"cluster={cluster!r} can tell only {n_clusters} domains apart, not {n_domains}: "
            "ask for fewer, or use another clustering method."
        )

    codes = renumber_by_size(labels, spatial_graph)
    embedding = embedded.embedding
    if embedded.pooled:
        embedding = spatial_graph.smooth_values(embedding[embedded.pooled[0].codes], 1)
    if n_empty:
        codes, confidence, embedding = extend_to_empty_spots(dataset, codes, confidence, embedding)
    domains = pd.Categorical.from_codes(codes, [str(index + 1) for index in range(n_clusters)])
    groups = select_sharing_groups(dataset, batch_key)
    if len(groups.categories) > 1:
        sharing = compute_domain_sharing(domains, groups)
        details["sharing"] = {name: np.array(sharing[name].tolist()) for name in sharing}
        details["n_batch_groups"] = spatial_graph.n_batches
    resolved_options = {
        "n_domains": n_domains,
        "method": parameters.method,
        "cluster": cluster,
        "smooth": smooth,
        "use_rep": use_rep,
        "batch_key": batch_key,
        **graph_options,
        "random_state": seed,
    }
    sentences = [
        embedded.description,
        clustering_description,
        *_describe_processing(n_batches, spatial_graph.n_batches, n_domains is None, n_empty),
    ]
    if not details.get("supported", True):
        sentences.append(describe_unsupported(n_clusters, "domains"))
        logging.getLogger("stbridge").warning("%s", sentences[-1])
    return Result(
        key=key_added,
        options=embedded.options | resolved_options,
        obs=dict(zip(columns, [domains, confidence], strict=True)),
        obsm={embedding_key: embedding},
        details=details | {"n_domains": n_clusters, "description": " ".join(sentences)},
    )


def _check_spot_count(dataset: SpatialDataset, n_domains: int, n_empty: int) -> None:
    if len(dataset.coords) < _MIN_SPOTS_PER_DOMAIN * n_domains:
        raise InputError(
            f"{n_domains} domains need at least {_MIN_SPOTS_PER_DOMAIN * n_domains} spots; "
            f"there are {dataset.n_spots}{' with counts' if n_empty else ''}."
        )


def _describe_processing(
    n_batches: int, n_groups: int, is_count_selected: bool, n_empty: int
) -> list[str]:
    notes = []
    if n_empty:
        notes.append(
            f"Spots without counts ({n_empty:,}) were left out, and then given the nearest spot's "
            "domain with a confidence of 0."
        )
    if n_groups > 1:
        grouping = f"{n_groups} groups of them" if n_groups < n_batches else "them"
        notes.append(
            f"The {n_batches} batches were clustered jointly, after aligning {grouping} on mutual "
            "nearest neighbors."
        )
    elif n_batches > 1:
        notes.append(
            f"The {n_batches} batches showed no batch effect, and were clustered jointly without "
            "correction."
        )
    if is_count_selected:
        notes.append(
            "The number of domains is one more than the number of spatially coherent patterns."
        )
    return notes
