"""A label-free test of whether a gene depends on the expression of the other genes.

The genes are split into folds. For each fold, the spots are clustered without its genes, which are
then tested between those clusters. A gene cannot have influenced the clusters that it is tested on.
"""

import numpy as np
from scipy import sparse, special

from ...core.counts import Counts
from ...stats.expression_pca import compute_content_order, compute_expression_scores
from ...stats.hvg import select_highly_variable_genes
from ...stats.kmeans import fit_bisecting_kmeans
from .effect_sizes import Comparison
from .group_test import compute_group_zscores

_N_FOLDS = 3
_N_GENES = 1000  # for the components of each fold
_N_COMPONENTS = 20
_CLUSTER_COUNTS = (4, 30)  # few clusters have power for broad markers, and many for rare types
_MIN_MEAN_CLUSTER_SIZE = 15


def compute_coexpression_pvalues(counts: Counts, comparison: Comparison) -> np.ndarray:
    """Return each gene's p-value over the compared spots, Bonferroni-adjusted for the clusters."""
    spots, genes = compute_content_order(counts)
    samples = np.full(counts.shape[0], -1)
    samples[comparison.spots] = comparison.samples
    spots = spots[samples[spots] >= 0]
    max_clusters = max(len(spots) // _MIN_MEAN_CLUSTER_SIZE, 2)
    cluster_counts = {min(count, max_clusters) for count in _CLUSTER_COUNTS}
    max_zscores = np.zeros(counts.shape[1])
    for fold in range(min(_N_FOLDS, len(genes))):
        held_out = np.sort(genes[fold::_N_FOLDS])
        points = _embed_spots(counts, spots, genes[~np.isin(genes, held_out)])
        for n_clusters in cluster_counts:
            codes = np.full(counts.shape[0], -1)
            codes[spots] = fit_bisecting_kmeans(points, n_clusters)
            clusters = Comparison.from_codes(codes, samples, n_clusters)
            zscores = np.nan_to_num(compute_group_zscores(counts, clusters, codes, held_out))
            max_zscores[held_out] = np.maximum(max_zscores[held_out], np.abs(zscores).max(axis=1))
    return np.asarray(np.minimum(2 * special.ndtr(-max_zscores) * sum(cluster_counts), 1))


def _embed_spots(counts: Counts, spots: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Return the components of `spots`. No gene outside `genes` contributes, even to depth."""
    gene_mask = np.isin(np.arange(counts.shape[1]), genes)

    def sum_rows(block: sparse.csr_array, _: slice) -> np.ndarray:
        return np.asarray(block @ gene_mask.astype(np.float64))

    if not len(genes):
        return np.zeros((len(spots), 0), np.float32)
    if len(genes) > _N_GENES:
        genes = genes[np.isin(genes, select_highly_variable_genes(counts, _N_GENES, gene_mask))]
    return compute_expression_scores(counts, spots, genes, counts.stack(sum_rows), _N_COMPONENTS)
