"""Each spot's expression and that of its surroundings, at several spatial scales."""

from dataclasses import dataclass

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.graph_builder import build_spatial_graph
from ...core.row_operations import compute_group_means
from ...core.spatial_graph import MAX_FIT_SPOTS, SpatialGraph
from ..domains.batches import select_batches
from ..domains.embeddings import embed_consensus

SMOOTHING_STEPS = (0, 1, 4, 16)
# Thin layers and small nests show only in the strongest components, at the finest scales.
_FINE_SMOOTHING_STEPS = (0, 1)
_N_LEADING_COLUMNS = 8
_DEPTH_COMPONENT = 2  # log depth is given the variance of the component with this index


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    """Of shape (spots, features)."""
    views: list[slice]
    """Groups of columns, each with a total variance of 1. The first follow `SMOOTHING_STEPS`."""


def embed_spots(dataset: SpatialDataset, has_reference: bool) -> tuple[np.ndarray, SpatialGraph]:
    """Return the batch-corrected principal components of single spots, and the spots' graph.

    Sections are always aligned to a reference, since even a small offset moves every boundary.
    """
    spatial_graph, uncorrected = build_spatial_graph(dataset), None
    if not has_reference:
        selection = select_batches(dataset, spatial_graph, None)
        spatial_graph, uncorrected = selection.spatial_graph, selection.uncorrected
    embedded = uncorrected or embed_consensus(dataset, spatial_graph, None, 0)
    if not embedded.pooled:
        return embedded.components, spatial_graph
    pools, components = embedded.pooled
    # Only the pools are aligned, so each batch of spots is moved to the mean of its pools.
    batches = spatial_graph.batches
    shifts = compute_group_means(
        embedded.components[pools.codes] - components, batches, spatial_graph.n_batches
    )
    return components + shifts[batches], spatial_graph


def compute_features(
    components: np.ndarray, depth: np.ndarray, spatial_graph: SpatialGraph
) -> Features:
    """Smooth log `depth` and `components` by each of `SMOOTHING_STEPS`, and scale the columns."""
    sample_indices = spatial_graph.subsample_spots(MAX_FIT_SPOTS)
    log_depth = spatial_graph.center_batches(np.log(depth)[:, None])
    depth_deviation = components[sample_indices].std(axis=0)[: _DEPTH_COMPONENT + 1][-1]
    log_depth *= depth_deviation / max(log_depth[sample_indices].std(), 1e-2)
    smoothed = np.hstack([log_depth, components], dtype=np.float32)
    smoothed -= smoothed[sample_indices].mean(axis=0)

    n_columns, n_scales = smoothed.shape[1], len(SMOOTHING_STEPS)
    widths = [n_columns] * n_scales + [min(_N_LEADING_COLUMNS, n_columns)] * len(
        _FINE_SMOOTHING_STEPS
    )
    views = [
        slice(stop - width, stop) for width, stop in zip(widths, np.cumsum(widths), strict=True)
    ]
    fine_views: dict[float, slice] = dict(zip(_FINE_SMOOTHING_STEPS, views[n_scales:], strict=True))
    values = np.empty((len(smoothed), sum(widths)), np.float32)
    # The floor keeps rounding errors small where smoothing leaves no variance.
    min_variance = 1e-8 * smoothed[sample_indices].var(axis=0).sum()
    scales = spatial_graph.iter_smoothed(smoothed, SMOOTHING_STEPS)
    for (steps, smoothed), view in zip(scales, views, strict=False):
        variances = smoothed[sample_indices].var(axis=0) + min_variance
        # Halfway to whitening: a weak component counts, but less than a strong one.
        values[:, view] = smoothed / np.sqrt(np.sqrt(variances) * np.sqrt(variances).sum())
        if steps in fine_views:
            leading = slice(_N_LEADING_COLUMNS)
            values[:, fine_views[steps]] = smoothed[:, leading] / np.sqrt(variances[leading].sum())
    return Features(values, views)
