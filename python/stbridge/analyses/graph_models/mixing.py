"""Spot2vector's mixture of a spatial and an expression embedding."""

import numpy as np

from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph

_MIN_RELATIVE_AUTOCORRELATION = 0.95


def mix_embeddings(embeddings: np.ndarray, mix: float) -> np.ndarray:
    return np.asarray((1 - mix) * embeddings[0] + mix * embeddings[1], np.float32)


def choose_mix(embeddings: np.ndarray, spatial_graph: SpatialGraph) -> float:
    """Return the largest `mix` whose spatial autocorrelation is within 5% of the maximum.

    The expression embedding sharpens domain borders. Where it mostly encodes cell type or noise, it
    also lowers the similarity of neighboring spots, and a small `mix` is chosen.
    """
    spots = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    edges = spatial_graph.graph[spots].tocoo()
    if not edges.nnz:
        return 0.0
    centered = np.stack([spatial_graph.center_batches(embedding) for embedding in embeddings])
    heads, tails = centered[:, spots[edges.row]], centered[:, edges.col]
    candidates = np.arange(21) / 20
    autocorrelation = np.empty(len(candidates))
    for index, mix in enumerate(candidates):
        head, tail = mix_embeddings(heads, mix), mix_embeddings(tails, mix)
        autocorrelation[index] = np.mean(head * tail) / (np.mean(head * head) + 1e-30)
    tolerance = (1 - _MIN_RELATIVE_AUTOCORRELATION) * abs(autocorrelation.max())
    return float(candidates[autocorrelation >= autocorrelation.max() - tolerance].max())
