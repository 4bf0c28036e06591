"""Exact principal axes, of sparse rows or of rows that arrive in dense chunks."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from ..core.limits import MAX_COMPONENT_GENES, check_limit
from ..core.row_operations import compute_group_means, iter_row_chunks

_MAX_DIRECT_SIZE = 600  # up to this size, a full eigendecomposition is faster than Lanczos
# The cost of one non-zero over all Lanczos iterations, in dense multiplications.
_SPARSE_COST = 25_000


def compute_principal_axes(chunks: Iterable[np.ndarray], n_axes: int) -> np.ndarray:
    """Return the leading axes of centered rows, as columns. Zero-variance axes are dropped."""
    return compute_gram_axes(map(compute_gram_matrix, chunks), n_axes)


def compute_gram_axes(gram_matrices: Iterable[np.ndarray], n_axes: int) -> np.ndarray:
    """Return `compute_principal_axes`, from the `compute_gram_matrix` of each chunk."""
    gram = sum(gram_matrices)
    assert isinstance(gram, np.ndarray)
    if len(gram) <= max(_MAX_DIRECT_SIZE, 4 * n_axes):
        return _select_leading_axes(n_axes, *linalg.eigh(gram.astype(np.float64), driver="evd"))
    return _compute_lanczos_axes(gram, gram.diagonal(), n_axes)


def compute_within_group_axes(
    values: sparse.csr_array, codes: np.ndarray, n_axes: int
) -> np.ndarray:
    """Return `compute_principal_axes` of the rows after subtracting their group's mean."""
    (n_rows, n_columns), n_groups = values.shape, codes.max() + 1
    is_large = min(values.shape) > max(_MAX_DIRECT_SIZE, 4 * n_axes)
    if not is_large or n_rows * n_columns**2 < _SPARSE_COST * values.nnz:
        means = compute_group_means(values, codes, n_groups)
        chunks = (
            values[rows].toarray() - means[codes[rows]] for rows in iter_row_chunks(*values.shape)
        )
        return compute_principal_axes(chunks, n_axes)
    values_float64 = values.astype(np.float64)

    def multiply_by_gram(vector: np.ndarray) -> np.ndarray:
        scores = values_float64 @ vector.reshape(-1, 1)
        return np.asarray(
            values_float64.T @ (scores - compute_group_means(scores, codes, n_groups)[codes])
        )

    gram = LinearOperator((n_columns, n_columns), multiply_by_gram, dtype=np.float64)
    return _compute_lanczos_axes(gram, values_float64.sum(axis=0), n_axes)


def _compute_lanczos_axes(
    gram: np.ndarray | LinearOperator, initial_vector: np.ndarray, n_axes: int
) -> np.ndarray:
    return _select_leading_axes(
        n_axes, *eigsh(gram, n_axes, which="LA", v0=initial_vector, tol=1e-6)
    )


def _select_leading_axes(n_axes: int, variances: np.ndarray, axes: np.ndarray) -> np.ndarray:
    leading = np.argsort(-variances)[:n_axes]
    axes = axes[:, leading[variances[leading] > 1e-6 * variances.max()]]
    return (axes * np.where((axes**3).sum(axis=0) < 0, -1, 1)).astype(np.float32)


def compute_gram_matrix(chunk: np.ndarray) -> np.ndarray:
    quantity_name = "genes for principal components"
    check_limit(chunk.shape[1], MAX_COMPONENT_GENES, quantity_name, "lower n_genes")
    return chunk.T @ chunk


def compute_whitening_matrix(covariance: np.ndarray) -> np.ndarray:
    """Return the map to uncorrelated unit-variance columns. Zero-variance axes are dropped."""
    scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-12 * covariance.diagonal().max() + 1e-300))
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    keep_mask = variances > 1e-5 * variances.max()
    return axes[:, keep_mask] / np.sqrt(variances[keep_mask]) / scale[:, None]


def compute_covariance(values: np.ndarray) -> np.ndarray:
    centered = values - values.mean(axis=0, dtype=np.float64)
    return centered.T @ centered / len(values)
