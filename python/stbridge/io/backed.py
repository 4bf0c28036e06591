"""Opens an AnnData whose matrices stay on disk, in an HDF5 or Zarr group."""

from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.experimental import read_dispatched
from anndata.io import read_elem

from ..core.matrix_location import open_matrix

ANNOTATION_ELEMENTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
BACKED_TYPES = (CSRDataset, CSCDataset, h5py.Dataset, zarr.Array)


def open_backed(group: Any) -> AnnData:
    elements = _read_elements(group)
    if "layers" in group:
        elements["layers"] = _open_layers(group["layers"])
    if "raw.X" in group:  # anndata before 0.7
        elements["raw"] = _read_elements(group, "raw.")
    elif "raw" in group and "X" in getattr(group["raw"], "keys", tuple)():
        elements["raw"] = _read_elements(group["raw"])
    return AnnData(**elements)


def _open_layers(layers: Any) -> Any:
    """anndata resolves the names, which are stored in an array if one has a slash."""

    def read_element(read: Any, elem_name: str, elem: Any, *, iospec: Any) -> Any:
        is_matrix = elem.name != layers.name and getattr(elem, "ndim", 2) == 2
        return open_matrix(elem) if is_matrix else read(elem)

    if "encoding-type" not in layers.attrs:
        return {name: open_matrix(layers[name]) for name in layers}
    return read_dispatched(layers, read_element)


def _read_elements(group: Any, prefix: str = "") -> dict[str, Any]:
    elements: dict[str, Any] = {
        name: read_elem(group[prefix + name])
        for name in ANNOTATION_ELEMENTS
        if prefix + name in group
    }
    for name, element in elements.items():
        if isinstance(element, np.ndarray):  # anndata before 0.7 stored structured arrays
            fields = {field: element[field] for field in element.dtype.names or ()}
            is_frame = name in ("obs", "var")
            elements[name] = _create_frame(fields, elements.get("uns", {})) if is_frame else fields
    return elements | ({"X": open_matrix(group[prefix + "X"])} if prefix + "X" in group else {})


def _create_frame(fields: dict[str, np.ndarray], uns: dict[str, Any]) -> pd.DataFrame:
    """The first field is the index. The categories of a column are moved out of `uns`."""
    frame = pd.DataFrame(fields).set_index(next(iter(fields)))
    for name in frame:
        if f"{name}_categories" in uns:
            categories = np.atleast_1d(uns.pop(f"{name}_categories"))
            frame[name] = pd.Categorical.from_codes(frame[name], categories)
    return frame.set_axis(frame.index.astype(str))
