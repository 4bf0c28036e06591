"""The domain methods, each of which embeds a dataset for clustering."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.validation import InputError, check_unused_options
from ...stats import laplacian_prior
from ...stats.batch_correction import align_batches_mnn
from ...stats.kmeans import renumber_labels
from ...stats.pca import compute_principal_axes
from ..graph_models.base import GraphModel
from ..graph_models.spot2vector import Spot2vectorModel
from ..graph_models.star import StarModel
from .components import N_COMPONENTS, compute_expression_components, compute_pooled_components
from .parameters import ConsensusParameters, PriorParameters
from .pools import Pools, choose_pool_size, compute_max_pool_size
from .smoothing import select_smoothing_steps

# With more steps, a single mixture starts to cluster the smoothed noise.
_MAX_EMBEDDING_STEPS = 2
# If at most this many steps predict a spot best, the data have detail that pooling would erase.
_MAX_FINE_DETAIL_STEPS = 2


@dataclass
class DomainEmbedding:
    spatial_graph: SpatialGraph
    """The graph of the rows of `components` and `embedding`, which are spots or pools."""
    components: np.ndarray
    """The expression of each row, before smoothing."""
    embedding: np.ndarray
    description: str
    options: dict[str, Any] = field(default_factory=dict)
    loadings: np.ndarray | None = None
    """Of shape (genes, components); only for the consensus method on counts."""
    pooled: tuple[Pools, np.ndarray] | None = None
    """The pools, and the components of the single spots."""
    components_description: str | None = None
    """The description of `components`, if they differ from `embedding`."""

    def replace_batches(self, spot_batches: np.ndarray) -> DomainEmbedding:
        """Return a copy whose rows have the batches of their spots. No values are changed."""
        batches = spot_batches
        if self.pooled:
            pools, order = self.pooled[0], self.pooled[0].spot_graph.order
            batches = np.empty(len(self.components), np.intp)
            batches[pools.codes[order]] = spot_batches[order]
            batches = renumber_labels(batches)
        if np.array_equal(batches, self.spatial_graph.batches):
            return self
        return replace(self, spatial_graph=replace(self.spatial_graph, batches=batches))


def embed_consensus(
    dataset: SpatialDataset,
    spatial_graph: SpatialGraph,
    use_rep: str | None,
    _seed: int,
    **options: Any,
) -> DomainEmbedding:
    """Smooth principal components by neighbor averaging. `options` are `ConsensusParameters`."""
    pooled = loadings = n_genes = pool_size = None
    if use_rep is None:
        parameters = ConsensusParameters(**options)
        n_genes, pooling_clause = parameters.n_genes, ""
        pool_size, components, loadings, pooled = _reduce_counts(
            dataset, spatial_graph, n_genes, parameters.pool_size
        )
        if pooled:
            spatial_graph = pooled[0].pool_graph
            pooling_clause = f"summed over {len(components):,} pools of neighboring spots, "
        source = (
            f"Counts were {pooling_clause}scaled to the median depth and log-transformed, and up "
            f"to {n_genes:,} spatially structured genes were reduced to {components.shape[1]} "
            "principal components"
        )
    else:
        check_unused_options("use_rep", **options)
        components, source = _reduce_embedding(dataset, spatial_graph, use_rep)
    components = align_batches_mnn(components, spatial_graph)
    return DomainEmbedding(
        spatial_graph,
        components,
        spatial_graph.smooth_values(
            components, min(select_smoothing_steps(components, spatial_graph), _MAX_EMBEDDING_STEPS)
        ),
        f"{source} and averaged over spatial neighbors.",
        {"n_genes": n_genes, "pool_size": pool_size},
        loadings,
        pooled,
        f"{source}.",
    )


def _reduce_counts(
    dataset: SpatialDataset, spatial_graph: SpatialGraph, n_genes: int, pool_size: int | None
) -> tuple[int, np.ndarray, np.ndarray, tuple[Pools, np.ndarray] | None]:
    """Return the pool size, the components of pools or spots, their loadings, and `pooled`."""
    counts, samples = dataset.counts, dataset.samples.codes
    size = choose_pool_size(counts.totals, samples) if pool_size is None else pool_size
    if size > (max_size := compute_max_pool_size(samples)):
        raise InputError(
            f"pool_size={size} leaves too few pools: it can be at most {max_size:,} here."
        )
    if pool_size is None or size == 1:
        spot_components, loadings = compute_expression_components(counts, spatial_graph, n_genes)
        if (
            size == 1
            or select_smoothing_steps(spot_components, spatial_graph) <= _MAX_FINE_DETAIL_STEPS
        ):
            return 1, spot_components, loadings, None
        del spot_components
    pools = Pools.from_graph(spatial_graph, counts.totals.spot_counts, samples, size)
    components, loadings, spot_components = compute_pooled_components(counts, pools, n_genes)
    return size, components, loadings, (pools, spot_components)


def embed_prior(
    dataset: SpatialDataset,
    spatial_graph: SpatialGraph,
    use_rep: str | None,
    _seed: int,
    **options: Any,
) -> DomainEmbedding:
    """Smooth principal components by the graph Laplacian. `options` are `PriorParameters`."""
    parameters = PriorParameters(**options)
    alpha, n_genes = parameters.alpha, None
    if use_rep is None:
        n_genes = parameters.n_genes
        scaled = laplacian_prior.compute_scaled_expression(dataset.counts, n_genes)
        components = laplacian_prior.compute_principal_components(
            scaled, spatial_graph, N_COMPONENTS
        )
        source = (
            f"The {scaled.shape[1]:,} most variable genes were log-normalized, scaled, reduced to "
            f"{components.shape[1]} principal components"
        )
    else:
        check_unused_options("use_rep", n_genes=options.get("n_genes"))
        components, source = _reduce_embedding(dataset, spatial_graph, use_rep)
    components = align_batches_mnn(components, spatial_graph)
    return DomainEmbedding(
        spatial_graph,
        components,
        laplacian_prior.smooth_laplacian(components, spatial_graph.graph, alpha),
        f"{source} and smoothed by the graph Laplacian (alpha = {alpha:g}), as in StaR's prior.",
        {"n_genes": n_genes, "alpha": alpha},
        components_description=f"{source}.",
    )


def embed_with_model(
    model_class: type[GraphModel],
    dataset: SpatialDataset,
    spatial_graph: SpatialGraph,
    use_rep: str | None,
    seed: int,
    **options: Any,
) -> DomainEmbedding:
    check_unused_options(f"{model_class.NAME}, which learns from counts", use_rep=use_rep)
    model = model_class(random_state=seed, **options)
    embedding = align_batches_mnn(
        spatial_graph.center_batches(model.fit(dataset, spatial_graph)), spatial_graph
    )
    # The caller built the graph, and records its options.
    resolved_options = {k: v for k, v in model.get_resolved_options().items() if k != "n_neighbors"}
    return DomainEmbedding(
        spatial_graph, embedding, embedding, model.describe_method(), resolved_options
    )


class MethodSpec(NamedTuple):
    embed: Callable[..., DomainEmbedding]
    option_names: Collection[str]
    default_cluster: str


MODELS: dict[str, type[GraphModel]] = {"star": StarModel, "spot2vector": Spot2vectorModel}
METHODS: dict[str, MethodSpec] = {
    "consensus": MethodSpec(
        embed_consensus, [option.name for option in fields(ConsensusParameters)], "consensus"
    ),
    "prior": MethodSpec(
        embed_prior, [option.name for option in fields(PriorParameters)], "mixture"
    ),
    **{
        name: MethodSpec(
            partial(embed_with_model, model_class), model_class.get_option_names(), "consensus"
        )
        for name, model_class in MODELS.items()
    },
}


def _reduce_embedding(
    dataset: SpatialDataset, spatial_graph: SpatialGraph, use_rep: str
) -> tuple[np.ndarray, str]:
    """Return the principal components of the embedding `use_rep`, and their description."""
    values = dataset.get_embedding("use_rep", use_rep)
    # Remove any large offset, which would lose precision in float32.
    values = values - values[spatial_graph.order[0]]
    centered = spatial_graph.center_batches(values / (np.abs(values).max(initial=0) or 1))
    if np.abs(centered).max(initial=0) < 1e-5:
        raise InputError(f"use_rep={use_rep!r} is the same for every spot of a section.")
    axes = compute_principal_axes(
        [centered[spatial_graph.subsample_spots(MAX_FIT_SPOTS)]], N_COMPONENTS
    )
    source = f"The embedding {use_rep!r} was reduced to {axes.shape[1]} principal components"
    return centered @ axes * np.float32(np.abs(values).max()), source
