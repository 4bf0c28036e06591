"""R's entry point to the report."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from ..core.dataset import SpatialDataset
from ..r_runtime.layout_conversion import insert_images
from .serialization import decode_value


def write_report_for_r(
    dataset: SpatialDataset,
    path: str,
    metadata: Mapping[str, Any],
    images: Sequence[dict[str, Any]],
    tables: Mapping[str, Any],
    **options: Any,
) -> str:
    """Write the report. `metadata` and `tables` are from R's `.encodeValue`."""
    from ..report.writer import write_dataset_report  # matplotlib would slow every other call

    uns, decoded_tables = decode_value(metadata), decode_value(tables)
    if isinstance(interactions := decoded_tables.get("interactions"), dict):  # an R list
        decoded_tables["interactions"] = list(interactions.values())
    dataset.input_notes = notes = list(dataset.input_notes)
    insert_images(uns, list(images), notes)
    dataset.source = {**dataset.source, "spatial_key": "spatial"}  # the images match these
    source = dataset.unselected or dataset
    obs, var = (table.set_axis(table.index.astype(str)) for table in (source.obs, source.var))
    obsm = {
        name: values.set_axis(obs.index) if isinstance(values, pd.DataFrame) else values
        for name, values in source.embeddings.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        adata = AnnData(source.matrix, obs, var, uns, obsm=obsm)
    return str(write_dataset_report(adata, dataset, path, decoded_tables, **options))
