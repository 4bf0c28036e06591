"""The libraries in the output of `spaceranger aggr`."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from ...core.spreadsheet import read_sheet
from ...core.validation import InputError, format_names
from ..concatenation import record_sample_key
from ..source import Source

_NAME_COLUMNS = ("library_id", "sample_id")
_PATH_COLUMNS = ("molecule_h5", "cloupe_file", "spatial_folder")


def assign_libraries(adata: AnnData, sheet_path: Path | None, source: Source) -> list[str]:
    """Write each spot's library to `obs["sample"]`, and return the library names.

    The barcode suffix `-n` refers to row n of `sheet_path`, whose metadata columns are added to
    `obs`. The result is empty if `adata` is not aggregated.
    """
    barcodes = adata.obs_names
    if sheet_path is None and barcodes.str.endswith("-1").all():
        return []
    if not barcodes.str.contains(r"-[1-9]\d*$").all():
        return []
    numbers = barcodes.str.replace(r".*-", "", regex=True).astype(int).to_numpy()
    if sheet_path is None:
        suffixes, codes = np.unique(numbers, return_inverse=True)
        if len(suffixes) == 1:
            return []
        libraries = pd.DataFrame({"sample": [f"{source.sample}_{number}" for number in suffixes]})
        source.add_note("named the sections by barcode suffix, as aggregation.csv is missing.")
    else:
        libraries, codes = _read_libraries(sheet_path), numbers - 1
        if numbers.max() > len(libraries):
            raise InputError(
                f"{sheet_path} lists {len(libraries):,} libraries, but the barcode "
                f"{barcodes[numbers.argmax()]!r} refers to library {numbers.max():,}."
            )
    for name, values in libraries.items():
        if name not in adata.obs:
            column = pd.Categorical(values, values.dropna().unique())[codes]
            adata.obs[name] = column.remove_unused_categories()
    record_sample_key(adata, "sample")
    names = list(adata.obs["sample"].cat.categories)
    source.add_note(f"read {len(names):,} libraries as sections ({format_names(names)}).")
    return names


def _read_libraries(path: Path) -> pd.DataFrame:
    """The library names as `sample`, and the metadata columns."""
    sheet = read_sheet(path, set(_NAME_COLUMNS).intersection, "a column named 'library_id'")
    name_index = next(sheet.keys.index(key) for key in _NAME_COLUMNS if key in sheet.keys)
    indices = {
        name: index
        for index, (name, key) in enumerate(zip(sheet.header, sheet.keys, strict=True))
        if key not in ("", *_NAME_COLUMNS, *_PATH_COLUMNS)
    }
    if "sample" in indices:
        indices["sample_in_aggregation"] = indices["sample"]
    indices["sample"] = name_index
    rows = [row + [""] * len(sheet.header) for row in sheet.rows.values()]
    libraries = pd.DataFrame(
        {name: [row[index] or None for row in rows] for name, index in indices.items()}
    )
    if libraries["sample"].isna().any() or not libraries["sample"].is_unique:
        raise InputError(f"{path} needs a unique {sheet.header[name_index]} in each row.")
    return libraries
