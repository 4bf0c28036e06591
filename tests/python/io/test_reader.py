import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from tenx_runs import (
    BARCODES,
    COUNTS,
    FEATURES,
    POSITIONS,
    XY,
    assert_matches_fixture,
    join_notes,
    write_run,
)

import stbridge as sb
from stbridge.core.gene_names import find_genes, get_gene_labels


@pytest.mark.parametrize("matrix", ["h5", "mtx", "gz"])
@pytest.mark.parametrize("kind", ["filtered", "raw"])
@pytest.mark.parametrize(
    ("written_directory", "read_directory"), [("", ""), ("outs", ""), ("outs", "outs")]
)
def test_every_layout_gives_the_same_object(
    tmp_path, matrix, kind, written_directory, read_directory
):
    write_run(tmp_path / "run" / written_directory, matrix, kind)
    adata = sb.read(tmp_path / "run" / read_directory)
    assert_matches_fixture(adata)
    assert set(adata.obs["sample"]) == {"run"}
    assert adata.uns["spatial"]["run"]["images"]["lowres"][3, 4].tolist() == [9, 8, 7]
    assert adata.uns["spatial"]["run"]["scalefactors"] == {"tissue_lowres_scalef": 0.1}


@pytest.mark.parametrize("name", ["tissue_positions.csv", "tissue_positions_list.csv"])
@pytest.mark.parametrize(
    "text",
    [
        POSITIONS.to_csv(index=False),
        POSITIONS.to_csv(index=False, header=False),
        POSITIONS.to_csv(),
        POSITIONS.set_index("barcode").rename_axis(None).to_csv(),
        POSITIONS.iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False, sep="\t"),
        "\ufeff" + POSITIONS.to_csv(index=False, header=False, sep=";") + ";;;;;\n\n",
        "Slide 1\n\n" + POSITIONS.to_csv(index=False),
        "\n" + POSITIONS.to_csv(index=False, quoting=1, lineterminator="\r\n"),
    ],
    ids=[
        "header",
        "no header",
        "numbered",
        "row names",
        "reordered",
        "spreadsheet",
        "title",
        "quoted",
    ],
)
def test_position_file_dialects_give_the_same_result(tmp_path, name, text):
    (write_run(tmp_path) / "spatial/tissue_positions.csv").unlink()
    (tmp_path / "spatial" / name).write_bytes(text.encode())
    assert_matches_fixture(sb.read(tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("B0-1;1;0;0;3.932;19.828", "decimals or thousands"),
        ("B1-1,1,0,0,0,7\nB0-1,1,0,0,NA,7", "'B0-1' the pxl_row_in_fullres"),
        ("B0-1,1,0,0,0,7\nB0-1,1,0,0,9,7", "repeats barcodes 'B0-1'"),
        ("B1-1,1,0,0,0,7\nB2-1,1,0,0,0,7\nB0-1,1,0,0,0,5,7", "Row 3 .* 7 cells; expected 6"),
        ("B0-1,1,0\nB1-1,1,0,0,0,7\nB2-1,1,0,0,0,7", "'B0-1' the array_col"),
        ("B0,1,0,0,0,7", "No id of"),
        (",".join(POSITIONS.columns), "lists no spots"),
    ],
)
def test_invalid_positions_raise(tmp_path, text, message):
    (write_run(tmp_path) / "spatial/tissue_positions.csv").write_text(text)
    with pytest.raises(sb.InputError, match=message):
        sb.read(tmp_path)


def test_dropped_data_is_counted_and_logged(tmp_path, caplog):
    positions = POSITIONS.replace({"B3-1": "elsewhere"})
    adata = sb.read(write_run(tmp_path, kind="raw", positions=positions))
    np.testing.assert_array_equal(adata.obsm["spatial"], np.delete(XY[:12], 3, axis=0))
    np.testing.assert_array_equal(adata.X.toarray(), np.delete(COUNTS[:12, :4], 3, axis=0))
    for expected in (
        "1 of 14 spots that have no",
        "2 of 14 spots that lie",
        "1 of 12 pos",
        "Antibody",
    ):
        assert expected in join_notes(adata)
    assert caplog.messages == adata.uns["stbridge_notes"]
    assert sb.read(tmp_path, all_spots=True).n_obs == 13


def test_a_shared_symbol_keeps_both_genes_and_is_ambiguous(tmp_path):
    var = sb.read(write_run(tmp_path, "mtx")).var
    assert list(get_gene_labels(var)) == ["NA", "TWIN", "TWIN", "Gad1"]
    with pytest.raises(sb.InputError, match="ambiguous"):
        find_genes(var, "TWIN")


