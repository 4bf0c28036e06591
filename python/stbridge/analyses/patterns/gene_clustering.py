"""Clustering of genes by their spatial pattern.

Genes are compared by their covariance between neighboring spots. Sampling noise is independent
between spots, so genes with the same pattern have the same direction at any expression level.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse.linalg import eigsh

from ...core.row_operations import build_indicator_matrix
from .moran import SampleGraph, ScaledCounts

_MAX_TOP_GENES = 1000
_SUBSAMPLE_SPOTS = 50_000
_MAX_AXES = 30
_MAX_DIRECT_GENES = 600  # up to this size, a full eigendecomposition is faster than Lanczos
_INITIAL_CLUSTERS = 30
_MERGE_CORRELATION = 0.7  # at this correlation, two patterns share half of their variance
_MIN_CLUSTER_GENES = 5
_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class GeneClusters:
    labels: np.ndarray
    """Each gene's pattern, numbered from the largest."""
    correlations: np.ndarray
    """The correlation of each gene's spatial component with that of its pattern."""
    maps: list[np.ndarray]
    """For each sample, spots by patterns."""


def cluster_genes(
    graphs: Sequence[SampleGraph],
    scaled: Sequence[ScaledCounts],
    gene_indices: np.ndarray,
    gene_scales: np.ndarray,
    moran: np.ndarray,
    n_patterns: int | None,
) -> GeneClusters:
    """Cluster the genes at `gene_indices`.

    `gene_scales` normalizes each gene's residuals r, so that rᵀ·r sums to 1 over the samples.
    """
    samples = list(zip(graphs, scaled, strict=True))
    top_genes = np.argsort(-moran)[:_MAX_TOP_GENES]

    def expand_loadings(loadings: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        expanded = np.zeros((len(scaled[0].beta), loadings.shape[1]))
        expanded[gene_indices[rows]] = loadings * gene_scales[rows, None]
        return expanded

    max_spots = max(_SUBSAMPLE_SPOTS // len(samples), _SUBSAMPLE_SPOTS // 10)
    covariance = sum(
        graph.compute_spatial_covariance(counts, gene_indices[top_genes], max_spots)
        for graph, counts in samples
    )
    top_scales = gene_scales[top_genes]
    top_axes = _compute_spatial_axes(covariance * np.outer(top_scales, top_scales))
    axes = expand_loadings(top_axes, top_genes)
    points = gene_scales[:, None] * sum(
        graph.multiply_spatial_covariance(counts, axes)[gene_indices] for graph, counts in samples
    )
    labels = _initialize_clusters(points, top_genes, n_patterns or _INITIAL_CLUSTERS)
    if n_patterns is None:
        labels = _merge_similar_clusters(points, labels)
    norms = np.linalg.norm(points, axis=1)
    labels = np.argsort(np.lexsort((-np.bincount(labels, norms), -np.bincount(labels))))[labels]
    correlations = np.einsum(
        "ij,ij->i", _normalize_rows(points), _compute_centroids(points, labels)[labels]
    )
    # A gene's weight is the variance that the pattern explains in it. With linear weights, many
    # weak genes would outweigh the typical ones.
    loadings = (
        np.eye(labels.max() + 1)[labels] * (norms * np.maximum(correlations, 0))[:, None] ** 2
    )
    maps = [
        graph.compute_rate_maps(counts, expand_loadings(loadings, slice(None)))
        for graph, counts in samples
    ]
    std = np.maximum(np.vstack(maps).std(axis=0), 1e-30)
    return GeneClusters(labels, correlations, [sample_maps / std for sample_maps in maps])


def _compute_spatial_axes(covariance: np.ndarray) -> np.ndarray:
    """The spatially coherent linear combinations of genes, scaled to a spatial variance of 1."""
    if len(covariance) <= _MAX_DIRECT_GENES:
        variances, axes = np.linalg.eigh(covariance)
        min_variance = variances[0]
    else:
        initial_vector = np.ones(len(covariance))
        variances, axes = eigsh(covariance, _MAX_AXES, which="LA", v0=initial_vector, tol=1e-8)
        min_variance = eigsh(covariance, 1, which="SA", v0=initial_vector, tol=1e-6)[0][0]
    # Negative eigenvalues are noise, and give the magnitude of the positive noise eigenvalues.
    n_axes = np.clip(np.sum(variances > max(-min_variance, 0)), 2, _MAX_AXES)
    return axes[:, -n_axes:] / np.sqrt(np.maximum(np.abs(variances[-n_axes:]), 1e-6))


def _initialize_clusters(points: np.ndarray, top_genes: np.ndarray, n_clusters: int) -> np.ndarray:
    """Ward clustering of the `top_genes`, extended to all `points` by spherical k-means."""
    tree = hierarchy.linkage(_normalize_rows(points[top_genes]), "ward")
    initial_labels = hierarchy.fcluster(tree, n_clusters, "maxclust") - 1
    labels = _assign_to_centroids(points, points[top_genes], initial_labels)
    labels[top_genes] = initial_labels
    return _run_spherical_kmeans(points, labels)


def _merge_similar_clusters(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Merge clusters until none is correlated with another, or small enough to consist of false
    positives.
    """
    min_size = min(len(points) // 10, _MIN_CLUSTER_GENES)
    while labels.max():
        sizes, centroids = np.bincount(labels), _compute_centroids(points, labels)
        similarity = centroids @ centroids.T
        np.fill_diagonal(similarity, -np.inf)
        if similarity.max() > _MERGE_CORRELATION:
            merged = similarity.max(axis=1).argmax()
        elif sizes.min() < min_size:
            merged = np.lexsort((-similarity.max(axis=1), sizes))[0]
        else:
            break
        labels = np.where(labels == merged, similarity[merged].argmax(), labels)
        labels = _run_spherical_kmeans(points, labels - (labels > merged))
    return labels


def _run_spherical_kmeans(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Spherical k-means. Points are weighted by their norm, since longer ones are less noisy."""
    sums = build_indicator_matrix(labels, labels.max() + 1) @ points
    for _ in range(_MAX_ITERATIONS):
        new_labels = np.argmax(points @ _normalize_rows(sums).T, axis=1)
        moved = np.flatnonzero(new_labels != labels)
        if not len(moved) or not np.bincount(new_labels, minlength=len(sums)).all():
            break
        identity = np.eye(len(sums))
        sums += (identity[new_labels[moved]] - identity[labels[moved]]).T @ points[moved]
        labels = new_labels
    return labels


def _assign_to_centroids(
    points: np.ndarray, labeled_points: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    return np.argmax(points @ _compute_centroids(labeled_points, labels).T, axis=1)


def _compute_centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _normalize_rows(build_indicator_matrix(labels, labels.max() + 1) @ points)


def _normalize_rows(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
