"""The options and defaults of conversion, shared by the Python and R interfaces."""

import logging
from typing import Any

import pandas as pd
from anndata import AnnData

from ..core.coordinate_columns import find_spatial_key
from ..core.result import get_recorded_options
from ..core.validation import InputError, format_names
from ..r_runtime import conversion
from ..r_runtime.layout_conversion import SAMPLE_ID_COLUMN, get_library_ids
from ..r_runtime.value_encoding import Encoded


def encode_components(
    adata: AnnData, notes: list[str], sample_key: str | None = None, spatial_key: str | None = None
) -> Encoded:
    """The components of the SpatialExperiment that `adata` becomes, encoded for R."""
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not {type(adata).__name__}.")
    if spatial_key is not None and spatial_key not in adata.obsm:
        raise InputError(f"spatial_key={spatial_key!r} is not in obsm: {format_names(adata.obsm)}.")
    recorded = get_recorded_options(adata.uns, None)
    if spatial_key is None:
        spatial_key = str(recorded.get("spatial_key", "spatial"))
        if "spatial" in adata.obsm or spatial_key not in adata.obsm:
            known_sample_key = sample_key or recorded.get("sample_key")
            spatial_key = find_spatial_key(adata.obsm, adata.obs.columns, known_sample_key)
            if spatial_key != "spatial":
                notes.append(f"The coordinates are obsm[{spatial_key!r}].")
    if sample_key is None:
        # The libraries describe obsm["spatial"]; in other coordinates, they may be tiles.
        library_column = _find_library_column(adata) if spatial_key == "spatial" else None
        candidates = (SAMPLE_ID_COLUMN, recorded.get("sample_key"), "sample", library_column)
        # A constant sample_id, as a round trip through R adds, must not hide the real samples.
        columns = [name for name in candidates if name in adata.obs]
        sample_key = max(columns, key=lambda name: adata.obs[name].nunique() > 1, default=None)
    return conversion.encode_components(adata, sample_key, spatial_key, notes)


def _find_library_column(adata: AnnData) -> str | None:
    """The first column of `obs` whose values are all keys of `uns["spatial"]`."""
    library_ids = get_library_ids(adata.uns.get("spatial"))
    columns = pd.DataFrame(adata.obs).items() if library_ids else ()
    return next((name for name, column in columns if column.isin(library_ids).all()), None)


def convert_for_r(
    adata: AnnData | None = None, assay: str | None = None, **options: Any
) -> AnnData | Encoded:
    """R's entry point. Without `adata`, converts the object in `get_shared_environment()`."""
    notes: list[str] = []
    converted = (
        conversion.from_spe(conversion.get_shared_environment()["spe"], assay, notes)
        if adata is None
        else encode_components(adata, notes, **options)
    )
    if notes:
        logging.getLogger("stbridge").warning("%s", " ".join(notes))
    return converted
