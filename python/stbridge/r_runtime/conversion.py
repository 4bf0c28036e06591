"""Conversion between AnnData and SpatialExperiment. R/convert-components.R is the R side.

Each function appends a message to `notes` for every value that it changes or omits.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..core.coordinate_columns import list_axis_columns
from ..core.counts import is_count_matrix
from ..core.raw_counts import are_counts_only_in_raw, get_raw_names, select_raw_genes
from ..core.validation import InputError, format_names
from . import layout_conversion, value_conversion, value_encoding
from .session import call_r_function, get_robjects, use_r


def create_spe(encoded_components: value_encoding.Encoded) -> Any:
    """An rpy2 SpatialExperiment, from the result of `encode_components`."""
    with _use_r_with_anndata2ri():
        return call_r_function(".createSpe", value_conversion.transfer_to_r(encoded_components))


def encode_components(
    adata: AnnData, sample_key: str | None, spatial_key: str, notes: list[str]
) -> value_encoding.Encoded:
    """The argument of R's `.createSpe`. This does not call R."""
    uns = dict(adata.uns)
    names = uns.pop(layout_conversion.R_NAMES_KEY, {})
    obs = layout_conversion.add_sample_ids(adata.obs, sample_key, uns.get("spatial"), notes)
    images = layout_conversion.extract_images(
        uns, set(obs[layout_conversion.SAMPLE_ID_COLUMN].astype(str))
    )
    layout_conversion.update_recorded_spatial_key(uns, spatial_key)
    obsm = dict(adata.obsm)
    coords = _pop_coordinates(obsm, obs, spatial_key, notes)
    assays = _collect_assays(adata, names.get("X"))
    raw = _collect_raw_counts(adata, assays, notes)
    components = {
        slot: value_encoding.encode_list(content.items(), slot, notes)
        for slot, content in {
            "layers": {name: matrix.T for name, matrix in assays.items()},
            "raw": raw,
            "obsm": obsm,
            "varm": adata.varm,
            "obsp": adata.obsp,
            "varp": adata.varp,
            "uns": uns,
            "names": names,
            "images": dict(enumerate(images)),
        }.items()
    }
    components["coords"] = value_encoding.encode_value(coords, f"obsm[{spatial_key!r}]", notes)
    for slot, table in {"obs": obs, "var": adata.var}.items():
        has_row_names = slot not in names.get("unnamed", ()) or not table.index.str.isdigit().all()
        components[slot] = value_encoding.encode_table(table, slot, notes, has_row_names)
    return value_encoding.create_named_list(components.items())


def _collect_raw_counts(adata: AnnData, assays: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """If only `adata.raw` has counts, add those of `adata.var_names` to `assays`.

    Returns the components of the alternative experiment "raw", if `adata.raw` has other genes.
    """
    if adata.raw is None:
        return {}
    raw: Any = adata.raw
    if "counts" in assays or not are_counts_only_in_raw(raw, assays.values()):
        notes.append("raw was left out; convert adata.raw.to_adata() for it.")
        return {}
    counts, raw_names = raw.X[:], get_raw_names(raw)
    if (selected_counts := select_raw_genes(counts, raw_names, adata.var_names)) is not None:
        assays["counts"] = selected_counts
        if raw_names.equals(adata.var_names):
            notes.append("raw became the assay 'counts'.")
            return {}
        notes.append(f"The assay 'counts' has the {adata.n_vars:,} genes of X, from raw.")
    notes.append(f"raw, with {len(raw_names):,} genes, became the alternative experiment 'raw'.")
    return {"counts": counts.T, "var": raw.var.set_axis(raw_names)}


def _pop_coordinates(
    obsm: dict[str, Any], obs: pd.DataFrame, spatial_key: str, notes: list[str]
) -> Any:
    """Remove and return `obsm[spatial_key]`, else the only axis columns of `obs`, else `None`."""
    coords = obsm.pop(spatial_key, None)
    if coords is None:
        candidates = list_axis_columns(obs)
        descriptions = "; ".join(map(format_names, candidates))
        if len(candidates) == 1:
            notes.append(f"The coordinates are the columns {descriptions}.")
            return obs[candidates[0]].to_numpy(float, na_value=np.nan)
        notes.append(f"There are no coordinates in obsm[{spatial_key!r}].")
        if candidates:
            notes.append(f"Several sets of columns could be coordinates: {descriptions}.")
    elif sparse.issparse(coords) or np.asarray(coords).dtype.kind not in "iuf":
        raise InputError(f"obsm[{spatial_key!r}] must be a table of numbers.")
    return coords


def _collect_assays(adata: AnnData, main_assay: str | None) -> dict[str, Any]:
    layers = {name: matrix for name, matrix in adata.layers.items() if name is not None}
    if adata.X is not None:
        matrix = adata.to_memory().X if adata.isbacked else adata.X
        layers = {"": matrix} | layers
    for name, matrix in layers.items():
        if not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray)):
            raise InputError(f"{name or 'X'} is not in memory; convert adata.to_memory().")
    if "" not in layers:
        return layers
    candidates = [main_assay, "counts" if _holds_counts(layers[""]) else None, "X"]
    available_names = [name for name in candidates if name and name not in layers]
    if not available_names:
        raise InputError("X needs an assay's name, but a layer is called 'X'; rename that layer.")
    return {name or available_names[0]: matrix for name, matrix in layers.items()}


