"""The mixture weights of known expression profiles in each spot, by EM."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

_ITERATION_COUNT = 12
_MAX_MOMENTUM_RATIO = 3.0
_DENSE_CHUNK_ROWS = 256  # the dense counts of a chunk fit in the CPU cache
_SPARSE_CHUNK_ENTRIES = 2**19
# The dense product's cost per gene is this plus the number of types, and the sparse product's cost
# per non-zero is `_SPARSE_COST` for each type.
_DENSE_COST = 10
_SPARSE_COST = 8

type Gradient = Callable[[np.ndarray], np.ndarray]
"""Maps mixture weights to the gradient of the log likelihood. Both are types by spots."""


def solve_fractions(
    counts: sparse.csr_array, shares: np.ndarray, start: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Spots by types: the weights of the rows of `shares` in each row of `counts`.

    `start` has the initial weights, and `prior` has pseudocounts.
    """
    fractions = np.empty(start.shape, np.float32)
    for spots, gradient in _iter_gradients(counts, shares):
        chunk_start, chunk_prior = (np.ascontiguousarray(x[spots].T) for x in (start, prior))
        fractions[spots] = _run_em(gradient, chunk_start, chunk_prior).T
    return fractions


def _iter_gradients(
    counts: sparse.csr_array, shares: np.ndarray
) -> Iterator[tuple[np.ndarray, Gradient]]:
    """Yield chunks of spots with similar numbers of non-zeros, each with its gradient."""
    type_count, gene_count = shares.shape
    sizes = np.diff(counts.indptr)
    order = np.argsort(sizes, kind="stable")
    widths = np.maximum(sizes[order], 1).astype(np.int64)
    max_width = gene_count * (_DENSE_COST + type_count) / (_SPARSE_COST * type_count)
    sparse_count, start = np.searchsorted(widths, max_width) if counts.nnz else 0, 0
    while start < sparse_count:
        # A chunk is padded to its last width. The extra 4 stands for the arrays of the EM step.
        entries = (
            type_count * (widths[start:sparse_count] + 4) * np.arange(1, sparse_count - start + 1)
        )
        spots = order[start : start + max(int(entries.searchsorted(_SPARSE_CHUNK_ENTRIES)), 1)]
        yield spots, _make_sparse_gradient(counts, spots, shares)
        start += len(spots)
    for start in range(sparse_count, len(order), _DENSE_CHUNK_ROWS):
        spots = order[start : start + _DENSE_CHUNK_ROWS]
        yield spots, _make_dense_gradient(counts[spots].toarray(), shares)


def compute_gradient(counts: np.ndarray, profiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient of Σ counts·log(weights·profiles) in `weights`, which is spots by types."""
    gradient = np.empty(weights.shape, np.result_type(weights, profiles))
    for start in range(0, len(counts), _DENSE_CHUNK_ROWS):
        rows = slice(start, start + _DENSE_CHUNK_ROWS)
        means = weights[rows] @ profiles
        np.matmul(np.divide(counts[rows], means, out=means), profiles.T, out=gradient[rows])
    return gradient


def _make_dense_gradient(counts: np.ndarray, shares: np.ndarray) -> Gradient:
    return lambda weights: np.ascontiguousarray(compute_gradient(counts, shares, weights.T).T)


def _make_sparse_gradient(
    counts: sparse.csr_array, spots: np.ndarray, shares: np.ndarray
) -> Gradient:
    starts, stops = counts.indptr[spots], counts.indptr[spots + 1]
    entries = starts + np.arange((stops - starts).max())[:, None]
    values = counts.data.take(entries, mode="clip") * (entries < stops)
    entry_shares = shares.take(counts.indices.take(entries, mode="clip"), axis=1)

    def compute_sparse_gradient(weights: np.ndarray) -> np.ndarray:
        ratios = values / np.einsum("tes,ts->es", entry_shares, weights)
        return np.asarray(np.einsum("tes,es->ts", entry_shares, ratios))

    return compute_sparse_gradient


def _run_em(gradient: Gradient, fractions: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """EM with Nesterov momentum on the logarithms of `fractions`, which are types by spots."""
    extrapolated = fractions
    for iteration in range(_ITERATION_COUNT):
        updated = extrapolated * gradient(extrapolated) + prior
        updated /= updated.sum(axis=0)
        step = np.clip(updated / fractions, 1 / _MAX_MOMENTUM_RATIO, _MAX_MOMENTUM_RATIO)
        # NumPy vectorizes `exp` and `log`, but not `power`.
        momentum = np.exp(np.log(step) * (iteration / (iteration + 2)))
        fractions, extrapolated = updated, updated * momentum
    return fractions
