"""The number of spatially coherent expression patterns in a set of components."""

from dataclasses import dataclass

import numpy as np

from ...core.counts import Counts
from ...core.row_operations import build_indicator_matrix, compute_group_means
from ...core.spatial_graph import SpatialGraph
from .pools import Pools
from .smoothing import compute_coherent_axes

_MIN_RELATIVE_STRENGTH = 1 / 3  # of the strongest pattern
# Genes and axes that were selected for their autocorrelation make noise coherent too: by up to
# 11 / √spots, in permuted sections of 170 to 17,000 spots and up to 25,000 genes.
_MAX_SELECTION_GAIN = 15


@dataclass(frozen=True)
class Coherence:
    scores: np.ndarray
    """The fraction of each pattern's variance that remains after smoothing, in decreasing order."""
    threshold: float
    """Above it, a pattern exceeds chance and is not much weaker than the strongest."""
    selection_bound: float
    """No noise exceeds it, even if the components were selected for their coherence."""

    @property
    def n_patterns(self) -> int:
        return int(np.count_nonzero(self.scores > self.threshold))

    @property
    def n_certain_patterns(self) -> int:
        return min(self.n_patterns, int(np.count_nonzero(self.scores > self.selection_bound)))


def measure_coherence(components: np.ndarray, spatial_graph: SpatialGraph) -> Coherence:
    noise_score = spatial_graph.compute_smoothed_noise_variance()
    scores = (
        compute_coherent_axes(components, spatial_graph)[1]
        if components.any()
        else np.array([noise_score])
    )
    # The Marchenko-Pastur edge, for as many independent spots as smoothing leaves.
    noise_edge = noise_score * (1 + np.sqrt(len(scores) / (noise_score * len(components)))) ** 2
    threshold = max(noise_edge, noise_score + _MIN_RELATIVE_STRENGTH * (scores[0] - noise_score))
    return Coherence(
        scores, threshold, noise_score + _MAX_SELECTION_GAIN / np.sqrt(len(components))
    )


def compute_linear_components(
    counts: Counts, loadings: np.ndarray, spatial_graph: SpatialGraph, pools: Pools | None
) -> np.ndarray:
    """The first-order approximation of the log-normalized components that have `loadings`.

    The mean of a logarithm depends on depth, which is spatial. These are linear in the counts, so
    their mean is zero at any depth unless the genes' proportions change. Rows are those of
    `spatial_graph`: spots, or `pools` of them.
    """
    depth = counts.totals.spot_counts if pools is None else pools.depth
    gene_means = counts.totals.gene_counts * (np.median(depth) / depth.sum())
    slopes = (loadings / (1 + gene_means[:, None])).astype(np.float32)
    sums = counts.stack(lambda block, _: block @ slopes)
    if pools is not None:
        sums = build_indicator_matrix(pools.codes, len(depth)) @ sums
    root_depth = np.sqrt(depth, dtype=np.float32)[:, None]
    sums /= root_depth
    batches, n_batches = spatial_graph.batches, spatial_graph.n_batches
    rates = compute_group_means(sums, batches, n_batches) / compute_group_means(
        root_depth, batches, n_batches
    )
    sums -= root_depth * rates[batches]
    return sums