def _holds_counts(matrix: Any) -> bool:
    """`is_count_matrix`, except that empty rows at the start of a sparse matrix are skipped."""
    if not sparse.issparse(matrix):
        return is_count_matrix(matrix)
    rows = matrix.tocsr()
    return not rows.nnz or is_count_matrix(rows[np.flatnonzero(np.diff(rows.indptr))[:200]])


def from_spe(spe: Any, assay: str | None, notes: list[str]) -> AnnData:
    with _use_r_with_anndata2ri():
        if not isinstance(spe, get_robjects().rinterface.Sexp):
            raise InputError(f"Expected a SpatialExperiment from rpy2, not {type(spe).__name__}.")
        return _create_anndata(
            call_r_function(".getSpeComponents", spe), assay, ("X", "counts"), notes
        )


def read_rds(path: Path, notes: list[str]) -> AnnData:
    with _use_r_with_anndata2ri():
        return _create_anndata(
            call_r_function(".readRdsComponents", str(path)), None, ("counts", "X"), notes
        )


def read_rds_reference(path: Path, assay: str | None) -> AnnData:
    """An AnnData with only X, obs and var. Columns that it cannot store are omitted."""
    with _use_r_with_anndata2ri():
        options = {} if assay is None else {"assay": assay}
        components = call_r_function(".readRdsReference", str(path), **options)
        counts, obs, var = (
            value_conversion.from_r(component, name, [])
            for name, component in value_conversion.get_list_entries(components).items()
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")  # all are kept
        return AnnData(counts.T, *(table.set_axis(table.index.astype(str)) for table in (obs, var)))


def _create_anndata(
    r_components: Any, assay: str | None, preferred: tuple[str, ...], notes: list[str]
) -> AnnData:
    components = {
        name: value_conversion.from_r(component, name, notes)
        for name, component in value_conversion.get_list_entries(r_components).items()
    }
    layers = {name: matrix.T for name, matrix in components["assays"].items()}
    if assay is not None and assay not in layers:
        raise InputError(f"{assay!r} is not an assay; there are {format_names(layers)}.")
    main_assay = assay or next((name for name in (*preferred, *layers) if name in layers), None)
    matrix = None if main_assay is None else layers.pop(main_assay)
    obsm, uns = components["reducedDims"], components["metadata"]
    if components["spatialCoords"] is not None:
        if "spatial" in obsm:
            backup_key = "spatial_original"
            while backup_key in obsm:
                backup_key += "_"
            obsm[backup_key] = obsm["spatial"]
            notes.append(f"reducedDims$spatial is kept as obsm[{backup_key!r}].")
        obsm["spatial"] = components["spatialCoords"]
    layout_conversion.insert_images(uns, list(components["imgData"].values()), notes)
    layout_conversion.update_recorded_layers(uns, main_assay, layers)
    obs, var = components["colData"], components["rowData"]
    if names := _collect_r_names(
        components["columnNames"], main_assay, matrix, {"obs": obs, "var": var}
    ):
        uns[layout_conversion.R_NAMES_KEY] = names
    for table, embeddings in ((obs, obsm), (var, components["rowMatrices"])):
        table.index = table.index.astype(str)
        for frame in embeddings.values():
            if isinstance(frame, pd.DataFrame):
                frame.index = table.index
    notes += components["notes"].values()
    notes += [f"{name} was left out." for name in components["omitted"].values()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")  # all are kept
        return AnnData(
            matrix,
            obs,
            var,
            uns,
            obsm=obsm,
            varm=components["rowMatrices"],
            layers=layers,
            obsp={name: graph.tocsr() for name, graph in components["colPairs"].items()},
            varp={name: graph.tocsr() for name, graph in components["rowPairs"].items()},
        )


def _collect_r_names(
    columns: Mapping[str, Any],
    main_assay: str | None,
    matrix: Any,
    tables: Mapping[str, pd.DataFrame],
) -> dict[str, Any]:
    """The R names that `to_spe` could not infer from the AnnData."""
    is_inferable = (
        main_assay == "X"
        or main_assay is None
        or (main_assay == "counts" and _holds_counts(matrix))
    )
    unnamed = [slot for slot, table in tables.items() if isinstance(table.index, pd.RangeIndex)]
    names = {"X": None if is_inferable else main_assay, "unnamed": unnamed, "columns": columns}
    return {name: value for name, value in names.items() if value}


@contextmanager
def _use_r_with_anndata2ri() -> Iterator[None]:
    """`use_r`, which also raises `InputError` if anndata2ri is not installed."""
    with use_r():
        value_conversion.get_sparse_converter()
        yield


def get_shared_environment() -> Any:
    """The environment through which the R package and rpy2, in one process, exchange objects.

    It is an `rinterface` environment, to which no converter applies.
    """
    return get_robjects().rinterface.baseenv["getNamespace"]("stbridge")[".sharedObjects"]
