"""Checksums that detect edits to a table in `obsm`, for any subset and order of its rows."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .data_checksum import hash_rows


def compute_table_checksums(table: pd.DataFrame) -> dict[str, Any]:
    return {"columns": _hash_column_names(table), "rows": np.unique(_compute_row_checksums(table))}


def is_table_edited(table: object, checksums: Sequence[Mapping[str, Any]]) -> bool:
    """Whether `table` has column names or a row that no entry of `checksums` describes."""
    if not isinstance(table, pd.DataFrame):
        return True
    column_hash = _hash_column_names(table)
    rows = [np.ravel(entry["rows"]) for entry in checksums if entry["columns"] == column_hash]
    if not rows or not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        return True
    return not np.isin(_compute_row_checksums(table), np.concatenate(rows)).all()


def _hash_column_names(table: pd.DataFrame) -> str:
    return f"{zlib.crc32(json.dumps(list(map(str, table.columns))).encode()):08x}"


def _compute_row_checksums(table: pd.DataFrame) -> np.ndarray:
    """31-bit hashes, which fit R's integers, of the values in single precision."""
    return (hash_rows([column for _, column in table.items()]) >> 33).astype(np.int32)
