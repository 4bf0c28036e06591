"""Encodes matrices, columns, tables and lists for R's `.decodeComponent`, without calling R.

An encoded value is a dictionary with a `kind`, whose other entries are scalars, dictionaries, lists
of strings, int32 or float64 vectors, and CSR matrices, which arrive in R transposed. Both rpy2 and
reticulate can transfer those. `path` identifies a value in `notes`, which lists the values that
are changed or omitted.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

R_NA_INTEGER = np.iinfo(np.int32).min

type Encoded = dict[str, Any]


class UnsupportedValueError(Exception):
    """The other language has no type for this value. The message is the name of its type."""


def encode_value(value: Any, path: str, notes: list[str]) -> Encoded:
    if value is None:
        return {"kind": "null"}
    if sparse.issparse(value):
        rows = sparse.csr_matrix(value.T, dtype=float, copy=True)
        rows.sum_duplicates()
        return {"kind": "sparse", "values": rows, "is_logical": bool(value.dtype == bool)}
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = pd.DataFrame(value.ravel())
    if isinstance(value, pd.DataFrame):
        return {"kind": "table", "values": encode_table(value, path, notes)}
    if isinstance(value, Mapping):
        return encode_list(value.items(), path, notes)
    if isinstance(value, list | tuple) and not all(map(pd.api.types.is_scalar, value)):
        return encode_list(enumerate(value, 1), path, notes)
    if isinstance(value, np.ndarray) and value.ndim != 1:
        vector = _encode_column(np.asarray(value).ravel("F"), path, notes)
        return vector | {"dim": np.array(value.shape, np.int32)} if value.ndim else vector
    if pd.api.types.is_scalar(value):
        value = [value]
    if isinstance(
        value, list | tuple | np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    ):
        return _encode_column(value, path, notes)
    raise UnsupportedValueError(type(value).__name__)


def encode_list(items: Iterable[tuple[Any, Any]], path: str, notes: list[str]) -> Encoded:
    encoded = []
    for name, value in items:
        item_path = f"{path}[{name!r}]"
        try:
            encoded.append((str(name), encode_value(value, item_path, notes)))
        except UnsupportedValueError as error:
            notes.append(f"{item_path} ({error}) was left out.")
    return create_named_list(encoded)


def create_named_list(items: Iterable[tuple[str, Encoded]]) -> Encoded:
    """The names are stored apart from the values, since R allows repeated names."""
    items = list(items)
    return {
        "kind": "list",
        "names": [name for name, _ in items],
        "values": {str(index): value for index, (_, value) in enumerate(items)},
    }


def encode_table(
    table: pd.DataFrame, path: str, notes: list[str], has_row_names: bool = True
) -> Encoded:
    """The list that R's `.createDataFrame` takes."""
    has_row_names = has_row_names and not table.index.equals(pd.RangeIndex(len(table)))
    components = {
        "columns": encode_list(table.items(), path, notes),
        "index": _encode_text(pd.Series(table.index.to_flat_index() if has_row_names else [])),
        "n": encode_value(len(table), path, notes),
    }
    return create_named_list(components.items())


def _encode_column(values: Any, path: str, notes: list[str]) -> Encoded:
    column = pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _encode_factor(column.array)
    kind = pd.api.types.infer_dtype(column.dropna() if column.dtype == object else column)
    if kind == "empty" and pd.api.types.infer_dtype(column, skipna=False) == "floating":
        kind = "floating"  # only NaN, such as the scale factor of an image that has none
    if kind == "boolean":
        return {"kind": "logical", "values": column.to_numpy(np.int32, na_value=R_NA_INTEGER)}
    if kind == "integer":
        non_null = column.dropna()
        max_magnitude = max(-int(non_null.min()), int(non_null.max())) if len(non_null) else 0
        if max_magnitude < 2**31:
            integers = column.astype("Int32").to_numpy(np.int32, na_value=R_NA_INTEGER)
            return {"kind": "integer", "values": integers}
        if max_magnitude > 2**53:
            notes.append(f"{path} became text, as R cannot hold such large integers exactly.")
            return _encode_text(column)
    if kind in ("integer", "floating", "mixed-integer-float"):
        return {"kind": "double", "values": column.to_numpy(float, na_value=np.nan)}
    if kind not in ("string", "empty"):
        if not all(map(pd.api.types.is_scalar, column)):
            raise UnsupportedValueError("nested values")
        notes.append(f"{path} ({kind}) became text.")
    return _encode_text(column)


def _encode_text(column: pd.Series) -> Encoded:
    return {
        "kind": "character",
        "values": [str(item) for item in column],
        "missing": np.flatnonzero(column.isna()) + 1.0,
    }


def _encode_factor(categorical: Any) -> Encoded:
    category_type = categorical.categories.inferred_type
    codes = categorical.codes.astype(np.int32)
    return {
        "kind": "factor",
        "values": np.where(codes < 0, np.int32(R_NA_INTEGER), codes + 1),
        "levels": [str(level) for level in categorical.categories],
        "ordered": bool(categorical.ordered),
        # R's levels are always text.
        "category_type": category_type
        if category_type in ("integer", "floating", "boolean")
        else None,
    }
