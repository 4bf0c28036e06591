"""Domain labels from an embedding, by the requested clustering method."""

import numpy as np

from ...core.spatial_graph import MAX_FIT_SPOTS
from ...r_runtime import functions
from ...stats.gaussian_mixture import encode_one_hot
from . import clustering
from .consensus import fit_consensus
from .embeddings import DomainEmbedding
from .ensemble import design_ensemble
from .refinement import refine_by_majority_vote, refine_by_potts_model
from .smoothing import select_smoothing_steps
from .split_merge import refine_by_split_and_merge

_POOL_REFINEMENT_STEPS = 6  # borders between pools must move further than those between spots


def _run_mclust(
    embedding: np.ndarray, fit_indices: np.ndarray, n_domains: int, seed: int
) -> np.ndarray:
    return functions.run_mclust(embedding, n_domains, "EEE", seed, fit_indices)


_CLUSTERING_METHODS: dict[str, tuple[clustering.ClusteringFunction, str]] = {
    "mixture": (clustering.fit_gaussian_mixture, "a Gaussian mixture with one shared covariance"),
    "mclust": (_run_mclust, "mclust (model EEE)"),
    "bayesian": (clustering.fit_bayesian_mixture, "a Bayesian Gaussian mixture"),
    "leiden": (clustering.run_leiden, "the Leiden algorithm"),
    "louvain": (clustering.run_louvain, "the Louvain algorithm"),
}


def check_dependencies(cluster: str | None) -> None:
    """Raise if the clustering method `cluster` needs R, and R or mclust is missing."""
    if cluster == "mclust":
        functions.require_r(mclust=True)


def assign_labels(
    embedded: DomainEmbedding, cluster: str, n_domains: int, seed: int
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the labels, each spot's support for each label, and a description of the method."""
    labels, support, description = _cluster_rows(embedded, cluster, n_domains, seed)
    if embedded.pooled is None:
        return labels, support, description
    pools, spot_components = embedded.pooled
    labels = refine_by_potts_model(
        labels[pools.codes], spot_components, pools.spot_graph, _POOL_REFINEMENT_STEPS
    )
    description += " The pools' borders were then redrawn spot by spot."
    return labels, support[pools.codes], description


def cluster_embedding(
    embedded: DomainEmbedding, cluster: str, n_clusters: int, seed: int
) -> tuple[np.ndarray, str]:
    """Return the labels before any spatial refinement, and the name of the clustering method."""
    fit_labels, name = _CLUSTERING_METHODS[cluster]
    fit_indices = embedded.spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    return fit_labels(embedded.embedding, fit_indices, n_clusters, seed), name


def _cluster_rows(
    embedded: DomainEmbedding, cluster: str, n_domains: int, seed: int
) -> tuple[np.ndarray, np.ndarray, str]:
    spatial_graph = embedded.spatial_graph
    if cluster == "consensus":
        smoothing_steps = select_smoothing_steps(embedded.components, spatial_graph)
        design = design_ensemble(embedded.components, spatial_graph, n_domains, smoothing_steps)
        labels, support = fit_consensus(embedded.components, spatial_graph, n_domains, design)
        description = design.describe()
        if refined := refine_by_split_and_merge(
            labels, support, embedded.components, spatial_graph, smoothing_steps
        ):
            labels, support = refined
            description += (
                " Split-and-merge moves on one mixture then gave sharper boundaries or replaced a "
                "nearly empty domain, and its labels were used."
            )
        return labels, support, description
    labels, name = cluster_embedding(embedded, cluster, n_domains, seed)
    description = f"Domains were found by {name}, and refined by two rounds of neighbor voting."
    return refine_by_majority_vote(labels, spatial_graph), encode_one_hot(labels).T, description
