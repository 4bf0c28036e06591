"""Principal components of the counts, which the consensus method clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from ...core.counts import Counts, replace_values
from ...core.row_operations import (
    build_indicator_matrix,
    compute_group_means,
    iter_row_chunks,
    multiply_to_dense,
)
from ...core.spatial_graph import SpatialGraph
from ...core.thread_pool import map_threads
from ...core.validation import InputError
from ...stats.hvg import select_top_scores
from ...stats.normalization import compute_depth_factors, log_normalize
from ...stats.pca import compute_gram_axes, compute_gram_matrix
from .pools import Pools

N_COMPONENTS = 30
_MAX_SAMPLED_SPOTS = 20_000
_MAX_SAMPLED_POOLS = 5000
_MAX_CHUNK_NONZEROS = 2**25
_LOW_DEPTH_THRESHOLD = 0.25  # as a fraction of the median depth
# The weight of the neighbors' mean, so that the axes favor variation that neighbors have in common.
_NEIGHBOR_WEIGHT = 0.3


def compute_expression_components(
    counts: Counts, spatial_graph: SpatialGraph, n_genes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return principal components of log-normalized autocorrelated genes, and their loadings."""
    depth = counts.totals.spot_counts
    loadings = _fit_loadings(counts.get_rows, depth, spatial_graph, n_genes, _MAX_SAMPLED_SPOTS)
    scores = _compute_scores(counts, loadings)
    return _shrink_low_depth_scores(scores, depth, spatial_graph), loadings


