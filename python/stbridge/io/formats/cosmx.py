"""CosMx flat files."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from ..coordinate_join import join_coordinates
from ..file_lookup import find_files, find_unique_file, open_table
from ..metadata_columns import find_metadata_columns
from ..source import Source
from ..text_counts import attach_metadata, drop_control_features, read_counts

NAME = "a CosMx directory"
OPTIONS = ()
_COUNT_FILES = ("exprMat_file.csv", "exprMat_file.csv.gz")
_METADATA_FILES = ("metadata_file.csv", "metadata_file.csv.gz")
_ID_COLUMNS = ("fov", "cell_ID")
_LABEL_COLUMNS = (*_ID_COLUMNS, "cell", "cell_id", "")
_AXES = ("CenterX_global_px", "CenterY_global_px")


def can_read(path: Path) -> bool:
    return bool(find_files(path, *_COUNT_FILES, *_METADATA_FILES))


def read_source(source: Source) -> AnnData:
    matrix = open_table(find_unique_file(source.path, *_COUNT_FILES), _ID_COLUMNS)
    metadata = open_table(find_unique_file(source.path, *_METADATA_FILES), (*_ID_COLUMNS, *_AXES))
    header = pd.Index(matrix.header)
    is_label = header.isin(_LABEL_COLUMNS)
    is_label[find_metadata_columns(matrix)] = True
    counts, labels = read_counts(matrix, is_label.nonzero()[0].tolist())
    is_cell = (labels["cell_ID"] != "0").to_numpy()
    if not is_cell.all():
        source.add_note(f"dropped {(~is_cell).sum():,} background rows (cell_ID 0).")
        counts, labels = counts[is_cell], labels[is_cell]
    adata = drop_control_features(counts, pd.DataFrame(index=header[~is_label]), source)
    obs = labels.loc[:, ~labels.columns.isin(_LABEL_COLUMNS)].set_axis(_build_cell_ids(labels))
    adata = attach_metadata(adata, obs, source)
    cells = metadata.read_frame()
    cells = cells.set_axis(_build_cell_ids(cells))[(cells["cell_ID"] != "0").to_numpy()]
    paths = matrix.path, metadata.path
    return join_coordinates(adata, cells, _AXES, paths, source, metadata.delimiter)


def _build_cell_ids(table: pd.DataFrame) -> pd.Index:
    """`cell_ID` is unique only within a field of view."""
    return pd.Index(table["fov"] + "_" + table["cell_ID"])
