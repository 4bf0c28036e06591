"""The output directory of one MERSCOPE region."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from ...core.table_reader import TextTable
from ..coordinate_join import join_coordinates
from ..file_lookup import find_files, find_unique_file, open_table
from ..metadata_columns import find_metadata_columns
from ..source import Source
from ..text_counts import attach_metadata, drop_control_features, read_counts

NAME = "a MERSCOPE directory"
OPTIONS = ()
_COUNT_FILES = ("cell_by_gene*.csv", "cell_by_gene*.csv.gz")
_METADATA_FILES = ("cell_metadata*.csv", "cell_metadata*.csv.gz")
_ID_COLUMNS = ("cell", "EntityID")
_AXES = ("center_x", "center_y")


def can_read(path: Path) -> bool:
    return bool(find_files(path, *_COUNT_FILES))


def read_source(source: Source) -> AnnData:
    matrix = TextTable.from_matrix(find_unique_file(source.path, *_COUNT_FILES))
    metadata = open_table(find_unique_file(source.path, *_METADATA_FILES), _AXES)
    id_column = next(
        (matrix.header.index(name) for name in _ID_COLUMNS if name in matrix.header), 0
    )
    label_columns = sorted({id_column, *find_metadata_columns(matrix)})
    counts, labels = read_counts(matrix, label_columns)
    var = pd.DataFrame(index=pd.Index(matrix.header).delete(label_columns))
    obs = labels.set_index(matrix.header[id_column]).rename_axis(None)
    adata = attach_metadata(drop_control_features(counts, var, source), obs, source)
    cells = metadata.read_frame()
    cells = cells.set_index("EntityID" if "EntityID" in cells else metadata.header[0])
    paths = matrix.path, metadata.path
    return join_coordinates(adata, cells, _AXES, paths, source, metadata.delimiter)
