import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge


@pytest.fixture
def adata():
    """Two sections with cell types, in which genes 0 to 3 are untestable and two spots empty."""
    counts = np.random.default_rng(0).poisson(3, (200, 30))
    counts[:, :3], counts[:, 3] = 0, 2
    counts[5, 1] = counts[[5, 105], 2] = 4
    counts[:2] = 0
    coords = np.tile(np.indices((10, 10)).reshape(2, -1).T, (2, 1)).astype(float)
    adata = anndata.AnnData(counts, obsm={"spatial": coords})
    adata.obs["section"] = np.repeat(["a", "b"], 100)
    adata.obs["cell_type"] = pd.Categorical(["x", "y", "x", "y", None] * 40)
    return adata


def test_untested_genes_have_a_reason(adata):
    stbridge.find_svgs(adata, sample_key="section")
    reasons, record = adata.var["svg_untested_reason"], adata.uns["svg"]
    assert list(reasons[:4]) == ["no_counts", "few_spots", "few_spots", "constant"]
    assert list(reasons.isna()) == list(adata.var["svg_pvalue"].notna())
    assert (record["n_tested"], record["n_untested"], record["n_empty_spots"]) == (26, 4, 2)
    expected = {"no_counts": 1, "few_spots": 2, "low_counts": 0, "constant": 1}
    assert record["untested_reasons"] == expected


def test_markers_count_genes_that_only_excluded_spots_have(adata):
    adata.X[:, 4] = adata.obs["cell_type"].isna()
    record = stbridge.find_markers(adata, "cell_type", sample_key="section").attrs
    assert (record["n_empty_spots"], record["n_unlabeled_spots"]) == (2, 40)
    expected = {"no_counts": 1, "few_spots": 3, "low_counts": 0, "constant": 1}
    assert record["untested_reasons"] == expected


def test_unlabeled_spots_are_one_more_covariate_group(adata):
    adata.obs["filled"] = adata.obs["cell_type"].cat.add_categories("z").fillna("z")
    for name in ("cell_type", "filled"):
        stbridge.find_svgs(adata, covariates=name, sample_key="section", key_added=name)
    np.testing.assert_allclose(adata.var["cell_type_pvalue"], adata.var["filled_pvalue"], rtol=1e-3)
    assert [adata.uns[name]["n_unlabeled_spots"] for name in ("cell_type", "filled")] == [40, 0]
    adata.obs["cell_type"] = None
    with pytest.raises(stbridge.InputError, match="no value for any spot"):
        stbridge.find_svgs(adata, covariates="cell_type", sample_key="section")


def test_isolated_spots_are_counted():
    adata = stbridge.simulate(300, 60, 3)
    adata.obsm["spatial"][:2] = np.array([[5], [-5]]) * adata.obsm["spatial"].max(axis=0)
    stbridge.find_domains(adata, 3)
    stbridge.find_patterns(adata)
    assert [adata.uns[key]["n_isolated_spots"] for key in ("domain", "pattern")] == [2, 2]