def compute_pooled_components(
    counts: Counts, pools: Pools, n_genes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the components of the pools' summed counts, their loadings, and the spots' scores."""
    depth, factors = pools.depth, compute_depth_factors(pools.depth)
    loadings = _fit_loadings(
        partial(pools.sum_counts, counts), depth, pools.pool_graph, n_genes, _MAX_SAMPLED_POOLS
    )
    genes = np.flatnonzero(loadings.any(axis=1))
    n_chunks = np.ceil(np.minimum(depth, len(genes)).sum() / _MAX_CHUNK_NONZEROS)
    scores = [
        log_normalize(pools.sum_counts(counts, pool_indices, genes), factors[pool_indices])
        @ loadings[genes]
        for pool_indices in np.array_split(np.arange(len(depth)), int(n_chunks))
    ]
    spot_components = pools.spot_graph.center_batches(_compute_scores(counts, loadings))
    pool_components = _shrink_low_depth_scores(np.concatenate(scores), depth, pools.pool_graph)
    return pool_components, loadings, spot_components


def _fit_loadings(
    get_rows: Callable[[np.ndarray], sparse.csr_array],
    depth: np.ndarray,
    spatial_graph: SpatialGraph,
    n_genes: int,
    max_sampled: int,
) -> np.ndarray:
    """Return loadings of shape (genes, axes), from the within-batch variation.

    They are fitted on up to `max_sampled` rows of `spatial_graph` and their neighbors.
    """
    depth_weights = _compute_depth_weights(depth)
    sample_indices = np.sort(spatial_graph.subsample_spots(max_sampled))
    averaging_matrix = spatial_graph.average[sample_indices]
    required_indices = np.unique(averaging_matrix.indices)
    log_expression = log_normalize(
        get_rows(required_indices), compute_depth_factors(depth)[required_indices]
    )
    averaging_matrix = averaging_matrix[:, required_indices]
    center_rows = np.searchsorted(required_indices, sample_indices)
    batches = spatial_graph.batches[sample_indices]

    sampled_expression = log_expression[center_rows]
    means = compute_group_means(sampled_expression, batches, spatial_graph.n_batches)
    mean_squares = compute_group_means(
        replace_values(sampled_expression, sampled_expression.data**2),
        batches,
        spatial_graph.n_batches,
    )
    batch_fractions = np.bincount(batches, minlength=spatial_graph.n_batches) / len(sample_indices)
    variance = batch_fractions @ (mean_squares - means.astype(np.float64) ** 2)
    genes = np.flatnonzero(variance > 1e-4 * (batch_fractions @ mean_squares))
    if not len(genes):
        raise InputError("No gene varies between spots once depth is allowed for.")
    if len(genes) > n_genes:
        neighbor_graph = spatial_graph.graph[sample_indices][:, required_indices]
        spatial_scores = _compute_autocovariance(
            log_expression, sampled_expression, neighbor_graph, means, batches
        )[genes]
        spatial_scores /= np.sqrt(variance[genes])
        genes = genes[select_top_scores(spatial_scores, n_genes)]
    gene_weights = (variance[genes] ** -0.25).astype(np.float32)
    selected_expression = (
        log_expression if len(genes) == len(variance) else log_expression[:, genes]
    )
    # The more genes per spot, the more of their noise is spatially smooth by chance.
    neighbor_weight = _NEIGHBOR_WEIGHT * len(sample_indices) / (len(sample_indices) + len(genes))
    blending_matrix = (
        neighbor_weight * averaging_matrix
        + (1 - neighbor_weight) * build_indicator_matrix(center_rows, len(required_indices)).T
    )

    def compute_chunk_gram(rows: slice) -> np.ndarray:
        chunk = multiply_to_dense(blending_matrix[rows], selected_expression)
        chunk -= means[:, genes][batches[rows]]
        chunk *= gene_weights
        chunk *= np.sqrt(depth_weights[sample_indices[rows], None])
        return compute_gram_matrix(chunk)

    chunk_rows = list(iter_row_chunks(len(sample_indices), len(genes)))
    axes = compute_gram_axes(map_threads(compute_chunk_gram, chunk_rows), N_COMPONENTS)
    loadings = np.zeros((log_expression.shape[1], axes.shape[1]), np.float32)
    loadings[genes] = axes * gene_weights[:, None]
    return loadings


def _compute_scores(counts: Counts, loadings: np.ndarray) -> np.ndarray:
    factors = compute_depth_factors(counts.totals.spot_counts)
    return counts.stack(lambda block, rows: log_normalize(block, factors[rows]) @ loadings)


def _compute_depth_weights(depth: np.ndarray) -> np.ndarray:
    """Return weights below 1 for low-depth spots, which normalization turns into outliers."""
    return np.asarray(np.minimum(depth / (_LOW_DEPTH_THRESHOLD * np.median(depth)), 1), np.float32)


def _compute_autocovariance(
    log_expression: sparse.csr_array,
    sampled_expression: sparse.csr_array,
    neighbor_graph: sparse.csr_array,
    means: np.ndarray,
    batches: np.ndarray,
) -> np.ndarray:
    """Return each gene's within-batch covariance between the sampled spots and their neighbors."""

    def sum_products(rows: slice) -> np.ndarray:
        adjacency, mean = neighbor_graph[rows], means[batches[rows]]
        degrees = adjacency.sum(axis=1)[:, None]
        neighbor_sums = multiply_to_dense(adjacency, log_expression)
        centered = sampled_expression[rows].toarray()
        centered -= mean
        mean *= degrees
        neighbor_sums -= mean
        return np.asarray(np.einsum("ij,ij->j", centered, neighbor_sums), np.float64)

    total = sum(map_threads(sum_products, list(iter_row_chunks(*sampled_expression.shape))))
    return np.asarray(total) / max(neighbor_graph.nnz, 1)


def _shrink_low_depth_scores(
    scores: np.ndarray, depth: np.ndarray, spatial_graph: SpatialGraph
) -> np.ndarray:
    """Center `scores` per batch, and shrink rows whose `depth` is below 25% of the median.

    They are shrunk toward the depth-weighted mean of their neighbors.
    """
    scores, depth_weights = spatial_graph.center_batches(scores), _compute_depth_weights(depth)
    low_depth_rows = np.flatnonzero(depth_weights < 1)
    neighbor_weights = spatial_graph.average[low_depth_rows] * depth_weights
    weight_totals = np.maximum(neighbor_weights.sum(axis=1), 1e-12)[:, None]
    neighbor_means = (neighbor_weights @ scores) / weight_totals
    shrinkage = 1 - depth_weights[low_depth_rows, None]
    scores[low_depth_rows] += shrinkage * (neighbor_means - scores[low_depth_rows])
    return scores
