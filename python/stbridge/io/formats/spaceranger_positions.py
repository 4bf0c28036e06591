"""Space Ranger's table of spot positions."""

from pathlib import Path

import pandas as pd

from ...core.read_errors import translate_read_errors
from ...core.table_reader import find_first_full_row, read_rows
from ...core.text import normalize_column_name
from ...core.validation import InputError, format_names
from ..file_lookup import is_parquet, read_parquet

AXES = ["pxl_col_in_fullres", "pxl_row_in_fullres"]
_COLUMNS = ["barcode", "in_tissue", "array_row", "array_col", *reversed(AXES)]


def read_positions(path: Path) -> pd.DataFrame:
    """Space Ranger's numeric columns, indexed by barcode."""
    with translate_read_errors(path):
        table = read_parquet(path) if is_parquet(path) else _read_text_table(path)
    invalid_columns = [name for name in _COLUMNS if list(table.columns).count(name) != 1]
    if invalid_columns:
        raise InputError(
            f"{path} needs exactly one column each for {format_names(invalid_columns, 6)}."
        )
    if table.empty:
        raise InputError(f"{path} lists no spots; it may be truncated.")
    table = table[_COLUMNS].set_index("barcode").rename_axis(None)
    numbers = table.apply(pd.to_numeric, errors="coerce")
    for name, column in numbers.items():
        is_invalid = ~(column.isin((0, 1)) if name == "in_tissue" else column.abs() < float("inf"))
        if is_invalid.any():
            raise InputError(
                f"{path} gives spot {table.index[is_invalid][0]!r} the {name} "
                f"{table[name][is_invalid].iloc[0]!r}, which is not "
                f"{'0 or 1' if name == 'in_tissue' else 'a plain number'}; "
                "the file may be truncated or edited."
            )
    if (table.index == "").any():
        raise InputError(f"{path} has a row without a barcode.")
    if not table.index.is_unique:
        duplicates = table.index[table.index.duplicated()]
        raise InputError(f"{path} repeats barcodes {format_names(duplicates)}.")
    return numbers.astype({name: float if name in AXES else int for name in numbers})


def _read_text_table(path: Path) -> pd.DataFrame:
    """The header is detected by content, since both file names occur with and without one."""
    table = read_rows(path, find_first_full_row)
    if table is None:
        raise InputError(f"{path} lists no spots; it may be truncated.")
    # In a file without a header, a short first row is a truncated spot and not a title.
    has_header = any(
        normalize_column_name(cell) in _COLUMNS for cell in table.rows[table.header_index]
    )
    start = table.header_index if has_header else 0
    width = len(table.rows[table.header_index])
    for row_number, row in enumerate(table.rows[start:], start + 1):
        if any(row[width:]):
            raise InputError(f"Row {row_number} of {path} has {len(row)} cells; expected {width}.")
    padded_rows = [(row + [""] * width)[:width] for row in table.rows[start:]]
    rows = pd.DataFrame(padded_rows, dtype=str)
    point_cells = rows.stack().loc[lambda cells: cells.str.contains(".", regex=False)]
    if (
        table.delimiter != ","
        and len(point_cells)
        and point_cells.str.fullmatch(r"-?\d{1,3}\.\d{3}").all()
    ):
        raise InputError(
            f"In {path}, the point in {point_cells.iloc[0]!r} may mark decimals or thousands: "
            "use the file as Space Ranger wrote it."
        )
    has_value = rows != ""
    rows = rows.loc[has_value.any(axis=1), has_value.any(axis=0)]
    if has_header:
        header = rows.iloc[0].map(normalize_column_name)
        if "barcode" not in header.to_numpy():  # saved as the row names
            header = header.replace("", "barcode")
        return rows.iloc[1:].set_axis(header.to_list(), axis=1)
    if rows.shape[1] != len(_COLUMNS):
        raise InputError(
            f"{path} has {rows.shape[1]} columns and no header; expected {', '.join(_COLUMNS)}."
        )
    return rows.set_axis(_COLUMNS, axis=1)
