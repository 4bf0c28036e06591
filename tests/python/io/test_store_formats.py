import gzip
import json
import shutil
import struct

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse

import stbridge as sb
from stbridge.io.h5ad_writer import write_h5ad


@pytest.mark.parametrize(("suffix", "dense"), [("h5ad", False), ("h5ad", True), ("zarr", False)])
@pytest.mark.slow
def test_backed_counts_stay_on_disk_and_give_the_same_result(tmp_path, suffix, dense):
    adata = sb.simulate(150, 30)
    adata.X = adata.X.toarray() if dense else adata.X
    adata.layers["counts"] = adata.X
    adata.raw = adata
    path = tmp_path / f"data.{suffix}"
    getattr(adata, f"write_{suffix}")(path)
    loaded, backed = sb.read(path), sb.read(path, backed=True)
    for matrix in (backed.X, backed.layers["counts"], backed.raw.X):
        assert not (sparse.issparse(matrix) or isinstance(matrix, np.ndarray))
    copied = sb.find_svgs(backed, copy=True)
    for data in (adata, loaded, backed):
        sb.find_svgs(data)
        pd.testing.assert_frame_equal(data.var, copied.var, check_index_type=False)
    backed.write_h5ad(tmp_path / "saved.h5ad")
    assert sb.read(tmp_path / "saved.h5ad").X.sum() == adata.X.sum()
    with pytest.raises(sb.InputError, match="several inputs"):
        sb.read([path, tmp_path / "saved.h5ad"], backed=True)


def encode_point(x, y):
    return struct.pack("<BIdd", 1, 1, x, y)


def encode_polygon(*boxes):
    """Well-known binary: a box, then its holes."""
    rings = [struct.pack("<I10d", 5, a, b, c, b, c, d, a, d, a, b) for a, b, c, d in boxes]
    return struct.pack("<BII", 1, 3, len(rings)) + b"".join(rings)


def write_store(store, tables):
    zarr.open_group(store)
    multipolygon = (
        struct.pack("<BII", 1, 6, 2) + encode_polygon((0, 0, 2, 2)) + encode_polygon((4, 0, 10, 2))
    )
    shapes = {9: multipolygon, 7: encode_point(1, 2), 8: encode_polygon((0, 0, 4, 4), (0, 0, 2, 2))}
    elements = {
        "shapes/cells/shapes.parquet": pd.Series(shapes).to_frame("geometry"),
        "points/dots/points.parquet": pd.DataFrame({"x": [5, 3], "y": [6, 4]}, [8, 7]),
    }
    for name, table in elements.items():
        (store / name).parent.mkdir(parents=True)
        table.to_parquet(store / name)
    for name, (regions, ids) in tables.items():
        obs = pd.DataFrame({"region": pd.Categorical(regions), "instance": ids}).rename(index=str)
        attributes = {"region_key": "region", "instance_key": "instance"}
        table = anndata.AnnData(np.array(ids)[:, None], obs, uns={"spatialdata_attrs": attributes})
        table.write_zarr(store / "tables" / name)
    return store


def test_spatialdata_coordinates_are_the_element_centroids(tmp_path):
    rows = ["cells"] * 4 + ["dots"] * 2, [7, 8, 1, 9, 7, 8]
    adata = sb.read(write_store(tmp_path / "s.zarr", {"table": rows}))
    assert adata.X.ravel().tolist() == [7, 8, 9, 7, 8]
    centroids = [[1, 2], [7 / 3, 7 / 3], [5.5, 1], [3, 4], [5, 6]]
    np.testing.assert_allclose(adata.obsm["spatial"], centroids)
    assert list(adata.obs["sample"]) == ["cells"] * 3 + ["dots"] * 2
    assert "dropped 1 of 4 spots" in adata.uns["stbridge_notes"][0]


