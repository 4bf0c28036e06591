"""A count table with coordinates. The spot ids determine the orientation of the counts."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ...core.table_reader import TextTable
from ...core.text import normalize_column_name
from ...core.validation import InputError, format_names
from .. import coordinate_table
from ..coordinate_join import join_coordinates
from ..file_lookup import is_text_table
from ..id_matching import match_ids
from ..metadata_columns import find_metadata_columns, is_metadata_name
from ..source import Source
from ..text_counts import (
    TOTAL_PATTERN,
    attach_metadata,
    downcast_to_int32,
    drop_control_features,
    read_counts,
)

NAME = "a count table"
OPTIONS = ("coordinates", "all_spots")
_GENE_COLUMNS = (
    "gene",
    "gene_id",
    "gene_ids",
    "gene_name",
    "gene_symbol",
    "gene_symbols",
    "symbol",
)
_NAME_COLUMNS = (*_GENE_COLUMNS, *coordinate_table.ID_COLUMNS)
_COORDINATE_ID_PATTERN = r"^X?(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)$"
_MONTH_PATTERN = "(jan|feb|mar|mrz|apr|may|jun|jul|aug|sep|oct|okt|nov|dec|dez)"
_DATE_PATTERN = (
    rf"(?i)X?\d\d?[-. ]+{_MONTH_PATTERN}(-\d+)?|{_MONTH_PATTERN}[- ]\d\d"
    r"|\d+[-/.]\d\d?[-/.]\d+( [\d:]+)?"
)


def can_read(path: Path) -> bool:
    return is_text_table(path) or bool(_list_tables(path))


def read_source(source: Source) -> AnnData:
    counts_path, table_path = _find_input_paths(source)
    table = None if table_path is None else coordinate_table.read_table(table_path)
    counts, rows, columns = _read_matrix(counts_path, source)
    if table is None:
        table = _extract_coordinates(counts_path, rows, columns)
        rows = rows.drop(columns=table.axes, errors="ignore")
    coordinates, axes, delimiter = table
    if axes != ["x", "y"]:
        source.add_note(f"took the coordinates from {format_names(axes)}.")
    paths = counts_path, table_path or counts_path
    match = match_ids(rows.index, columns.index, coordinates, axes, paths)
    coordinates = coordinates.set_axis(match.table_ids).drop(columns=match.column, errors="ignore")
    if match.spots_are_columns:
        if rows.index.name and rows.index.name in match.table_ids:
            raise InputError(
                f"{counts_path} needs the names of its genes, but its first column is the spot "
                f"{rows.index.name!r}."
            )
        counts, rows, columns = counts.T.tocsr(), columns, rows
    obs, var = rows.set_axis(match.spot_ids).rename_axis(None), columns.rename_axis(None)
    adata = _separate_genes(counts, obs, var, counts_path, source)
    return join_coordinates(adata, coordinates, axes, paths, source, delimiter)


def _list_tables(directory: Path) -> list[Path]:
    return [path for path in sorted(directory.glob("[!.]*")) if is_text_table(path)]


def _find_input_paths(source: Source) -> tuple[Path, Path | None]:
    """The paths of the count table and of the coordinate table, if there is one."""
    if source.coordinates is not None and not source.coordinates.is_file():
        raise InputError(f"{source.coordinates} is not a file.")
    if source.path.is_file():
        return source.path, source.coordinates
    paths = _list_tables(source.path)
    if source.coordinates:
        coordinate_paths = [source.coordinates]
    else:
        coordinate_paths = list(filter(coordinate_table.is_coordinate_table, paths))
    count_paths = [path for path in paths if not any(map(path.samefile, coordinate_paths))]
    if len(coordinate_paths) != 1 or len(count_paths) != 1:
        raise InputError(
            f"{source.path} does not hold just one count table and one table with x and y, but "
            f"{format_names(path.name for path in paths)}: give the counts, and set coordinates."
        )
    return count_paths[0], coordinate_paths[0]


def _read_matrix(
    path: Path, source: Source
) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.DataFrame]:
    """The counts without totals, and two frames that are indexed by their row and column names."""
    table = TextTable.from_matrix(path)
    if {"path", "sample"} <= set(map(normalize_column_name, table.header)):
        raise InputError(f"{path} is a sample sheet: give it to --samples or read_samples.")
    name_columns = [
        index
        for index, name in enumerate(table.header)
        if index and normalize_column_name(name) in _NAME_COLUMNS
    ]
    label_columns = sorted({*name_columns, *find_metadata_columns(table)})
    # Beside a column of ids, a named first column with repeated values holds counts or metadata.
    first_name, first_cells = normalize_column_name(table.header[0]), table.preview[0]
    is_unique = len(set(first_cells)) == len(first_cells)
    if is_unique or not name_columns or first_name in ("", *_NAME_COLUMNS):
        label_columns = sorted({0, *label_columns})
    if len(label_columns) == len(table.header):
        raise InputError(f"{path} has no column of counts.")
    counts, labels = read_counts(table, label_columns)
    rows = _index_rows(labels, [label_columns.index(index) for index in name_columns])
    columns = pd.DataFrame(index=pd.Index(table.header).delete(label_columns))
    is_total_row = _detect_totals(counts, rows.index)
    is_total_column = _detect_totals(counts.T, columns.index)
    if totals := [*rows.index[is_total_row], *columns.index[is_total_column]]:
        source.add_note(f"left out the totals {format_names(totals)}.")
        counts = counts[~is_total_row][:, ~is_total_column]
        rows, columns = rows[~is_total_row], columns[~is_total_column]
    return counts, rows, columns


def _index_rows(labels: pd.DataFrame, name_columns: list[int]) -> pd.DataFrame:
    """Index `labels` by the first column, unless that is a row number, metadata or an axis.

    `name_columns` are the indices of the other columns that have a standard name for ids.
    """
    first_name, first_column = labels.columns[0], labels.iloc[:, 0]
    axes = coordinate_table.find_axis_columns(list(labels.columns))
    is_axis = len(axes) == 2 and first_name in axes
    # R and pandas write row numbers if rows have no names.
    is_row_number = not first_name and first_column.str.isdigit().all()
    if is_axis and not name_columns:
        return labels.set_axis(coordinate_table.build_coordinate_ids(labels, axes))
    is_id = not (name_columns and (is_row_number or is_axis or is_metadata_name(first_name)))
    id_column = 0 if is_id else name_columns[0]
    is_kept = (np.arange(labels.shape[1]) != id_column) & (labels.columns != "")
    return labels.loc[:, is_kept].set_axis(
        pd.Index(labels.iloc[:, id_column].to_numpy(), name=labels.columns[id_column])
    )


def _detect_totals(counts: sparse.spmatrix, names: pd.Index) -> np.ndarray:
    """A mask of the rows that are named as totals, and of a last row that sums the others.

    Metadata such as `total_counts` is kept for `obs`.
    """
    is_total = np.array(names.str.fullmatch(TOTAL_PATTERN), bool)
    last_row = counts[-1].toarray().ravel()
    if len(names) > 3 and np.count_nonzero(last_row) > 2:
        is_total[-1] |= np.array_equal(np.asarray(counts.sum(axis=0)).ravel() - last_row, last_row)
    is_total[is_total] = [not is_metadata_name(name) for name in names[is_total]]
    return is_total


def _extract_coordinates(
    path: Path, rows: pd.DataFrame, columns: pd.DataFrame
) -> coordinate_table.CoordinateTable:
    """The count table's own axis columns, or the coordinates in names such as 17x9."""
    if coordinate_table.find_axis_columns(list(rows.columns)):
        axes = coordinate_table.select_axes(list(rows.columns), path)
        frame = rows[axes].assign(id=rows.index)
        return coordinate_table.CoordinateTable(frame, axes, TextTable.from_matrix(path).delimiter)
    for names in (rows.index, columns.index):
        if len(names) and names.str.match(_COORDINATE_ID_PATTERN).all():
            frame = names.str.extract(_COORDINATE_ID_PATTERN).set_axis(["x", "y"], axis=1)
            frame = frame.assign(id=names.to_numpy())
            return coordinate_table.CoordinateTable(frame, ["x", "y"], ",")
    raise InputError(
        f"{path} needs coordinates: set coordinates to a table with each spot's id, x and y."
    )


