"""AnnData files."""

import gzip
import shutil
import tempfile
from pathlib import Path

import anndata
import h5py
import pandas as pd

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError, format_names
from ..backed import open_backed
from ..overwrite import protect_path
from ..source import Source

NAME = "an .h5ad file"
OPTIONS = ("all_spots", "backed")


def can_read(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".h5ad", ".h5ad.gz"))


def read_source(source: Source) -> anndata.AnnData:
    with translate_read_errors(source.path):
        if source.path.suffix.lower() != ".gz":
            return _read_file(source.path, source)
        # A backed file outlives the directory: its descriptor keeps the data.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            path = Path(directory, source.path.stem)
            with gzip.open(source.path) as compressed, path.open("wb") as stream:
                shutil.copyfileobj(compressed, stream)
            return _read_file(path, source)


def _read_file(path: Path, source: Source) -> anndata.AnnData:
    _check_layout(path, source)
    # anndata's own backed mode loads the layers.
    adata = open_backed(h5py.File(protect_path(path))) if source.backed else anndata.read_h5ad(path)
    _restore_index(adata.obs, "obs", source)
    _restore_index(adata.var, "var", source)
    if adata.raw is not None:
        _restore_index(adata.raw.var, "raw.var", source)
    return adata


def _check_layout(path: Path, source: Source) -> None:
    with path.open("rb") as stream:
        first_bytes = stream.read(16)
    if not h5py.is_hdf5(path):
        content = f"starts with {first_bytes!r}" if first_bytes else "is empty"
        raise InputError(f"{source.path} is not an HDF5 file: it {content}.")
    with h5py.File(path) as file:
        names = list(file)
    if {"cells", "genes", "exp_matrix"} <= set(names):
        raise InputError(
            f"{source.path} has Stereopy's own HDF5 layout, not AnnData's: convert it with "
            "stereo.io.stereo_to_anndata, or read the GEM or GEF file."
        )
    if "obs" not in names or "mod" in names:
        raise InputError(
            f"{source.path} is an HDF5 file, but not one AnnData: it has {format_names(names, 10)}."
        )


def _restore_index(frame: pd.DataFrame, name: str, source: Source) -> None:
    """SeuratDisk omits the attribute that makes `_index` the index, so anndata numbers the rows."""
    if "_index" in frame and frame.index.astype(str).equals(pd.RangeIndex(len(frame)).astype(str)):
        frame.index = pd.Index(frame.pop("_index").astype(str)).rename(None)
        source.add_note(f"the column '_index' of {name} is used as its row names.")
