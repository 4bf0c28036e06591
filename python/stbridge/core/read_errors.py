"""Converts the exceptions of file parsers into an `InputError` that names the file."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .validation import InputError, collapse_whitespace

_CONTEXT_BYTES = 12
# HDF5, Arrow, Pillow and the codecs report corruption only in the text of a generic exception.
_CORRUPTION_MESSAGE = re.compile(
    r"\b(truncated|corrupt(ed)?|checksums?|crc|premature|decompression|wrong b-tree signature"
    r"|bad (object header|symbol table|\w+ heap)|filter returned failure)\b",
    re.IGNORECASE,
)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise any exception from parsing `path` as a one-line `InputError`.

    The file is called damaged only if the parser says so: an intact one may have another layout.
    """
    try:
        yield
    except InputError, MemoryError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(format_decode_error(path, error)) from None
    except Exception as error:  # parsers raise arbitrary exception types for corrupt files
        cause = collapse_whitespace(error) or type(error).__name__
        is_corrupt = isinstance(error, EOFError | zlib.error) or _CORRUPTION_MESSAGE.search(
            cause.replace(str(path), "")
        )
        diagnosis = "; it is truncated or damaged" if is_corrupt else ""
        raise InputError(f"Cannot read {path}{diagnosis}: {cause}") from error


def format_decode_error(path: Path, error: UnicodeDecodeError, file_kind: str = "file") -> str:
    """The message for undecodable bytes, with the bytes around them so that they can be found."""
    context = error.object[max(error.start - _CONTEXT_BYTES, 0) : error.end + _CONTEXT_BYTES]
    return (
        f"{path} is not {error.encoding.upper()} text (byte {error.object[error.start]:#04x} in "
        f"{bytes(context)!r}: {error.reason}): save the {file_kind} in UTF-8."
    )
