"""Makes it safe to overwrite a file or store from which an AnnData still reads its matrices.

anndata empties the destination before it reads the matrices, and Zarr reads a deleted chunk as
zeros. Views are plain `AnnData` objects, so no subclass or instance attribute can intercept their
writes. The first backed read therefore installs two process-wide hooks, which affect only the paths
that were opened here:

- `anndata.io.write_zarr` and `write_h5ad`, which the `AnnData` methods call, replace the
  destination only after a complete write to a temporary path.
- Any `shutil.rmtree` of an open store, which is how Zarr deletes, first moves its readers to a
  snapshot. An open HDF5 file needs none: its descriptor keeps the data.
"""

import os
import shutil
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import anndata
from zarr.storage import LocalStore

from ..core.atomic_write import write_atomically
from ..core.validation import InputError

type _PathWriter = Callable[[Path], None]

_backed_paths: set[Path] = set()
_open_stores: weakref.WeakValueDictionary[int, SnapshotStore] = weakref.WeakValueDictionary()


def protect_path(path: Path) -> Path:
    """Make anndata's writes to `path` atomic, and return the resolved path."""
    _install_hooks()
    _backed_paths.add(resolved_path := path.resolve())
    return resolved_path


class SnapshotStore(LocalStore):
    """A store that still reads its original data after `root` is deleted or overwritten."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.protect_root()

    def protect_root(self) -> SnapshotStore:
        self.root = protect_path(self.root)
        _open_stores[id(self)] = self
        return self

    def delete_on_finalize(self, directory: str) -> None:
        """Delete `directory` when `self` is garbage-collected, or at exit."""
        weakref.finalize(self, _delete_snapshot, id(self), directory, os.getpid())

    def create_snapshot(self, deleted_path: Path) -> None:
        """Link the files into a directory outside `deleted_path` that lives as long as `self`."""
        parent = next(
            path
            for path in self.root.parents
            if not path.is_relative_to(deleted_path) and not is_zarr_group(path)
        )
        directory = tempfile.mkdtemp(
            prefix=".stbridge-snapshot-", dir=parent if os.access(parent, os.W_OK) else None
        )
        self.delete_on_finalize(directory)
        snapshot = Path(directory, self.root.name).resolve()
        self.root = shutil.copytree(self.root, snapshot, copy_function=_link_or_copy)


def is_zarr_group(path: Path | zipfile.Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another file system, or one without hard links
        shutil.copy2(source, destination)


def _delete_snapshot(store_id: int, directory: str, owner_pid: int) -> None:
    _open_stores.pop(store_id, None)  # at exit, the store is still alive
    if os.getpid() == owner_pid:
        shutil.rmtree(directory, ignore_errors=True)


def _preserve_open_stores(deleted_path: Path) -> None:
    for store in list(_open_stores.values()):
        deletes_matrix = any(
            deleted_path.is_relative_to(store.root / key) for key in ("X", "layers", "raw")
        )
        if (deletes_matrix or store.root.is_relative_to(deleted_path)) and store.root.is_dir():
            store.create_snapshot(deleted_path)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "shutil.rmtree" and _open_stores:
        _preserve_open_stores(Path(os.fsdecode(arguments[0])).resolve())


@cache
def _install_hooks() -> None:
    sys.addaudithook(_handle_audit_event)
    anndata.io.write_zarr = _wrap_writer(anndata.io.write_zarr, _replace_directory)
    anndata.io.write_h5ad = _wrap_writer(anndata.io.write_h5ad, _replace_file)


def _wrap_writer(
    write: Callable[..., None], replace_path: Callable[[Path, _PathWriter], None]
) -> Callable[..., None]:
    @wraps(write)
    def write_protected(store: Any, adata: anndata.AnnData, **options: Any) -> None:
        path = store.root if isinstance(store, LocalStore) else store
        # `use` updates single elements, and anndata's own backed mode updates its file in place.
        is_update = options.get("use") is not None or adata.isbacked
        if is_update or not isinstance(path, str | os.PathLike) or not _is_protected(Path(path)):
            return write(store, adata, **options)
        replace_path(Path(path).resolve(), lambda new_path: write(new_path, adata, **options))

    return write_protected


def _is_protected(path: Path) -> bool:
    path = path.resolve()
    for store in list(_open_stores.values()):
        if path in store.root.parents:
            raise InputError(
                f"Writing to {str(path)!r} would delete all of that directory, which contains the "
                f"open store {str(store.root)!r}: choose another path."
            )
    return path in _backed_paths and os.access(path, os.W_OK)


def _replace_file(path: Path, write: _PathWriter) -> None:
    with write_atomically(path) as temporary_path:
        write(temporary_path)
        shutil.copymode(path, temporary_path)


def _replace_directory(path: Path, write: _PathWriter) -> None:
    with tempfile.TemporaryDirectory(prefix=".stbridge-unfinished-", dir=path.parent) as directory:
        new_path, old_path = Path(directory, f"new-{path.name}"), Path(directory, "old")
        write(new_path)
        shutil.copymode(path, new_path)
        try:
            if path.is_dir() and new_path.is_dir():  # rename cannot replace a non-empty directory
                _preserve_open_stores(path)
                path.rename(old_path)
            new_path.replace(path)
        finally:
            if old_path.exists() and not path.exists():
                old_path.rename(path)
