"""Serialization of values to and from R, as numbers, names and integer codes.

R/encoding.R is the R side.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def decode_matrix(encoded: Mapping[str, Any]) -> Any:
    """Spots by genes, sharing R's memory."""
    if "dense" in encoded:
        return encoded["dense"].T
    return sparse.csr_array(
        (encoded["data"], encoded["indices"], encoded["indptr"]), encoded["shape"]
    )


def decode_table(encoded: Mapping[str, Any]) -> pd.DataFrame:
    # Rows without names are numbered as R prints them.
    names = pd.Index(encoded["index"], dtype=object) if encoded["index"] else None
    index = pd.RangeIndex(1, encoded["n"] + 1) if names is None else names
    frame = pd.DataFrame(dict(enumerate(map(_decode_column, encoded["columns"]))), index=index)
    frame.columns = pd.Index(encoded["names"], dtype=object)
    return frame


def _decode_column(encoded: Mapping[str, Any]) -> Any:
    if "values" in encoded:
        return np.array(encoded["values"])
    levels = pd.Index(encoded["levels"] or [], dtype=object)
    column = pd.Categorical.from_codes(encoded["codes"], levels)
    return column.reorder_categories(levels.sort_values()) if encoded["sort"] else column


def decode_value(encoded: Mapping[str, Any]) -> Any:
    """A record, table or vector from R's `.encodeValue`."""
    value = encoded["value"]
    match encoded["kind"]:
        case "list":
            return dict(zip(encoded["names"], map(decode_value, value), strict=True))
        case "table":
            table = decode_table(value).astype(
                dict.fromkeys(encoded["text_columns"], "str")
                | dict.fromkeys(encoded["logical_columns"], bool)
            )
            table.attrs = decode_value(encoded["attrs"])
            return table if value["index"] else table.reset_index(drop=True)
        case "vector":
            return np.asarray(_decode_column(value)).tolist()
    return value


def decode_embedding(values: np.ndarray, columns: Any) -> np.ndarray | pd.DataFrame:
    """A data frame if the matrix has the column names `columns`. The values are not copied."""
    return pd.DataFrame(values, columns=columns, copy=False) if columns else values


def encode_embedding(values: np.ndarray | pd.DataFrame) -> Any:
    """A data frame becomes a matrix with column names, as reducedDims usually holds."""
    if not isinstance(values, pd.DataFrame):
        return values
    return {".type": "matrix", "values": values.to_numpy(np.float64), "columns": values.columns}


def encode_value(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(name): encode_value(item) for name, item in value.items()}
    if isinstance(value, pd.DataFrame):
        has_row_names = not isinstance(value.index, pd.RangeIndex)
        encoded = {"columns": dict(value.items()), "index": value.index if has_row_names else None}
        return {".type": "table"} | encode_value(encoded | {"attrs": value.attrs})
    if sparse.issparse(value):
        rows = value.tocsr()
        slots = {
            "data": rows.data.astype(np.float64),
            "indices": rows.indices,
            "indptr": rows.indptr,
        }
        return {".type": "sparse"} | encode_value(slots | {"shape": rows.shape})
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        categorical = pd.Categorical(value)
        codes = np.where(categorical.codes < 0, np.nan, categorical.codes + 1.0)
        return {
            ".type": "factor",
            "codes": codes,
            "levels": encode_value(categorical.categories.astype(str)),
        }
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray | pd.Series | pd.Index | list | tuple):
        return value
    # NumPy would pad every string to the length of the longest.
    is_text = isinstance(value, list) and any(isinstance(item, str) for item in value)
    values = np.asarray(value, object if is_text else None)
    if values.dtype.kind in "iu":
        return values.astype(np.int32, copy=False)
    if values.dtype.kind in "fb":
        return values
    return {".type": "text", "values": [str(item) for item in values]}
