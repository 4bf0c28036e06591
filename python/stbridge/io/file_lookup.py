"""Finds the files of an input by name, opens them, and finds their required columns."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd

from ..core.read_errors import translate_read_errors
from ..core.table_reader import TextTable
from ..core.validation import InputError, format_names

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


def is_text_table(path: Path) -> bool:
    return path.name.lower().endswith(_TABLE_SUFFIXES) and path.is_file()


def is_parquet(path: Path) -> bool:
    return path.name.endswith((".parquet", ".parquet.gz"))


def find_files(directory: Path, *suffixes: str) -> list[Path]:
    """The non-hidden paths that end in the first of `suffixes` that has a match.

    Any prefix is allowed, because downloaded files start with the sample name.
    """
    for suffix in suffixes:
        paths = sorted(directory.glob(f"*{suffix}"))
        if matches := [path for path in paths if not path.name.startswith(".")]:
            return matches
    return []


def find_unique_file(directory: Path, *suffixes: str) -> Path:
    matches = find_files(directory, *suffixes)
    if not matches:
        raise InputError(f"{directory} has no {' or '.join(suffixes)}.")
    if len(matches) > 1:
        names = format_names(path.name for path in matches)
        raise InputError(f"{directory} has {names}; move each to a separate directory.")
    return matches[0]


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for random access. A `.gz` file is decompressed into a temporary file."""
    if path.suffix != ".gz":
        with path.open("rb") as stream:
            yield stream
        return
    with gzip.open(path) as compressed_stream, tempfile.TemporaryFile() as temporary_stream:
        shutil.copyfileobj(compressed_stream, temporary_stream)
        temporary_stream.seek(0)
        yield temporary_stream


def read_parquet(path: Path) -> pd.DataFrame:
    with translate_read_errors(path), open_decompressed(path) as stream:
        return pd.read_parquet(stream)


def open_table(path: Path, required_columns: Sequence[str]) -> TextTable:
    table = TextTable.from_header(
        path, lambda row: all(row.count(name) == 1 for name in required_columns)
    )
    if table is None:
        raise InputError(
            f"{path} needs exactly one column each for {format_names(required_columns)}."
        )
    return table
