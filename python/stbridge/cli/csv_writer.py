"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

_FORMULA_PATTERN = r"^\s*[=+@-]|^[\t\r]"
_NEGATIVE_NUMBER_PATTERN = r"^-\d+(\.\d+)?$"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table`, prefixing an apostrophe to text that a spreadsheet would evaluate."""
    csv.write_csv(_escape_table(table), str(path))


def write_minimal_csv(table: pd.DataFrame, path: Path) -> None:
    """Like `write_csv`, but quote only the cells that need it, as the vendors' own files do."""
    escaped = _escape_table(table)
    columns = {index: column.to_pandas() for index, column in enumerate(escaped.columns)}
    pd.DataFrame(columns).to_csv(path, header=escaped.column_names, index=False)


def _escape_table(table: pd.DataFrame) -> pa.Table:
    header = _escape_formulas(pd.Series(table.columns.astype(str))).to_pylist()
    return pa.table([_escape_formulas(values) for _, values in table.items()], header)


def _escape_formulas(values: pd.Series) -> pa.Array:
    column = pa.array(values)
    if pd.api.types.is_numeric_dtype(values):
        return column
    text = column.cast(pa.string())
    is_formula = compute.and_not(
        compute.match_substring_regex(text, _FORMULA_PATTERN),
        compute.match_substring_regex(text, _NEGATIVE_NUMBER_PATTERN),
    )
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", text, ""), text)
