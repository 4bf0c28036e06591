"""Consensus clustering of Gaussian mixtures fitted at several scales and in several subspaces."""

from dataclasses import dataclass
from itertools import cycle, product

import numpy as np

from ...core.row_operations import compute_group_means, iter_row_chunks
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.thread_pool import map_threads
from ...stats.gaussian_mixture import GaussianMixture, WhitenedPoints
from ...stats.kmeans import (
    compute_average_linkage_cost,
    fit_bisecting_kmeans,
    merge_clusters,
    merge_similar_clusters,
)
from .ensemble import EnsembleDesign
from .refinement import refine_by_potts_model, restore_missing_domains

# Average linkage starts from this many k-means clusters per domain, instead of single spots.
_INITIAL_CLUSTERS_PER_DOMAIN = 5


@dataclass(frozen=True)
class _EnsembleMember:
    smoothing_steps: float
    projection: np.ndarray
    overclustering: float


def fit_consensus(
    components: np.ndarray, spatial_graph: SpatialGraph, n_domains: int, design: EnsembleDesign
) -> tuple[np.ndarray, np.ndarray]:
    """Return each spot's label, and its support for each label, of shape (spots, domains)."""
    fit_indices = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    unsmoothed = components[fit_indices]
    smoothed = {
        steps: values[fit_indices]
        for steps, values in spatial_graph.iter_smoothed(components, design.step_counts)
    }
    members = [
        _EnsembleMember(steps, projection, overclustering)
        for (steps, projection), overclustering in zip(
            product(smoothed, design.projections), cycle(design.overclustering_factors)
        )
    ]

    def fit_member(member: _EnsembleMember) -> GaussianMixture:
        return _fit_member(member, smoothed[member.smoothing_steps], unsmoothed, n_domains)

    mixtures = list(map_threads(fit_member, members, "Clustering"))
    probabilities = [
        mixture.predict_probabilities(smoothed[member.smoothing_steps]).T
        for member, mixture in zip(members, mixtures, strict=True)
    ]
    consensus_labels = _cluster_by_average_linkage(np.hstack(probabilities), n_domains)

    # A spot's support for a domain is how often the members cluster it with that domain's spots.
    domain_weights = [
        compute_group_means(member_probabilities, consensus_labels, consensus_labels.max() + 1).T
        for member_probabilities in probabilities
    ]
    support = np.zeros((len(components), consensus_labels.max() + 1), np.float32)
    for steps, values in spatial_graph.iter_smoothed(components, design.step_counts):
        scale_mixtures = [
            (mixtures[i], domain_weights[i])
            for i, member in enumerate(members)
            if member.smoothing_steps == steps
        ]
        _add_support(support, values, scale_mixtures)
    support /= support.sum(axis=1, keepdims=True)
    labels = support.argmax(axis=1)
    labels[fit_indices] = restore_missing_domains(consensus_labels, labels[fit_indices])
    labels = refine_by_potts_model(
        labels, components, spatial_graph, coupling=design.potts_coupling
    )
    return labels, support


def _fit_member(
    member: _EnsembleMember, points: np.ndarray, unsmoothed: np.ndarray, n_domains: int
) -> GaussianMixture:
    whitened = WhitenedPoints(points, member.projection)
    initial_labels = fit_bisecting_kmeans(
        points @ member.projection, round(n_domains * member.overclustering)
    )
    fine_labels = (
        whitened.fit(initial_labels, n_steps=12).predict_probabilities(points).argmax(axis=0)
    )
    # Smoothing makes any two regions look distinct, so merging uses the unsmoothed values.
    merged_labels = merge_similar_clusters(
        WhitenedPoints(unsmoothed, member.projection).points, fine_labels, n_domains
    )
    return whitened.fit(merged_labels, n_steps=8)


def _cluster_by_average_linkage(probabilities: np.ndarray, n_domains: int) -> np.ndarray:
    """Cluster by average linkage on co-clustering frequency, without a spot-by-spot matrix."""
    initial_clusters = fit_bisecting_kmeans(
        probabilities, _INITIAL_CLUSTERS_PER_DOMAIN * n_domains, n_iterations=3
    )
    return merge_clusters(probabilities, initial_clusters, compute_average_linkage_cost, n_domains)


def _add_support(
    support: np.ndarray, points: np.ndarray, mixtures: list[tuple[GaussianMixture, np.ndarray]]
) -> None:
    def compute_chunk_support(rows: slice) -> np.ndarray:
        return np.sum(
            [
                mixture.predict_probabilities(points[rows]).T @ weights
                for mixture, weights in mixtures
            ],
            axis=0,
        )

    chunks = list(
        iter_row_chunks(len(points), len(mixtures) * (points.shape[1] + support.shape[1]))
    )
    for rows, values in zip(
        chunks, map_threads(compute_chunk_support, chunks, "Assigning spots"), strict=True
    ):
        support[rows] += values
