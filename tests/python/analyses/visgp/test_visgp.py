import anndata
import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

import stbridge as sb
from stbridge import InputError

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def simulate_gaussian_fields(n_spots, scales, n_flat=20, seed=0):
    """Simulate counts whose first genes follow Gaussian processes, on a square of side 100."""
    rng = np.random.default_rng(seed)
    coords = rng.uniform(0, 100, (n_spots, 2))
    means = np.full((n_spots, len(scales) + n_flat), 30.0)
    for gene, scale in enumerate(scales):
        waves = coords @ rng.normal(size=(2, 200)) / scale + rng.uniform(0, 2 * np.pi, 200)
        means[:, gene] *= np.exp(0.03 * np.cos(waves).sum(axis=1))
    return anndata.AnnData(sparse.csr_array(rng.poisson(means)), obsm={"spatial": coords})


@pytest.fixture(scope="module")
def small_adata():
    return simulate_gaussian_fields(80, [20, 30], n_flat=6)


@pytest.mark.parametrize("kernel", ["rbf", "matern", "sum"])
def test_with_inducing_points_at_the_data_the_fit_is_an_exact_gp(small_adata, kernel):
    options = {"n_inducing": 80, "learn_inducing": False, "recipe": "published", "kernel": kernel}
    model = sb.VISGP(**options).fit(small_adata, genes="0")
    fit, coords = model.table.iloc[0], small_adata.obsm["spatial"]
    values = stats.zscore(small_adata.X.toarray()[:, 0])
    rbf, matern = RBF(fit["length_scale"]), Matern(fit["length_scale"], nu=2.5)
    shape = {"rbf": rbf, "matern": matern, "sum": 0.5 * rbf + 0.5 * matern}[kernel]
    spatial = ConstantKernel(fit["spatial_variance"]) * shape
    exact = GaussianProcessRegressor(spatial, alpha=fit["noise_variance"], optimizer=None)
    exact.fit(coords, values)
    assert fit["elbo"] == pytest.approx(exact.log_marginal_likelihood_value_, abs=0.01)
    new_coords = np.random.default_rng(1).uniform(0, 100, (30, 2))
    mean, deviation = exact.predict(new_coords, return_std=True)
    actual = model.predict(new_coords)
    np.testing.assert_allclose(actual.mean["0"], mean, atol=0.01)
    np.testing.assert_allclose(actual.variance["0"], deviation**2, atol=0.01)
    if kernel != "sum":
        best = GaussianProcessRegressor(spatial + WhiteKernel(0.3)).fit(coords, values)
        assert fit["elbo"] == pytest.approx(best.log_marginal_likelihood_value_, abs=0.05)


def test_the_elbo_is_titsias_bound_and_gains_from_moving_the_inducing_points(small_adata):
    model = sb.VISGP(n_inducing=6, recipe="published").fit(small_adata, genes="0")
    fit, nodes, coords = (
        model.table.iloc[0],
        model.inducing_points("0"),
        small_adata.obsm["spatial"],
    )
    kernel = fit["spatial_variance"] * RBF(fit["length_scale"])
    low_rank = kernel(coords, nodes) @ np.linalg.solve(kernel(nodes), kernel(nodes, coords))
    noise, values = fit["noise_variance"], stats.zscore(small_adata.X.toarray()[:, 0])
    bound = stats.multivariate_normal(cov=low_rank + noise * np.eye(80)).logpdf(values)
    bound -= np.trace(kernel(coords) - low_rank) / (2 * noise)
    assert fit["elbo"] == pytest.approx(bound, abs=0.01)
    fixed = sb.VISGP(n_inducing=6, recipe="published", learn_inducing=False).fit(
        small_adata, genes="0"
    )
    assert fit["elbo"] > fixed.table["elbo"][0] + 0.5


def test_length_scales_and_spatial_fractions_are_recovered():
    scales = np.geomspace(5, 50, 24)
    table = sb.VISGP().fit(simulate_gaussian_fields(500, scales, n_flat=40)).table
    assert stats.spearmanr(table["length_scale"][:24], scales)[0] > 0.85
    assert table["spatial_share"][:24].median() > 0.4 > 20 * table["spatial_share"][24:].median()


