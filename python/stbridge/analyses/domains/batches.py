"""Selection of the batches between which differences are removed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.row_operations import compute_group_means
from ...core.spatial_graph import SpatialGraph
from ...stats.batch_correction import group_matching_batches
from .embeddings import DomainEmbedding, embed_consensus
from .support import has_spatial_pattern

# Independent batch effects give a variance ratio (F statistic) near 1.
_MIN_REPLICATE_VARIANCE_RATIO = 10


@dataclass(frozen=True)
class BatchSelection:
    spatial_graph: SpatialGraph
    """Its batches are the groups of input batches that are corrected relative to each other."""
    technical_batches: np.ndarray
    """A code for each spot. Differences between these are no evidence of a spatial pattern."""
    uncorrected: DomainEmbedding | None = None
    """The consensus embedding, if it was computed and no batch needs correction."""


def select_batches(
    dataset: SpatialDataset, spatial_graph: SpatialGraph, use_rep: str | None, **options: Any
) -> BatchSelection:
    """Merge the batches that show no batch effect. `options` are `ConsensusParameters`."""
    batches = spatial_graph.batches
    if spatial_graph.n_batches == 1:
        return BatchSelection(spatial_graph, batches)
    merged_graph = replace(spatial_graph, batches=np.zeros_like(batches))
    uncorrected = embed_consensus(dataset, merged_graph, use_rep, 0, **options)
    row_graph = uncorrected.replace_batches(batches).spatial_graph
    if row_graph.n_batches < spatial_graph.n_batches:  # pools span batches within a section
        return BatchSelection(spatial_graph, batches)
    groups = group_matching_batches(uncorrected.components, row_graph)
    if groups.max() == 0:
        return BatchSelection(merged_graph, batches, uncorrected)
    # Without a pattern in any batch, there is no common tissue by which to measure a batch effect.
    batch_means = compute_group_means(uncorrected.components, row_graph.batches, len(groups))
    if _are_groups_replicated(batch_means, groups) and not has_spatial_pattern(
        dataset, uncorrected.replace_batches(batches), use_rep
    ):
        return BatchSelection(merged_graph, merged_graph.batches, uncorrected)
    return BatchSelection(replace(spatial_graph, batches=groups[batches]), batches)


def _are_groups_replicated(batch_means: np.ndarray, groups: np.ndarray) -> bool:
    """Whether groups average two batches or more, and differ far more than their batches do."""
    n_batches, n_groups = len(groups), groups.max() + 1
    if n_batches < 2 * n_groups:
        return False
    fitted = compute_group_means(batch_means, groups, n_groups)[groups]
    between_variance = np.square(fitted - batch_means.mean(axis=0)).sum() / (n_groups - 1)
    within_variance = np.square(batch_means - fitted).sum() / (n_batches - n_groups)
    return bool(between_variance > _MIN_REPLICATE_VARIANCE_RATIO * within_variance)
