"""Simulated stand-ins for the user's files that the tutorials in docs/tutorials read."""

import io
import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from PIL import Image

import stbridge

GENE_COUNT = 100
DOMAIN_COUNT = 3


def write_feature_matrix(adata: AnnData, path: Path, barcodes: list[str]) -> None:
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(adata.X, name)
        file["matrix/shape"] = adata.shape[::-1]
        file["matrix/barcodes"] = barcodes
        file["matrix/features/id"] = file["matrix/features/name"] = list(adata.var_names)
        file["matrix/features/feature_type"] = ["Gene Expression"] * adata.n_vars


def create_barcodes(count: int, alphabet: str, length: int) -> list[str]:
    digits = np.unravel_index(np.arange(count), (len(alphabet),) * length)
    return ["".join(alphabet[digit] for digit in row) + "-1" for row in np.transpose(digits)]


def write_visium_run(adata: AnnData, directory: Path) -> None:
    (spatial_directory := directory / "outs/spatial").mkdir(parents=True)
    barcodes = create_barcodes(adata.n_obs, "ACGT", 16)
    write_feature_matrix(adata, directory / "outs/filtered_feature_bc_matrix.h5", barcodes)
    x, y = adata.obsm["spatial"].T
    pd.DataFrame(
        {
            "barcode": barcodes,
            "in_tissue": 1,
            "array_row": np.unique(y, return_inverse=True)[1],
            "array_col": np.unique(x, return_inverse=True)[1],
            "pxl_row_in_fullres": y,
            "pxl_col_in_fullres": x,
        }
    ).to_csv(spatial_directory / "tissue_positions.csv", index=False)
    scale_factors = {"tissue_lowres_scalef": 0.01, "spot_diameter_fullres": 55}
    (spatial_directory / "scalefactors_json.json").write_text(json.dumps(scale_factors))
    Image.new("RGB", (30, 30), "pink").save(spatial_directory / "tissue_lowres_image.png")


def write_xenium_run(adata: AnnData, directory: Path) -> None:
    directory.mkdir()
    cell_ids = create_barcodes(adata.n_obs, "abcdefghijklmnop", 8)
    write_feature_matrix(adata, directory / "cell_feature_matrix.h5", cell_ids)
    cells = pd.DataFrame(adata.obsm["spatial"], columns=["x_centroid", "y_centroid"])
    cells.assign(cell_id=cell_ids).to_parquet(directory / "cells.parquet")


def write_tutorial_inputs(tutorial_name: str, directory: Path, sample_sheet: str) -> None:
    """Write the files that a tutorial names. `sample_sheet` is the text of its CSV example."""
    reference = stbridge.simulate(300, GENE_COUNT, DOMAIN_COUNT, kind="cells")
    reference.write_h5ad(directory / "reference.h5ad")
    match tutorial_name:
        case "visium":
            section = stbridge.simulate(400, GENE_COUNT, DOMAIN_COUNT)
            write_visium_run(section, directory / "section")
        case "xenium":
            slide = stbridge.simulate(600, GENE_COUNT, DOMAIN_COUNT, kind="cells")
            write_xenium_run(slide, directory / "slide")
        case "study":
            (directory / "study.csv").write_text(sample_sheet)
            paths = pd.read_csv(io.StringIO(sample_sheet))["path"]
            study = stbridge.simulate(900, GENE_COUNT, DOMAIN_COUNT, n_sections=len(paths))
            for path, rows in zip(paths, study.obs.groupby("sample").indices.values(), strict=True):
                write_visium_run(study[rows].copy(), directory / path)
        case _:
            raise ValueError(f"No inputs are defined for the tutorial {tutorial_name!r}.")
