import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as st
from stbridge.core import row_operations
from stbridge.core.neighbors import build_neighbor_graph
from stbridge.io.anndata_adapter import to_dataset
from stbridge.stats.null_model.adjusted_sample import AdjustedSample


def simulate_patterns(sizes=(40, 20, 10), seed=0, side=24):
    """A hotspot, a streak and a gradient among null genes, with an independent depth gradient."""
    rng = np.random.default_rng(seed)
    xy = np.indices((side, side)).reshape(2, -1).T / side
    x, y = xy.T
    shapes = np.c_[np.hypot(x - 0.25, y - 0.7) < 0.2, abs(x - y - 0.3) < 0.1, y, 0 * x]
    truth = np.r_[np.repeat(np.arange(len(sizes)), sizes), [-1] * 200]
    depth = np.exp(1.5 * x) * rng.lognormal(0, 0.4, len(x))
    means = (1 + 3 * shapes[:, truth]) * rng.lognormal(0, 0.5, len(truth)) * depth[:, None]
    adata = anndata.AnnData(sparse.csr_matrix(rng.poisson(means)), obsm={"spatial": xy})
    adata.var["truth"], adata.obsm["shapes"] = truth, shapes
    return adata


def compute_pattern_ari(adata):
    genes = adata.var[adata.var["truth"] >= 0]
    return adjusted_rand_score(genes["truth"], genes["pattern"].cat.codes)


@pytest.mark.parametrize("sizes", [(40,), (30, 30), (40, 20, 10)])
def test_pattern_count_genes_and_maps_are_recovered(sizes):
    adata = simulate_patterns(sizes)
    st.find_patterns(adata)
    assert adata.uns["pattern"]["n_patterns"] == len(sizes)
    assert compute_pattern_ari(adata) == 1
    assert adata.var["pattern"].notna().equals(adata.var["svg_qvalue"] < 0.05)
    for index in range(len(sizes)):
        genes = adata.var[adata.var["truth"] == index]
        pattern_map = adata.obsm["X_pattern"][:, genes["pattern"].cat.codes.iloc[0]]
        assert np.corrcoef(pattern_map, adata.obsm["shapes"][:, index])[0, 1] > 0.8
        assert genes["pattern_correlation"].min() > 0.8


def test_morans_i_matches_the_dense_formula_on_residuals():
    adata = simulate_patterns()
    st.find_patterns(adata)
    dataset, n = to_dataset(adata), adata.n_obs
    adjusted = AdjustedSample.from_counts(
        dataset.counts, dataset.coords, np.arange(n), np.empty((n, 0))
    )
    spots, model = adjusted.counts.spots, adjusted.model
    r = model.compute_residuals(
        model.scale_counts(dataset.counts.get_rows(np.arange(n))[spots].T.tocsr())
    )
    w = build_neighbor_graph(dataset.coords[spots], np.zeros(n, int)).toarray()
    expected = n / w.sum() * np.sum(r * (w @ r), axis=0) / np.sum(r**2, axis=0)
    np.testing.assert_allclose(adata.var["pattern_moran"], expected, atol=1e-5)
    # Raw counts of the null genes follow the depth gradient.
    assert abs(adata.var.query("truth < 0")["pattern_moran"].mean()) < 0.02


def test_results_are_invariant_to_order_units_and_chunk_size(monkeypatch):
    adata, rng = simulate_patterns(), np.random.default_rng(1)
    transformed = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    transformed.obsm["spatial"] = transformed.obsm["spatial"] @ [[60, 80], [-80, 60]] + 7
    st.find_patterns(adata)
    monkeypatch.setattr(row_operations, "_CHUNK_VALUES", 5000)
    transformed = st.find_patterns(transformed, copy=True)[adata.obs_names, adata.var_names]
    pd.testing.assert_frame_equal(
        adata.var.filter(like="pattern"), transformed.var.filter(like="pattern"), atol=1e-4
    )
    np.testing.assert_allclose(adata.obsm["X_pattern"], transformed.obsm["X_pattern"], atol=1e-3)


@pytest.mark.slow
def test_patterns_are_shared_across_samples_and_ignore_sample_effects(tmp_path):
    first, second = simulate_patterns(), simulate_patterns(seed=1, side=20)
    second.obsm["spatial"] = second.obsm["spatial"][:, ::-1].copy()
    adata = anndata.concat([first, second], label="slide", index_unique="-", merge="same")
    adata.X = sparse.diags_array(np.arange(adata.n_obs) > 0, dtype=int) @ adata.X
    st.find_svgs(adata, sample_key="slide")
    st.find_patterns(adata)
    assert compute_pattern_ari(adata) == 1
    assert list(np.flatnonzero(np.isnan(adata.obsm["X_pattern"]).any(axis=1))) == [0]
    titles = [axes.get_title() for axes in st.pl.patterns(adata).axes]
    assert "Pattern 3 · 1" in titles
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "saved.h5ad")
    assert compute_pattern_ari(anndata.read_h5ad(tmp_path / "saved.h5ad")) == 1


def test_explicit_genes_skip_the_svg_test():
    adata = simulate_patterns()
    st.find_patterns(adata, 2, genes=["0", "1", "2", "40", "41"])
    assert list(adata.var["pattern"].dropna()) == ["1", "1", "1", "2", "2"]
    assert "svg" not in adata.uns


def test_covariate_removes_its_pattern():
    adata = simulate_patterns()
    adata.obs["hot"] = adata.obsm["shapes"][:, 0]
    st.find_patterns(adata, covariates="hot")
    assert adata.uns["pattern"]["n_patterns"] == 2
    assert adata.var.query("truth == 0")["pattern_moran"].median() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "need 3 spatially variable genes"),
        ({"genes": ["0", "1", "2"], "n_patterns": 4}, "need 4 named genes, and there are 3"),
        ({"genes": ["0", "1", "199"]}, "'199' do not vary"),
        ({"n_patterns": 0}, "at least 1"),
        ({"svg_key": "other"}, "no column 'other_qvalue'"),
        ({"key_added": "truth"}, "would replace 'truth'"),
    ],
)
def test_invalid_options_raise_without_modifying_adata(options, message):
    adata = simulate_patterns(sizes=np.array([], int))
    adata.X = adata.X @ sparse.diags_array(np.arange(200) < 199, dtype=int)
    with pytest.raises(st.InputError, match=message):
        st.find_patterns(adata, **options)
    assert list(adata.var) == ["truth"]


def test_three_layers_of_the_olfactory_bulb_are_three_patterns(real):
    adata = real("st_mob_rep11")
    st.find_patterns(adata)
    assert adata.var.loc[["Penk", "Doc2g", "Kctd12"], "pattern"].nunique() == 3


def test_covariates_default_to_those_of_find_svgs():
    adata = simulate_stripes()
    adata.obs["is_first"] = adata.obs["truth"] == 0
    st.find_svgs(adata, covariates="is_first")
    inherited = st.find_patterns(adata, copy=True)
    explicit = st.find_patterns(adata, covariates="is_first", copy=True)
    unadjusted = st.find_patterns(adata, covariates=[], copy=True)
    np.testing.assert_array_equal(inherited.obsm["X_pattern"], explicit.obsm["X_pattern"])
    assert "covariates" not in unadjusted.uns["pattern"]["params"]
