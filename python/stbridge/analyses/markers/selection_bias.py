"""Correction of marker z-scores for groups that were clustered from the same counts.

Clustering fits groups to any variation, including noise, so a marker must also be significant in
a test that does not use the labels. For a region, that is the spatial test, and it applies to genes
whose noise is correlated with the expression that separates the region from the rest. For a
scattered group, such as a cell type, it is the coexpression test.
"""

import numpy as np
from scipy import sparse, special

from ...core.counts import Counts, column_sums, repeat_per_entry, replace_values
from ...core.neighbors import build_neighbor_graph, get_group_indices
from ...core.row_operations import build_indicator_matrix
from ...core.thread_pool import use_serial_blas
from ...stats.null_model.sample_counts import SampleCounts
from ...stats.null_model.score_test import compute_spatial_pvalues, select_patterned_genes
from .coexpression import compute_coexpression_pvalues
from .effect_sizes import Comparison

_MIN_CONTIGUITY = 0.2
_MIN_DEPENDENCE = 2.0  # a z-score


@use_serial_blas()
def correct_selection_bias(
    zscores: np.ndarray,
    counts: Counts,
    coords: np.ndarray | None,
    comparison: Comparison,
    is_clustered: bool,
    spatial_pvalues: np.ndarray | None = None,
) -> np.ndarray:
    """Cap those `zscores` (genes by groups) that clustering may have inflated, at the z-score of
    the gene's label-free p-value.

    Labels that are not known to come from these counts (`is_clustered`) are corrected only for
    regions in a tissue without any spatial pattern, since the correction costs power.
    `spatial_pvalues` are those of the compared spots, if they have been computed already.
    """
    if not _has_excess_signal(zscores):
        return zscores
    is_region = np.zeros(zscores.shape[1], bool)
    if coords is not None:
        is_region = _find_regions(coords, comparison)[: len(is_region)]
    if coords is not None and is_region.any():
        regions = np.flatnonzero(is_region)
        zscores = _cap_region_zscores(
            zscores, regions, counts, coords, comparison, is_clustered, spatial_pvalues
        )
    is_scattered = ~is_region & ~np.isnan(zscores).all(axis=0)
    if is_clustered and is_scattered.any():
        limits = _convert_to_zscores(compute_coexpression_pvalues(counts, comparison))
        zscores = np.where(is_scattered, np.clip(zscores, -limits, limits), zscores)
    return zscores


def _convert_to_zscores(pvalues: np.ndarray) -> np.ndarray:
    """A column of absolute z-scores for two-sided `pvalues`; 0 where they are missing."""
    return np.asarray(-special.ndtri(np.nan_to_num(pvalues, nan=1.0) / 2)[:, None])


def _cap_region_zscores(
    zscores: np.ndarray,
    regions: np.ndarray,
    counts: Counts,
    coords: np.ndarray,
    comparison: Comparison,
    is_clustered: bool,
    spatial_pvalues: np.ndarray | None,
) -> np.ndarray:
    """Cap the columns `regions` at the z-score of the spatial test."""
    if spatial_pvalues is None:
        # Only the compared spots are tested, so that a pattern elsewhere does not count.
        sample_spots = [
            comparison.spots[indices] for indices in get_group_indices(comparison.samples)
        ]
        spatial_pvalues = compute_spatial_pvalues(counts, coords, sample_spots)
    if not is_clustered and select_patterned_genes(spatial_pvalues).any():
        return zscores
    limits = np.full(zscores.shape, np.inf)
    limits[:, regions] = np.where(
        _find_dependent_genes(counts, comparison, zscores[:, regions]),
        _convert_to_zscores(spatial_pvalues),
        np.inf,
    )
    return np.clip(zscores, -limits, limits)


