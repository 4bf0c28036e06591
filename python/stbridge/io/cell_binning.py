"""Sums Stereo-seq records by the segmented cell that they are assigned to."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.validation import InputError
from .binning import RecordBlock, merge_blocks, sum_block
from .number_parser import MISSING_VALUES
from .source import Source

_UNASSIGNED_IDS = (*MISSING_VALUES, "-1")
_MAX_RADIUS_RATIO = 2


def sum_in_cells(blocks: Iterable[tuple[RecordBlock, pd.Series]], source: Source) -> AnnData:
    """One row per cell id, at the mean position of its records. Each block comes with its ids."""
    cell_indices: dict[str, int] = {}
    matrices, row_indices = [], []
    moments = np.zeros((0, 4))  # per cell, the sums of 1, x, y and x^2 + y^2
    for block, cell_ids in blocks:
        codes, unique_ids = pd.factorize(cell_ids)
        indices = np.array(
            [cell_indices.setdefault(name, len(cell_indices)) for name in unique_ids.tolist()],
            np.int32,
        )
        if len(cell_indices) > len(moments):
            moments = np.pad(moments, ((0, len(cell_indices)), (0, 0)))
        x, y = block.positions.T
        moments[indices] += np.column_stack(
            [np.bincount(codes, weights) for weights in (None, x, y, x**2 + y**2)]
        )
        matrices.append(sum_block(codes, block))
        row_indices.append(indices)
    counts = merge_blocks(matrices, row_indices)
    # A column with missing ids is saved as floats by pandas.
    ids = pd.Index(list(cell_indices)).str.removesuffix(".0")
    means = moments[: len(ids), 1:] / moments[: len(ids), :1]
    centers = means[:, :2]
    radii = np.sqrt(np.maximum(means[:, 2] - np.square(centers).sum(axis=1), 0))

    is_background = _detect_background(ids, radii)
    if is_background.all():
        raise InputError(f"{source.path} assigns no count to a cell: set bin_size to use bins.")
    source.add_note(f"summed the counts in {(~is_background).sum():,} cells, by cell id.")
    if is_background.any():
        source.add_note(
            f"dropped {counts[is_background].sum():,} of {counts.sum():,} counts that belong to "
            "no cell."
        )
    order = np.lexsort((ids, ids.str.len()))  # integer ids are in numeric order
    order = order[~is_background[order]]
    obs = pd.DataFrame(index=ids[order])
    return AnnData(counts[order], obs=obs, obsm={"spatial": centers[order]})


def _detect_background(ids: pd.Index, radii: np.ndarray) -> np.ndarray:
    """A mask of the `ids` that are not cells, given the RMS radius of each id's records.

    The id 0 is the background of a segmentation mask, but a cell where ids are zero-based row
    indices. It is a cell if its radius is comparable to those of the other cells.
    """
    is_unassigned, is_zero = ids.isin(_UNASSIGNED_IDS), ids == "0"
    cell_radii = radii[~is_unassigned & ~is_zero]
    has_cell_radius = (radii >= cell_radii.min(initial=np.inf) / _MAX_RADIUS_RATIO) & (
        radii <= cell_radii.max(initial=0) * _MAX_RADIUS_RATIO
    )
    return is_unassigned | (is_zero & ~has_cell_radius)
