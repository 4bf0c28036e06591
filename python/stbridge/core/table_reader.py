"""Reads delimited text: detects the delimiter and the header, and parses the cells as strings.

`read_rows` loads a small file at once, and `TextTable` streams a large one in blocks of rows.
"""

import csv
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, islice
from pathlib import Path
from statistics import fmean, mode
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .read_errors import translate_read_errors
from .text import open_text_lines, split_rows
from .validation import InputError

type HeaderPredicate = Callable[[list[str]], object]
"""Whether a row is the header."""
type HeaderFinder = Callable[[Iterable[list[str]]], int | None]
"""Returns the index of the header among the rows, or `None` if there is no header."""

_SPREADSHEET_DELIMITERS = "\t;,"  # in increasing order of frequency inside cells
_ALL_DELIMITERS = _SPREADSHEET_DELIMITERS + " "  # R's write.table uses spaces
_PREVIEW_LINES = 60
_MIN_BLOCK_CHARACTERS = 2**22
_MAX_BLOCK_CHARACTERS = 2**26
_CHARACTERS_PER_COLUMN = 1024  # a wide table needs larger blocks, as each column has a fixed cost


class TableRows(NamedTuple):
    delimiter: str
    header_index: int
    rows: list[list[str]]
    """All rows, including blank ones and those above the header."""


def read_rows(path: Path, find_header: HeaderFinder, file_kind: str = "file") -> TableRows | None:
    """Parse a whole file that is delimited by tabs, semicolons or commas, if it has a header."""
    with open_text_lines(path, file_kind) as lines:
        return _parse_rows(list(lines), find_header, _SPREADSHEET_DELIMITERS)


def _parse_rows(lines: list[str], find_header: HeaderFinder, delimiters: str) -> TableRows | None:
    """Split `lines` at the first of `delimiters` with which `find_header` finds a header."""
    for delimiter in delimiters:
        try:
            header_index = find_header(split_rows(lines, delimiter))
        except csv.Error:  # with the wrong delimiter, a long line exceeds the field size limit
            continue
        if header_index is not None:
            return TableRows(delimiter, header_index, list(split_rows(lines, delimiter)))
    return None


def find_matching_row(is_header: HeaderPredicate, rows: Iterable[list[str]]) -> int | None:
    """The index of the first row that satisfies `is_header`."""
    return next((index for index, row in enumerate(rows) if is_header(row)), None)


def find_first_full_row(rows: Iterable[list[str]]) -> int | None:
    """The index of the first row with at most one non-empty cell fewer than the modal count.

    Blank rows and `#` comments are ignored. The result is `None` if the modal count is 1.
    """
    cell_counts = {
        index: sum(map(bool, row))
        for index, row in enumerate(rows)
        if any(row) and not row[0].startswith("#")
    }
    # In reverse order, a tie between title rows and data rows goes to the data rows.
    modal_count = mode(reversed(cell_counts.values())) if cell_counts else 0
    if modal_count < 2:
        return None
    return next(index for index, count in cell_counts.items() if count >= max(modal_count - 1, 2))


@dataclass(frozen=True)
class TextTable:
    """A rectangular table on disk. `header` omits columns that have neither a name nor values."""

    path: Path
    delimiter: str
    header: list[str]
    preview: list[tuple[str, ...]]
    """The first cells of each column of `header`."""
    _column_indices: list[int]
    _column_count: int
    _skipped_row_count: int
    _mean_row_length: float

    @classmethod
    def from_header(cls, path: Path, is_header: HeaderPredicate) -> TextTable | None:
        """The table below the first row that satisfies `is_header`, if there is such a row."""
        return cls._from_preview(path, partial(find_matching_row, is_header))

    @classmethod
    def from_matrix(cls, path: Path) -> TextTable:
        """A table with arbitrary column names, whose header is its first full row."""
        table = cls._from_preview(path, find_first_full_row)
        if table is None:
            raise InputError(f"{path} holds no table; it may be empty or truncated.")
        return table

    @classmethod
    def _from_preview(cls, path: Path, find_header: HeaderFinder) -> TextTable | None:
        """Infer the layout from the first `_PREVIEW_LINES` lines."""
        with translate_read_errors(path), open_text_lines(path) as lines:
            preview = _parse_rows(list(islice(lines, _PREVIEW_LINES)), find_header, _ALL_DELIMITERS)
        if preview is None:
            return None
        header, *rows = preview.rows[preview.header_index :]
        rows = [row for row in rows if any(row)]
        if not rows:
            raise InputError(f"{path} has a header and no rows; it may be truncated.")
        width = mode(map(len, rows))
        rows = [row for row in rows if len(row) == width]
        columns = list(zip(*rows, strict=True))
        has_values = list(map(any, columns))
        if len(header) == width - 1:  # R omits the header cell above the row names
            header = ["", *header] if has_values[-1] or not header[-1] else [*header, ""]
        if any(header[width:]) or len(header) < width:
            raise InputError(f"{path} has {len(header):,} column names for {width:,} columns.")
        column_indices = [index for index in range(width) if header[index] or has_values[index]]
        return cls(
            path,
            preview.delimiter,
            [header[index] for index in column_indices],
            [columns[index] for index in column_indices],
            column_indices,
            width,
            preview.header_index + 1,
            width + fmean(len("".join(row)) for row in rows),
        )

    def iter_blocks(self) -> Iterator[list[pa.Array]]:
        """Yield the string columns of each block of rows, in the order of `header`."""
        names = list(map(str, range(self._column_count)))
        parse_options = pa.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        convert_options = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[index] for index in self._column_indices],
        )
        block_characters = max(
            _MIN_BLOCK_CHARACTERS,
            min(_CHARACTERS_PER_COLUMN * self._column_count, _MAX_BLOCK_CHARACTERS),
        )
        lines_per_block = int(block_characters / self._mean_row_length) + 1
        blank_characters = f'{self.delimiter}" \t\n'
        with translate_read_errors(self.path), open_text_lines(self.path) as lines:
            list(islice(split_rows(lines, self.delimiter), self._skipped_row_count))
            for batch in batched(lines, lines_per_block, strict=False):
                data = "".join([line for line in batch if line.strip(blank_characters)]).encode()
                if data:
                    read_options = pa.csv.ReadOptions(column_names=names, block_size=len(data) + 1)
                    block = pa.csv.read_csv(
                        pa.py_buffer(data), read_options, parse_options, convert_options
                    )
                    yield [column.combine_chunks() for column in block.columns]

    def read_frame(self) -> pd.DataFrame:
        """The whole table, as strings."""
        frames = [
            pd.DataFrame(dict(enumerate(map(trim_cells, block)))) for block in self.iter_blocks()
        ]
        return pd.concat(frames, ignore_index=True).set_axis(self.header, axis=1)


def trim_cells(cells: pa.Array) -> pd.Series:
    """`cells` without surrounding quotes and whitespace."""
    return pc.utf8_trim(cells, ' "\t\xa0').to_pandas()
