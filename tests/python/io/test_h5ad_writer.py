"""Names and values that HDF5 cannot store."""

import datetime
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stbridge as sb
from stbridge.cli import main
from stbridge.io.h5ad_writer import write_h5ad


def write_and_read(adata, directory):
    write_h5ad(adata, path := directory / "out.h5ad")
    encodings = set()
    with h5py.File(path) as file:
        file.visititems(lambda _, element: encodings.add(element.attrs.get("encoding-type")))
    assert "nullable-string-array" not in encodings
    return anndata.read_h5ad(path)


def test_invalid_names_are_replaced_without_collisions(tmp_path):
    adata = anndata.AnnData(np.ones((2, 2)), layers={"a/b": np.eye(2)})
    names = ["a/b", "a_b", "", ".", 7, "x", "x", "_index", "n\0"]
    adata.obs = pd.DataFrame([range(9)] * 2, pd.Index(["c", "d"], name="x"), names)
    adata.uns["result"] = {"stbridge_version": "1", "params": {"sample_key": "a/b", "layer": "a/b"}}
    saved = write_and_read(adata, tmp_path)
    expected = ["a_b_1", "a_b", "unnamed", "unnamed_1", "7", "x", "x_1", "_index_1", "n\\x00"]
    assert saved.obs.iloc[0].to_dict() == dict(zip(expected, range(9), strict=True))
    assert list(saved.obs_names) == ["c", "d"]
    assert saved.uns["result"]["params"] == {"sample_key": "a_b_1", "layer": "a_b"}
    assert "obs['a/b'] as 'a_b_1'" in saved.uns["stbridge_notes"][0]
    assert list(adata.obs) == names and "stbridge_notes" not in adata.uns


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([1, "a", None], object), ["1", "a", None]),
        (np.array([True, False, None], object), [True, False, None]),
        (np.array([2**60 + 1, 1, pd.NA], object), [2**60 + 1, 1, None]),
        (np.array([None] * 3, object), [None] * 3),
        (pd.array(["a\0", "b", None], "string"), ["a\\x00", "b", None]),
        (np.array(["\udce9", b"\xe9", [1]], object), ["\\udce9", "\\xe9", "[1]"]),
        (pd.array([0.5, 1, None], "Float64"), [0.5, 1, None]),
        (pd.array([1, 2, None], "int64[pyarrow]"), [1, 2, None]),
        (pd.arrays.SparseArray([0, 0, 3]), [0, 0, 3]),
        (pd.Categorical([1, "1", None]), ["1", "1", None]),
        (pd.cut([1, 2, 9], [0, 1, 2]), ["(0, 1]", "(1, 2]", None]),
        (pd.to_datetime(["2020-01-02", None, None]), ["2020-01-02 00:00:00", None, None]),
    ],
)
def test_columns_keep_their_values(tmp_path, values, expected):
    obs = pd.DataFrame({"column": pd.Series(values, list("abc"), values.dtype)})
    saved = write_and_read(anndata.AnnData(obs=obs), tmp_path).obs["column"]
    assert [None if pd.isna(value) else value for value in saved] == expected


def test_metadata_is_converted_or_dropped_with_a_note(tmp_path):
    adata = anndata.AnnData(np.ones((2, 2)))
    adata.obsm["text"] = np.array([["a", None], [pd.NA, "b"]], object)
    cycle = {"value": 1}
    cycle["self"] = cycle
    scalars = {"path": Path("a"), "date": datetime.date(2020, 1, 2), "large": 10**30, 3: None}
    adata.uns = {
        "scalars": scalars | {"flag": True, "nul": "a\0", "function": len, "object": object()},
        "ragged": [[1, 2], {"a": 3}],
        "shapes": [np.ones((2, 2)), np.ones((2, 3))],
        "set": {2, 1},
        "empty": [],
        "cycle": cycle,
        "coo": sparse.coo_matrix(np.eye(2)),
        "series": pd.Series([1], pd.MultiIndex.from_tuples([("a", 1)])),
        "records": np.rec.fromarrays([np.array(["a", None], object)], names="a/b"),
    }
    saved = write_and_read(adata, tmp_path)
    assert saved.obsm["text"].tolist() == [["a", ""], ["", "b"]]
    assert saved.uns["scalars"] == {
        "path": "a", "date": "2020-01-02", "large": str(10**30), "3": None, "flag": True,
        "nul": "a\\x00",
    }  # fmt: skip
    assert saved.uns["ragged"]["1"] == {"a": 3} and saved.uns["shapes"]["1"].shape == (2, 3)
    assert list(saved.uns["set"]) == [1, 2] and saved.uns["cycle"] == {"value": 1}
    assert saved.uns["coo"].sum() == 2 and list(saved.uns["records"]["a_b"]) == ["a", ""]
    assert any("omitted values (3)" in note for note in saved.uns["stbridge_notes"])


@pytest.mark.slow
def test_column_names_may_exceed_the_attribute_size_limit(tmp_path):
    obs = pd.DataFrame(np.ones((2, 4200)), ["a", "b"]).rename(columns=str)
    assert list(write_and_read(anndata.AnnData(obs=obs), tmp_path).obs) == list(obs)


@pytest.mark.slow
def test_run_stores_the_palette_and_a_rerun_updates_it(tmp_path):
    sb.simulate(200, 30, 3).write_h5ad(path := tmp_path / "in.h5ad")
    for domain_count in (3, 2):
        output_directory = tmp_path / str(domain_count)
        command = ["run", str(path), "-o", str(output_directory), "--domains", str(domain_count)]
        assert main(command) == 0
        result = anndata.read_h5ad(path := output_directory / "result.h5ad")
        assert list(result.uns["domain_colors"]) == ["#0072b2", "#e69f00", "#009e73"][:domain_count]
