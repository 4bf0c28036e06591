"""R's entry point to the readers."""

import inspect
import logging
from typing import Any

from ..analyses.conversion import encode_components
from ..core.validation import InputError, format_names
from ..io.reader import read
from ..r_runtime.value_encoding import Encoded


def read_for_r(path: Any, **options: Any) -> Encoded:
    """The argument of R's `.createSpe`. Everything that is logged becomes a message in R."""
    if options.get("backed"):
        raise InputError("backed is not available in R: readSpatial() loads the counts.")
    if unknown := options.keys() - inspect.signature(read).parameters.keys():
        raise InputError(f"readSpatial() has no option {format_names(sorted(unknown))}.")
    logger = logging.getLogger("stbridge")
    logger.addFilter(_mark_as_note)
    try:
        notes: list[str] = []
        # The user's names replace a sample_id that the files have.
        sample_key = "sample" if isinstance(path, dict) else None
        components = encode_components(read(path, **options), notes, sample_key)
        for note in notes:
            logger.warning("%s", note)
    finally:
        logger.removeFilter(_mark_as_note)
    return components


def _mark_as_note(record: logging.LogRecord) -> bool:
    record.is_note = True
    return True