def test_visium_hd_bin_sizes(tmp_path):
    bins = tmp_path / "outs/binned_outputs"
    for size in (2, 8, 16):
        spatial = write_run(bins / f"square_{size:03}um") / "spatial"
        (spatial / "tissue_positions.csv").unlink()
        POSITIONS.assign(array_row=size).to_parquet(spatial / "tissue_positions.parquet")
    adata = sb.read(tmp_path)
    assert_matches_fixture(adata)
    assert set(adata.obs["array_row"]) == {8}
    assert "read the 8 µm bins" in join_notes(adata)
    assert set(sb.read(tmp_path, bin_size=16).obs["array_row"]) == {16}
    assert set(sb.read(bins / "square_002um").obs["array_row"]) == {2}
    shutil.rmtree(bins / "square_008um")
    with pytest.raises(sb.InputError, match="one of 2, 16"):
        sb.read(tmp_path)
    shutil.rmtree(bins / "square_016um")
    assert set(sb.read(tmp_path).obs["array_row"]) == {2}


def test_several_directories_equal_separate_reads_on_shared_genes(tmp_path):
    shifted = POSITIONS.assign(pxl_row_in_fullres=POSITIONS["pxl_row_in_fullres"] + 5)
    first = write_run(tmp_path / "a/run/outs")
    second = write_run(tmp_path / "b/run", positions=shifted, features=FEATURES.iloc[[3, 1, 0]])
    sb.read([first, second]).write_h5ad(tmp_path / "combined.h5ad")
    combined = sb.read(tmp_path / "combined.h5ad")
    assert combined.obs_names.is_unique
    assert list(combined.obs["sample"]) == ["a_run"] * 12 + ["b_run"] * 12
    assert set(combined.uns["spatial"]) == {"a_run", "b_run"}
    assert list(combined.var["gene_ids"]) == ["E0", "E1", "E3"]
    np.testing.assert_array_equal(combined.X.toarray(), np.tile(COUNTS[:12, [0, 1, 3]], (2, 1)))
    np.testing.assert_array_equal(
        combined.obsm["spatial"], np.r_[XY[:12], XY[:12] + np.array([0, 5])]
    )
    assert "a_run: dropped 1 of 4 genes" in join_notes(combined)


@pytest.mark.parametrize("column", ["sample", "library_id"])
def test_concatenated_files_keep_their_samples_and_columns(tmp_path, column):
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path in paths:
        adata = sb.simulate(200, 20, n_sections=2)
        adata.obs = adata.obs.rename(columns={"sample": column})
        if path.stem == "a":
            adata.obs["checked"], adata.layers["extra"] = True, adata.X
        adata.write_h5ad(path)
    combined = sb.read(paths)
    combined.write_h5ad(tmp_path / "combined.h5ad")
    assert combined.obs["sample"].value_counts().to_dict() == {
        f"{file}_section_{number}": 100 for file in "ab" for number in (1, 2)
    }
    assert combined.obs["checked"].isna().tolist() == [False] * 200 + [True] * 200
    assert "extra" not in combined.layers
    assert "layers['extra']" in join_notes(combined)


@pytest.mark.parametrize(
    ("matrix", "name"),
    [
        ("h5", "filtered_feature_bc_matrix.h5"),
        ("gz", "filtered_feature_bc_matrix/matrix.mtx.gz"),
        ("gz", "filtered_feature_bc_matrix/barcodes.tsv.gz"),
        ("mtx", "filtered_feature_bc_matrix/matrix.mtx"),
        ("mtx", "filtered_feature_bc_matrix/features.tsv"),
        ("mtx", "filtered_feature_bc_matrix/barcodes.tsv"),
        ("h5", "spatial/tissue_positions.csv"),
        ("h5", "spatial/scalefactors_json.json"),
        ("h5", "spatial/tissue_lowres_image.png"),
    ],
)
@pytest.mark.parametrize("kept_fraction", [0, 0.55])
def test_a_truncated_file_is_named_in_one_line(tmp_path, matrix, name, kept_fraction):
    path = write_run(tmp_path, matrix) / name
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(sb.InputError) as error:
        sb.read(tmp_path)
    assert path.name in str(error.value)
    assert "\n" not in str(error.value)


def test_user_sample_names_are_kept_and_can_be_saved(tmp_path):
    runs = {"left": write_run(tmp_path / "a"), "../x": write_run(tmp_path / "b")}
    adata = sb.read(runs)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    assert list(adata.obs["sample"]) == ["left"] * 12 + ["../x"] * 12
    assert list(adata.uns["spatial"]) == ["left"]
    assert "dropped the images of '../x'" in join_notes(adata)
    assert set(sb.read({"one": tmp_path / "a"}).obs["sample"]) == {"one"}


