import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import stbridge as sb
from stbridge.core import table_reader


def write_csv_files(directory, **files):
    for name, text in files.items():
        (directory / f"{name}.csv").write_text(text.replace(" ", "\n"))
    return directory


def assert_contents(adata, counts, genes, coordinates):
    assert list(adata.var_names) == genes
    assert dict(zip(adata.obs_names, adata.X.toarray().tolist(), strict=True)) == counts
    assert adata.obsm["spatial"].tolist() == coordinates


def test_cosmx_ids_repeat_across_fields(tmp_path):
    write_csv_files(
        tmp_path,
        run_exprMat_file="fov,cell_ID,A,NegPrb1,B,SystemControl2 "
        "1,0,9,9,9,9 1,11,1,5,2,5 11,0,9,9,9,9 11,1,3,5,0,5 2,1,0,5,4,5",
        run_metadata_file="cell_ID,fov,CenterX_global_px,CenterY_global_px "
        "1,2,50,60 1,11,30,40 11,1,10,20",
    )
    counts = {"1_11": [1, 2], "11_1": [3, 0], "2_1": [0, 4]}
    assert_contents(sb.read(tmp_path), counts, ["A", "B"], [[10, 20], [30, 40], [50, 60]])


@pytest.mark.parametrize(("stem", "column"), [("9" * 18, "EntityID"), ("3" * 38, "")])
def test_merscope_ids_stay_exact(tmp_path, stem, column):
    write_csv_files(
        tmp_path,
        cell_by_gene=f"cell,A,Blank-1,B {stem}1,1.0,7.0,0.0 {stem}2,0.0,7.0,2.0 {stem}3,5,5,5",
        cell_metadata=f"{column},center_x,center_y {stem}2,3,4 {stem}1,1,2",
    )
    adata = sb.read(tmp_path)
    assert_contents(adata, {f"{stem}1": [1, 0], f"{stem}2": [0, 2]}, ["A", "B"], [[1, 2], [3, 4]])
    assert "dropped 1 of 3 spots" in adata.uns["stbridge_notes"][-1]
    (tmp_path / "cell_metadata.csv").unlink()
    with pytest.raises(sb.InputError, match="has no cell_metadata"):
        sb.read(tmp_path)


@pytest.mark.parametrize("ids", [[2, 1], [b"2", b"1"], None])
def test_xenium_ids_of_every_version(tmp_path, ids):
    matrix = tmp_path / "cell_feature_matrix"
    matrix.mkdir()
    io.mmwrite(matrix / "matrix.mtx", sparse.coo_matrix([[1, 2], [7, 7]]))
    (matrix / "barcodes.tsv").write_text("1\n2\n")
    (matrix / "features.tsv").write_text("E1\tA\tGene Expression\nN\tN\tBlank Codeword\n")
    cells = pd.DataFrame({"cell_id": ids or [2, 1], "x_centroid": [3.5, 1], "y_centroid": [4, 2]})
    if ids:
        cells.to_parquet(tmp_path / "cells.parquet")
    else:
        cells.to_csv(tmp_path / "cells.csv.gz", index=False)
    assert_contents(sb.read(tmp_path), {"1": [1], "2": [2]}, ["A"], [[1, 2], [3.5, 4]])


@pytest.mark.parametrize(
    ("name", "size"), [("chip.gem", None), ("chip.gem.gz", 20), ("chip.tsv.gz", 1)]
)
def test_gem_bins_are_sums(tmp_path, monkeypatch, name, size):
    monkeypatch.setattr(table_reader, "_MIN_BLOCK_CHARACTERS", 1)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, 120, (500, 3)), columns=["x", "y", "MIDCount"])
    rows.insert(0, "geneID", rng.choice(["NA", "Gad1", "Mbp"], 500))
    data = ("#FileFormat=GEMv0.1\n#OffsetX=0\n" + rows.to_csv(sep="\t", index=False)).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    adata = sb.read(tmp_path / name, bin_size=size)
    side_length = size or 50
    rows[["x", "y"]] = rows[["x", "y"]] // side_length * side_length + (side_length - 1) / 2
    sums = rows.pivot_table("MIDCount", ["x", "y"], "geneID", "sum", fill_value=0)
    assert list(adata.var_names) == list(sums)
    np.testing.assert_array_equal(adata.X.toarray(), sums)
    np.testing.assert_array_equal(adata.obsm["spatial"], sums.index.to_list())
    assert set(adata.obs["sample"]) == {"chip"}


def test_gem_symbols_and_truncated_files(tmp_path):
    path = tmp_path / "chip.gem"
    text = "geneID\tgeneName\tx\ty\tMIDCount\nE2\tB\t0\t0\t2\nE1\tA\t1\t1\t3\nE1\tA\t0\t1\t4\n"
    path.write_text(text)
    assert_contents(sb.read(path, bin_size=2), {"0_0": [7, 2]}, ["A", "B"], [[0.5, 0.5]])
    for truncated_text, message in [(text[:-5], "truncated"), (text[30:], "needs the columns")]:
        path.write_text(truncated_text)
        with pytest.raises(sb.InputError, match=message):
            sb.read(path)


def test_real_xenium(data_dir):
    adata = sb.read(data_dir / "vendor/xenium")
    assert (adata.shape, adata.X.sum()) == ((526, 27), 45726)
    cells = pd.read_csv(data_dir / "vendor/xenium/cells.csv.gz", index_col=0).loc[adata.obs_names]
    np.testing.assert_allclose(adata.obsm["spatial"], cells[["x_centroid", "y_centroid"]])


@pytest.mark.parametrize(
    ("name", "shape", "control", "n_ids", "axes"),
    [
        ("cosmx", (27, 950), "NegPrb", 2, "_global_px"),
        ("merscope", (1058, 49), "Blank", 1, "center"),
    ],
)
def test_real_text_platforms_agree_with_pandas(data_dir, name, shape, control, n_ids, axes):
    directory = data_dir / "vendor" / name
    counts, cells = (
        pd.read_csv(p, index_col=list(range(n_ids))) for p in sorted(directory.iterdir())
    )
    counts = counts.loc[cells.index, ~counts.columns.str.startswith(control)]
    adata = sb.read(directory)
    assert adata.shape == shape
    np.testing.assert_array_equal(adata.X.toarray(), counts)
    np.testing.assert_allclose(adata.obsm["spatial"], cells.filter(like=axes))


@pytest.mark.parametrize("position", [",", "NA,NA", "nan,4"])
def test_merscope_cell_without_position_is_counted(tmp_path, position):
    write_csv_files(
        tmp_path,
        cell_by_gene="A,cell,volume,Total 1,a,9.5,1 2,b,9.5,2 3,c,9.5,3",
        cell_metadata=f"EntityID,center_x,center_y a,1,2 b,{position} c,5,6",
    )
    adata = sb.read(tmp_path)
    assert_contents(adata, {"a": [1], "c": [3]}, ["A"], [[1, 2], [5, 6]])
    assert list(adata.obs["volume"]) == [9.5, 9.5]
    assert "dropped 1 of 3 spots that have no position ('b')" in adata.uns["stbridge_notes"][-1]
