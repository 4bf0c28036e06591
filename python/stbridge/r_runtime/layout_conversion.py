"""Sample ids, images and recorded options, which the two classes store in different slots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.validation import InputError, format_names

SAMPLE_ID_COLUMN = "sample_id"
# Entries of uns that are reserved for stbridge.
R_NAMES_KEY = "stbridge_r_names"  # R names that AnnData cannot store, for the round trip
SAMPLES_KEY = "stbridge_sections"


def get_library_ids(spatial_metadata: Any) -> list[str]:
    """The keys of `uns["spatial"]`, without flags such as CELLxGENE's `is_single`."""
    entries = spatial_metadata if isinstance(spatial_metadata, Mapping) else {}
    return [name for name, entry in entries.items() if isinstance(entry, Mapping)]


def add_sample_ids(
    obs: pd.DataFrame, sample_key: str | None, spatial_metadata: Any, notes: list[str]
) -> pd.DataFrame:
    """A copy of `obs` with the column that a SpatialExperiment must have."""
    obs = obs.copy()
    if sample_key is None:
        library_ids = get_library_ids(spatial_metadata)
        obs[SAMPLE_ID_COLUMN] = str(library_ids[0]) if len(library_ids) == 1 else "sample01"
        return obs
    if not isinstance(sample_key, str) or sample_key not in obs:
        raise InputError(f"sample_key={sample_key!r} is not a column; obs has {format_names(obs)}.")
    if obs[sample_key].isna().any():
        raise InputError(f"Some spots have no section in {sample_key!r}; each needs a sample_id.")
    ids = obs[sample_key].astype(str)
    if SAMPLE_ID_COLUMN in obs and list(obs[SAMPLE_ID_COLUMN].astype(str)) == list(ids):
        if _has_custom_categories(obs[SAMPLE_ID_COLUMN]):
            return obs
    elif SAMPLE_ID_COLUMN in obs:
        backup_column = f"{SAMPLE_ID_COLUMN}_original"
        if backup_column in obs:
            raise InputError(
                f"obs has both {SAMPLE_ID_COLUMN!r} and {backup_column!r}; rename one."
            )
        obs[backup_column] = obs[SAMPLE_ID_COLUMN]
        notes.append(
            f"obs[{SAMPLE_ID_COLUMN!r}] is kept as {backup_column!r}, "
            f"as {sample_key!r} names the sections."
        )
    obs[SAMPLE_ID_COLUMN] = ids
    return obs


def _has_custom_categories(column: pd.Series) -> bool:
    """Whether conversion to strings would lose the order or the unused categories of `column`."""
    return isinstance(column.dtype, pd.CategoricalDtype) and (
        column.cat.ordered or list(column.cat.categories) != sorted(map(str, column.unique()))
    )


def extract_images(uns: dict[str, Any], samples: set[str]) -> list[dict[str, Any]]:
    """Remove and return the images of `samples`. The values of `uns` are shared, so are copied."""
    if not isinstance(uns.get("spatial"), Mapping):
        return []
    entries = dict(uns.pop("spatial"))
    library_ids = get_library_ids(entries)
    if len(library_ids) == 1 == len(samples):  # they correspond, even if their names differ
        entries[next(iter(samples))] = entries.pop(library_ids[0])
    rows, remaining = [], {}
    for sample, entry in entries.items():
        if sample in samples and isinstance(entry, Mapping):
            images, factors = dict(entry.get("images", {})), dict(entry.get("scalefactors", {}))
            for name, image in list(images.items()):
                if (pixels := _convert_to_uint8(image)) is not None:
                    del images[name]
                    scale = float(factors.pop(_get_scale_factor_key(name), np.nan))
                    rows.append({"sample": sample, "id": name, "pixels": pixels, "scale": scale})
            entry = {**entry, "images": images, "scalefactors": factors}
            if set(entry) == {"images", "scalefactors"} and not images and not factors:
                continue
        remaining[sample] = entry
    if remaining:
        uns["spatial"] = remaining
    return rows


def _convert_to_uint8(image: Any) -> np.ndarray | None:
    """`image` as uint8, or `None` if an R raster cannot represent it."""
    if not isinstance(image, np.ndarray) or image.ndim < 2 or not image.size:
        return None
    if image.shape[2:] not in ((), (3,), (4,)):
        return None
    if image.dtype.kind == "f" and image.min() >= 0 and image.max() <= 1:
        return np.rint(image * 255).astype(np.uint8)
    return image if image.dtype == np.uint8 else None


def insert_images(uns: dict[str, Any], rows: list[dict[str, Any]], notes: list[str]) -> None:
    for row in rows:
        if not isinstance(uns.setdefault("spatial", {}), dict):
            notes.append(f"The image {row['id']!r} was left out, as metadata$spatial is in use.")
            continue
        entry = uns["spatial"].setdefault(row["sample"], {})
        images, factors = entry.setdefault("images", {}), entry.setdefault("scalefactors", {})
        if "pixels" in row:
            images[row["id"]] = row["pixels"].astype(np.uint8)
        if row["scale"] is not None and np.isfinite(row["scale"]):
            factors[_get_scale_factor_key(row["id"])] = row["scale"]


def _get_scale_factor_key(image: str) -> str:
    return f"tissue_{image}_scalef"


def _select_records(uns: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in uns.items()
        if isinstance(value, Mapping) and "stbridge_version" in value and "params" in value
    }


def update_recorded_spatial_key(uns: dict[str, Any], spatial_key: str) -> None:
    """Replace `spatial_key` in the records with "spatial", its key after a round trip."""
    for key, record in _select_records(uns).items():
        if record["params"].get("spatial_key") == spatial_key:
            uns[key] = {**record, "params": {**record["params"], "spatial_key": "spatial"}}


def update_recorded_layers(
    uns: dict[str, Any], main_assay: str | None, layers: Mapping[str, Any]
) -> None:
    """Point each result at the layer that its assay has become."""
    for record in _select_records(uns).values():
        params = record["params"]
        assay = params.get("assay.type", params.get("layer"))
        if assay in layers:
            params["layer"] = assay
        elif assay == main_assay:
            params.pop("layer", None)
        for slot, names in record.get("written", {}).items():
            record["written"][slot] = np.atleast_1d(names).tolist()
