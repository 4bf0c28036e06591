"""Clustering methods that partition one embedding into `n_domains` clusters.

Each is fitted on a subsample of the spots and then labels all of them.
"""

from collections.abc import Callable

import numpy as np

from ...core.thread_pool import map_threads
from ...stats.gaussian_mixture import GaussianMixture, WhitenedPoints
from ...stats.igraph_seed import seed_igraph
from ...stats.kmeans import (
    compute_ward_cost,
    fit_bisecting_kmeans,
    merge_clusters,
    merge_similar_clusters,
)

type ClusteringFunction = Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]
"""Maps an embedding, the row indices to fit on, the number of domains and a seed to labels."""

_N_GRAPH_NEIGHBORS = 15
_MAX_BISECTIONS = 20


def fit_gaussian_mixture(
    embedding: np.ndarray, fit_indices: np.ndarray, n_domains: int, _: int
) -> np.ndarray:
    """Fit tied-covariance Gaussian mixtures from three initializations; use the most likely."""
    points = embedding[fit_indices]
    whitened = WhitenedPoints(points)

    def fit_model(overclustering: int) -> GaussianMixture:
        initial_labels = merge_clusters(
            points,
            fit_bisecting_kmeans(points, overclustering * n_domains),
            compute_ward_cost,
            n_domains,
        )
        return whitened.fit(initial_labels, n_steps=200, tolerance=1e-5)

    models = map_threads(fit_model, (1, 2, 3))
    best_model = max(models, key=lambda fit: (len(fit.offsets), fit.log_likelihood))
    return best_model.predict_probabilities(embedding).argmax(axis=0)


def fit_bayesian_mixture(
    embedding: np.ndarray, fit_indices: np.ndarray, n_domains: int, seed: int
) -> np.ndarray:
    """Fit a variational Bayesian Gaussian mixture with tied covariance."""
    from sklearn.mixture import BayesianGaussianMixture

    points = embedding.astype(np.float64) / embedding.std()
    model = BayesianGaussianMixture(
        n_components=n_domains,
        covariance_type="tied",
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1.0,
        max_iter=1000,
        tol=1e-5 * len(fit_indices),
        n_init=2,
        random_state=seed,
    )
    return model.fit(points[fit_indices]).predict(points)


def run_leiden(
    embedding: np.ndarray, fit_indices: np.ndarray, n_domains: int, seed: int
) -> np.ndarray:
    return _detect_communities(
        embedding, fit_indices, n_domains, seed, "community_leiden", "modularity"
    )


def run_louvain(
    embedding: np.ndarray, fit_indices: np.ndarray, n_domains: int, seed: int
) -> np.ndarray:
    return _detect_communities(embedding, fit_indices, n_domains, seed, "community_multilevel")


def _detect_communities(
    embedding: np.ndarray,
    fit_indices: np.ndarray,
    n_domains: int,
    seed: int,
    algorithm: str,
    *args: str,
) -> np.ndarray:
    """Detect communities in a nearest-neighbor graph, with the igraph method `algorithm`.

    The resolution is found by bisection. If none gives exactly `n_domains` communities, the closest
    finer partition is merged down to that number.
    """
    import igraph
    from sklearn.neighbors import NearestNeighbors

    points = embedding[fit_indices]
    neighbor_index = NearestNeighbors(n_neighbors=min(_N_GRAPH_NEIGHBORS, len(points) // 2)).fit(
        points
    )
    edges = np.column_stack(neighbor_index.kneighbors_graph().nonzero())
    graph = igraph.Graph(len(points), edges).simplify()
    low, high, membership = -8.0, 8.0, np.arange(len(points))
    for _ in range(_MAX_BISECTIONS):
        middle = (low + high) / 2
        with seed_igraph(seed):
            communities = getattr(graph, algorithm)(*args, resolution=np.exp(middle))
        if len(communities) < n_domains:
            low = middle
            continue
        high, membership = middle, np.array(communities.membership)
        if len(communities) == n_domains:
            break
    fit_labels = merge_similar_clusters(WhitenedPoints(points).points, membership, n_domains)
    labels = np.empty(len(embedding), np.intp)
    if len(fit_indices) < len(embedding):
        labels[:] = fit_labels[neighbor_index.kneighbors(embedding, 1, return_distance=False)[:, 0]]
    labels[fit_indices] = fit_labels
    return labels
