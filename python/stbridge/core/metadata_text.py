"""Metadata that is stored as text: its category order, and whether it is a quantity.

A quantity is an ordered categorical of numbers as strings, which keeps the verbatim text and is
preserved by an .h5ad file.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from .sample_overlap import is_section_name

# Leading zeros mark an identifier, and a comma before three digits is ambiguous.
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][+-]?\d+)?")
_MISSING_VALUES = frozenset({"na", "n/a", "#n/a", "nan"})
_IDENTIFIER_NAME = re.compile(
    r"(^|[^a-z])(id|code|number|no|site|center|centre|run|lane|plate|chip|cage|litter|cohort|group"
    r"|batch|participant|individual)$",
    re.IGNORECASE,
)


def sort_naturally(values: Iterable[str]) -> list[str]:
    """`values` in anndata's category order, in which "day2" precedes "day10"."""

    def get_sort_key(value: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", value)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], value

    return sorted(values, key=get_sort_key)


def create_categorical(name: str, values: pd.Series) -> pd.Categorical:
    """The strings `values` with sorted categories, which are ordered if they are a quantity."""
    categories = sort_naturally(values.dropna().unique())
    numbers = _parse_numbers(categories)
    if numbers is None or _is_identifier(name, numbers):
        return pd.Categorical(values, categories)
    order = np.argsort(numbers, kind="stable")
    return pd.Categorical(values, [categories[index] for index in order], ordered=True)


def parse_quantity(column: pd.Series) -> np.ndarray | None:
    """The float64 values of `column`, with NaN if missing, or `None` if it is not a quantity."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64)
    if not isinstance(column.dtype, pd.CategoricalDtype) or not column.cat.ordered:
        return None
    numbers = _parse_numbers(column.cat.categories)
    return None if numbers is None else np.append(numbers, np.nan)[column.cat.codes]


def _parse_numbers(values: Iterable[object]) -> np.ndarray | None:
    numbers = []
    for value in values:
        if not isinstance(value, str):
            return None
        if value.casefold() in _MISSING_VALUES:
            numbers.append(np.nan)
        elif _NUMBER.fullmatch(value):
            numbers.append(float(value.replace(",", ".")))
        else:
            return None
    return None if np.isnan(numbers).all() else np.array(numbers)


def _is_identifier(name: str, numbers: np.ndarray) -> bool:
    """Whether `name` is that of an identifier, or `numbers` are consecutive codes from 0 or 1."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_enumeration = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(is_enumeration or is_section_name(name) or _IDENTIFIER_NAME.search(name))
