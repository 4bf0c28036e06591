"""Whether depth or expression distinguishes a domain from the surrounding spots."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from ...core.counts import column_sums, replace_values
from ...core.dataset import SpatialDataset
from ...core.neighbors import get_group_indices
from ...core.sampling import subsample_evenly
from ...core.thread_pool import map_threads

_MAX_SPOTS = 2000  # per class, for an AUC that is accurate to about 0.01
_MIN_SPOTS = 10
_MAX_CANDIDATES = 50_000
MIN_DEPTH_AUC = 0.9
MIN_GENES_AUC = 0.8


def compute_depth_aucs(dataset: SpatialDataset, domains: pd.Categorical) -> pd.DataFrame:
    """Compare each domain with equally many of the nearest spots outside it; one row per domain.

    `depth_auc` is how well the total count separates the two classes, from 0.5 (chance) to 1, and
    `genes_auc` how well the gene proportions do. `depth_only` is true if `depth_auc` is at least
    `MIN_DEPTH_AUC` and `genes_auc` is below `MIN_GENES_AUC`.
    """
    depth = dataset.counts.totals.spot_counts
    # Spots are subsampled in this order, which does not depend on the input order.
    center_distance = np.linalg.norm(dataset.coords - dataset.coords.mean(axis=0), axis=1)
    order = np.lexsort((center_distance, dataset.counts.totals.spot_genes, depth))
    order = order[depth[order] > 0]
    sample_spots = [order[indices] for indices in get_group_indices(dataset.samples.codes[order])]

    def compare_domain(code: int) -> tuple[float, float, float]:
        inside, outside = _select_comparison_spots(
            dataset.coords, sample_spots, domains.codes == code
        )
        if min(len(inside), len(outside)) < _MIN_SPOTS:
            return np.nan, np.nan, np.nan
        spots = np.union1d(inside, outside)
        is_inside = np.isin(spots, inside)
        # Depth differences between samples say nothing about the domain.
        depth_by_sample = pd.Series(depth[spots]).groupby(dataset.samples.codes[spots])
        relative_depth = depth[spots] / depth_by_sample.transform("mean").to_numpy()
        depth_auc = _compute_auc(relative_depth, is_inside)
        return (
            np.median(relative_depth[is_inside]) / np.median(relative_depth[~is_inside]),
            max(depth_auc, 1 - depth_auc),
            _compute_auc(
                _compute_similarity_scores(dataset.counts.get_rows(spots), is_inside), is_inside
            ),
        )

    rows = list(map_threads(compare_domain, range(len(domains.categories))))
    columns = ["depth_ratio", "depth_auc", "genes_auc"]
    table = pd.DataFrame(rows, domains.categories, columns, float)
    table["depth_only"] = (table["depth_auc"] >= MIN_DEPTH_AUC) & (
        table["genes_auc"] < MIN_GENES_AUC
    )
    return table


def _select_comparison_spots(
    coords: np.ndarray, sample_spots: list[np.ndarray], in_domain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the spots in the domain and, per sample, equally many of the nearest outside it."""
    inside, outside = [np.empty(0, int)], [np.empty(0, int)]
    for spots in sample_spots:
        domain_spots, other_spots = spots[in_domain[spots]], spots[~in_domain[spots]]
        if len(domain_spots) and len(other_spots):
            candidates = subsample_evenly(
                other_spots, _MAX_CANDIDATES * len(spots) // len(coords) + 1
            )
            distance = KDTree(coords[subsample_evenly(domain_spots, _MAX_SPOTS)]).query(
                coords[candidates]
            )[0]
            max_distance = np.quantile(
                distance, min(len(domain_spots) / len(other_spots), 1), method="higher"
            )
            inside.append(domain_spots)
            outside.append(candidates[distance <= 1.001 * max_distance])  # a lattice has ties
    return subsample_evenly(np.concatenate(inside), _MAX_SPOTS), subsample_evenly(
        np.concatenate(outside), _MAX_SPOTS
    )


def _compute_similarity_scores(counts: sparse.csr_array, is_inside: np.ndarray) -> np.ndarray:
    """Return each spot's similarity to the spots `is_inside` minus its similarity to the others.

    A spot is left out of its own class, so the score has mean zero at any depth if the two classes
    have the same gene proportions.
    """
    counts = replace_values(counts, counts.data.astype(np.float64))
    depth, totals = counts @ np.ones(counts.shape[1]), column_sums(counts, counts.data)
    weights = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    self_similarity = replace_values(counts, counts.data**2) @ weights
    similarities = [
        (counts @ (weights * (class_mask @ counts)) - class_mask * self_similarity)
        / (depth @ class_mask - class_mask * depth)
        for class_mask in (is_inside.astype(float), (~is_inside).astype(float))
    ]
    return (similarities[0] - similarities[1]) / depth


def _compute_auc(values: np.ndarray, is_inside: np.ndarray) -> float:
    ranks = pd.Series(values).rank().to_numpy()
    return float((ranks[is_inside].mean() - (is_inside.sum() + 1) / 2) / (~is_inside).sum())
