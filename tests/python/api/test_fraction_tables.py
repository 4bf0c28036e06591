"""Tables of spots by cell types in obsm: storage, composition and covariates."""

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge
from stbridge.core.result import Result
from stbridge.io.anndata_adapter import to_dataset, write_result


def create_mixtures(spot_count=400):
    """Counts that depend on the position only through the fractions of three types."""
    rng = np.random.default_rng(0)
    coords = np.indices((20, spot_count // 20)).reshape(2, -1).T.astype(float)
    weights = np.c_[1 + coords, np.full(spot_count, 8)] * rng.gamma(8, size=(spot_count, 3))
    fractions = weights / weights.sum(axis=1, keepdims=True)
    counts = rng.poisson(2000 * fractions @ rng.dirichlet(np.ones(80), 3))
    adata = anndata.AnnData(counts, obsm={"spatial": coords})
    adata.obsm["cell_fractions"] = pd.DataFrame(fractions, adata.obs_names, ["T", "B", "NK"])
    adata.obs["half"] = np.where(coords[:, 0] < 10, "left", "right")
    return adata


def test_table_is_aligned_with_excluded_spots_and_survives_h5ad(tmp_path):
    adata = create_mixtures()
    adata.obs["in_tissue"] = is_in_tissue = np.arange(adata.n_obs) % 7 > 0
    dataset = to_dataset(adata)
    values = adata.obsm["cell_fractions"].to_numpy()[is_in_tissue]
    table = pd.DataFrame(values, columns=["T/NK", "T_NK", "B"])
    write_result(adata, dataset, Result("types", {}, obsm={"types": table}), copy=False)
    adata.write_h5ad(tmp_path / "types.h5ad")
    stored = anndata.read_h5ad(tmp_path / "types.h5ad")
    assert list(stored.obsm["types"]) == ["T_NK_", "T_NK", "B"]
    assert list(stored.uns["types"]["renamed_columns"]) == ["T/NK"]
    assert stored.obsm["types"][~is_in_tissue].isna().all(axis=None)
    np.testing.assert_allclose(to_dataset(stored).get_fractions("key", "types"), values)


def test_concatenation_keeps_the_types_that_one_input_lacks(tmp_path):
    first, second = create_mixtures(), create_mixtures()
    second.obsm["cell_fractions"] = second.obsm["cell_fractions"].set_axis(["B", "T", "DC"], axis=1)
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    first.write_h5ad(paths[0])
    second.write_h5ad(paths[1])
    joined = stbridge.read(paths)
    expected = pd.concat([first.obsm["cell_fractions"], second.obsm["cell_fractions"]])
    np.testing.assert_array_equal(joined.obsm["cell_fractions"][expected.columns], expected)
    with pytest.raises(stbridge.InputError, match="missing value"):
        stbridge.composition(joined, "cell_fractions", "sample")


def test_composition_is_the_mean_of_the_fractions():
    adata = create_mixtures()
    adata.obsm["cell_fractions"].iloc[:5] = np.nan
    table = stbridge.composition(adata, "cell_fractions", "half")
    expected = adata.obsm["cell_fractions"].groupby(adata.obs["half"]).mean()
    np.testing.assert_allclose(table["fraction"], expected.to_numpy().ravel())
    assert list(table["label"][:3]) == ["T", "B", "NK"]
    np.testing.assert_allclose(table.groupby("group")["n_spots"].sum(), [195, 200])


def test_covariate_removes_the_patterns_of_composition_in_any_column_order():
    adata = create_mixtures()
    assert (stbridge.find_svgs(adata, copy=True).var["svg_qvalue"] < 0.05).sum() > 60
    fractions = adata.obsm["cell_fractions"]
    fractions.iloc[:3] = np.nan
    adata.obsm["reversed"] = fractions.iloc[:, ::-1].astype(np.float32).assign(absent=0.0)
    adata.obsm["reversed"].iloc[:3] = np.nan
    first, second = (
        stbridge.find_svgs(adata, covariates=[key], copy=True)
        for key in ("cell_fractions", "reversed")
    )
    assert (first.var["svg_qvalue"] < 0.05).sum() <= 2
    assert first.uns["svg"]["n_unlabeled_spots"] == 3
    np.testing.assert_allclose(first.var["svg_pvalue"], second.var["svg_pvalue"], atol=1e-3)


def test_table_that_does_not_hold_fractions_is_rejected():
    with pytest.raises(stbridge.InputError, match="'spatial' must hold fractions that sum to 1"):
        stbridge.find_svgs(create_mixtures(), covariates="spatial")