def test_spatialdata_tables_are_selected_by_name(tmp_path):
    store = write_store(tmp_path / "s.zarr", {"a": (["dots"], [8]), "b": (["mask"], [1])})
    assert sb.read(store, table="a", backed=True).obsm["spatial"].tolist() == [[5, 6]]
    for table, message in [(None, "'a', 'b'"), ("c", "'a', 'b'"), ("b", "'mask', which")]:
        with pytest.raises(sb.InputError, match=message):
            sb.read(store, table=table)
    with pytest.raises(sb.InputError, match="table cannot be used"):
        sb.read(store / "tables/a", table="a")


def create_box(left, top, right, bottom):
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    return [{"x": float(x), "y": float(y)} for x, y in corners]


@pytest.mark.parametrize(
    ("encoding", "geometry", "expected"),
    [
        ("point", {"x": 1.0, "y": 2.0, "z": 3.0}, [1, 2, 3]),
        ("polygon", [create_box(0, 0, 4, 4), create_box(0, 0, 2, 2)], [7 / 3, 7 / 3]),
        ("multipolygon", [[create_box(0, 0, 2, 2)], [create_box(4, 0, 10, 2)]], [5.5, 1]),
        ("WKB", struct.pack("<BI3d", 1, 1001, 1, 2, 3), [1, 2, 3]),
        ("WKB", struct.pack(">BI3d", 0, 2**31 + 1, 1, 2, 3), [1, 2, 3]),
        (
            "WKB",
            struct.pack("<B3I12d", 1, 1003, 1, 4, 0, 0, 5, 3, 0, 5, 0, 3, 5, 0, 0, 5),
            [1, 1, 5],
        ),
    ],
)
def test_geometry_encodings_and_missing_geometries(tmp_path, encoding, geometry, expected):
    store = write_store(tmp_path / "s.zarr", {"table": (["cells"] * 3, [0, 1, 2])})
    table = pa.Table.from_pandas(pd.DataFrame({"geometry": [geometry, None, geometry]}))
    geo = json.dumps({"columns": {"geometry": {"encoding": encoding}}})
    table = table.replace_schema_metadata(table.schema.metadata | {b"geo": geo})
    pq.write_table(table, store / "shapes/cells/shapes.parquet")
    adata = sb.read(store)
    np.testing.assert_allclose(adata.obsm["spatial"], [expected] * 2)
    assert "dropped 1 of 3" in adata.uns["stbridge_notes"][0]


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("base_directory", [".", "s.zarr"])
def test_zipped_store_with_partitioned_3d_points(tmp_path, base_directory, backed):
    store = write_store(tmp_path / "s.zarr", {"table": (["dots"] * 2, [7, 8])})
    (points := store / "points/dots/points.parquet").unlink()
    points.mkdir()
    for index in (7, 8):
        pd.DataFrame({"x": 1, "y": 2, "z": index}, [index]).to_parquet(points / f"{index}.parquet")
    root = store if base_directory == "." else tmp_path
    archive = shutil.make_archive(tmp_path / "archive", "zip", root, base_directory)
    adata = sb.read(archive, backed=backed)
    assert adata.obsm["spatial"].tolist() == [[1, 2, 7], [1, 2, 8]]
    assert adata.X[:].tolist() == [[7], [8]]


