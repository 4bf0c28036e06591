"""10x Genomics data as GEO, R, `spaceranger aggr` and Space Ranger 4 store it."""

import gzip
import json
import shutil

import h5py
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
from stbridge.io.formats import spaceranger_cells

MATRIX_NAME = "filtered_feature_bc_matrix.h5"


def flatten_run(run, directory, template, compress=True):
    """Move each file of `run` into `directory`, with its stem formatted by `template`."""
    directory.mkdir(exist_ok=True)
    for path in [path for path in run.rglob("*") if path.is_file()]:
        name = template.format(path.stem) + path.suffix + ".gz" * compress
        data = path.read_bytes()
        (directory / name).write_bytes(gzip.compress(data) if compress else data)
    shutil.rmtree(run)
    return directory


def replace_datasets(path, **datasets):
    with h5py.File(path, "r+") as file:
        for name, values in datasets.items():
            file["matrix"].pop(name, None)
            file["matrix"][name] = values


def write_xenium(directory, matrix="h5"):
    write_run(directory, matrix)
    shutil.rmtree(directory / "spatial")
    (path,) = directory.iterdir()
    path.rename(directory / f"cell_feature_matrix{path.suffix}")
    cells = pd.DataFrame(XY[:12], columns=["x_centroid", "y_centroid"])
    cells.assign(cell_id=BARCODES[:12])[::-1].to_parquet(directory / "cells.parquet", index=False)
    return directory


