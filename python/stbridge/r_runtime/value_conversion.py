"""Transfers matrices, columns, tables and lists through rpy2.

anndata2ri converts the sparse matrices. Columns are converted here, because it corrupts missing
values. `path` identifies a value in `notes`, which lists the values that are changed or omitted.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.validation import InputError, format_install_hint
from .session import get_robjects
from .value_encoding import R_NA_INTEGER, UnsupportedValueError

_CATEGORY_TYPE = "category_type"  # the attribute that R's `.createFactor` sets


def get_sparse_converter() -> Any:
    get_robjects()
    try:
        from anndata2ri import scipy2ri
    except ImportError:
        raise InputError(f"Conversion needs anndata2ri: {format_install_hint('r')}") from None
    return scipy2ri.converter


def transfer_to_r(value: Any) -> Any:
    """Copy a value from `value_encoding`, or one of its entries, into R."""
    r = get_robjects()
    if value is None:
        return r.NULL
    if isinstance(value, dict):
        r_list = r.rinterface.ListSexpVector(list(map(transfer_to_r, value.values())))
        r_list.names = r.StrVector(list(value))
        return r_list
    if sparse.issparse(value):
        return get_sparse_converter().py2rpy(value.T)
    if isinstance(value, np.ndarray):
        vector_class = r.IntVector if value.dtype == np.int32 else r.FloatVector
        return vector_class(np.ascontiguousarray(value))
    if isinstance(value, bool):
        return r.BoolVector([value])
    return r.StrVector([value] if isinstance(value, str) else value)


def from_r(value: Any, path: str, notes: list[str]) -> Any:
    """`value` has been through R's `.asBasicValue`. Nothing returned shares R's memory."""
    classes = set(value.rclass)
    if "NULL" in classes:
        return None
    if "stbridge_unsupported" in classes:
        raise UnsupportedValueError(value[0])
    if classes & {"dgCMatrix", "lgCMatrix"}:
        return get_sparse_converter().rpy2py(value).copy()
    if "stbridge_table" in classes:
        return table_from_r(value, path, notes)
    if "list" in classes:
        return list_from_r(value, path, notes)
    column = _column_from_r(value, path, notes)
    if "array" in classes:
        if not isinstance(column, np.ndarray):
            kind = object if column.dtype == "string" else float
            column = column.to_numpy(kind, na_value=np.nan)
        return column.reshape(tuple(value.do_slot("dim")), order="F")
    if len(column) != 1 or "factor" in classes:
        return column
    return None if column[0] is pd.NA else column.tolist()[0]


def list_from_r(values: Any, path: str, notes: list[str], convert: Any = from_r) -> dict[str, Any]:
    converted = {}
    for name, value in get_list_entries(values).items():
        item_path = f"{path}${name}"
        try:
            converted[name] = convert(value, item_path, notes)
        except UnsupportedValueError as error:
            notes.append(f"{item_path} ({error}) was left out.")
    return converted


def get_list_entries(values: Any) -> dict[str, Any]:
    return dict(zip(values.names, values, strict=True)) if len(values) else {}


def table_from_r(table: Any, path: str, notes: list[str]) -> pd.DataFrame:
    components = get_list_entries(table)
    index = (
        pd.Index(list(components["index"]))
        if len(components["index"])
        else pd.RangeIndex(components["n"][0])
    )
    return pd.DataFrame(
        list_from_r(components["columns"], path, notes, _table_column_from_r), index=index
    )


def _table_column_from_r(value: Any, path: str, notes: list[str]) -> Any:
    classes = list(value.rclass)
    if classes[0] == "stbridge_unsupported":
        raise UnsupportedValueError(value[0])
    if not set(classes) <= {"logical", "integer", "numeric", "character", "factor", "ordered"}:
        raise UnsupportedValueError("nested values")
    return _column_from_r(value, path, notes)


def _column_from_r(value: Any, path: str, notes: list[str]) -> Any:
    r = get_robjects()
    kind = r.baseenv["typeof"](value)[0]
    if "original_class" in value.list_attrs():
        notes.append(f"{path} ({value.do_slot('original_class')[0]}) became text.")
    if kind == "character":
        text = [None if item is r.NA_Character else item for item in value]
        return pd.array(text, "string") if None in text else np.array(text, object)
    buffer = value.memoryview() if len(value) else ()  # rpy2 cannot view an empty vector
    numbers = np.array(buffer, float if kind == "double" else np.int32).ravel("F")
    if kind == "double":
        numbers[np.isnan(numbers)] = np.nan  # R's NA is a NaN that makes NumPy warn
        return numbers
    is_missing = numbers == R_NA_INTEGER
    if "factor" in value.rclass:
        codes = np.where(is_missing, 0, numbers) - 1
        return pd.Categorical.from_codes(codes, _parse_categories(value), "ordered" in value.rclass)
    if kind == "logical":
        return (
            pd.arrays.BooleanArray(numbers == 1, is_missing) if is_missing.any() else numbers != 0
        )
    return pd.arrays.IntegerArray(numbers, is_missing) if is_missing.any() else numbers


def _parse_categories(factor: Any) -> pd.Index:
    levels = pd.Index(list(factor.do_slot("levels")))
    if _CATEGORY_TYPE not in factor.list_attrs():
        return levels
    parsers = {
        "integer": int,
        "floating": float,
        "boolean": {"True": True, "False": False}.__getitem__,
    }
    try:
        return levels.map(parsers[factor.do_slot(_CATEGORY_TYPE)[0]])
    except KeyError, ValueError:  # the levels were renamed in R
        return levels
