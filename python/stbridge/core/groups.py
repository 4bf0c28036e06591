"""Resolves an option that names a group."""

import pandas as pd

from .validation import InputError, format_names


def format_group_name(name: object) -> str:
    """`name` as text, in which 3.0 is "3"."""
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def find_group(option: str, requested: object, names: pd.Index) -> int:
    """The index of `requested` in `names`. 3, 3.0 (from R) and "3" (from a shell) are equal."""
    valid_names = [format_group_name(name) for name in names]
    if format_group_name(requested) not in valid_names:
        raise InputError(
            f"{option}={requested!r} is not a group; there are {format_names(valid_names, 20)}."
        )
    return valid_names.index(format_group_name(requested))
