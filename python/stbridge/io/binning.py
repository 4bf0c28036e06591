"""Sums Stereo-seq records, which are counts of one gene at one position, in square bins."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..core.validation import InputError
from .source import Source
from .text_counts import downcast_to_int32

_DEFAULT_BIN_SIZE = 50
_KEY_STRIDE = 2**31  # the key of the bin (x, y) is x * _KEY_STRIDE + y
_MIN_GRID_LINES = 10  # per axis; fewer distinct coordinates can share a divisor by chance


class RecordBlock(NamedTuple):
    positions: np.ndarray
    """One (x, y) row per record."""
    gene_indices: np.ndarray
    counts: np.ndarray


def sum_in_bins(
    blocks: Iterator[RecordBlock], stored_bin_size: int | None, source: Source
) -> AnnData:
    """One row per non-empty bin, and one unnamed column per gene index.

    `stored_bin_size` is the side length of the bins that the file declares, if it declares one.
    """
    first_block = next(blocks, None)
    if first_block is None:
        raise InputError(f"{source.path} has no counts.")
    stored_bin_size = stored_bin_size or _infer_bin_size(first_block.positions, source)
    bin_size = source.bin_size or (stored_bin_size if stored_bin_size > 1 else _DEFAULT_BIN_SIZE)
    if bin_size % stored_bin_size:
        raise InputError(
            f"{source.path} is already summed in bins of {stored_bin_size}: bin_size must be a "
            f"multiple of {stored_bin_size}, not {bin_size}."
        )
    all_blocks = chain([first_block], blocks)
    if stored_bin_size == 1:
        corners, counts = _sum_blocks(all_blocks, bin_size, source)
    else:
        positions, counts = _sum_blocks(all_blocks, 1, source)
        if _get_grid_step(positions) % stored_bin_size:
            source.add_note(f"took x and y as indices of bins of {stored_bin_size}.")
            positions = positions * stored_bin_size
        entries = counts.tocoo()
        block = RecordBlock(positions[entries.row], entries.col, entries.data)
        corners, counts = _sum_blocks([block], bin_size, source)
    if bin_size == stored_bin_size > 1:
        source.add_note(f"kept the file's bins of {bin_size} by {bin_size} positions (bin_size).")
    else:
        source.add_note(
            f"summed the counts in bins of {bin_size} by {bin_size} positions (bin_size)."
        )
    obs = pd.DataFrame(index=[f"{x}_{y}" for x, y in corners.tolist()])
    return AnnData(counts, obs=obs, obsm={"spatial": corners + (bin_size - 1) / 2})


def sum_block(row_indices: np.ndarray, block: RecordBlock) -> sparse.coo_matrix:
    """The counts of `block`, summed by row index and gene index."""
    matrix = sparse.csr_matrix(
        (block.counts.astype(float), (row_indices, block.gene_indices))
    ).tocoo()
    matrix.data = downcast_to_int32(matrix.data)
    return matrix


def merge_blocks(
    matrices: list[sparse.coo_matrix], row_indices: Iterable[np.ndarray]
) -> sparse.csr_matrix:
    """The sum of `matrices`, where `row_indices` maps the rows of each to those of the result."""
    pairs = zip(matrices, row_indices, strict=True)
    rows = np.concatenate([indices.astype(np.int32)[matrix.row] for matrix, indices in pairs])
    columns = np.concatenate([matrix.col for matrix in matrices])
    values = np.concatenate([matrix.data for matrix in matrices], dtype=float)
    counts = sparse.csr_matrix((values, (rows, columns)))
    counts.data = downcast_to_int32(counts.data)
    return counts


def _sum_blocks(
    blocks: Iterable[RecordBlock], bin_size: int, source: Source
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """The corners of the non-empty bins, in lexicographic order, and their counts."""
    block_keys, matrices = [], []
    for block in blocks:
        if block.positions.min() < 0 or block.positions.max() >= _KEY_STRIDE:
            raise InputError(f"{source.path} has an x or y outside 0 to {_KEY_STRIDE - 1:,}.")
        x, y = (block.positions // bin_size).astype(np.int64).T
        row_indices, keys = pd.factorize(x * _KEY_STRIDE + y)
        block_keys.append(keys)
        matrices.append(sum_block(row_indices, block))
    bin_keys = np.unique(np.concatenate(block_keys))
    counts = merge_blocks(matrices, (np.searchsorted(bin_keys, keys) for keys in block_keys))
    return np.column_stack(np.divmod(bin_keys, _KEY_STRIDE)) * bin_size, counts


def _infer_bin_size(positions: np.ndarray, source: Source) -> int:
    """The grid step of `positions` if the requested bins would hold unequal numbers of grid
    points, and otherwise 1.
    """
    if min(len(pd.unique(axis)) for axis in positions.T) < _MIN_GRID_LINES:
        return 1
    step, bin_size = _get_grid_step(positions), source.bin_size or _DEFAULT_BIN_SIZE
    return step if 1 < step < bin_size and bin_size % step else 1


def _get_grid_step(positions: np.ndarray) -> int:
    """The greatest common divisor of the differences between `positions`; 0 if all are equal."""
    return int(np.gcd.reduce((positions - positions[0]).astype(np.int64), axis=None))
