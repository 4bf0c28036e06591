"""Small tables with named columns, such as sample sheets, with row numbers for error messages."""

import csv
import os
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .table_reader import HeaderPredicate, find_matching_row, read_rows
from .text import normalize_column_name
from .validation import InputError


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: dict[int, list[str]]
    """The cells of the non-blank rows below the header, by row number."""

    @property
    def keys(self) -> list[str]:
        """The header in snake case."""
        return list(map(normalize_column_name, self.header))


def read_sheet(
    path: str | os.PathLike[str], is_header: HeaderPredicate, expected_columns: str
) -> Sheet:
    """Read a file that is delimited by tabs, semicolons or commas.

    `is_header` receives a row's cells in snake case. `expected_columns` describes the header in
    the error message.
    """
    try:
        table = read_rows(Path(path).expanduser(), partial(_find_header, is_header), "sheet")
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a CSV file: {error}") from None
    if table is None:
        raise InputError(f"{path} must be a CSV file in UTF-8, with {expected_columns}.")
    return _create_sheet(table.rows, table.header_index, first_row=1)


def parse_sheet_rows(
    rows: Iterable[Sequence[object]], is_header: HeaderPredicate, first_row: int
) -> Sheet | None:
    """Like `read_sheet`, for `rows` in memory that are numbered from `first_row`."""
    text_rows = [[str(cell).strip() for cell in row] for row in rows]
    header_index = _find_header(is_header, text_rows)
    return None if header_index is None else _create_sheet(text_rows, header_index, first_row)


def _find_header(is_header: HeaderPredicate, rows: Iterable[list[str]]) -> int | None:
    return find_matching_row(is_header, (list(map(normalize_column_name, row)) for row in rows))


def _create_sheet(rows: list[list[str]], header_index: int, first_row: int) -> Sheet:
    numbered_rows = list(enumerate(rows, first_row))[header_index + 1 :]
    return Sheet(rows[header_index], {number: row for number, row in numbered_rows if any(row)})
