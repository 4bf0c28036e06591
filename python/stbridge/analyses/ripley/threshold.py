"""The threshold that separates a gene's high expression from its background."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_GRID_POINTS = 1000
_PADDING_BANDWIDTHS = 3  # so that a peak at the smallest value has two sides


@dataclass(frozen=True)
class Threshold:
    value: float
    bimodal: bool
    """Whether `value` is a trough of the density; if not, it is the median."""
    grid: np.ndarray
    density: np.ndarray


def find_threshold(values: np.ndarray, min_peak: float) -> Threshold:
    """The density minimum between the two leftmost peaks that each contain at least the fraction
    `min_peak` of `values`, or the median if there are not two.
    """
    from scipy.signal import find_peaks  # slow to import, and a report needs none

    if not np.ptp(values):
        return Threshold(float(values[0]), False, np.empty(0), np.empty(0))
    grid, fractions, density = _estimate_density(values)
    peaks = find_peaks(np.pad(density, 1))[0] - 1
    troughs = [_find_trough(density, *pair) for pair in pairwise(peaks)]
    peaks = peaks[np.add.reduceat(fractions, [0, *troughs]) >= min_peak]
    if len(peaks) < 2:
        return Threshold(float(np.median(values)), False, grid, density)
    return Threshold(float(grid[_find_trough(density, peaks[0], peaks[1])]), True, grid, density)


def _estimate_density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid, the fraction of `values` at each point (linear binning), and their Gaussian KDE."""
    bandwidth = values.std(ddof=1) * len(values) ** -0.2  # Scott's rule
    width = np.ptp(values) + 2 * _PADDING_BANDWIDTHS * bandwidth
    offsets, step = np.linspace(0, width, _GRID_POINTS, retstep=True)
    remainders, lower_indices = np.modf(
        (values - values.min() + _PADDING_BANDWIDTHS * bandwidth) / step
    )
    lower_indices = lower_indices.astype(np.intp)
    binned = np.bincount(lower_indices, 1 - remainders, _GRID_POINTS) + np.bincount(
        lower_indices + 1, remainders, _GRID_POINTS
    )
    fractions = binned / len(values)
    # Summed directly and in full: an FFT's rounding, or a cut-off kernel, would add false peaks.
    kernel = np.exp(-0.5 * (np.r_[offsets[:0:-1], offsets] / bandwidth) ** 2)
    kernel[kernel < 1e-200] = 0
    density = np.convolve(fractions, kernel / (kernel.sum() * step), "valid")
    return values.min() - _PADDING_BANDWIDTHS * bandwidth + offsets, fractions, density


def _find_trough(density: np.ndarray, start: int, stop: int) -> int:
    """The index of the minimum of `density[start:stop]`. Between distant peaks the density is zero
    over an interval, whose midpoint is returned.
    """
    segment = density[start:stop]
    minima = np.flatnonzero(segment == segment.min())
    return int(start + minima[len(minima) // 2])
