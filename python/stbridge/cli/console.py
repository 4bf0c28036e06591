"""Messages, warnings and progress on stderr."""

import io
import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def print_stderr(message: str) -> None:
    """Print `message` as one line, replacing line breaks and control characters with spaces."""
    print("".join(char if char.isprintable() else " " for char in message), file=sys.stderr)


@contextmanager
def buffer_warnings() -> Iterator[None]:
    """Print each distinct warning once the block succeeds, so that an error stays one line."""
    buffer = io.StringIO()
    logger, handler = logging.getLogger("stbridge"), logging.StreamHandler(buffer)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(message, file=buffer)
            yield
    finally:
        logger.removeHandler(handler)
    for line in dict.fromkeys(buffer.getvalue().splitlines()):
        print_stderr(f"Note: {line}")


@contextmanager
def show_progress(name: str) -> Iterator[None]:
    """If stderr is a terminal, show `name` while the block runs, and then the elapsed time."""
    if not sys.stderr.isatty():
        yield
        return
    start = time.perf_counter()
    print(f"{name}...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(" " * (len(name) + 3), end="\r", file=sys.stderr, flush=True)
    print_stderr(f"{name:<28}{time.perf_counter() - start:6.1f} s")
