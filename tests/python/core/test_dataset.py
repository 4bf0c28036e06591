import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb
from stbridge.core.result import Result
from stbridge.core.validation import check_integer
from stbridge.io.anndata_adapter import to_dataset, write_result


@pytest.fixture
def adata():
    adata = sb.simulate(120, 60, depth=100)
    adata.X = adata.X.toarray().astype(float)
    return adata


def log_normalize(counts):
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (log_normalize, "log-normalised"),
        (lambda counts: log_normalize(counts) / np.log(2), "log-normalised"),
        (lambda counts: log_normalize(counts) * (np.arange(60) % 2), "log-normalised"),
        (np.log1p, "log-normalised"),
        (lambda counts: counts - counts.mean(axis=0), "negative values"),
        (lambda counts: counts * 0, "Every count is zero"),
        (lambda counts: np.where(np.arange(120)[:, None] == 4, np.nan, counts), "'spot_5'"),
    ],
)
def test_what_is_not_counts_is_rejected_even_with_allow_fractional(adata, change, message):
    adata.X = change(adata.X)
    with pytest.raises(sb.InputError, match=message):
        _ = to_dataset(adata, allow_fractional=True).counts


def test_the_error_says_where_the_counts_are(adata):
    adata.raw = adata.copy()
    adata.X = log_normalize(adata.X)
    with pytest.raises(sb.InputError, match=r"\.raw looks like counts"):
        _ = to_dataset(adata, layer="X").counts
    adata.layers["umi"] = adata.raw.X
    with pytest.raises(sb.InputError, match="set layer to 'umi'"):
        _ = to_dataset(adata).counts
    assert to_dataset(adata, layer="umi").counts.totals.gene_counts.sum() == adata.raw.X.sum()


@pytest.mark.parametrize("fraction_changed", [0.02, 1])
def test_fractional_counts_need_the_option(adata, fraction_changed):
    rng = np.random.default_rng(0)
    changed = rng.random(adata.shape) < fraction_changed
    adata.X = np.minimum(adata.X, 20) * np.where(changed, rng.uniform(0.5, 1, adata.shape), 1)
    with pytest.raises(sb.InputError, match="allow_fractional"):
        _ = to_dataset(adata).counts
    totals = to_dataset(adata, allow_fractional=True).counts.totals
    np.testing.assert_allclose(totals.spot_counts, adata.X.sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda xy: xy.astype(np.uint16),
        lambda xy: pd.DataFrame(xy, index=[f"spot_{n}" for n in range(1, 121)], columns=["x", "y"]),
        lambda xy: np.c_[xy, xy[:, 0] % 3],
        lambda xy: np.c_[np.arange(120), np.zeros(120)],
        lambda xy: np.r_[xy[:110], xy[:10]],
    ],
    ids=["integers", "data frame", "3-D", "line", "some repeated"],
)
def test_usable_coordinates(adata, change):
    coords = adata.obsm["spatial"] = change(adata.obsm["spatial"])
    coords = to_dataset(adata).coords
    assert coords.dtype == np.float64
    np.testing.assert_array_equal(coords, np.asarray(coords))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xy: np.r_[xy[:119], [[np.inf, 0]]], "infinite for spots 'spot_120'"),
        (lambda xy: np.r_[[[np.nan, 0]], xy[1:]], "infinite for spots 'spot_1'"),
        (lambda xy: np.c_[xy, xy], "4 columns"),
        (lambda xy: xy * 0, "same coordinates"),
        (lambda xy: np.full(xy.shape, "left"), "table of numbers"),
    ],
)
def test_unusable_coordinates(adata, change, message):
    adata.obsm["spatial"] = change(adata.obsm["spatial"])
    with pytest.raises(sb.InputError, match=message):
        _ = to_dataset(adata).coords


def test_missing_parts_are_named(adata):
    with pytest.raises(sb.InputError, match="at least 10"):
        _ = to_dataset(adata[:5]).counts
    with pytest.raises(sb.InputError, match="obsm has 'spatial'"):
        _ = to_dataset(adata, spatial_key="xy").coords
    with pytest.raises(sb.InputError, match="layer='umi' does not exist"):
        to_dataset(adata, layer="umi")
    with pytest.raises(sb.InputError, match="they have 'annotation'"):
        _ = to_dataset(adata, sample_key="slide").samples
    adata.obs.loc["spot_3", "sample"] = np.nan
    with pytest.raises(sb.InputError, match="no value for spots 'spot_3'"):
        _ = to_dataset(adata, sample_key="sample").samples


def test_only_recorded_results_are_replaced_also_after_saving(adata, tmp_path):
    result = Result("mine", {"k": 3}, obs={"mine": np.arange(120)}, obsm={"X_mine": adata.X})
    assert "mine" in write_result(adata, to_dataset(adata), result, copy=True).obs
    assert "mine" not in adata.obs
    write_result(adata, to_dataset(adata), result, copy=False)
    adata.uns["theirs"] = {"params": {}}
    adata.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")
    assert saved.uns["mine"]["params"]["k"] == 3
    dataset = to_dataset(saved)
    dataset.check_output_keys("mine", obs=["mine"], obsm=["X_mine"])
    for key, slots in [
        ("new", {"obs": ["annotation"]}),
        ("new", {"var": ["role"]}),
        ("theirs", {}),
    ]:
        with pytest.raises(sb.InputError, match="stbridge did not write"):
            dataset.check_output_keys(key, **slots)


def test_integers_from_r_and_python():
    assert [check_integer("k", value) for value in (7, 7.0, np.int32(7))] == [7, 7, 7]
    assert check_integer("k", 2**60 + 1) == 2**60 + 1
    for value in (7.5, True, "7", np.nan, np.inf, -1):
        with pytest.raises(sb.InputError, match="k must be"):
            check_integer("k", value)
