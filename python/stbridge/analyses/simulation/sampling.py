"""Negative binomial counts, drawn in time proportional to the non-zeros.

A negative binomial count is a Poisson number of bursts with log-series sizes. Drawing the bursts
never visits the zeros.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

_SIZE = 5.0  # a count at a gene's baseline mean m has variance m + m^2 / _SIZE


def compute_burst_rate(mean: np.ndarray) -> np.ndarray:
    """Return the reciprocal of the mean burst size, for genes whose baseline count is `mean`."""
    return np.log1p(mean / _SIZE) * _SIZE / mean


def draw_counts(
    activity: np.ndarray, loadings: np.ndarray, mean: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw counts whose expectation is `activity @ loadings`."""
    all_spots, all_genes = (np.arange(n, dtype=np.int32) for n in (len(activity), len(mean)))
    spots, genes = [all_spots[:0]], [all_genes[:0]]
    for weights, rates in zip(activity.T, loadings * compute_burst_rate(mean), strict=True):
        active_genes = np.flatnonzero(rates)
        if len(active_genes):
            spots.append(np.repeat(all_spots, rng.poisson(weights * rates.sum())))
            burst_counts = rng.multinomial(len(spots[-1]), rates[active_genes] / rates.sum())
            genes.append(np.repeat(all_genes[active_genes], burst_counts))
            rng.shuffle(spots[-1])
    spot, gene = np.concatenate(spots), np.concatenate(genes)
    sizes = rng.logseries((mean / (mean + _SIZE))[gene]).astype(np.int32)
    return sparse.csr_array((sizes, (spot, gene)), shape=(len(activity), len(mean)))


def solve_depth_for_density(fractions: np.ndarray, baseline: np.ndarray, density: float) -> float:
    """Return the depth at which expected counts `depth * fractions` give `density` non-zeros."""
    from scipy.optimize import brentq

    def compute_density_error(log_depth: float) -> float:
        depth = np.exp(log_depth)
        return (
            -np.expm1(fractions * (-depth * compute_burst_rate(depth * baseline))).mean() - density
        )

    return float(np.exp(brentq(compute_density_error, np.log(density) - 5, 40, xtol=1e-3)))


def stack_row_blocks(blocks: Iterable[sparse.csr_array], n_genes: int) -> sparse.csr_matrix:
    """Stack blocks as they arrive. Unlike sparse.vstack, this never holds the counts twice."""
    data, indices = np.empty(0, np.int32), np.empty(0, np.int32)
    lengths = [np.zeros(1, np.int32)]
    for block in blocks:
        for buffer, values in ((data, block.data), (indices, block.indices)):
            offset = len(buffer)
            buffer.resize(offset + len(values), refcheck=False)
            buffer[offset:] = values
        lengths.append(np.diff(block.indptr))
    indptr = np.cumsum(np.concatenate(lengths), dtype=np.int64)
    return sparse.csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, n_genes))
