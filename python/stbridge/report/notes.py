"""Notes that are both logged and listed in the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.validation import InputError


def add_note(notes: list[str], note: str) -> None:
    notes.append(note)
    logging.getLogger("stbridge").warning("%s", note)


@contextmanager
def capture_notes(notes: list[str]) -> Iterator[None]:
    """Also append to `notes` the messages that the analyses in the block log."""

    def append_message(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            notes.append(record.getMessage())
        return True

    logger = logging.getLogger("stbridge")
    logger.addFilter(append_message)
    try:
        yield
    finally:
        logger.removeFilter(append_message)


@contextmanager
def skip_on_input_error(skip_message: str, notes: list[str]) -> Iterator[None]:
    """Run an optional step. If it raises `InputError`, log it and append it to `notes`."""
    try:
        yield
    except InputError as error:
        add_note(notes, f"{skip_message} {error}")
