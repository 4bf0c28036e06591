"""The rows of a matrix in chunks and in groups."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

_CHUNK_VALUES = 2**22
_CACHED_ENTRIES = 2**19  # sparse entries that fit in the CPU cache


def iter_row_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices of rows that are small enough to be made dense."""
    step = max(_CHUNK_VALUES // max(n_columns, 1), 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def build_indicator_matrix(codes: np.ndarray, n_groups: int) -> sparse.csc_array:
    """The groups-by-rows 0/1 matrix: its product with a matrix sums each group's rows."""
    # Wider indices would have SciPy copy those of the other matrix.
    pointers = np.arange(len(codes) + 1, dtype=np.int32)
    entries = (np.ones(len(codes), np.float32), codes.astype(np.int32), pointers)
    return sparse.csc_array(entries, shape=(n_groups, len(codes)))


def compute_group_means(
    values: np.ndarray | sparse.csr_array, codes: np.ndarray, n: int
) -> np.ndarray:
    """The mean row of each of `n` groups; zeros for an empty group."""
    indicator = build_indicator_matrix(codes, n)
    # SciPy converts the right operand of a sparse product to the format of the left one.
    sums = (indicator.tocsr() @ values).toarray() if sparse.issparse(values) else indicator @ values
    sizes = np.maximum(np.bincount(codes, minlength=n), 1).astype(sums.dtype)
    return sums / sizes[:, None]


def multiply_to_dense(weights: sparse.csr_array, values: sparse.csr_array) -> np.ndarray:
    """`(weights @ values).toarray()`, without the sparse product, for few weights per row."""
    product = np.empty((weights.shape[0], values.shape[1]), values.dtype)
    entries_per_row = weights.nnz / max(len(product), 1) * values.nnz / max(values.shape[0], 1)
    step = max(int(_CACHED_ENTRIES / max(entries_per_row, 1)), 1)
    for start in range(0, len(product), step):
        chunk = weights[start : start + step]
        rows = values[chunk.indices]
        if (chunk.data != 1).any():
            rows.data *= np.repeat(chunk.data.astype(rows.dtype), np.diff(rows.indptr))
        # The selected rows of one output row become duplicate entries, which `toarray` adds up.
        entries = (rows.data, rows.indices, rows.indptr[chunk.indptr])
        output = product[start : start + step]
        sparse.csr_array(entries, shape=output.shape).toarray(out=output)
    return product
