"""Writes any AnnData as an .h5ad file, in the encodings that other languages' readers support."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental import write_dispatched

from ..core.notes import log_note
from ..core.result import select_records
from .backed import ANNOTATION_ELEMENTS, BACKED_TYPES
from .concatenation import NOTES_KEY
from .hdf5_output import write_hdf5_in_background
from .storable import StorableConverter

_COPY_CHUNK_SIZE = 2**22
_ELEMENTS_BY_OPTION = {
    "layer": "layers",
    "spatial_key": "obsm",
    "use_rep": "obsm",
    "sample_key": "obs",
    "batch_key": "obs",
    "covariates": "obs",
}


def _convert_elements(adata: AnnData) -> tuple[dict[str, Any], list[str]]:
    """The elements of `adata` in storable form, and notes on what differs from `adata`."""
    elements = {name: getattr(adata, name) for name in ("X", *ANNOTATION_ELEMENTS)}
    elements["layers"] = {name: layer for name, layer in adata.layers.items() if name is not None}
    if adata.raw is not None:
        elements["raw"] = {name: getattr(adata.raw, name) for name in ("X", "var", "varm")}
    converter = StorableConverter()
    elements = {
        name: converter.convert_value(element, name)
        for name, element in elements.items()
        if element is not None
    }
    _update_recorded_names(elements["uns"], converter.new_names)
    if notes := converter.format_notes():
        stored_notes = np.atleast_1d(elements["uns"].get(NOTES_KEY, []))
        elements["uns"][NOTES_KEY] = [*map(str, stored_notes), *notes]
    return elements, notes


def _update_recorded_names(uns: dict[str, Any], new_names: Mapping[str, Mapping[Any, str]]) -> None:
    """Make the options that results recorded refer to the renamed columns and matrices."""
    for record in select_records(uns).values():
        params = record.get("params", {})
        for option, element in _ELEMENTS_BY_OPTION.items():
            if option in params and (names := new_names.get(element)):
                values = [names.get(name, name) for name in np.ravel(params[option]).tolist()]
                params[option] = values if np.ndim(params[option]) else values[0]


def write_h5ad(adata: AnnData, path: Path) -> list[str]:
    """Write `adata`, and return notes on the names and values that were changed in the file.

    Backed matrices are copied in chunks; anndata would load them into memory.
    """
    with write_h5ad_in_background(adata, path) as notes:
        return notes


@contextmanager
def write_h5ad_in_background(adata: AnnData, path: Path) -> Iterator[list[str]]:
    """Run `write_h5ad` during the block, which gets the notes and must not modify `adata`."""
    elements, notes = _convert_elements(adata)
    for note in notes:
        log_note(note)

    def write_elements(file: h5py.File, check_error: Callable[[], None]) -> None:
        def write_element(
            write: Any, group: Any, key: str, element: Any, *, dataset_kwargs: Any, iospec: Any
        ) -> None:
            check_error()
            if isinstance(element, pd.DataFrame):
                # This lifts the 64 kB limit on attributes, one of which lists the columns.
                group.create_group(key, track_order=True)
            if isinstance(element, BACKED_TYPES):
                _copy_element(getattr(element, "group", element), group, key, check_error)
            else:
                write(group, key, element, dataset_kwargs=dataset_kwargs)

        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for key, element in elements.items():
            write_dispatched(file, key, element, write_element)
        if "raw" in elements:
            file["raw"].attrs["encoding-type"] = "raw"

    with (
        anndata.settings.override(allow_write_nullable_strings=False),
        write_hdf5_in_background(path, write_elements),
    ):
        yield notes


def _copy_element(
    element: Any, group: h5py.Group, key: str, check_error: Callable[[], None]
) -> None:
    if hasattr(element, "shape"):
        copy = _copy_array(element, group, key, check_error)
    else:
        copy = group.create_group(key)
        for name in element:
            _copy_array(element[name], copy, name, check_error)
    copy.attrs.update(element.attrs)
    if "h5sparse_format" in copy.attrs:  # anndata before 0.7
        copy.attrs["encoding-type"] = f"{copy.attrs.pop('h5sparse_format')}_matrix"
        copy.attrs["shape"] = copy.attrs.pop("h5sparse_shape")
    copy.attrs.setdefault("encoding-type", "array")
    is_array = copy.attrs["encoding-type"] == "array"
    copy.attrs.setdefault("encoding-version", "0.2.0" if is_array else "0.1.0")


def _copy_array(
    array: Any, group: h5py.Group, key: str, check_error: Callable[[], None]
) -> h5py.Dataset:
    copy = group.create_dataset(key, array.shape, array.dtype)
    row_count = max(_COPY_CHUNK_SIZE // max(prod(array.shape[1:]), 1), 1)
    for start in range(0, array.shape[0], row_count):
        check_error()
        copy[start : start + row_count] = array[start : start + row_count]
    return copy
