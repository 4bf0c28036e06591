"""Writes one dataset in each platform's output format."""

from collections.abc import Iterator
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import csv
from scipy.io import mmwrite

_FEATURE_TYPE = "Gene Expression"


def write_vendor_files(adata: AnnData, directory: Path) -> Iterator[tuple[str, Path]]:
    """Write `adata` in each input format under `directory`, and yield its name and path."""
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(directory / "tissue.h5ad")
        yield "`.h5ad`", directory / "tissue.h5ad"
        adata.write_zarr(directory / "tissue.zarr")
        yield "Zarr", directory / "tissue.zarr"
    writers = {
        "Visium, MTX": _write_visium,
        "Xenium": _write_xenium,
        "MERSCOPE": _write_merscope,
        "GEM": _write_gem,
    }
    for name, write in writers.items():
        (vendor_directory := directory / write.__name__).mkdir()
        yield name, write(adata, vendor_directory)


def _build_position_table(adata: AnnData, name: str, x: str, y: str) -> pd.DataFrame:
    coords = np.asarray(adata.obsm["spatial"])
    return pd.DataFrame({name: adata.obs_names, x: coords[:, 0], y: coords[:, 1]})


def _write_visium(adata: AnnData, directory: Path) -> Path:
    for subdirectory in ("filtered_feature_bc_matrix", "spatial"):
        (directory / subdirectory).mkdir()
    matrix_directory = directory / "filtered_feature_bc_matrix"
    mmwrite(matrix_directory / "matrix.mtx", adata.X.T)
    (matrix_directory / "barcodes.tsv").write_text("\n".join(adata.obs_names))
    (matrix_directory / "features.tsv").write_text(
        "".join(f"{g}\t{g}\t{_FEATURE_TYPE}\n" for g in adata.var_names)
    )
    table = _build_position_table(adata, "barcode", "pxl_col_in_fullres", "pxl_row_in_fullres")
    table = table.assign(in_tissue=1, array_row=0, array_col=0)
    table.to_parquet(directory / "spatial" / "tissue_positions.parquet")
    return directory


def _write_xenium(adata: AnnData, directory: Path) -> Path:
    genes = list(adata.var_names)
    with h5py.File(directory / "cell_feature_matrix.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file.create_dataset(f"matrix/{name}", data=getattr(adata.X, name), compression=1)
        file["matrix/shape"], file["matrix/barcodes"] = adata.shape[::-1], list(adata.obs_names)
        file["matrix/features/id"] = file["matrix/features/name"] = genes
        file["matrix/features/feature_type"] = [_FEATURE_TYPE] * len(genes)
    _build_position_table(adata, "cell_id", "x_centroid", "y_centroid").to_parquet(
        directory / "cells.parquet"
    )
    return directory


def _write_merscope(adata: AnnData, directory: Path) -> Path:
    with (directory / "cell_by_gene.csv").open("wb") as file:
        for start in range(0, adata.n_obs, 20_000):
            cells = adata[start : start + 20_000]
            block = pd.DataFrame(cells.X.toarray(), cells.obs_names, cells.var_names)
            block = block.reset_index(names="cell")
            csv.write_csv(pa.table(block), file, csv.WriteOptions(include_header=start == 0))
    table = _build_position_table(adata, "EntityID", "center_x", "center_y")
    table.to_csv(directory / "cell_metadata.csv", index=False)
    return directory


def _write_gem(adata: AnnData, directory: Path) -> Path:
    entries, coords = adata.X.tocoo(), np.asarray(adata.obsm["spatial"])
    x, y = (2 * (coords - coords.min(axis=0))).astype(np.int32)[entries.row].T
    genes = pa.array(adata.var_names).take(entries.col)
    table = pa.table({"geneID": genes, "x": x, "y": y, "MIDCount": entries.data})
    csv.write_csv(table, directory / "chip.gem", csv.WriteOptions(delimiter="\t"))
    return directory / "chip.gem"
