"""Converts an AnnData to a `SpatialDataset`, and writes a result back to it."""

from typing import Any

import pandas as pd
from anndata import AnnData

from ..core.coordinate_columns import find_spatial_key
from ..core.counts import is_count_matrix
from ..core.dataset import SpatialDataset
from ..core.ownership import find_protected_names, get_label_records
from ..core.raw_counts import are_counts_only_in_raw, get_raw_names, select_raw_genes
from ..core.result import (
    SLOTS,
    Result,
    are_all_spots_requested,
    get_recorded_covariates,
    resolve_source_options,
)
from ..core.selection import GeneMask, parse_gene_mask
from ..core.validation import InputError, format_names


def to_dataset(
    adata: AnnData,
    *,
    layer: str | None = None,
    spatial_key: str | None = None,
    sample_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    defaults_from: str | None = None,
    in_place: bool = False,
    detect_samples: bool = True,
    select: bool = True,
) -> SpatialDataset:
    """An option that is `None` defaults to the one recorded with the result `defaults_from`.

    With `select`, the dataset has only the spots in tissue and the genes.
    """
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not {type(adata).__name__}; see stbridge.read.")
    if not all(isinstance(table, pd.DataFrame) for table in (adata.obs, adata.var)):
        raise InputError("obs and var must be in memory: use stbridge.read(path, backed=True).")
    if in_place and adata.is_view and adata.isbacked:
        raise InputError("A view of a backed file cannot hold results: set copy=True.")
    options = resolve_source_options(
        {} if defaults_from is None else adata.uns,
        defaults_from,
        adata.obs.columns,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
    )
    layer = _check_layer(adata, options.get("layer"), is_recorded=layer is None)
    sample_key, spatial_key = options.get("sample_key"), options.get("spatial_key", "spatial")
    if spatial_key == "spatial":
        spatial_key = find_spatial_key(adata.obsm, adata.obs.columns, sample_key)
    notes = []
    if spatial_key != options.get("spatial_key", "spatial"):
        notes.append(f"The coordinates are obsm[{spatial_key!r}].")
    matrix = adata.X if layer is None else adata.layers[layer]
    may_use_raw = options.get("layer") is None and not options.get("allow_fractional")
    if may_use_raw and (raw_counts := find_raw_counts(adata)) is not None:
        matrix = raw_counts
        notes.append(_describe_raw_counts(adata))
    existing_keys = {slot: list(getattr(adata, slot)) for slot in (*SLOTS, "uns")}
    dataset = SpatialDataset(
        matrix=matrix,
        positions=adata.obsm.get(spatial_key),
        obs=adata.obs,
        var=adata.var,
        sample_key=sample_key,
        allow_fractional=options.get("allow_fractional", False),
        embeddings=adata.obsm,
        reserved_keys=find_protected_names(
            existing_keys, adata.uns, {"obs": adata.obs, "var": adata.var}, adata.obsm
        ),
        label_records=get_label_records(adata.uns, "obs"),
        recorded_covariates=get_recorded_covariates(adata.uns),
        counts_hint=lambda: _format_counts_hint(adata, layer),
        coords_hint=(
            f"Put them in obsm[{spatial_key!r}] or set spatial_key; "
            f"obsm has {format_names(adata.obsm)}."
        ),
        source={"layer": layer, "spatial_key": spatial_key},
        gene_mask=parse_gene_mask(adata.var, mask_var),
        all_spots=are_all_spots_requested(adata.uns),
        input_notes=notes,
    )
    if spatial_key == "spatial":
        dataset.find_coordinate_columns()
    if select:
        dataset = dataset.apply_selection()
    if detect_samples:
        dataset.detect_sample_key()
    return dataset


def to_recorded_dataset(adata: AnnData, key: str, **options: Any) -> SpatialDataset:
    """The dataset that the result `key` was computed from, with `options` as overrides."""
    return to_dataset(adata, defaults_from=key, **options)


def write_result(
    adata: AnnData, dataset: SpatialDataset, result: Result, copy: bool
) -> AnnData | None:
    """Write `result` into `adata`, or into a copy that is returned."""
    if copy:
        adata = adata.to_memory(copy=True)
    outputs = result.get_outputs(dataset)
    for slot in SLOTS:
        for name, values in outputs[slot].items():
            getattr(adata, slot)[name] = values
    adata.uns[result.key] = outputs["record"]
    if not copy:  # a later analysis of `dataset` may read the new columns
        dataset.obs = dataset.spot_selection.select(adata.obs)
        dataset.var = dataset.gene_selection.select(adata.var)
    return adata if copy else None


def _check_layer(adata: AnnData, layer: str | None, is_recorded: bool) -> str | None:
    """The name of an existing layer, or `None` for X."""
    if layer is None or layer in adata.layers:
        return layer
    if layer == "X":
        return None
    hint = " An earlier result recorded it: set layer to another, or to 'X'." if is_recorded else ""
    raise InputError(
        f"layer={layer!r} does not exist; there are {format_names(_get_named_layers(adata))}.{hint}"
    )


def find_raw_counts(adata: AnnData) -> Any:
    """The columns of `.raw` for the genes of `var`, if no other matrix holds counts."""
    raw: Any = adata.raw
    if raw is None or not are_counts_only_in_raw(raw, [adata.X, *adata.layers.values()]):
        return None
    return select_raw_genes(raw.X, get_raw_names(raw), adata.var_names)


def _describe_raw_counts(adata: AnnData) -> str:
    assert adata.raw is not None
    note = "X does not hold counts, so those in .raw are used."
    if unused_count := max(adata.raw.n_vars - adata.n_vars, 0):
        note += (
            f" Its {unused_count:,} genes that X lacks are not analyzed; "
            "adata.raw.to_adata() has them all."
        )
    return note


def _get_named_layers(adata: AnnData) -> dict[str, Any]:
    return {name: values for name, values in adata.layers.items() if name is not None}


def _format_counts_hint(adata: AnnData, selected_layer: str | None) -> str:
    """Name a matrix other than `selected_layer` that looks like counts, if there is one."""
    for name, values in _get_named_layers(adata).items():
        if name != selected_layer and is_count_matrix(values):
            return f"The layer {name!r} looks like counts: set layer to {name!r}."
    if selected_layer is not None and adata.X is not None and is_count_matrix(adata.X):
        return "X looks like counts: set layer to 'X'."
    if adata.raw is not None and is_count_matrix(adata.raw.X):
        return ".raw looks like counts: analyse adata.raw.to_adata()."
    return ""