def _separate_genes(
    counts: sparse.csr_matrix, obs: pd.DataFrame, var: pd.DataFrame, path: Path, source: Source
) -> AnnData:
    """Validate the gene names, move metadata to `obs`, and drop axes and control features."""
    names = var.index
    if names.str.fullmatch(r"[\d.]*").all() and not names.is_unique:
        raise InputError(f"{path} needs the names of its genes, but has {format_names(names, 3)}.")
    if len(dates := names[names.str.fullmatch(_DATE_PATTERN)]):
        source.add_note(
            f"{format_names(dates)} look like genes that a spreadsheet turned into dates; "
            "they keep these names."
        )
    axes = coordinate_table.find_axis_columns([*obs.columns, *names])
    if axes:
        source.add_note(f"left out {format_names(axes)} of {path.name}, which are not genes.")
    # If genes are rows, numeric metadata has been parsed with the counts.
    is_metadata = np.array(list(map(is_metadata_name, names)), bool) | names.isin(axes)
    if is_metadata.any():
        values = counts[:, is_metadata].toarray()
        obs = obs.assign(**dict(zip(names[is_metadata], values.T, strict=True)))
        counts, var = counts[:, ~is_metadata], var[~is_metadata]
        counts.data = downcast_to_int32(counts.data)
    var = var.rename(columns=lambda name: name.replace("/", "_"))
    adata = drop_control_features(counts, var, source)
    return attach_metadata(adata, obs.drop(columns=axes, errors="ignore"), source)
