import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge as sb


@pytest.fixture
def adata():
    obs = {
        "truth": [*"aabb", None, *"aabb", None],
        "domain": [1, 1, 2, 2, 2, 1, 2, 1, 2, 1],
        "slide": [*"xxxxxyyyyz"],
    }
    return anndata.AnnData(obs=pd.DataFrame(obs, index=[*"0123456789"]))


def test_sample_named_pooled_raises(adata):
    adata.obs["slide"] = adata.obs["slide"].replace("y", "pooled")
    with pytest.raises(sb.InputError, match="Rename the section 'pooled'"):
        sb.score_domains(adata, "truth", sample_key="slide")


def test_per_sample_and_pooled_scores_use_the_recorded_sample_key(adata):
    adata.uns["domain"] = {"stbridge_version": "0", "params": {"sample_key": "slide"}}
    table = sb.score_domains(adata, "truth")
    assert list(table["sample"]) == ["x", "y", "z", "pooled"]
    assert list(table["n_spots"]) == [4, 4, 0, 8]
    # Pooled, the contingency table is [[3, 1], [1, 3]].
    np.testing.assert_allclose(table["ARI"], [1, -0.5, np.nan, 0.125])
    mutual_information = 0.75 * np.log2(1.5) + 0.25 * np.log2(0.5)
    np.testing.assert_allclose(table["NMI"], [1, 0, np.nan, mutual_information], atol=1e-12)


def test_single_sample_gives_one_row(adata):
    assert sb.score_domains(adata, "truth")["ARI"].tolist() == [pytest.approx(0.125)]


def test_empty_or_missing_annotation_raises(adata):
    adata.obs["empty"] = np.nan
    for truth, message in (("empty", "No spot has a label"), ("layer", "not a column")):
        with pytest.raises(sb.InputError, match=message):
            sb.score_domains(adata, truth)


@pytest.mark.slow
def test_scores_use_the_recorded_spatial_key():
    adata = sb.simulate(300, 40, 3)
    expected = sb.score_domains(sb.find_domains(adata, 3, copy=True), "annotation")
    adata.obsm["xy"] = adata.obsm["spatial"]
    adata.obsm["spatial"] = np.random.default_rng(0).normal(size=(300, 2))
    sb.find_domains(adata, 3, spatial_key="xy")
    assert sb.score_domains(adata, "annotation").equals(expected)