def test_fit_is_invariant_to_units_rotation_and_order(small_adata):
    transformed = small_adata[::-1, ::-1].copy()
    transformed.obsm["spatial"] = (
        1000 * transformed.obsm["spatial"] @ np.array([[0.6, 0.8], [-0.8, 0.6]]) + 5
    )
    original_model, transformed_model = (
        sb.VISGP().fit(adata, genes=["0", "1"]) for adata in (small_adata, transformed)
    )
    np.testing.assert_allclose(
        transformed_model.table["length_scale"], 1000 * original_model.table["length_scale"], 0.02
    )
    np.testing.assert_allclose(
        transformed_model.embed(transformed)[::-1], original_model.embed(small_adata), atol=0.02
    )


def test_a_large_sample_is_fitted_on_subsets():
    adata = simulate_gaussian_fields(9000, [25], n_flat=5)
    table = sb.VISGP().fit(adata, genes=["0", "1"]).table
    assert 17 < table["length_scale"][0] < 37 and table["spatial_share"][1] < 0.005


def test_a_constant_gene_does_not_affect_the_others(small_adata):
    counts = small_adata.X.toarray()
    counts[:, 2], counts[:, 3] = 7, 0
    adata = anndata.AnnData(counts, obsm=dict(small_adata.obsm))
    table = sb.VISGP(recipe="published").fit(adata, genes=["0", "2", "3"]).table
    assert list(table["fitted"]) == [True, False, False] and table["length_scale"][1:].isna().all()
    separate = sb.VISGP(recipe="published").fit(adata, genes="0").table
    assert table["elbo"][0] == pytest.approx(separate["elbo"][0], abs=0.01)


def test_samples_are_fitted_separately_and_saved(small_adata, tmp_path):
    combined = anndata.concat(
        {"a": simulate_gaussian_fields(90, [9, 9], 6, 1), "b": small_adata},
        label="s",
        index_unique="-",
    )
    sb.VISGP().fit(combined, genes="1", sample_key="s").save(tmp_path / "model")
    model, separate = sb.VISGP.load(tmp_path / "model"), sb.VISGP().fit(small_adata, genes="1")
    assert list(model.table["sample"]) == ["a", "b"]
    np.testing.assert_allclose(model.embed(combined)[90:], separate.embed(small_adata), atol=0.05)
    for call, message in [
        (lambda: model.predict([[1, 2]]), "set sample"),
        (lambda: model.predict([[1, 2, 3]], sample="a"), "2 columns"),
        (lambda: model.predict([[1, 2]], "0", "a"), "No gene is named"),
        (lambda: sb.find_svgs(combined, test="published", sample_key="s"), "one section"),
        (lambda: sb.find_svgs(small_adata, kernel="sum"), "kernel cannot be used"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("name", ["twin", None])
def test_genes_without_a_unique_name_are_matched_by_id(small_adata, name):
    adata = small_adata.copy()
    adata.var["gene_ids"] = "id" + adata.var_names
    adata.var.index = [name, name, *adata.var_names[2:]]
    model, named = (
        sb.VISGP().fit(adata, genes=["id0", "id1"]),
        sb.VISGP().fit(small_adata, genes="1"),
    )
    np.testing.assert_allclose(model.embed(adata, "id1"), named.embed(small_adata), atol=0.01)
    titles = [axes.get_title() for axes in sb.pl.posterior(adata, model, "id1").axes]
    assert (name or "gene 2") in titles
    with pytest.raises(InputError, match="one name"):
        model.inducing_points(["id0", "id1"])


def test_covariates_are_recorded_with_the_model(small_adata, tmp_path):
    adata = small_adata.copy()
    adata.obs["x"] = adata.obsm["spatial"][:, 0]
    sb.VISGP().fit(adata, genes="0", covariates="x").save(tmp_path / "model")
    assert sb.VISGP.load(tmp_path / "model").options["covariates"] == ["x"]


def test_the_published_test_is_the_quadratic_form_at_the_fitted_scale(small_adata):
    actual = sb.find_svgs(small_adata, test="published", copy=True).var
    draws = np.random.default_rng(0).normal(size=(20_000, 80))
    for gene, values in enumerate(stats.zscore(small_adata.X.toarray()).T):
        kernel = RBF(actual["svg_length_scale"].iloc[gene])(small_adata.obsm["spatial"])
        expected = np.mean(((draws @ kernel) * draws).sum(axis=1) > values @ kernel @ values)
        assert actual["svg_pvalue"].iloc[gene] == pytest.approx(expected, abs=0.015)
    assert (actual["svg_qvalue"][:2] < 0.05).all()
