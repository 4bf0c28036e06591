"""The location of a matrix on disk, so that another process can open it."""

import os
from dataclasses import dataclass
from typing import Any

from .validation import InputError


def open_matrix(element: Any) -> Any:
    """An HDF5 or Zarr element as a matrix that is read when it is sliced."""
    from anndata.io import sparse_dataset

    return element if hasattr(element, "shape") else sparse_dataset(element)


def _get_current_filename(file: Any) -> str | None:
    """`None` unless `file` is an open HDF5 file that has not been deleted or replaced."""
    if getattr(file, "driver", None) == "sec2" and not os.fstat(file.id.get_vfd_handle()).st_nlink:
        return None
    return getattr(file, "filename", None)


@dataclass(frozen=True)
class Location:
    path: str
    key: str
    is_zarr: bool

    @classmethod
    def from_matrix(cls, matrix: Any) -> Location | None:
        """`None` unless the matrix is in an HDF5 file, or a Zarr directory store."""
        element = getattr(matrix, "group", matrix)
        directory = getattr(getattr(element, "store", None), "root", None)
        path = directory or _get_current_filename(getattr(element, "file", None))
        return cls(os.path.abspath(path), element.name, bool(directory)) if path else None

    def open_matrix(self) -> Any:
        import h5py
        import zarr

        try:
            root = zarr.open_group(self.path, mode="r") if self.is_zarr else h5py.File(self.path)
            return open_matrix(root[self.key])
        except (OSError, KeyError) as error:
            reason = os.strerror(number) if (number := getattr(error, "errno", None)) else error
            raise InputError(
                f"Every worker must be able to read {self.path!r} at that path: {reason}."
            ) from None
