"""Whether the data support any domains, and how many.

k domains differ in k - 1 independent patterns. The components that show them were selected for
their coherence, so where that can explain a pattern, the calibrated gene test decides.
"""

from dataclasses import replace

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.neighbors import get_group_indices
from ...core.spatial_graph import SpatialGraph
from ...stats.null_model.score_test import compute_spatial_pvalues, select_patterned_genes
from .coherence import Coherence, compute_linear_components, measure_coherence
from .embeddings import DomainEmbedding, embed_consensus


def describe_unsupported(n_labels: int, noun: str) -> str:
    return (
        f"The data do not support the {n_labels} {noun} that were requested: no expression pattern "
        "is more coherent in space than noise, so the borders are arbitrary."
    )


def has_spatial_pattern(
    dataset: SpatialDataset, embedded: DomainEmbedding, use_rep: str | None
) -> bool:
    if use_rep is not None:
        return _measure_embedding_coherence(embedded).n_patterns > 0
    if (
        embedded.loadings is not None
        and _measure_gene_coherence(dataset, embedded).n_certain_patterns
    ):
        return True
    return bool(find_patterned_genes(dataset).any())


def choose_domain_count(
    dataset: SpatialDataset,
    spatial_graph: SpatialGraph,
    embedded: DomainEmbedding,
    use_rep: str | None,
    technical_batches: np.ndarray,
) -> tuple[int, dict[str, np.ndarray]]:
    """Return the number of domains, and the table of evidence for it.

    Patterns are measured within `technical_batches`, which has a code for each spot.
    """
    # A trained embedding is smooth even if its input is noise.
    if use_rep is None and embedded.loadings is None:
        embedded = embed_consensus(dataset, spatial_graph, None, 0)
    embedded = embedded.replace_batches(technical_batches)
    if use_rep is None:
        coherence = _measure_verified_coherence(dataset, embedded)
    else:
        coherence = _measure_embedding_coherence(embedded)
    evidence = {
        "n_domains": np.arange(len(coherence.scores)) + 2,
        "score": coherence.scores,
        "threshold": np.full(len(coherence.scores), coherence.threshold),
    }
    return 1 + coherence.n_patterns, evidence


def find_patterned_genes(dataset: SpatialDataset) -> np.ndarray:
    """Return a mask of the spatially variable genes; all false if their number can be chance."""
    has_counts = dataset.counts.totals.spot_counts > 0
    sample_spots = [spots[has_counts[spots]] for spots in get_group_indices(dataset.samples.codes)]
    return select_patterned_genes(
        compute_spatial_pvalues(dataset.counts, dataset.coords, sample_spots)
    )


def _measure_embedding_coherence(embedded: DomainEmbedding) -> Coherence:
    spatial_graph = embedded.spatial_graph
    return measure_coherence(spatial_graph.center_batches(embedded.components), spatial_graph)


def _measure_verified_coherence(dataset: SpatialDataset, embedded: DomainEmbedding) -> Coherence:
    coherence = _measure_gene_coherence(dataset, embedded)
    if 0 < coherence.n_certain_patterns == coherence.n_patterns:
        return coherence
    verified = _measure_gene_coherence(dataset, embedded, find_patterned_genes(dataset))
    if verified.n_patterns > coherence.n_certain_patterns:
        return verified
    return replace(coherence, threshold=max(coherence.threshold, coherence.selection_bound))


def _measure_gene_coherence(
    dataset: SpatialDataset, embedded: DomainEmbedding, gene_mask: np.ndarray | None = None
) -> Coherence:
    assert embedded.loadings is not None
    loadings = embedded.loadings if gene_mask is None else embedded.loadings * gene_mask[:, None]
    pools = embedded.pooled[0] if embedded.pooled else None
    components = compute_linear_components(dataset.counts, loadings, embedded.spatial_graph, pools)
    return measure_coherence(components, embedded.spatial_graph)
