"""Counts of pairs of spots within a radius, for each two cell types."""

from dataclasses import dataclass

import numpy as np

from ...stats.null_model.kernels import GridPyramid
from .lattice_sums import sum_discs

# A disc of this radius contains 61 lattice nodes and has an area of 60.8.
_STEPS_PER_RADIUS = 4.4
_PSEUDOCOUNT = 0.5


@dataclass(frozen=True)
class Stratum:
    """The typed spots of one domain of one section. No pair of spots joins two strata."""

    pyramid: GridPyramid
    fractions: np.ndarray
    """Spots by types, in the order of `pyramid.points`."""

    @classmethod
    def from_fractions(cls, coords: np.ndarray, fractions: np.ndarray) -> Stratum:
        # A square lattice has no principal axes, so each type is weighted by its frequency and
        # spread, which do not depend on the orientation or on the order of spots and types.
        squares = sum(np.square(axis - axis.mean()) for axis in coords.T)
        totals = np.einsum("ia->a", fractions)
        spread = (squares / np.mean(squares)) @ fractions / np.maximum(totals, 1e-12)
        pyramid = GridPyramid.from_coords(coords, fractions @ (1 + spread + totals / len(coords)))
        order = pyramid.get_locality_order()
        return cls(pyramid.select_spots(order), fractions.take(order, axis=0))

    def sum_neighbors(self, radius: float) -> np.ndarray:
        """Each spot's sum of `fractions` over the other spots within `radius`.

        Positions are rounded to a lattice with a step proportional to `radius`, so the cost does
        not grow with the number of neighbors.
        """
        lattice = np.rint(
            self.pyramid.points * (_STEPS_PER_RADIUS * self.pyramid.scales[0] / radius)
        )
        sums = sum_discs(lattice, self.fractions, _STEPS_PER_RADIUS)
        sums -= self.fractions
        return sums


def compute_target_shares(counts: np.ndarray) -> np.ndarray:
    """Entry (a, b) is the share of type b in row a of `counts`, among the types other than a."""
    return counts / np.maximum(counts.sum(axis=1) - counts.diagonal(), 1e-12)[:, None]


def compute_expected_counts(observed: np.ndarray, baseline: np.ndarray | None = None) -> np.ndarray:
    """Entry (a, b) is the expected count, given how many neighbors of type a are of other types.

    Types are mutually exclusive, so a type that clusters has fewer neighbors of every other type.
    Conditioning on its own pairs keeps that from counting as avoidance. The other types have their
    proportions in each row of `baseline`, by default those among all neighbors.
    """
    totals = observed.sum(axis=1)
    shares = compute_target_shares(np.outer(totals, totals) if baseline is None else baseline)
    return np.maximum(totals - observed.diagonal(), 0)[:, None] * shares


def compute_log2_enrichment(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log ratio to the mean of both directions' `expected`, or NaN where that mean is 0."""
    mean = (expected + expected.swapaxes(-1, -2)) / 2
    return np.where(mean > 0, np.log2((observed + _PSEUDOCOUNT) / (mean + _PSEUDOCOUNT)), np.nan)
