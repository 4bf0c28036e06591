"""Spatial refinement of labels."""

import numpy as np

from ...core.row_operations import build_indicator_matrix, iter_row_chunks
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ...core.thread_pool import map_threads
from ...stats.gaussian_mixture import WhitenedPoints, apply_softmax, encode_one_hot
from ...stats.kmeans import renumber_labels

# Clips a spot's log-odds, so that one atypical cell stays in the domain that surrounds it.
_MAX_LOG_ODDS = 3.0
POTTS_COUPLING = 7.0  # in log-odds: one per spot of a typical neighborhood


def refine_by_majority_vote(
    labels: np.ndarray, spatial_graph: SpatialGraph, n_iterations: int = 2
) -> np.ndarray:
    """Assign each spot the majority label of itself and its neighbors. A tie keeps its label."""
    for _ in range(n_iterations):
        one_hot = build_indicator_matrix(labels, labels.max() + 1).T
        votes = spatial_graph.graph @ one_hot + 1.5 * one_hot
        labels = restore_missing_domains(labels, np.ravel(votes.argmax(axis=1)))
    return labels


def refine_by_potts_model(
    labels: np.ndarray,
    components: np.ndarray,
    spatial_graph: SpatialGraph,
    n_steps: int = 3,
    coupling: float = POTTS_COUPLING,
) -> np.ndarray:
    """Refine `labels` by mean-field inference in a Potts model on the unsmoothed `components`.

    Smoothing shifts borders and widens thin layers; this corrects both.
    """
    fit_indices = np.union1d(
        spatial_graph.subsample_spots(MAX_FIT_SPOTS), _select_spot_per_label(labels, spatial_graph)
    )
    model = WhitenedPoints(components[fit_indices]).fit(labels[fit_indices], n_steps=1)
    belief = np.ascontiguousarray(encode_one_hot(labels).T)
    chunks = list(iter_row_chunks(len(belief), components.shape[1] + belief.shape[1]))

    def update_belief(rows: slice) -> np.ndarray:
        neighbor_belief = spatial_graph.average[rows] @ belief
        log_odds = model.compute_log_density(components[rows])
        log_odds -= log_odds.max(axis=0)
        np.maximum(log_odds, -_MAX_LOG_ODDS, out=log_odds)
        log_odds += coupling * neighbor_belief.T
        return belief[rows] + 0.5 * (apply_softmax(log_odds).T - belief[rows])

    for _ in range(n_steps):
        updated = np.empty_like(belief)
        for rows, values in zip(chunks, map_threads(update_belief, chunks), strict=True):
            updated[rows] = values
        belief = updated
    return restore_missing_domains(labels, belief.argmax(axis=1))


def compute_confidence(
    labels: np.ndarray, support: np.ndarray, spatial_graph: SpatialGraph
) -> np.ndarray:
    """Return the support for each spot's label, averaged over the spot and its neighbors."""
    return np.clip(spatial_graph.smooth_values(support, 1)[np.arange(len(labels)), labels], 0, 1)


def restore_missing_domains(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return `after`, but a domain that is missing from it keeps its spots from `before`."""
    after = after.copy()
    while len(missing_labels := np.setdiff1d(np.flatnonzero(np.bincount(before)), after)):
        spots = np.isin(before, missing_labels)
        after[spots] = before[spots]
    return after


def renumber_by_size(labels: np.ndarray, spatial_graph: SpatialGraph) -> np.ndarray:
    """Renumber the domains from the largest to the smallest."""
    labels = renumber_labels(labels)
    first_indices = np.unique(labels[spatial_graph.order], return_index=True)[1]
    return np.argsort(np.lexsort((first_indices, -np.bincount(labels))))[labels]


def _select_spot_per_label(labels: np.ndarray, spatial_graph: SpatialGraph) -> np.ndarray:
    return spatial_graph.order[np.unique(labels[spatial_graph.order], return_index=True)[1]]
