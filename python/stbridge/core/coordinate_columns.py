"""Finds the coordinates of an object that does not have them under the default name."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from .text import normalize_column_name

# In order of preference.
AXIS_COLUMNS = (
    ("x", "y"),
    ("x_centroid", "y_centroid"),
    ("center_x", "center_y"),
    ("centroid_x", "centroid_y"),
    ("xcoord", "ycoord"),
    ("x_coord", "y_coord"),
    ("coord_x", "coord_y"),
    ("spatial_x", "spatial_y"),
    ("x_location", "y_location"),
    ("sdimx", "sdimy"),
    ("pixel_x", "pixel_y"),
    ("x_pixel", "y_pixel"),
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ("imagecol", "imagerow"),
    ("centerx_global_px", "centery_global_px"),
)
# With these, "spatial" is relative to each field of view: spatialdata-io, then squidpy.
_GLOBAL_KEYS = ("global", "spatial_fov")
_SPATIAL_KEY_ALIASES = ("spatial", "x_spatial")


def list_axis_columns(obs: pd.DataFrame) -> list[list[str]]:
    """Each set of numeric columns that are named like x and y, with z if there is one."""
    columns: dict[str, list[str]] = {}
    for name, column in obs.items():
        if isinstance(name, str) and pd.api.types.is_numeric_dtype(column):
            columns.setdefault(normalize_column_name(name), []).append(name)
    candidates = []
    for x_name, y_name in AXIS_COLUMNS:
        z_columns = columns.get(x_name.replace("x", "z"), []) if "x" in x_name else []
        for pair in zip(columns.get(x_name, []), columns.get(y_name, []), strict=False):
            candidates.append([*pair, *z_columns[:1]])
    return candidates


def find_spatial_key(
    embeddings: Mapping[str, Any], columns: Iterable[object], sample_key: str | None
) -> str:
    """The entry of `embeddings` that the default `spatial_key` stands for."""
    fov_columns = [name for name in columns if str(name).lower() in ("fov", "fov_labels")]
    if fov_columns and sample_key not in fov_columns:
        for key in _GLOBAL_KEYS:
            if key in embeddings:
                return key
    aliases = [key for key in embeddings if str(key).lower() in _SPATIAL_KEY_ALIASES]
    return aliases[0] if len(aliases) == 1 else "spatial"
