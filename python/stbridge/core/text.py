"""Decodes text files into lines, and splits lines into cells."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import webencodings

from .read_errors import format_decode_error
from .validation import InputError

_CHUNK_BYTES = 2**16


@contextmanager
def open_text_lines(path: Path, file_kind: str = "file") -> Iterator[Iterator[str]]:
    """Yield an iterator over the lines of `path`, which is decompressed if it ends in `.gz`.

    The encoding is UTF-8 unless a byte-order mark declares UTF-16. Undecodable bytes raise an
    `InputError`, whose message refers to the file as a `file_kind`.
    """
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rb") as stream:
        byte_chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
        try:
            text_chunks, _ = webencodings.iter_decode(byte_chunks, "utf-8", errors="strict")
            yield chain.from_iterable(_split_lines(text_chunks))
        except UnicodeDecodeError as error:
            raise InputError(format_decode_error(path, error, file_kind)) from None


def _split_lines(text_chunks: Iterable[str]) -> Iterator[list[str]]:
    """The lines that each chunk completes, with universal newlines as in `open`."""
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    partial_line: list[str] = []
    for chunk in text_chunks:
        *lines, remainder = newline_decoder.decode(chunk).split("\n")
        if lines:
            lines[0] = "".join([*partial_line, lines[0]])
            partial_line.clear()
            yield [line + "\n" for line in lines]
        partial_line.append(remainder)
    if last_line := "".join(partial_line) + newline_decoder.decode("", final=True):
        yield [last_line]


def split_rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    """The cells of each row, without quotes or surrounding whitespace."""
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield [cell.strip() for cell in row]


def normalize_column_name(name: str) -> str:
    """`name` in snake case. A period counts as a space, which R's read.csv replaces by one."""
    return "_".join(name.lower().replace(".", " ").split())
