"""A small Space Ranger run with known contents."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
from PIL import Image
from scipy import io, sparse

BARCODES = [f"B{number}-1" for number in range(14)]
FEATURES = pd.DataFrame(
    {
        "id": ["E0", "E1", "E2", "E3", "P0"],
        "name": ["NA", "TWIN", "TWIN", "Gad1", "CD3"],
        "feature_type": ["Gene Expression"] * 4 + ["Antibody Capture"],
    }
)
COUNTS = np.random.default_rng(0).poisson(2, (14, 5)).astype(np.int32)
POSITIONS = pd.DataFrame(
    {
        "barcode": BARCODES,
        "in_tissue": [1] * 12 + [0] * 2,
        "array_row": np.arange(14) // 4,
        "array_col": np.arange(14) % 4,
        "pxl_row_in_fullres": 100 * (np.arange(14) // 4),
        "pxl_col_in_fullres": 7 + 100 * (np.arange(14) % 4),
    }
)
XY = POSITIONS[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy()


def write_run(directory, matrix="h5", kind="filtered", positions=POSITIONS, features=FEATURES):
    (directory / "spatial").mkdir(parents=True)
    positions[::-1].to_csv(directory / "spatial/tissue_positions.csv", index=False)
    (directory / "spatial/scalefactors_json.json").write_text(
        json.dumps({"tissue_lowres_scalef": 0.1})
    )
    Image.new("RGB", (5, 4), (9, 8, 7)).save(directory / "spatial/tissue_lowres_image.png")
    n_spots = 12 if kind == "filtered" else 14
    counts = sparse.csr_matrix(COUNTS[:n_spots, features.index])
    stem = directory / f"{kind}_feature_bc_matrix"
    if matrix == "h5":
        with h5py.File(stem.with_suffix(".h5"), "w") as file:
            for name in ("data", "indices", "indptr"):
                file[f"matrix/{name}"] = getattr(counts, name)
            file["matrix/shape"] = counts.shape[::-1]
            file["matrix/barcodes"] = np.array(BARCODES[:n_spots], "S")
            for name, column in features.items():
                file[f"matrix/features/{name}"] = np.array(list(column), "S")
        return directory
    stem.mkdir()
    io.mmwrite(stem / "matrix.mtx", counts.T)
    features.to_csv(stem / "features.tsv", sep="\t", header=False, index=False)
    (stem / "barcodes.tsv").write_text("\n".join(BARCODES[:n_spots]) + "\n")
    for path in list(stem.iterdir()) if matrix == "gz" else []:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    return directory


def assert_matches_fixture(adata):
    assert list(adata.obs_names) == BARCODES[:12]
    assert list(adata.var["gene_ids"]) == ["E0", "E1", "E2", "E3"]
    assert adata.X.dtype == np.int32
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[:12, :4])
    np.testing.assert_array_equal(adata.obsm["spatial"], XY[:12])


def join_notes(adata):
    return " ".join(adata.uns["stbridge_notes"])