def _find_regions(coords: np.ndarray, comparison: Comparison) -> np.ndarray:
    """Whether each group is contiguous in space, by Cohen's kappa between neighbors' labels."""
    groups, samples = comparison.groups, comparison.samples
    n_groups = comparison.group_sizes.shape[1]
    graph = build_neighbor_graph(coords[comparison.spots], samples)
    source_groups = repeat_per_entry(graph, groups.astype(np.int32))
    n_same = np.bincount(source_groups[source_groups == groups[graph.indices]], minlength=n_groups)
    degrees = np.diff(graph.indptr)
    fractions = comparison.group_sizes / np.maximum(comparison.sample_sizes, 1)
    n_expected_same = np.bincount(groups, degrees * fractions[samples, groups], n_groups)
    n_edges = np.bincount(groups, degrees, n_groups)
    return n_same - n_expected_same > _MIN_CONTIGUITY * (n_edges - n_expected_same)


def _has_excess_signal(zscores: np.ndarray) -> bool:
    """Whether the genes-by-groups `zscores` exceed those of labels that ignore the counts."""
    tested = np.abs(zscores[~np.isnan(zscores)])
    n_expected = 0.05 * len(tested)
    has_excess = np.count_nonzero(tested > 1.96) > n_expected + 2 * np.sqrt(n_expected)
    return bool(has_excess or 2 * special.ndtr(-tested.max(initial=0)) * len(zscores) < 0.05)


def _find_dependent_genes(
    counts: Counts, comparison: Comparison, zscores: np.ndarray
) -> np.ndarray:
    """Whether each gene covaries, within groups, with the signature of each column of `zscores`.

    A signature is the sum of all standardized genes, weighted by their z-scores.
    """
    covariance, variance = np.zeros(zscores.shape), np.zeros(zscores.shape)
    for indices in get_group_indices(comparison.samples):
        groups = np.unique(comparison.groups[indices], return_inverse=True)[1]
        if groups.any():
            sample = SampleCounts(counts, comparison.spots[indices])
            correlation = _correlate_signatures(sample, groups, np.nan_to_num(zscores))
            covariance += len(indices) * correlation
            variance += len(indices) * (correlation != 0)
    return covariance * np.sign(zscores) >= _MIN_DEPENDENCE * np.sqrt(variance)


def _correlate_signatures(
    sample: SampleCounts, groups: np.ndarray, zscores: np.ndarray
) -> np.ndarray:
    """Genes by signatures. Values are count / √total, minus a least-squares rate for each group."""
    root_totals = np.sqrt(sample.counts.totals.spot_counts[sample.spots]).astype(np.float32)
    group_norms = np.sqrt(np.bincount(groups, np.square(root_totals, dtype=np.float64)))

    def scale_block(block: sparse.csr_array, indices: np.ndarray) -> sparse.csr_array:
        return replace_values(block, block.data / repeat_per_entry(block, root_totals[indices]))

    def sum_genes(block: sparse.csr_array, indices: np.ndarray) -> np.ndarray:
        group_sums = (
            build_indicator_matrix(groups[indices], len(group_norms)).tocsr() @ block
        ).toarray()
        return np.vstack([group_sums, column_sums(block, scale_block(block, indices).data ** 2)])

    sums = np.asarray(sum(sample.map(sum_genes)))
    fitted = sums[:-1] / group_norms[:, None]
    gene_norms = np.sqrt(np.maximum(sums[-1] - np.square(fitted).sum(axis=0), 1e-6 * sums[-1]))
    inverse_norms = 1 / np.where(gene_norms > 0, gene_norms, np.inf)[:, None]
    weights = (zscores * inverse_norms).astype(np.float32)

    def multiply_gram(block: sparse.csr_array, indices: np.ndarray) -> np.ndarray:
        scaled = scale_block(block, indices)
        return np.asarray(scaled.T @ (scaled @ weights), np.float64)

    products = sum(sample.map(multiply_gram)) - fitted.T @ (fitted @ weights)
    signature_norms = np.sqrt(np.maximum(np.einsum("ij,ij->j", weights, products), 1e-300))
    return np.asarray(products * inverse_norms / signature_norms)
