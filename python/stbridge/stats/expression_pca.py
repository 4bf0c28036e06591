"""Principal components of log-normalized counts that do not depend on the order of the input."""

import numpy as np
from scipy import sparse

from ..core.counts import Counts, column_sums, replace_values
from ..core.row_operations import iter_row_chunks
from ..core.sampling import subsample_evenly
from ..core.thread_pool import map_threads
from .normalization import compute_depth_factors, log_normalize
from .pca import compute_principal_axes

_MAX_FIT_SPOTS = 50_000
_HASH_MODULUS = 65_521  # small enough for sums of counts times hashes to be exact in float64
_HASH_MULTIPLIER = 40_503


def compute_content_order(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Return the spots and the genes that have counts, each sorted by total and then by a hash.

    Any permutation of the input gives the same sequence of rows and of columns.
    """
    totals = counts.totals
    weights = np.rint(totals.gene_counts) * _HASH_MULTIPLIER % _HASH_MODULUS

    def hash_block(block: sparse.csr_array, _: slice) -> tuple[np.ndarray, np.ndarray]:
        integers = replace_values(block, np.ceil(block.data, dtype=np.float64))
        row_hashes = integers @ weights
        return row_hashes, integers.T @ (row_hashes % _HASH_MODULUS)

    spot_hashes, gene_hashes = [], np.zeros(counts.shape[1])
    for row_hashes, column_hashes in counts.map(hash_block):
        spot_hashes.append(row_hashes)
        gene_hashes += column_hashes
    spots = np.lexsort((np.concatenate(spot_hashes), totals.spot_counts.astype(np.float32)))
    genes = np.lexsort((gene_hashes, totals.gene_counts.astype(np.float32)))
    return spots[totals.spot_counts[spots] > 0], genes[totals.gene_counts[genes] > 0]


def compute_expression_scores(
    counts: Counts, spots: np.ndarray, genes: np.ndarray, depth: np.ndarray, n_components: int
) -> np.ndarray:
    """Return the centered scores of `spots`, in that order, on up to `n_components` axes.

    `depth` has a value for each row of `counts`. The axes are fitted on an even subsample of
    `spots`. There is no column if none of `genes` varies after normalization.
    """
    factors = compute_depth_factors(depth)

    def normalize_block(block: sparse.csr_array, rows: slice | np.ndarray) -> sparse.csc_array:
        # CSC fixes the order of summation, whatever the order of the input's genes.
        return log_normalize(block[:, genes], factors[rows]).tocsc()

    fit_spots = subsample_evenly(spots, _MAX_FIT_SPOTS)
    sorted_spots = np.sort(fit_spots)

    def select_rows(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
        selected = sorted_spots[slice(*np.searchsorted(sorted_spots, [rows.start, rows.stop]))]
        return normalize_block(block[selected - rows.start], selected).tocsr()

    expression = sparse.vstack(list(counts.map(select_rows)), format="csr")
    loadings = _fit_loadings(expression[np.searchsorted(sorted_spots, fit_spots)], n_components)
    del expression
    scores = counts.stack(lambda block, rows: normalize_block(block, rows) @ loadings)[spots]
    scores -= scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    return scores


def _fit_loadings(expression: sparse.csr_array, n_components: int) -> np.ndarray:
    """Return genes by axes. Each gene is divided by the square root of its standard deviation."""
    n_spots, n_genes = expression.shape
    mean = column_sums(expression, expression.data) / n_spots
    mean_square = column_sums(expression, expression.data**2) / n_spots
    variance = mean_square - mean**2
    is_variable = variance > 1e-5 * mean_square
    if not is_variable.any():
        return np.zeros((n_genes, 0), np.float32)
    weights = (np.where(is_variable, variance, np.inf) ** -0.25).astype(np.float32)

    def center_chunk(rows: slice) -> np.ndarray:
        chunk = expression[rows].toarray()
        chunk -= mean.astype(np.float32)
        chunk *= weights
        return np.asarray(chunk)

    chunks = map_threads(center_chunk, list(iter_row_chunks(n_spots, n_genes)))
    return compute_principal_axes(chunks, n_components) * weights[:, None]
