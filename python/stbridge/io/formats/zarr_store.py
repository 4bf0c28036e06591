"""AnnData in Zarr, alone or as a table of a SpatialData store, in a directory or a ZIP archive."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata
import zarr
from zarr.storage import ZipStore

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError, check_unused_options, format_names
from ..backed import open_backed
from ..overwrite import SnapshotStore, is_zarr_group
from ..source import Source
from . import spatialdata
from .ngff import StorePath

NAME = "a Zarr store"
OPTIONS = ("all_spots", "table", "backed")


def can_read(path: Path) -> bool:
    return is_zarr_group(path) or _is_archive(path)


def find_tables(path: Path) -> list[str]:
    """The names of the SpatialData tables in `path`, which can be any input."""
    with _open_root(path) as root:
        return list(_find_table_paths(root))


def read_source(source: Source) -> anndata.AnnData:
    with _open_root(source.path) as root:
        if (root / "obs").exists():
            check_unused_options("a Zarr store that is one AnnData", table=source.table)
            return _read_anndata(root, source)
        tables = _find_table_paths(root)
        if not tables:
            raise InputError(f"{source.path} holds neither an AnnData nor a SpatialData table.")
        name = next(iter(tables)) if source.table is None and len(tables) == 1 else source.table
        if name not in tables:
            names = format_names(tables, 10)
            raise InputError(f"Set table to one of those in {source.path}: {names}.")
        return spatialdata.add_coordinates(_read_anndata(tables[name], source), root, source)


def _is_archive(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".zip"


@contextmanager
def _open_root(path: Path) -> Iterator[StorePath]:
    """`path`, or the outermost Zarr group in the archive at `path`."""
    if not _is_archive(path):
        yield path
        return
    with translate_read_errors(path):
        if not zipfile.is_zipfile(path):
            with path.open("rb") as stream:
                if stream.read(4) == b"PK\3\4":
                    raise EOFError("the ZIP archive has no central directory")
        archive = zipfile.ZipFile(path)
    with archive:
        prefixes = {
            name.removesuffix(basename)
            for name in archive.namelist()
            if (basename := name.rpartition("/")[2]) in ("zarr.json", ".zgroup")
        }
        min_depth = min((prefix.count("/") for prefix in prefixes), default=0)
        roots = sorted(prefix for prefix in prefixes if prefix.count("/") == min_depth)
        if len(roots) != 1:
            raise InputError(f"{path} holds {len(roots)} Zarr stores, not one: extract it first.")
        yield zipfile.Path(archive, roots[0])


def _find_table_paths(root: StorePath) -> dict[str, StorePath]:
    paths = [
        path
        for name in ("table", "tables")
        if (root / name).is_dir()
        for path in (root / name).iterdir()
    ]
    return {path.name: path for path in sorted(paths, key=str) if is_zarr_group(path)}


def _read_anndata(path: StorePath, source: Source) -> anndata.AnnData:
    with translate_read_errors(Path(str(path))):
        if source.backed:
            return open_backed(zarr.open_group(_open_snapshot_store(path), mode="r"))
        if isinstance(path, Path):
            return anndata.read_zarr(zarr.open_group(path.absolute(), mode="r"))
        with ZipStore(source.path) as store:
            return anndata.read_zarr(zarr.open_group(store, mode="r", path=path.at))


def _open_snapshot_store(path: StorePath) -> SnapshotStore:
    """An archived group is extracted, because processes cannot share an open archive."""
    if isinstance(path, Path):
        return SnapshotStore(path, read_only=True).protect_root()
    directory = tempfile.mkdtemp(prefix="stbridge-")
    store = SnapshotStore(Path(directory, path.at), read_only=True)
    store.delete_on_finalize(directory)
    path.root.extractall(
        directory, [name for name in path.root.NameToInfo if name.startswith(path.at)]
    )
    return store
