"""Converts names and values to those that HDF5 can store and that R's readers of .h5ad accept."""

import datetime
import io
from collections.abc import Collection, Iterable, Mapping, Set
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from pandas.api.types import infer_dtype, is_scalar
from scipy import sparse

from .backed import BACKED_TYPES

_MAX_DEPTH = 50
_MAX_LISTED_CHANGES = 10
_DROPPED = object()
_NUMERIC_KINDS = "biufc"
_TEXT_SCALAR_TYPES = (
    str, bytes, Number, PurePath, Enum, datetime.date, datetime.time, datetime.timedelta,
    np.datetime64, pd.Interval, pd.Period,
)  # fmt: skip


class StorableConverter:
    """Converts values without modifying them, and records each change under the value's path."""

    def __init__(self) -> None:
        self.new_names: dict[str, dict[Any, str]] = {}
        """For the path of each mapping or data frame, the new names by old name."""
        self._changes: dict[str, list[str]] = {}
        self._ancestor_ids: list[int] = []

    def format_notes(self) -> list[str]:
        notes = []
        for action, paths in self._changes.items():
            listed = ", ".join(paths[:_MAX_LISTED_CHANGES])
            if len(paths) > _MAX_LISTED_CHANGES:
                listed += f" and {len(paths) - _MAX_LISTED_CHANGES:,} more"
            notes.append(f"The .h5ad file has {action} ({len(paths):,}): {listed}.")
        return notes

    def convert_value(self, value: Any, path: str) -> Any:
        if id(value) in self._ancestor_ids or len(self._ancestor_ids) > _MAX_DEPTH:
            return self._drop_value(value, path)
        self._ancestor_ids.append(id(value))
        try:
            return self._convert_by_type(value, path)
        finally:
            self._ancestor_ids.pop()

    def _convert_by_type(self, value: Any, path: str) -> Any:
        if isinstance(value, Mapping):
            names = self._convert_names(list(value), path)
            items = (
                (name, self.convert_value(item, f"{path}[{key!r}]"))
                for name, (key, item) in zip(names, value.items(), strict=True)
            )
            return {name: item for name, item in items if item is not _DROPPED}
        if isinstance(value, pd.Series):
            value = value.to_frame("value" if value.name is None else value.name)
        if isinstance(value, pd.DataFrame):
            return self._convert_frame(value, path)
        if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            return self._convert_column(
                pd.Series(value.to_flat_index() if isinstance(value, pd.Index) else value), path
            )
        if sparse.issparse(value):
            return value if value.format in ("csr", "csc") else value.tocsr()
        if isinstance(value, list | tuple | range | Set):
            return self._convert_sequence(
                sorted(value, key=str) if isinstance(value, Set) else list(value), path
            )
        if isinstance(value, np.ndarray):
            return self._convert_array(value, path)
        if _is_missing(value) and not isinstance(value, float | np.floating):
            return None
        kind = getattr(getattr(value, "dtype", None), "kind", "O")
        if kind in _NUMERIC_KINDS and (isinstance(value, np.generic) or _is_lazy_matrix(value)):
            return value  # a NumPy scalar, or a matrix that is not in memory
        if isinstance(value, str | bytes) or (
            isinstance(value, _TEXT_SCALAR_TYPES) and not _can_write(value)
        ):
            return self._convert_to_text([value], path)[0]
        return value if _can_write(value) else self._drop_value(value, path)

    def _convert_names(
        self, names: list[Any], path: str, reserved_names: Collection[str] = ()
    ) -> list[str]:
        """Unique, valid HDF5 link names. A name that is already valid keeps its first use."""
        candidates = [_format_text(name).replace("/", "_") for name in names]
        candidates = ["unnamed" if name in ("", ".", "..") else name for name in candidates]
        is_valid = [
            isinstance(name, str) and name == candidate
            for name, candidate in zip(names, candidates, strict=True)
        ]
        used_names = set(reserved_names)
        last_suffixes: dict[str, int] = {}
        for index in sorted(range(len(names)), key=lambda index: not is_valid[index]):
            name = stem = candidates[index]
            while name in used_names or (name != stem and name in names):
                last_suffixes[stem] = last_suffixes.get(stem, 0) + 1
                name = f"{stem}_{last_suffixes[stem]}"
            used_names.add(name)
            candidates[index] = name
            if not is_valid[index] or name != stem:
                self.new_names.setdefault(path, {})[names[index]] = name
                self._record_change("new names", f"{path}[{names[index]!r}] as {name!r}")
        return candidates

    def _convert_frame(self, frame: pd.DataFrame, path: str) -> pd.DataFrame:
        names = self._convert_names(list(frame.columns), path, ["_index"])
        columns = {
            name: self._convert_column(column, f"{path}[{key!r}]")
            for name, (key, column) in zip(names, frame.items(), strict=True)
        }
        index = frame.index
        if not (isinstance(index.dtype, np.dtype) and index.dtype.kind in _NUMERIC_KINDS):
            index = pd.Index(self._convert_to_text(index, f"{path}.index"), dtype=object)
        index_name = frame.index.name
        # anndata stores the index beside the columns, so only an equal column can share its name.
        is_column_copy = index_name in columns and list(columns[index_name]) == list(index)
        if index_name not in (None, "_index") and not is_column_copy:
            (index_name,) = self._convert_names([index_name], f"{path}.index.name", names)
        series = {name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}
        return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index.rename(index_name))

    def _convert_column(self, column: pd.Series, path: str) -> Any:
        """A NumPy array, a categorical, or a nullable integer or boolean array."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = column.cat.categories
            if isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "biuf":
                return column.array
            codes, labels = pd.factorize(self._convert_to_text(categories, path))
            return pd.Categorical.from_codes(
                np.append(codes, -1)[column.cat.codes], labels, column.cat.ordered
            )
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in _NUMERIC_KINDS:
            return column.to_numpy()
        if isinstance(column.array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
            return column.array
        values, is_missing = column.to_numpy(object), column.isna().to_numpy()
        numbers = _convert_to_numbers(values[~is_missing])
        if numbers is None:
            texts = np.full(len(values), None, object)
            texts[~is_missing] = self._convert_to_text(values[~is_missing], path)
            return pd.Categorical(texts) if is_missing.any() else texts
        filled = np.zeros(len(values), numbers.dtype)
        filled[~is_missing] = numbers
        if numbers.dtype.kind == "f" or not is_missing.any():
            return np.where(is_missing, np.nan, filled) if is_missing.any() else filled
        array_type = pd.arrays.BooleanArray if numbers.dtype.kind == "b" else pd.arrays.IntegerArray
        return array_type(filled, is_missing)

    def _convert_sequence(self, items: list[Any], path: str) -> Any:
        try:
            values = np.array(items, object)
        except ValueError:  # arrays of different shapes
            return self._convert_to_mapping(items, path)
        return self._convert_array(values, path) if values.size else np.array(items)

    def _convert_array(self, array: np.ndarray, path: str) -> Any:
        if array.dtype.kind in _NUMERIC_KINDS:
            if np.ma.is_masked(array):
                return np.ma.filled(array.astype(float), np.nan)
            return np.asarray(array)  # anndata has no writer for most subclasses
        if not array.ndim:
            return self.convert_value(array.item(), path)
        if array.dtype.names:
            fields = {name: array[name] for name in array.dtype.names}
            return array if _can_write(array) else self.convert_value(fields, path)
        values = np.asarray(
            array.astype(str) if array.dtype.kind in "mM" else array, object
        ).ravel()
        is_aligned = path.startswith(("obsm", "varm", "obsp", "varp", "layers", "raw"))
        if not is_aligned and not all(item is None or is_scalar(item) for item in values):
            return self._convert_to_mapping(list(array), path)
        is_missing = pd.isna(values)
        numbers = _convert_to_numbers(values[~is_missing])
        if numbers is None:
            return self._convert_to_text(values, path).reshape(array.shape)
        if is_missing.any():
            numbers = np.where(is_missing, np.nan, values).astype(float)
        return numbers.reshape(array.shape)

    def _convert_to_mapping(self, items: list[Any], path: str) -> dict[str, Any]:
        self._record_change("lists stored as mappings by position", path)
        return self.convert_value({str(index): item for index, item in enumerate(items)}, path)

    def _convert_to_text(self, values: Iterable[Any], path: str) -> np.ndarray:
        values = values.tolist() if isinstance(values, pd.Index) else list(values)
        if set(map(type, values)) == {str} and _format_text(joined := "".join(values)) == joined:
            return np.array(values, object)
        texts = ["" if _is_missing(value) else _format_text(value) for value in values]
        pairs = zip(values, texts, strict=True)
        changed = [value for value, text in pairs if not isinstance(value, str) or value != text]
        if any(map(_is_missing, changed)):
            self._record_change("missing text stored as ''", path)
        if not all(map(_is_missing, changed)):
            self._record_change("values converted to plain text", path)
        return np.array(texts, object)

    def _drop_value(self, value: Any, path: str) -> object:
        self._record_change("omitted values", f"{path} of type {type(value).__name__}")
        return _DROPPED

    def _record_change(self, action: str, path: str) -> None:
        self._changes.setdefault(action, []).append(_format_text(path))


def _is_lazy_matrix(value: Any) -> bool:
    return isinstance(value, BACKED_TYPES) or hasattr(value, "dask")


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and is_scalar(value) and bool(pd.isna(value))


def _format_text(value: Any) -> str:
    """`value` as valid UTF-8 without NUL. Other bytes become backslash escapes."""
    text = value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def _convert_to_numbers(values: np.ndarray) -> np.ndarray | None:
    """The object array `values` with a numeric dtype, or `None` if none represents them."""
    if infer_dtype(values) not in ("boolean", "integer", "floating", "mixed-integer-float"):
        return None
    numbers = np.array(values.tolist())
    return numbers if numbers.dtype.kind in _NUMERIC_KINDS else None


def _can_write(value: Any) -> bool:
    if type(value) in (bool, float) or (type(value) is int and value.bit_length() < 64):
        return True
    with (
        h5py.File(io.BytesIO(), "w") as file,
        anndata.settings.override(allow_write_nullable_strings=False),
    ):
        try:
            write_elem(file, "value", value)
        except Exception:  # anndata and h5py raise several types for an unsupported value
            return False
    return True