@pytest.mark.parametrize("template", ["GSM1_A_{}", "GSM1.a-1.{}", "GSM1_{}_A", "{}"])
@pytest.mark.parametrize("matrix", ["h5", "mtx"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("write", [write_run, write_xenium])
def test_flat_files_equal_the_original_run(tmp_path, template, matrix, compress, write):
    directory = flatten_run(write(tmp_path / "run", matrix), tmp_path / "geo", template, compress)
    adata = sb.read(directory)
    assert_matches_fixture(adata)
    if write is write_run:
        assert adata.uns["spatial"]["geo"]["images"]["lowres"][3, 4].tolist() == [9, 8, 7]
        assert adata.uns["spatial"]["geo"]["scalefactors"] == {"tissue_lowres_scalef": 0.1}


@pytest.mark.parametrize("matrix", ["h5", "mtx"])
def test_each_sample_in_a_directory_has_its_own_positions(tmp_path, matrix):
    directory, names = tmp_path / "geo", ["S_1", "S_1_2", "S_10"]
    for offset, name in enumerate(names):
        positions = POSITIONS.assign(pxl_row_in_fullres=XY[:, 1] + offset)
        run = write_run(tmp_path / "run", matrix, positions=positions)
        flatten_run(run, directory, name + "_{}")
    adata = sb.read(directory)
    assert set(adata.uns["spatial"]) == set(names)
    for offset, name in enumerate(names):
        section = adata[adata.obs["sample"] == name]
        np.testing.assert_array_equal(section.obsm["spatial"], XY[:12] + np.array([0, offset]))
        assert list(section.obs["visium_barcode"]) == BARCODES[:12]
    (directory / "S_1_2_tissue_positions.csv.gz").unlink()
    with pytest.raises(sb.InputError, match=r"S_1_2_.* has no tissue_positions"):
        sb.read(directory)
    assert_matches_fixture(sb.read(next(directory.glob("S_1_[fm]*[5x].gz"))))


def test_several_xenium_samples_in_a_directory(tmp_path):
    for name in "AB":
        flatten_run(write_xenium(tmp_path / "run"), tmp_path / "geo", name + "_{}")
    adata = sb.read(tmp_path / "geo")
    assert list(adata.obs["sample"]) == ["A"] * 12 + ["B"] * 12
    assert list(adata.obs["xenium_cell_id"]) == BARCODES[:12] * 2


def test_flat_bin_sizes_are_not_sections(tmp_path):
    for size in (8, 16):
        run = write_run(tmp_path / "run", positions=POSITIONS.assign(array_row=size))
        flatten_run(run, tmp_path / "geo", f"GSM1_square_{size:03}um_{{}}")
    assert list(sb.read(tmp_path / "geo").obs["array_row"]) == [8] * 12
    assert list(sb.read(tmp_path / "geo", bin_size=16).obs["array_row"]) == [16] * 12


def test_an_archive_is_named(tmp_path):
    shutil.make_archive(tmp_path / "GSM1_spatial", "gztar", write_run(tmp_path) / "spatial")
    shutil.rmtree(tmp_path / "spatial")
    with pytest.raises(sb.InputError, match=r"Extract 'GSM1_spatial\.tar\.gz'"):
        sb.read(tmp_path)


def test_hdf5_doubles_are_read_as_integers(tmp_path):
    path = write_xenium(tmp_path) / "cell_feature_matrix.h5"
    with h5py.File(path) as file:
        names = ("data", "indices", "indptr", "shape")
        datasets = {name: file["matrix"][name][:].astype(float) for name in names}
    replace_datasets(path, **datasets)
    assert_matches_fixture(sb.read(tmp_path))
    replace_datasets(path, data=datasets["data"] / 2)
    np.testing.assert_array_equal(sb.read(tmp_path).X.toarray(), COUNTS[:12, :4] / 2)
    replace_datasets(path, indices=datasets["indices"] + 0.5)
    with pytest.raises(sb.InputError, match="indices has values that are not integers"):
        sb.read(tmp_path)


@pytest.mark.parametrize("reference", ["h5", "mtx", "target_sets", None])
def test_a_raw_matrix_has_the_genes_of_the_filtered_one(tmp_path, reference):
    features = FEATURES.replace({"E1": "DEPRECATED_E1"})
    run = write_run(tmp_path / "run", kind="raw", features=features)
    if reference == "target_sets":
        replace_datasets(run / "raw_feature_bc_matrix.h5", **{"features/target_sets/v1": [0, 3]})
    elif reference:
        filtered_run = write_run(tmp_path / "filtered", reference, features=FEATURES.iloc[[0, 3]])
        shutil.copytree(filtered_run, run, dirs_exist_ok=True)
    adata = sb.read(run, all_spots=True)
    expected_columns = [0, 3] if reference else [0, 2, 3]
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[:, expected_columns])
    assert f"dropped {4 - len(expected_columns)} of 4 genes" in join_notes(adata)


def test_aggregated_libraries_are_sections(tmp_path):
    numbers = np.arange(14) % 2 + 1
    barcodes = [f"B{index // 2}-{number}" for index, number in enumerate(numbers)]
    run = write_run(tmp_path / "run", positions=POSITIONS.assign(barcode=barcodes))
    replace_datasets(run / MATRIX_NAME, barcodes=np.array(barcodes[:12], "S"))
    (run / "spatial/tissue_positions.csv").rename(run / "aggr_tissue_positions.csv")
    (run / "spatial").rename(run / "A")
    (run / "spatial").mkdir()
    (run / "A").rename(run / "spatial/A")
    assert list(sb.read(run).obs["sample"]) == ["run_1", "run_2"] * 6
    (run / "aggregation.csv").write_text("library_id,molecule_h5,donor\nZ,z.h5,007\nA,a.h5,012\n")
    adata = sb.read(run)
    assert list(adata.obs["sample"]) == ["Z", "A"] * 6
    assert list(adata.obs["donor"]) == ["007", "012"] * 6
    images = {name: list(entry["images"]) for name, entry in adata.uns["spatial"].items()}
    assert images == {"Z": [], "A": ["lowres"]}
    np.testing.assert_array_equal(adata.obsm["spatial"], XY[:12])
    (run / "aggregation.csv").write_text("library_id,molecule_h5\nZ,z.h5\n")
    with pytest.raises(sb.InputError, match="'B0-2' refers to library 2"):
        sb.read(run)


def test_segmented_cells_are_at_area_centroids(tmp_path):
    square = [[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]
    hole = [[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]
    geometries = [
        ("Polygon", [[[0, 0], [1, 0], [2, 0], [6, 0], [0, 3], [0, 0]]]),
        ("Polygon", [square[::-1][:-1], hole]),
        ("MultiPolygon", [[square], [(np.array(hole) + 6).tolist()]]),
        ("Polygon", [[[1, 5], [3, 5]]]),
    ]
    features = [
        {"geometry": {"type": kind, "coordinates": rings}, "properties": {"cell_id": number}}
        for number, (kind, rings) in enumerate(geometries, 1)
    ]
    write_run(tmp_path / "binned_outputs/square_008um")
    directory = tmp_path / "segmented_outputs"
    matrix_path = (write_run(directory) / MATRIX_NAME).rename(
        directory / "filtered_feature_cell_matrix.h5"
    )
    barcodes = [f"cellid_{number:09}-1" for number in range(1, 13)]
    replace_datasets(matrix_path, barcodes=np.array(barcodes, "S"))
    (directory / "cell_segmentations.geojson").write_text(json.dumps({"features": features[::-1]}))
    adata = sb.read(directory)
    np.testing.assert_allclose(adata.obsm["spatial"], [[2, 1], [7 / 3, 7 / 3], [3, 3], [2, 5]])
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[:4, :4])
    assert "dropped 8 of 12 spots that have no position" in join_notes(adata)
    assert str(directory) in join_notes(sb.read(tmp_path))
    shutil.rmtree(tmp_path / "binned_outputs")
    assert list(sb.read(tmp_path).obs_names) == barcodes[:4]


def test_polygons_are_parsed_across_blocks(tmp_path):
    features = [
        {
            "properties": {"cell_id": number, "padding": "x" * 400},
            "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [3 * number, 0], [0, 3]]]},
        }
        for number in range(1, 5001)
    ]
    path, text = tmp_path / "cells.geojson", json.dumps({"features": features})
    path.write_text(text)
    np.testing.assert_allclose(spaceranger_cells.read_centroids(path)["x"], range(1, 5001))
    path.write_text(text[:-2])
    with pytest.raises(sb.InputError, match="truncated"):
        spaceranger_cells.read_centroids(path)