@pytest.mark.parametrize("has_global_key", [True, False])
def test_fields_of_view_are_one_tissue(tmp_path, has_global_key):
    local = np.random.default_rng(0).random((100, 2))
    fovs = np.arange(100) % 2
    expected = local + fovs[:, None] * [1, 0]
    obs = pd.DataFrame({"fov": pd.Categorical(fovs.astype(str)), "id": range(100)}).rename(str)
    table = anndata.AnnData(np.ones((100, 2)), obs, obsm={"spatial": local})
    with pytest.raises(sb.InputError, match="tiles of one slide") as error:
        sb.find_svgs(table)
    assert "sample_key" not in str(error.value)
    table.uns["spatialdata_attrs"] = {"region_key": "fov", "instance_key": "id"}
    root = zarr.open_group(tmp_path / "s.zarr")
    if has_global_key:
        table.obsm["global"] = expected
    else:
        system = {"name": "global", "axes": [{"name": "y"}, {"name": "x"}]}
        for fov in (0, 1):
            shift = {
                "type": "translation",
                "translation": [0, fov],
                "input": system,
                "output": system,
            }
            root.create_group(f"shapes/{fov}", attributes={"coordinateTransformations": [shift]})
    table.write_zarr(tmp_path / "s.zarr/tables/table")
    adata = sb.read(tmp_path / "s.zarr")
    np.testing.assert_allclose(adata.obsm["spatial"], expected)
    np.testing.assert_allclose(adata.obsm["spatial_local"], local)
    assert "sample" not in adata.obs


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize("backed", [False, True])
def test_anndata_0_6_file_is_read_and_rewritten(tmp_path, backed):
    counts = sparse.csr_matrix([[1, 0], [2, 3]])
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        for prefix in ("", "raw."):
            group = file.create_group(f"{prefix}X")
            group.attrs.update(h5sparse_format="csr", h5sparse_shape=(2, 2))
            group.update({name: getattr(counts, name) for name in ("data", "indices", "indptr")})
            file[f"{prefix}var"] = np.array([("g",), ("h",)], [("index", "S1")])
        file["layers/dense"] = counts.toarray()
        file["obs"] = np.array([("a", 1), ("b", 0)], [("index", "S1"), ("type", "i1")])
        file["obsm"] = np.array([([1, 2],), ([3, 4],)], [("spatial", "f8", 2)])
        file["uns/type_categories"] = np.array(["B", "T"], "S1")
    write_h5ad(sb.read(tmp_path / "old.h5ad", backed=backed), tmp_path / "new.h5ad")
    adata = anndata.read_h5ad(tmp_path / "new.h5ad")
    assert adata.obs["type"].to_dict() == {"a": "T", "b": "B"}
    assert adata.obsm["spatial"].tolist() == [[1, 2], [3, 4]]
    assert adata.X.sum() == adata.raw.X.sum() == adata.layers["dense"].sum() == 6


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize("backed", [False, True])
def test_gzipped_seuratdisk_file_has_raw_gene_names(tmp_path, backed):
    adata = anndata.AnnData(np.eye(2), var=pd.DataFrame(index=["g", "h"]))
    adata.raw = adata
    write_h5ad(adata, path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["raw/var"].attrs.clear()
    (tmp_path / "a.h5ad.gz").write_bytes(gzip.compress(path.read_bytes()))
    raw = sb.read(tmp_path / "a.h5ad.gz", backed=backed).raw
    assert list(raw.var_names) == ["g", "h"] and raw.X[:].sum() == 2


def test_only_a_damaged_file_is_called_damaged(tmp_path):
    def get_message():
        with pytest.raises(sb.InputError) as error:
            sb.read(path)
        return str(error.value).replace(str(tmp_path), "")

    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:
        file.update(cells=[1], genes=[1], exp_matrix=[1])
    assert "Stereopy" in get_message()
    with h5py.File(path, "w") as file:
        file.update(obs=[1], other=[1])
    assert "damaged" not in get_message()
    path.write_bytes(path.read_bytes()[:1000])
    assert "truncated or damaged" in get_message()
    path.write_text("<html>")
    assert "not an HDF5 file" in get_message()


def test_cellxgene_flag_is_not_a_library():
    adata = sb.simulate(100, 20, 2)
    library = {
        "images": {"hires": np.ones((9, 9, 3))},
        "scalefactors": {"tissue_hires_scalef": 1e-3},
    }
    adata.uns["spatial"] = {"is_single": True, "library": library}
    assert len(sb.pl.domains(adata, "annotation").axes[0].images) == 1
