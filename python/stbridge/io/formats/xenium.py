"""Xenium output directories."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData

from ...core.validation import InputError, format_names
from ..coordinate_join import join_coordinates
from ..file_lookup import find_files, is_parquet, open_table, read_parquet
from ..source import Source
from .feature_matrix import read_matrix
from .tenx_files import (
    XENIUM_ID_COLUMN,
    TenxFile,
    find_sample_file,
    format_archive_hint,
    get_outs_directory,
    list_files,
    list_input_files,
    list_matrices,
    read_each_sample,
    require_sample_file,
)

NAME = "a Xenium directory"
OPTIONS = ()
_MARKER_FILES = ("cell_feature_matrix", "experiment.xenium", "cells.parquet", "cells.parquet.gz")
_AXES = ("x_centroid", "y_centroid")


def can_read(path: Path) -> bool:
    files = list_input_files(path)
    return bool(
        (path.is_dir() and find_files(get_outs_directory(path), *_MARKER_FILES))
        or any(_is_xenium_matrix(matrix, files) for matrix in list_matrices(path, files))
    )


def read_source(source: Source) -> AnnData:
    directory = get_outs_directory(source.path)
    files = list_files(directory)
    all_matrices = list_matrices(source.path, files)
    matrices = [matrix for matrix in all_matrices if _is_xenium_matrix(matrix, files)]
    if not matrices:
        raise InputError(
            f"{directory} has no cell_feature_matrix.h5 or cell_feature_matrix."
            + format_archive_hint(directory)
        )
    if names := [matrix.path.name for matrix in all_matrices if matrix not in matrices]:
        source.add_note(f"skipped {format_names(names)}, without Xenium cells: read each by path.")
    return read_each_sample(matrices, source, partial(_read_sample, files))


def _is_xenium_matrix(matrix: TenxFile, files: Sequence[TenxFile]) -> bool:
    """Whether `matrix` has Xenium's name, or a generic name and a table of cells."""
    name = f"{matrix.path.parent.name if '.mtx' in matrix.path.suffixes else ''}/{matrix.path.name}"
    if "cell_feature_matrix" in name:
        return True
    if matrix.kind or find_sample_file(files, "positions", matrix.sample):
        return False
    return find_sample_file(files, "cells", matrix.sample) is not None


def _read_sample(files: Sequence[TenxFile], matrices: list[TenxFile], source: Source) -> AnnData:
    matrix = matrices[0]
    cells_path = require_sample_file(files, "cells", matrix, "cells.parquet or cells.csv.gz")
    if is_parquet(cells_path):
        cells, delimiter = read_parquet(cells_path), ","
        if "cell_id" not in cells:
            raise InputError(f"{cells_path} has no column 'cell_id'.")
    else:
        table = open_table(cells_path, ("cell_id", *_AXES))
        cells, delimiter = table.read_frame(), table.delimiter
    # Early versions store ids as integers or bytes.
    cells.index = pd.Index(cells.pop("cell_id").astype(str))
    adata = read_matrix(matrix, files, source)
    adata = join_coordinates(adata, cells, _AXES, (matrix.path, cells_path), source, delimiter)
    adata.obs[XENIUM_ID_COLUMN] = adata.obs_names
    return adata
