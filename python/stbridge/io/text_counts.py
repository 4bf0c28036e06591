"""Reads a count matrix from a text table in sparse form, and drops its control features."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from scipy import sparse

from ..core.feature_types import flag_control_names, flag_negative_controls
from ..core.table_reader import TextTable, trim_cells
from ..core.validation import format_names
from .number_parser import parse_numbers
from .source import Source

TOTAL_PATTERN = r"(?i)(grand[ _.])?(totals?|sum)([ _.]counts?)?:?"


def read_counts(
    table: TextTable, label_columns: list[int]
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """The counts, and as strings the columns at the indices `label_columns`, which label rows."""
    count_columns = [index for index in range(len(table.header)) if index not in label_columns]
    matrices, label_frames = [], []
    for block in table.iter_blocks():
        labels = pd.DataFrame({index: trim_cells(block[index]) for index in label_columns})
        label_frames.append(labels)
        matrices.append(_parse_block(table, block, count_columns, labels[label_columns[0]]))
    labels = pd.concat(label_frames, ignore_index=True)
    return sparse.vstack(matrices, format="csr"), labels.rename(columns=table.header.__getitem__)


def _parse_block(
    table: TextTable, block: list[pa.Array], count_columns: list[int], row_names: pd.Series
) -> sparse.csr_matrix:
    cells = pa.concat_arrays([block[index] for index in count_columns])
    is_nonzero = pc.and_(pc.not_equal(cells, "0"), pc.not_equal(cells, "0.0"))
    columns, rows = np.divmod(pc.indices_nonzero(is_nonzero).to_numpy().astype(int), len(row_names))

    def describe_cell(index: int) -> str:
        column_name = table.header[count_columns[columns[index]]]
        return f"row {row_names[rows[index]]!r}, column {column_name!r}"

    values = parse_numbers(cells.filter(is_nonzero), table.path, table.delimiter, describe_cell)
    shape = len(row_names), len(count_columns)
    matrix = sparse.csr_matrix((downcast_to_int32(values), (rows, columns)), shape)
    matrix.eliminate_zeros()
    return matrix


def downcast_to_int32(values: np.ndarray) -> np.ndarray:
    """`values` as 32-bit integers if the cast is lossless, and otherwise unchanged."""
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int32, copy=False)
    return integers if integers is values or np.array_equal(integers, values) else values


def drop_control_features(counts: sparse.csr_matrix, var: pd.DataFrame, source: Source) -> AnnData:
    """The counts of the genes, with each spot's sums of the negative controls in `obs`."""
    control_sums = {
        name: np.asarray(counts[:, mask].sum(axis=1)).ravel()
        for name, mask in flag_negative_controls(var.index).items()
        if mask.any()
    }
    is_control = np.asarray(
        flag_control_names(var.index) | var.index.str.fullmatch(TOTAL_PATTERN), bool
    )
    if is_control.any():
        source.add_note(
            f"dropped {is_control.sum():,} features that are not genes "
            f"({format_names(var.index[is_control], 3)})."
        )
        counts, var = counts[:, ~is_control], var[~is_control]
    adata = AnnData(counts, var=var)
    for name, sums in control_sums.items():
        adata.obs[name] = sums
    return adata


def attach_metadata(adata: AnnData, metadata: pd.DataFrame, source: Source) -> AnnData:
    """Add `metadata` to `obs`: the count table's other columns, indexed by spot id."""
    metadata = metadata.loc[:, (metadata.columns != "") & ~metadata.columns.duplicated()]
    if len(names := metadata.columns):
        source.add_note(
            f"moved {len(names):,} columns that are not genes to obs ({format_names(names, 20)})."
        )
    adata.obs = metadata.assign(
        **{str(name): np.asarray(sums) for name, sums in adata.obs.items() if name not in metadata}
    )
    return adata
