"""Converts a reference AnnData, which need not be stored like the data that it annotates."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from ..analyses.cell_types.reference_labels import read_reference_labels
from ..core.counts import is_count_matrix
from ..core.dataset import SpatialDataset
from ..core.raw_counts import are_counts_only_in_raw, get_raw_names
from ..core.validation import InputError, format_names
from .anndata_adapter import to_recorded_dataset

type Reference = AnnData | str | PathLike[str]


def load_reference(
    reference: Reference,
    label_key: str = "cell_type",
    *,
    layer: str | None = None,
    allow_fractional: bool | None = None,
) -> SpatialDataset:
    """Return a single-cell reference, or the one in a file, as a dataset without coordinates.

    The counts are those of `layer` if it is given, and otherwise of the first of X, a layer and
    `.raw` that holds counts. Those of an .h5ad file or Zarr store stay on disk. The column
    `label_key` is validated now, and the counts when they are first read.
    """
    if isinstance(reference, str | PathLike):
        from .formats import rds
        from .reader import can_be_backed, read

        path = Path(reference).expanduser()
        if rds.can_read(path):
            reference, layer = rds.read_reference(path, layer), None
        else:
            reference = read(path, backed=can_be_backed(path))
    if not isinstance(reference, AnnData):
        raise InputError(f"reference must be an AnnData or a path, not {type(reference).__name__}.")
    if not all(isinstance(table, pd.DataFrame) for table in (reference.obs, reference.var)):
        raise InputError("The reference's obs and var must be in memory: pass its path instead.")
    matrix, var, location = _find_counts(reference, layer)
    notes = [f"The counts of the reference are taken from its {location}."] if location else []
    dataset = create_reference_dataset(matrix, reference.obs, var, bool(allow_fractional), notes)
    read_reference_labels(dataset, label_key)
    return dataset


def create_reference_dataset(
    matrix: Any,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    allow_fractional: bool,
    notes: Sequence[str] = (),
) -> SpatialDataset:
    """Features that are not genes are kept, since they match none of the data's genes."""
    return SpatialDataset(
        matrix, None, obs, var, allow_fractional=allow_fractional, input_notes=notes
    )


def _find_counts(reference: AnnData, layer: str | None) -> tuple[Any, pd.DataFrame, str]:
    """Return the counts, their genes, and their location if it is neither X nor `layer`."""
    layers = {name: values for name, values in reference.layers.items() if name is not None}
    if layer not in (None, "X", *layers):
        raise InputError(f"The reference has no layer {layer!r}; it has {format_names(layers)}.")
    matrix = reference.X if layer is None else layers.get(layer, reference.X)
    if layer is not None or (matrix is not None and is_count_matrix(matrix)):
        return matrix, reference.var, ""
    for name in sorted(layers, key=lambda name: (name != "counts", "count" not in name, name)):
        if is_count_matrix(layers[name]):
            return layers[name], reference.var, f"layer {name!r}"
    raw: Any = reference.raw
    if not are_counts_only_in_raw(raw, []):
        return matrix, reference.var, ""
    # The symbols or ids may be in `var` alone.
    columns = pd.DataFrame(reference.var).drop(columns=raw.var.columns, errors="ignore")
    var = raw.var.set_axis(get_raw_names(raw)).join(columns[~columns.index.duplicated(False)])
    return raw.X, var, ".raw"


def to_reference_dataset(
    reference: AnnData,
    label_key: str,
    *,
    layer: str | None = None,
    spatial_key: str | None = None,
    sample_key: str | None = None,
    allow_fractional: bool | None = None,
) -> SpatialDataset:
    """`layer`, `spatial_key` and `sample_key` apply only if `reference` has such an entry."""
    return to_recorded_dataset(
        reference,
        label_key,
        layer=layer if layer in getattr(reference, "layers", ()) else None,
        spatial_key=spatial_key if spatial_key in getattr(reference, "obsm", ()) else None,
        sample_key=sample_key if sample_key in getattr(reference, "obs", ()) else None,
        allow_fractional=allow_fractional,
    )
