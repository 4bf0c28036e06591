"""Reads a coordinate table, and identifies its axis columns and its spot id column."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..core.coordinate_columns import AXIS_COLUMNS
from ..core.table_reader import TextTable
from ..core.text import normalize_column_name
from ..core.validation import InputError, format_names
from .file_lookup import is_parquet, read_parquet
from .formats import spaceranger_positions

ID_COLUMNS = ("barcode", "barcodes", "spot", "spot_id", "cell", "cell_id", "entityid", "id")
# A barcode, in_tissue, the array row and column, and the pixel row and column.
_SPACE_RANGER_ROW = re.compile(
    r"[^\t]+\t[01]([.,]0+)?(\t\d+([.,]0+)?){2}(\t-?[\d.,]+(e[-+]?\d+)?){2}"
)


class CoordinateTable(NamedTuple):
    frame: pd.DataFrame
    """All columns, as strings."""
    axes: list[str]
    delimiter: str


class IdCandidate(NamedTuple):
    column: str
    has_id_name: bool
    """Whether `column` is one of `ID_COLUMNS`."""
    ids: pd.Index


def find_axis_columns(header: list[str]) -> list[str]:
    """All columns that match the first pair of `AXIS_COLUMNS` that `header` contains."""
    keys = list(map(normalize_column_name, header))
    pair = next((pair for pair in AXIS_COLUMNS if set(pair) <= set(keys)), ())
    return [name for axis in pair for name, key in zip(header, keys, strict=True) if key == axis]


def is_coordinate_table(path: Path) -> bool:
    return bool(TextTable.from_header(path, find_axis_columns)) or _is_space_ranger_list(path)


def read_table(path: Path) -> CoordinateTable:
    """Read a text or Parquet table with named axes, or Space Ranger's headerless positions."""
    delimiter = ","
    if is_parquet(path):
        frame = read_parquet(path)
        frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    elif table := TextTable.from_header(path, find_axis_columns):
        frame, delimiter = table.read_frame(), table.delimiter
    elif _is_space_ranger_list(path):
        frame = spaceranger_positions.read_positions(path).reset_index(names="barcode")
    else:
        frame = pd.DataFrame()
    frame = frame.rename(columns=str).astype(str).fillna("")
    return CoordinateTable(frame, select_axes(list(frame.columns), path), delimiter)


def select_axes(header: list[str], path: Path) -> list[str]:
    """The names of the x and y columns, and of z if there is one."""
    axes = find_axis_columns(header)
    if not axes:
        raise InputError(f"{path} needs a header, with columns named x and y.")
    if sorted(axes) == ["X", "x", "y"]:  # R's read.csv names the column of row names X
        axes = ["x", "y"]
    if len(axes) > 2:
        raise InputError(f"{path} has columns {format_names(axes)}: keep one x and one y.")
    return axes + [name for name in header if name.lower() == "z"]


def _is_space_ranger_list(path: Path) -> bool:
    """Whether the first row is already a spot, as in tissue_positions_list.csv."""
    return bool(_SPACE_RANGER_ROW.fullmatch("\t".join(TextTable.from_matrix(path).header)))


def list_id_candidates(frame: pd.DataFrame, axes: list[str]) -> list[IdCandidate]:
    """The columns that may contain spot ids, followed by ids built from the coordinates."""
    candidates = []
    for index, (name, column) in enumerate(frame.items()):
        has_id_name = normalize_column_name(name) in ID_COLUMNS
        # A measurement could match integer cell ids by chance, but its values are not unique.
        if name not in axes and (has_id_name or index == 0 or column.is_unique):
            candidates.append(IdCandidate(name, has_id_name, pd.Index(column.to_numpy())))
    return [*candidates, IdCandidate("", False, build_coordinate_ids(frame, axes))]


def build_coordinate_ids(frame: pd.DataFrame, axes: list[str]) -> pd.Index:
    """The original spatial transcriptomics arrays name a spot by its coordinates, as in 17x9."""
    return pd.Index((frame[axes[0]] + "x" + frame[axes[1]]).to_numpy())


def to_r_names(ids: pd.Index) -> pd.Index:
    """Apply R's make.names, as read.csv does: AAAC-1 becomes AAAC.1, and 17x9 becomes X17x9."""
    return ids.str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^(\d)", r"X\1", regex=True)
