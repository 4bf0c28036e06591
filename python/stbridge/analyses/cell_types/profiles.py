"""The expression profiles of a reference's cell types, on the genes of the data."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.counts import Counts, repeat_per_entry, replace_values
from ...core.dataset import SpatialDataset
from ...core.gene_matching import match_genes
from ...core.notes import log_note
from ...core.validation import InputError, format_names
from .reference_labels import read_reference_labels

MIN_CELLS_PER_TYPE = 3


@dataclass(frozen=True)
class ReferenceProfiles:
    """Types are sorted by name, and genes by identifier, so input order changes nothing."""

    types: pd.Index
    gene_indices: np.ndarray
    """For each shared gene, its column in the data's counts."""
    gene_sums: np.ndarray
    """Types by shared genes: the counts, summed over the type's cells."""
    squared_sums: np.ndarray
    """Types by shared genes: the sum over cells of count squared over the cell's shared total."""
    cell_counts: np.ndarray
    """The number of reference cells of each type."""
    details: dict[str, int] = field(default_factory=dict)
    """How much of the reference was used and excluded, for `Result.details`."""


def compute_profiles(
    dataset: SpatialDataset, reference: SpatialDataset, label_key: str
) -> ReferenceProfiles:
    """Sum the counts of `reference` by the type in its column `label_key`, in one pass.

    Cells without a label or without counts of the shared genes are excluded, and so are types with
    fewer than `MIN_CELLS_PER_TYPE` other cells.
    """
    labels = read_reference_labels(reference, label_key)
    gene_indices, reference_indices = match_genes(dataset.var, reference.var)
    counts = _get_raw_counts(reference)
    gene_sums, squared_sums, cell_counts = _sum_by_type(counts, labels, reference_indices)
    is_kept = cell_counts >= MIN_CELLS_PER_TYPE
    if is_kept.sum() < 2:
        raise InputError(
            f"The reference needs 2 cell types in {label_key!r} with at least {MIN_CELLS_PER_TYPE} "
            f"cells that have counts of the shared genes, but has {is_kept.sum()}."
        )
    if (expressed_count := gene_sums[is_kept].any(axis=0).sum()) < is_kept.sum():
        raise InputError(
            f"The data and the reference share {expressed_count} expressed genes, too few to "
            f"distinguish {is_kept.sum()} cell types: set label_key to a column of broader types."
        )
    unlabeled_count = int(labels.isna().sum())
    empty_count = len(labels) - unlabeled_count - int(cell_counts.sum())
    if unlabeled_count:
        log_note(
            f"{unlabeled_count:,} of {len(labels):,} reference cells are not used, since "
            f"{label_key!r} is missing, blank, 'unknown' or the like."
        )
    if empty_count:
        log_note(
            f"{empty_count:,} reference cells are not used, since they have no counts of the "
            "shared genes."
        )
    if not is_kept.all():
        log_note(
            f"{(~is_kept).sum()} reference types are not used, since they have fewer than "
            f"{MIN_CELLS_PER_TYPE} cells: {format_names(labels.categories[~is_kept], 20)}."
        )
    if len(gene_indices) < min(len(dataset.var), len(reference.var)) / 2:
        log_note(
            f"Only {len(gene_indices):,} genes are shared by the data, which has "
            f"{len(dataset.var):,}, and the reference, which has {len(reference.var):,}."
        )
    used_count = int(cell_counts[is_kept].sum())
    return ReferenceProfiles(
        labels.categories[is_kept],
        gene_indices,
        gene_sums[is_kept],
        squared_sums[is_kept],
        cell_counts[is_kept],
        {
            "n_shared_genes": len(gene_indices),
            "n_reference_cells": used_count,
            "n_excluded_reference_cells": len(labels) - used_count,
            "n_excluded_types": int((~is_kept).sum()),
        },
    )


def _get_raw_counts(reference: SpatialDataset) -> Counts:
    """Normalized values are rejected even with `allow_fractional`, since they hide cell size."""
    try:
        counts = reference.counts
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    depths = counts.totals.spot_counts[counts.totals.spot_counts > 0]
    if not counts.totals.is_integer and np.ptp(depths) < 1e-3 * depths.max():
        raise InputError(
            "In the reference: Raw counts are needed, but the matrix is normalized to a total of "
            f"{depths.mean():,.0f} in every cell."
        )
    return counts


def _sum_by_type(
    counts: Counts, labels: pd.Categorical, genes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sums, the squared sums, and the number of cells with counts, of each type."""
    type_count = len(labels.categories)

    def sum_block(block: sparse.csr_array, codes: np.ndarray) -> list[np.ndarray]:
        block = block[:, genes].astype(np.float64)
        totals = block.sum(axis=1)
        cells = np.flatnonzero((codes >= 0) & (totals > 0))
        membership = sparse.csr_array(
            (np.ones(len(cells)), (codes[cells], cells)), shape=(type_count, len(codes))
        )
        squares = replace_values(block, block.data**2 / repeat_per_entry(block, totals))
        return [
            (membership @ block).toarray(),
            (membership @ squares).toarray(),
            np.bincount(codes[cells], minlength=type_count),
        ]

    tasks = [(rows, labels.codes[rows]) for rows in counts.slices]
    block_sums = counts.map_slices(sum_block, tasks, "Summing the reference")
    sums = next(block_sums)
    for terms in block_sums:
        sums = list(map(np.add, sums, terms, strict=True))
    return sums[0], sums[1], sums[2]