def test_invalid_paths_and_options_raise(tmp_path):
    run = write_run(tmp_path / "run")
    shutil.rmtree(write_run(tmp_path / "bare") / "spatial")
    (tmp_path / "cut.h5ad").write_bytes(b"\x89HDF\r\n\x1a\n")
    sb.simulate(50, 20).write_h5ad(tmp_path / "other.h5ad")
    anndata.AnnData(np.ones((20, 2))).write_h5ad(tmp_path / "flat.h5ad")
    for path, options, message in [
        (tmp_path / "bare", {}, "spatial is missing"),
        (tmp_path / "absent", {}, "absent does not exist"),
        (tmp_path, {}, "is none of: an .h5ad file, .*Space Ranger"),
        (tmp_path / "cut.h5ad", {}, "Cannot read .*cut.h5ad"),
        ([run, run], {}, "given twice"),
        ([run, tmp_path / "other.h5ad"], {}, "share no gene"),
        ([run, tmp_path / "flat.h5ad"], {}, "flat.h5ad: There are no coordinates"),
        ([], {}, "No input"),
        (run, {"bin_size": 8}, "is for Visium HD"),
        (tmp_path / "other.h5ad", {"bin_size": 8}, "cannot be used with an .h5ad"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            sb.read(path, **options)


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [("visium_v2", (12, 5), 2951), ("visium_h5", (100, 100), 932), ("visium_hd", (10, 10), 0)],
)
def test_instrument_output(data_dir, name, shape, total):
    adata = sb.read(data_dir / "vendor" / name)
    assert (adata.shape, adata.X.sum()) == (shape, total)


def test_two_instrument_samples(data_dir):
    adata = sb.read(sorted((data_dir / "vendor/visium_two_sections").iterdir()))
    assert adata.obs["sample"].value_counts().to_dict() == {"section1": 22, "section2": 22}
    assert "section2: dropped 1 of 50 spots that have no position" in join_notes(adata)


@pytest.mark.slow
def test_an_option_is_passed_to_the_inputs_that_support_it(tmp_path):
    visium = sb.read(write_run(tmp_path / "visium"))
    (tmp_path / "chip.gem").write_text(
        "geneID\tx\ty\tMIDCount\n" + "".join(f"Gad1\t{x}\t0\t1\n" for x in range(40))
    )
    (tmp_path / "counts.csv").write_text(visium.to_df().to_csv())
    pd.DataFrame(XY + 1, BARCODES, ["x", "y"]).to_csv(tmp_path / "xy.csv")
    with anndata.settings.override(allow_write_nullable_strings=True):
        visium.write_zarr(tmp_path / "one.zarr")
        for name, n_spots in (("a", 12), ("b", 11)):
            visium[:n_spots].copy().write_zarr(tmp_path / "store.zarr/tables" / name)
    (tmp_path / "store.zarr/.zgroup").write_text('{"zarr_format": 2}')
    names = ["visium", "chip.gem", "counts.csv", "one.zarr", "store.zarr"]
    paths = {name: tmp_path / name for name in names}
    adata = sb.read(paths, bin_size=2, table="b", coordinates=tmp_path / "xy.csv")
    assert list(adata.obs["sample"].value_counts()[names]) == [12, 20, 12, 12, 11]
    np.testing.assert_array_equal(adata.obsm["spatial"][32:44], XY[:12] + 1)


def test_columns_that_differ_between_inputs_keep_their_values_and_can_be_saved(tmp_path):
    first, second = (sb.read(write_run(tmp_path / name)) for name in "ab")
    ids = 2**62 + np.arange(12)
    first.obs = first.obs.assign(id=ids, cluster=3, note=BARCODES[:12], ok=True, area=2)
    first.obs = first.obs.astype({"area": "Int64"}).assign(kind=pd.Categorical([1] * 12))
    second.obs = second.obs.assign(cluster="T", area=0.5, kind=pd.Categorical(["x"] * 12))
    paths = [tmp_path / name for name in ("a.h5ad", "b.h5ad", "combined.h5ad")]
    with anndata.settings.override(allow_write_nullable_strings=True):
        for adata, path in zip((first, second), paths, strict=False):
            adata.write_h5ad(path, convert_strings_to_categoricals=False)
        sb.read(paths[:2]).write_h5ad(paths[2], convert_strings_to_categoricals=False)
    obs = sb.read(paths[2]).obs
    assert obs["id"].dropna().tolist() == ids.tolist()
    assert obs["note"].dropna().tolist() == BARCODES[:12]
    assert obs["ok"].dropna().tolist() == [True] * 12
    for name, expected in {"cluster": ["3", "T"], "kind": ["1", "x"], "area": [2, 0.5]}.items():
        assert obs[name].iloc[[0, -1]].tolist() == expected
