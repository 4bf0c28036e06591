"""Paths as the input of analyses that can leave the counts on disk."""

from os import PathLike

from anndata import AnnData


def open_input(adata: AnnData | str | PathLike[str]) -> AnnData:
    """Read `adata` if it is a path, in backed mode if its format allows; else return it."""
    if not isinstance(adata, str | PathLike):
        return adata
    from ..io.reader import can_be_backed, read

    return read(adata, backed=can_be_backed(adata))
