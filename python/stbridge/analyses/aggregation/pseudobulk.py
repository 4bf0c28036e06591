"""Counts summed by sample and group, for tests in which samples are the replicates."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.label_provenance import check_labels_comparable
from ...core.limits import check_dense_size
from ...core.result import create_record
from ...core.sample_overlap import is_sample_column
from ...core.validation import InputError

_FLOAT32_INTEGER_LIMIT = 2**24  # float32 represents every integer below this


@dataclass
class PseudobulkSums:
    """A row for each sample and group that have spots in common.

    An adapter takes `columns` from the user's table at the rows `spots`, to preserve their dtypes.
    """

    counts: np.ndarray
    """Integer values, stored as float64 since R's integers could overflow."""
    names: list[str]
    n_spots: np.ndarray
    spots: np.ndarray
    """The index of one representative spot for each row, in the user's object."""
    genes: np.ndarray
    """The index of each column's gene, in the user's object."""
    columns: list[str]
    record: dict[str, Any]


def compute_pseudobulk(dataset: SpatialDataset, groupby: str = "domain") -> PseudobulkSums:
    groups = dataset.get_groups("groupby", groupby, allow_missing=True)
    check_labels_comparable(dataset, groupby)
    if dataset.sample_key is None:
        _check_undeclared_samples(dataset)
    samples = dataset.samples
    labeled_spots = np.flatnonzero(groups.codes >= 0)
    if not len(labeled_spots):
        raise InputError(f"groupby={groupby!r} has no value for any spot.")
    pairs = (
        samples.codes[labeled_spots].astype(np.int64) * len(groups.categories)
        + groups.codes[labeled_spots]
    )
    _, first_indices, row_indices, n_spots = np.unique(
        pairs, return_index=True, return_inverse=True, return_counts=True
    )
    check_dense_size(len(first_indices), len(dataset.var), "fewer samples or groups")
    membership = sparse.csc_array(
        (np.ones(len(labeled_spots)), (row_indices, labeled_spots)),
        shape=(len(first_indices), dataset.n_spots),
    )
    counts = _sum_counts(dataset, membership)
    warn = logging.getLogger("stbridge").warning
    if n_unlabeled := dataset.n_spots - len(labeled_spots):
        warn("The sums leave out %s spots without a value in %r.", f"{n_unlabeled:,}", groupby)
    if not dataset.counts.totals.is_integer:
        warn("The sums of the fractional counts were rounded, as DESeq2 needs whole numbers.")
        np.rint(counts, out=counts)

    spots = labeled_spots[first_indices]
    keys = list(dict.fromkeys(filter(None, [dataset.sample_key, groupby])))
    names = pd.Index(dataset.obs[keys].iloc[spots].astype(str).agg("_".join, axis=1))
    if not names.is_unique:  # as for a_b and c, beside a and b_c
        names = pd.Index([f"{name}_{number}" for number, name in enumerate(names, 1)])
    columns = list(dict.fromkeys([*keys, *_find_sample_level_columns(dataset)]))
    record = create_record(dataset, {"groupby": groupby})
    return PseudobulkSums(
        counts,
        list(names),
        n_spots,
        dataset.spot_selection.indices[spots],
        dataset.gene_selection.indices,
        columns,
        record,
    )


def _sum_counts(dataset: SpatialDataset, membership: sparse.csc_array) -> np.ndarray:
    def sum_block(block: sparse.csr_array, rows: slice) -> sparse.coo_array:
        return (membership[:, rows].tocsr() @ block.astype(np.float64)).tocoo()

    # This is pickled for Dask workers, so it must not refer to `dataset`.
    def sum_exact_block(block: sparse.csr_array, rows: slice) -> sparse.coo_array | None:
        is_rounded = block.nnz and block.data.max() >= _FLOAT32_INTEGER_LIMIT
        return None if is_rounded else sum_block(block, rows)

    sums = np.zeros((membership.shape[0], len(dataset.var)))
    results = dataset.counts.map(sum_exact_block, "Summing")
    for rows, block_sums in zip(dataset.counts.slices, results, strict=True):
        if block_sums is None:
            block_sums = sum_block(sparse.csr_array(dataset.matrix[rows]), rows)
        sums[block_sums.row, block_sums.col] += block_sums.data
    return sums


def _find_sample_level_columns(dataset: SpatialDataset) -> list[str]:
    """The columns of `obs` that are constant, or all missing, within each sample."""
    samples = dataset.samples.codes
    first_indices = np.unique(samples, return_index=True)[1][samples]
    columns = []
    for name, values in dataset.obs.loc[:, ~dataset.obs.columns.duplicated(keep=False)].items():
        codes = pd.factorize(values)[0]
        if name != "n_spots" and codes.max() >= 0 and np.array_equal(codes, codes[first_indices]):
            columns.append(name)
    return columns


def _check_undeclared_samples(dataset: SpatialDataset) -> None:
    for name, values in dataset.obs.items():
        if is_sample_column(name) and 1 < values.nunique() <= dataset.n_spots // 2:
            raise InputError(
                f"The column {name!r} seems to name samples, which would be summed together: set "
                "sample_key to it. (If this is one sample, set sample_key to a constant column.)"
            )
    if dataset.positions is not None:
        dataset.coords  # noqa: B018  (raises if samples overlap)
