"""A SpatialExperiment, SingleCellExperiment or Seurat object saved by R's saveRDS."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anndata import AnnData

from ...core.validation import InputError
from ...r_runtime import conversion
from ...r_runtime.layout_conversion import SAMPLE_ID_COLUMN
from ..concatenation import record_sample_key
from ..source import Source

NAME = "an .rds file"
OPTIONS = ("all_spots",)


def can_read(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith((".rds", ".rds.gz"))


def read_source(source: Source) -> AnnData:
    notes: list[str] = []
    with _name_file_in_errors(source.path):
        adata = conversion.read_rds(source.path, notes)
    for note in notes:
        source.add_note(note)
    record_sample_key(adata, SAMPLE_ID_COLUMN)
    return adata


def read_reference(path: Path, assay: str | None) -> AnnData:
    """The counts, cells and genes of a single-cell reference, which needs no coordinates."""
    with _name_file_in_errors(path):
        return conversion.read_rds_reference(path, assay)


@contextmanager
def _name_file_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
