"""Joins counts to coordinates by spot id."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.validation import InputError, format_names
from .concatenation import record_sample_key
from .number_parser import MISSING_VALUES, parse_numbers
from .source import Source


def match_spot_ids(
    spot_ids: pd.Index, table_ids: pd.Index, counts_path: Path, table_path: Path, source: Source
) -> np.ndarray:
    """The index in `table_ids` of each of `spot_ids`, or -1 if it is absent."""
    for ids, path in ((spot_ids, counts_path), (table_ids, table_path)):
        if not ids.is_unique:
            raise InputError(f"{path} repeats the ids {format_names(ids[ids.duplicated()], 3)}.")
    rows = table_ids.get_indexer(spot_ids)
    if (rows < 0).all():
        raise InputError(
            f"No id of {counts_path} ({format_names(spot_ids[:2])}) is in {table_path} "
            f"({format_names(table_ids[:2])})."
        )
    if (rows < 0).any():
        source.add_note(
            f"dropped {(rows < 0).sum():,} of {len(rows):,} spots that have no position "
            f"({format_names(spot_ids[rows < 0], 3)})."
        )
    return rows


def join_coordinates(
    adata: AnnData,
    table: pd.DataFrame,
    axes: Sequence[str],
    paths: tuple[Path, Path],
    source: Source,
    delimiter: str = ",",
) -> AnnData:
    """Inner-join `adata` with the index of `table`.

    The columns `axes` become `obsm["spatial"]`, and the others are added to `obs`. A spot with a
    missing coordinate is dropped. `paths` are the files of the counts and of the table.
    """
    if invalid_axes := [name for name in axes if list(table.columns).count(name) != 1]:
        raise InputError(
            f"{paths[1]} needs exactly one column each for {format_names(invalid_axes)}."
        )
    table = table[table.index != ""]
    has_position = ~table[list(axes)].apply(_detect_missing).any(axis=1)
    if has_position.any():  # otherwise parse_numbers reports the first missing value
        table = table[has_position.to_numpy() | table.index.duplicated(keep=False)]
    rows = match_spot_ids(adata.obs_names, table.index, *paths, source)
    if (rows < 0).any():
        adata, rows = adata[rows >= 0].copy(), rows[rows >= 0]
    if len(rows) < len(table):
        source.add_note(
            f"{len(table) - len(rows):,} of {len(table):,} positions have no counts "
            f"({format_names(table.index.delete(rows), 3)})."
        )
    table = table.iloc[rows].rename_axis(None)
    values = parse_numbers(
        pd.concat([table[name].astype(str).fillna("") for name in axes]),
        paths[1],
        delimiter,
        lambda index: f"the {axes[index // len(rows)]} of spot {table.index[index % len(rows)]!r}",
    )
    adata.obsm["spatial"] = values.reshape(len(axes), -1).T.copy()
    is_metadata = ~table.columns.isin([*axes, ""]) & ~table.columns.duplicated()
    obs = {
        name: _convert_column(column, delimiter)
        for name, column in table.loc[:, is_metadata].items()
    }
    for name, column in adata.obs.items():
        converted = _convert_column(column, delimiter)
        if not obs.setdefault(name, converted).equals(converted):
            source.add_note(f"kept {name!r} of {paths[0].name} as '{name}_in_counts'.")
            obs[f"{name}_in_counts"] = converted
    # HDF5 interprets a slash in a column name as a subgroup.
    adata.obs = pd.DataFrame(obs, table.index).rename(columns=lambda name: name.replace("/", "_"))
    record_sample_key(ensure_sample_column(adata, source), "sample")
    return adata


def ensure_sample_column(adata: AnnData, source: Source) -> AnnData:
    if "sample" not in adata.obs:
        codes = np.zeros(adata.n_obs, np.int8)
        adata.obs["sample"] = pd.Categorical.from_codes(codes, [source.sample])
    return adata


def _detect_missing(column: pd.Series) -> pd.Series:
    return column.isna() | column.isin(MISSING_VALUES)


def _convert_column(column: pd.Series, delimiter: str) -> pd.Series:
    """`column` as numbers if all its values are numeric, and otherwise as a categorical."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    column = column.mask(column.isin(["", "NA"]))
    # Leading zeros, or 16 or more digits, indicate identifiers.
    if column.name != "sample" and not column.str.fullmatch(r"0\d+|\d{16,}", na=False).any():
        with suppress(ValueError):
            return pd.to_numeric(column if delimiter == "," else column.str.replace(",", "."))
    return column.astype("category")
