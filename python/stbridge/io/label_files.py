"""Reads CSV files of labels by spot id, and of new names by domain number."""

import csv
from functools import partial
from pathlib import Path

import pandas as pd

from ..core.read_errors import translate_read_errors
from ..core.table_reader import HeaderPredicate, TableRows, find_matching_row, read_rows
from ..core.text import normalize_column_name
from ..core.validation import InputError, format_names

_ID_COLUMNS = ("spot", "barcode", "barcodes", "spot_id", "cell_id", "cell", "id")
_SAMPLE_COLUMNS = ("sample", "sample_id", "section")
_NON_LABEL_COLUMNS = ("", "x", "y", "z", "color", "confidence", "region_confidence")
_NAME_COLUMNS = ["domain", "name"]
_MISSING_VALUES = ("", "NA", "NaN", "nan", "N/A", "#N/A", "<NA>")
# The apostrophe that stbridge's own CSV files put before text that looks like a formula.
_FORMULA_ESCAPE = r"^'(?=\s*[=+@-])"


def read_label_table(path: Path, label_column: str | None = None) -> pd.DataFrame:
    """The columns `id`, `label` (missing if blank) and, if the file has one, `sample`.

    The index is the row number in the file.
    """
    table = _read_table(path, _has_id_column) or _read_table(path, _has_unnamed_id_column)
    if table is None:
        raise InputError(
            f"{path} must be a CSV file with a header, a column of spot ids named Barcode, cell_id "
            "or spot, and a column of labels."
        )
    header = table.rows[table.header_index]
    keys = list(map(normalize_column_name, header))
    cells = _create_cell_table(path, table, table.header_index + 1, len(header))
    id_index = next((keys.index(name) for name in _ID_COLUMNS if name in keys), 0)
    label_index = _find_label_column(path, header, id_index, label_column)
    labels = cells[label_index]
    columns = {"id": cells[id_index], "label": labels.mask(labels.isin(_MISSING_VALUES))}
    for name in _SAMPLE_COLUMNS:
        if name in keys and keys.index(name) != label_index:
            columns.setdefault("sample", cells[keys.index(name)])
    return pd.DataFrame(columns)


def read_domain_names(path: Path) -> list[tuple[str, str]]:
    """The domain number and the name in each row that has a name. A header is optional."""
    table = _read_table(path, lambda row: len(row) > 1 and row[0].isdecimal())
    if table is None:
        raise InputError(f"{path} must be a CSV file with two columns: domain number and name.")
    cells = _create_cell_table(path, table, table.header_index, 2)
    return [(old, new) for old, new in zip(cells[0], cells[1], strict=True) if new]


def read_name_table(path: Path) -> list[tuple[str, str]] | None:
    """The rows below the header `domain,name`, or `None` if `path` has another header."""
    table = _read_table(path, lambda row: [cell.casefold() for cell in row[:2]] == _NAME_COLUMNS)
    if table is None:
        return None
    width = max(index + 1 for index, title in enumerate(table.rows[table.header_index]) if title)
    # The first column has the user's names, which can start with "#".
    cells = _create_cell_table(path, table, table.header_index + 1, width, skip_comments=False)
    if not any(cells[1]):
        raise InputError(f"{path} has no value in the column 'name'.")
    return list(zip(cells[0], cells[1], strict=True))


def _has_id_column(row: list[str]) -> bool:
    return len(row) > 1 and any(normalize_column_name(cell) in _ID_COLUMNS for cell in row)


def _has_unnamed_id_column(row: list[str]) -> bool:
    """Whether `row` is a header above row names, as R and pandas write it."""
    return len(row) > 1 and not row[0] and bool(row[1])


def _read_table(path: Path, is_first_row: HeaderPredicate) -> TableRows | None:
    with translate_read_errors(path):
        try:
            return read_rows(path, partial(find_matching_row, is_first_row))
        except csv.Error as error:
            raise InputError(f"{path} cannot be read as a CSV file: {error}") from None


def _create_cell_table(
    path: Path, table: TableRows, start: int, width: int, *, skip_comments: bool = True
) -> pd.DataFrame:
    """The non-blank rows from index `start`, padded to `width` cells."""
    rows = {}
    for number, row in enumerate(table.rows[start:], start + 1):
        if not any(row) or (skip_comments and row[0].startswith("#")):
            continue
        if any(row[width:]):
            raise InputError(
                f"Row {number} of {path} has more than {width} cells: remove the others, or quote "
                f"text that contains {table.delimiter!r}."
            )
        if any("\n" in cell for cell in row):
            raise InputError(f"Row {number} of {path} has a line break or an unclosed quote.")
        rows[number] = (row + [""] * width)[:width]
    cells = pd.DataFrame(list(rows.values()), list(rows), range(width), dtype=str)
    return cells.replace(_FORMULA_ESCAPE, "", regex=True)


def _find_label_column(path: Path, header: list[str], id_index: int, name: str | None) -> int:
    excluded = (*_ID_COLUMNS, *_SAMPLE_COLUMNS, *_NON_LABEL_COLUMNS)
    indices = [
        index
        for index, title in enumerate(header)
        if index != id_index
        and (normalize_column_name(title) not in excluded if name is None else title == name)
    ]
    if len(indices) != 1:
        raise InputError(
            f"{path} has the columns {format_names(header, 20)}: set label_key to the one with the "
            "labels, whose name must be unique."
        )
    return indices[0]
