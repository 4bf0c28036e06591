"""Matches the ids of a coordinate table to the rows or the columns of a count table."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..core.validation import InputError, format_names
from . import coordinate_table


class IdMatch(NamedTuple):
    """An id column of the coordinate table that overlaps one axis of the count table."""

    score: tuple[bool, int]
    """Whether the column has a standard id name, and the number of shared ids."""
    spots_are_columns: bool
    column: str
    table_ids: pd.Index
    spot_ids: pd.Index


def match_ids(
    row_names: pd.Index,
    column_names: pd.Index,
    coordinates: pd.DataFrame,
    axes: list[str],
    paths: tuple[Path, Path],
) -> IdMatch:
    """The best match between a column of `coordinates` and the row or column names."""
    matches = []
    candidates = coordinate_table.list_id_candidates(coordinates, axes)
    for column, has_id_name, ids in candidates:
        for is_header, names in ((False, row_names), (True, _restore_r_names(column_names, ids))):
            if shared_count := len(names.intersection(ids).drop("", errors="ignore")):
                matches.append(IdMatch((has_id_name, shared_count), is_header, column, ids, names))
    if not matches:
        raise InputError(
            f"No row or column of {paths[0]} ({format_names([*row_names[:1], *column_names[:1]])}) "
            f"has an id that is in {paths[1]} ({format_names(ids[0] for *_, ids in candidates)})."
        )
    best = max(matches, key=lambda match: match.score)
    for other in matches:
        if other.spots_are_columns != best.spots_are_columns and other.table_ids is best.table_ids:
            raise InputError(
                f"Both the rows and the columns of {paths[0]} have ids that are in {paths[1]}: "
                "rename the genes whose names are also spot ids."
            )
        if other.score == best.score and not other.table_ids.equals(best.table_ids):
            raise InputError(
                f"The ids in {paths[1]} could be {best.column!r} or {other.column!r}: "
                "remove one of them."
            )
    return best


def _restore_r_names(header: pd.Index, ids: pd.Index) -> pd.Index:
    """Invert R's make.names for each name in `header` that derives from exactly one of `ids`."""
    ids = ids.unique()
    originals = pd.Series(ids, coordinate_table.to_r_names(ids))
    originals = originals[~originals.index.duplicated(keep=False)].reindex(header)
    return header.where(
        originals.isna().to_numpy() | originals.isin(header).to_numpy(), originals.to_numpy()
    )
