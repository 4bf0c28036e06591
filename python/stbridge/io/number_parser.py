"""Parses the cells of a text table as numbers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..core.validation import InputError

MISSING_VALUES = ("", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None")
_THOUSANDS_PATTERN = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def parse_numbers(
    cells: pa.Array | Sequence[str],
    path: Path,
    delimiter: str,
    describe_cell: Callable[[int], str],
) -> np.ndarray:
    """Parse `cells` as finite floats, with decimal commas unless `delimiter` is a comma.

    The error for an invalid or ambiguous cell locates it with `describe_cell(index)`.
    """
    text = normalized = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    if delimiter != ",":
        point_count, comma_count = (
            pc.sum(pc.match_substring(text, mark), min_count=0).as_py() for mark in ".,"
        )
        # If every number has the mark, its meaning changes only the unit.
        if 0 < point_count + comma_count < len(text):
            ambiguous = np.flatnonzero(pc.match_substring_regex(text, _THOUSANDS_PATTERN)).tolist()
            if len(ambiguous) == point_count + comma_count:
                raise InputError(
                    f"In {path}, the mark in {text[ambiguous[0]].as_py()!r} "
                    f"({describe_cell(ambiguous[0])}) may stand for decimals or thousands: save "
                    "it without thousands separators, as comma-separated values."
                )
        if comma_count and not point_count:
            normalized = pc.replace_substring(text, ",", ".")
    try:
        values = normalized.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        values = pd.to_numeric(normalized.to_pandas(), errors="coerce").to_numpy(float)
    if len(invalid_indices := np.flatnonzero(~np.isfinite(values))):
        index = int(invalid_indices[0])
        raise InputError(
            f"{path} has {text[index].as_py()!r} for {describe_cell(index)}, "
            "which is not a plain number."
        )
    return values
