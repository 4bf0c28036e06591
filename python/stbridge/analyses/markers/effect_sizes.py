"""Effect sizes of each group against the rest: the AUC, means and detection rates.

Spots are ranked within their sample, and samples are combined with van Elteren's weights, so
differences between samples have no effect.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ...core.counts import Counts
from ...core.thread_pool import map_threads

_ENTRIES_PER_PASS = 2**23
_MAX_PASSES = 12  # each reads all counts and keeps a subset of the genes in memory
_ENTRIES_PER_SORT = 2**18


@dataclass(frozen=True)
class Comparison:
    """Which spots are compared, and the weights that follow from their numbers."""

    spots: np.ndarray
    groups: np.ndarray
    samples: np.ndarray
    group_sizes: np.ndarray
    """Samples by groups: the number of spots."""

    @classmethod
    def from_codes(cls, groups: np.ndarray, samples: np.ndarray, n_groups: int) -> Comparison:
        """Spots whose group is -1 are excluded."""
        spots = np.flatnonzero(groups >= 0)
        groups, samples = groups[spots].astype(np.int64), samples[spots].astype(np.int64)
        n_samples = samples.max(initial=0) + 1
        group_sizes = np.bincount(samples * n_groups + groups, minlength=n_samples * n_groups)
        return cls(spots, groups, samples, group_sizes.reshape(n_samples, n_groups).astype(float))

    @property
    def sample_sizes(self) -> np.ndarray:
        return self.group_sizes.sum(axis=1, keepdims=True)

    @property
    def weights(self) -> np.ndarray:
        """Samples by groups. It is zero unless a sample has both the group and another group."""
        return self.group_sizes * (self.sample_sizes - self.group_sizes) / (self.sample_sizes + 1)


def compute_count_effects(counts: Counts, comparison: Comparison) -> dict[str, np.ndarray]:
    """Each statistic as an array of genes by groups."""
    depth = counts.totals.spot_counts[comparison.spots].astype(np.float32)
    entries = counts.totals.gene_spots
    chunk_effects: list[dict[str, np.ndarray]] = []
    for genes in _split_genes(entries, max(_ENTRIES_PER_PASS, entries.sum() // _MAX_PASSES)):
        matrix = counts.get_columns(genes)
        if len(comparison.spots) < counts.shape[0]:
            matrix = matrix[comparison.spots]
        task = partial(_compute_effects, matrix.tocsc(), depth, float(np.median(depth)), comparison)
        del matrix
        chunks = _split_genes(entries[genes] + comparison.group_sizes.size, _ENTRIES_PER_SORT)
        chunk_effects.extend(map_threads(task, chunks, "Markers"))
        del task
    return _concatenate_effects(chunk_effects)


def compute_denoised_effects(
    get_fractions: Callable[[slice], np.ndarray],
    n_genes: int,
    counts: Counts,
    comparison: Comparison,
) -> dict[str, np.ndarray]:
    """The AUC and fold change of denoised expression.

    `get_fractions` maps a slice of genes to a dense array, spots by genes, of fractions of each
    spot's depth.
    """
    median_depth = float(np.median(counts.totals.spot_counts[comparison.spots]))
    ones = np.ones(len(comparison.spots), np.float32)

    def compute_chunk(genes: slice) -> dict[str, np.ndarray]:
        block = sparse.csc_array(get_fractions(genes)[comparison.spots].astype(np.float32))
        columns = _compute_effects(block, ones, median_depth, comparison, slice(None))
        return {name: columns[name] for name in ("auc", "log2_fold_change")}

    chunks = _split_genes(
        np.full(n_genes, counts.shape[0] + comparison.group_sizes.size), _ENTRIES_PER_SORT
    )
    return _concatenate_effects(list(map_threads(compute_chunk, chunks, "Markers")))


def _concatenate_effects(chunk_effects: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        name: np.concatenate([chunk[name] for chunk in chunk_effects]) for name in chunk_effects[0]
    }


def _split_genes(sizes: np.ndarray, limit: int) -> list[slice]:
    """Split the genes into consecutive slices whose `sizes` sum to about `limit`."""
    edges = [0, *(np.flatnonzero(np.diff(np.cumsum(sizes) // limit)) + 1), len(sizes)]
    return list(map(slice, edges[:-1], edges[1:], strict=True))


def _compute_effects(
    matrix: sparse.csc_array,
    depth: np.ndarray,
    median_depth: float,
    comparison: Comparison,
    genes: slice,
) -> dict[str, np.ndarray]:
    n_detected, fraction_sums, centered_rank_sums = _compute_rank_sums(
        matrix[:, genes], depth, comparison
    )
    n_inside, n_total, weights = comparison.group_sizes, comparison.sample_sizes, comparison.weights
    n_outside = n_total - n_inside
    weight = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)

    def compute_weighted_means(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        other_sums = sums.sum(axis=2, keepdims=True) - sums
        return (
            (sums / np.maximum(n_inside, 1) * weights).sum(axis=1) / weight,
            (other_sums / np.maximum(n_outside, 1) * weights).sum(axis=1) / weight,
        )

    statistic = (centered_rank_sums / (n_total + 1)).sum(axis=1)
    # The same pseudocount in both means can shrink a fold change, but never create one.
    n_smaller = (np.minimum(n_inside, n_outside)).sum(axis=0)
    pseudocount = 1 / (median_depth * np.maximum(n_smaller, 1))
    mean_in, mean_out = compute_weighted_means(fraction_sums)
    fraction_in, fraction_out = compute_weighted_means(n_detected)
    return {
        "auc": 0.5 + statistic / weight,
        "log2_fold_change": np.log2((mean_in + pseudocount) / (mean_out + pseudocount)),
        "mean_in": median_depth * mean_in,
        "mean_out": median_depth * mean_out,
        "fraction_in": fraction_in,
        "fraction_out": fraction_out,
    }


def _compute_rank_sums(
    block: sparse.csc_array, depth: np.ndarray, comparison: Comparison
) -> tuple[np.ndarray, ...]:
    """Three arrays of genes by samples by groups: the number of non-zeros, the sum of count /
    `depth`, and the Wilcoxon rank sum minus its expectation.
    """
    n_samples, n_groups = comparison.group_sizes.shape
    shape = (block.shape[1], n_samples, n_groups)
    n_strata, spot = shape[0] * n_samples, block.indices
    # Fractions rank as log-normalized values do, and one division keeps equal ratios tied.
    fractions = block.data / depth[spot]

    # Positive floats sort as their bit patterns do. So the stratum (a gene in a sample), the value
    # and the group are packed into one integer and sorted directly, which is far faster than
    # argsort.
    group_bits = (n_groups - 1).bit_length()
    keys = np.repeat(np.arange(0, n_strata, n_samples), np.diff(block.indptr))
    keys = ((keys + comparison.samples[spot]) << 31 | fractions.view(np.int32)) << group_bits
    keys |= comparison.groups[spot]
    keys.sort()
    group = keys & (1 << group_bits) - 1
    keys >>= group_bits
    strata = keys >> 31
    cell = strata * n_groups + group

    def sum_by_cell(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(cell, values, n_strata * n_groups).reshape(shape)

    n_detected = sum_by_cell(None)
    fraction_sums = sum_by_cell((keys & 2**31 - 1).astype(np.int32).view(np.float32))
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    tie_sizes = np.diff(starts, append=len(keys))
    positions = sum_by_cell(np.repeat(starts + (tie_sizes + 1) / 2, tie_sizes))

    n_nonzero = n_detected.sum(axis=2, keepdims=True)
    offsets = np.cumsum(n_nonzero).reshape(n_nonzero.shape) - n_nonzero
    n_zeros = comparison.sample_sizes - n_nonzero
    ranks = (
        positions
        + n_detected * (n_zeros - offsets)
        + (comparison.group_sizes - n_detected) * (n_zeros + 1) / 2
    )
    centered_rank_sums = ranks - comparison.group_sizes * (comparison.sample_sizes + 1) / 2
    return n_detected, fraction_sums, centered_rank_sums
