"""The neighbor graph and batches on which every domain method works."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .neighbors import build_averaging_matrix
from .row_operations import compute_group_means
from .sampling import compute_canonical_order, subsample_evenly

MAX_FIT_SPOTS = 10_000
"""Mixtures are fitted on at most this many spots, and then applied to all."""
_MAX_NOISE_SPOTS = 5000


def count_isolated_spots(graph: sparse.csr_array) -> int:
    """The number of spots without a neighbor in `graph`."""
    return int((np.diff(graph.indptr) == 0).sum())


@dataclass
class SpatialGraph:
    graph: sparse.csr_array
    batches: np.ndarray
    """Codes 0, 1, ... of the groups between which technical differences are removed."""
    fingerprint: np.ndarray
    """A number for each spot that does not depend on the order of spots or genes."""
    coords: np.ndarray | None = None

    @cached_property
    def average(self) -> sparse.csr_array:
        return build_averaging_matrix(self.graph)

    @cached_property
    def n_batches(self) -> int:
        return int(self.batches.max()) + 1

    @cached_property
    def order(self) -> np.ndarray:
        return compute_canonical_order(self.fingerprint, self.average, self.coords)

    def subsample_spots(self, max_size: int) -> np.ndarray:
        """The spots on which a model is fitted before it is applied to all."""
        return subsample_evenly(self.order, max_size)

    def center_batches(self, values: np.ndarray) -> np.ndarray:
        """Subtract each batch's mean."""
        means = compute_group_means(values, self.batches, self.n_batches)
        return (values - means[self.batches]).astype(np.float32, copy=False)

    def smooth_values(self, values: np.ndarray, n_steps: float) -> np.ndarray:
        """Average with the neighbours `n_steps` times; a fractional step interpolates."""
        for _ in range(int(n_steps)):
            values = self.average @ values
        fraction = float(n_steps % 1)
        return values + fraction * (self.average @ values - values) if fraction else values

    def iter_smoothed(
        self, values: np.ndarray, step_counts: Sequence[float]
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each of the increasing `step_counts` and its values, reusing prior steps."""
        completed_steps = 0
        for steps in step_counts:
            values = self.smooth_values(values, int(steps) - completed_steps)
            completed_steps = int(steps)
            yield steps, self.smooth_values(values, steps % 1)

    def compute_smoothed_noise_variance(self) -> float:
        """Return the variance that independent unit noise has after two smoothing steps."""
        weights = self.average[self.subsample_spots(_MAX_NOISE_SPOTS)] @ self.average
        return float(np.square(weights.data).sum() / weights.shape[0])
