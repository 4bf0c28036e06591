"""One sample's counts, kernels and null model, as the spatial statistics need them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.counts import Counts
from ...core.thread_pool import use_serial_blas
from .depth import compute_stable_depth
from .kernels import GridPyramid
from .residuals import NullModel, make_regression_model
from .sample_counts import SampleCounts

_MAX_POOLS = 200


@dataclass(frozen=True)
class AdjustedSample:
    """All fields list the spots in the order of `counts.spots`."""

    counts: SampleCounts
    pyramid: GridPyramid
    model: NullModel
    covariates: np.ndarray

    @cached_property
    def null_models(self) -> tuple[NullModel, NullModel]:
        """The regression model (`model`) and the offset model. A significant gene must reject both.

        The first allows for background counts and for highly expressed genes that raise the total.
        The second allows for uneven capture efficiency.
        """
        total_counts = self.counts.counts.totals.spot_counts[self.counts.spots]
        return self.model, NullModel.from_offset(total_counts, self.covariates)

    @classmethod
    @use_serial_blas()
    def from_counts(
        cls, counts: Counts, coords: np.ndarray, spots: np.ndarray, covariates: np.ndarray
    ) -> AdjustedSample:
        """`spots` are the sample's rows, none of them empty; `covariates` has a row for each."""
        # Unlike total counts, these weights vary even if all spots were downsampled to one depth.
        weights = SampleCounts(counts, spots).compute_weighted_totals(
            np.log1p(counts.totals.gene_counts)
        )
        pyramid = GridPyramid.from_coords(coords[spots], weights)
        order = pyramid.get_locality_order()
        sample_counts, pyramid = SampleCounts(counts, spots[order]), pyramid.select_spots(order)
        covariates = covariates[order]
        depth = compute_stable_depth(
            sample_counts, pyramid.assign_pools(min(_MAX_POOLS, len(spots) // 4))
        )
        model = make_regression_model(
            depth, counts.totals.spot_counts[sample_counts.spots], covariates
        )
        return cls(sample_counts, pyramid, model, covariates)
