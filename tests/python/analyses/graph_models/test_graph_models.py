import json
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as sb
from stbridge import InputError
from stbridge.analyses.graph_models.star import StarModel

torch = pytest.importorskip("torch")
safetensors_numpy = pytest.importorskip("safetensors.numpy")

pytestmark = [pytest.mark.torch, pytest.mark.slow]

SMALL_OPTIONS = {"n_hidden": 32, "n_latent": 6, "n_epochs": 40}
parametrize_models = pytest.mark.parametrize("model_class", [sb.StaR, sb.Spot2vector])


@pytest.fixture(scope="module")
def tissue():
    return simulate_stripes()


@pytest.fixture(scope="module")
def model(tissue):
    return sb.Spot2vector(**SMALL_OPTIONS | {"n_epochs": 150, "learning_rate": 0.01}).fit(tissue)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("star", {}),
        ("star", {"batch_size": 200, "n_epochs": 15}),
        ("star", {"anneal": False, "swa": False}),
        ("spot2vector", {}),
        ("spot2vector", {"loss": "zinb", "prior": True, "precision": "float32"}),
        ("spot2vector", {"batch_size": 200, "n_epochs": 10, "genes_per_step": 20}),
        ("star", {"recipe": "published", "n_hidden": 128, "n_epochs": 200, "learning_rate": 0.003}),
        ("spot2vector", {"recipe": "published", "n_epochs": 200, "learning_rate": 0.003}),
    ],
)
def test_find_domains_recovers_stripes(tissue, method, options):
    result = sb.find_domains(tissue, 3, method, copy=True, **SMALL_OPTIONS | options)
    assert adjusted_rand_score(result.obs["truth"], result.obs["domain"]) > 0.85
    assert f"{options.get('recipe', 'fast')} recipe" in result.uns["domain"]["description"]


def test_the_number_of_domains_is_chosen_before_smoothing(tissue):
    assert (
        sb.find_domains(tissue, method="star", copy=True, **SMALL_OPTIONS).uns["domain"][
            "n_domains"
        ]
        == 3
    )


@parametrize_models
def test_a_fit_depends_on_the_seed_and_not_on_order_or_units(model_class):
    rng, adata = np.random.default_rng(0), sb.simulate(300, 60)
    spots, genes = rng.permutation(300), rng.permutation(60)
    transformed = adata[spots, genes].copy()
    transformed.obsm["spatial"] = 7 * transformed.obsm["spatial"][:, ::-1] + 100
    options = SMALL_OPTIONS | ({"precision": "float32"} if model_class is sb.Spot2vector else {})
    state = torch.get_rng_state()
    expected = model_class(**options).fit(adata).embed(adata)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(model_class(**options).fit(adata).embed(adata), expected)
    np.testing.assert_allclose(
        model_class(**options).fit(transformed).embed(transformed), expected[spots], atol=0.02
    )
    assert not np.allclose(
        model_class(**options, random_state=1).fit(adata).embed(adata), expected, atol=0.02
    )


@parametrize_models
def test_no_edge_joins_two_samples(model_class, tissue):
    fitted = model_class(**SMALL_OPTIONS).fit(tissue)
    combined = anndata.concat([tissue, simulate_stripes((3, 4))], label="slide", index_unique="-")
    joint = fitted.embed(combined, sample_key="slide")
    np.testing.assert_allclose(joint[: tissue.n_obs], fitted.embed(tissue), atol=1e-4)


@pytest.mark.parametrize(
    "compute_rows",
    [
        lambda adata: sb.StaR(**SMALL_OPTIONS | {"n_epochs": 2}).fit(adata).embed(adata),
        lambda adata: (
            sb.Spot2vector(**SMALL_OPTIONS | {"n_epochs": 2}).fit(adata).denoise(adata).values
        ),
        lambda adata: sb.star_prior(adata).mean,
    ],
)
def test_empty_spots_are_excluded_and_copy_the_nearest_spot(compute_rows):
    adata = sb.simulate(200, 60, kind="cells")
    is_nonempty, coords = np.arange(200) % 9 > 0, adata.obsm["spatial"]
    adata.X = adata.X.multiply(is_nonempty[:, None]).tocsr()
    nearest = KDTree(coords[is_nonempty]).query(coords)[1]
    np.testing.assert_allclose(
        compute_rows(adata), compute_rows(adata[is_nonempty])[nearest], atol=1e-5
    )


def test_resolved_options_round_trip_through_the_constructor(model):
    for instance in (
        model,
        sb.Spot2vector(loss="zinb"),
        sb.Spot2vector(epsilon=0.1),
        sb.StaR(prior=False),
    ):
        assert type(instance)(**instance.options).options == instance.options


def test_anchor_gradient_points_to_the_prior_embedding(tissue):
    anchor = sb.star_prior(tissue, 30)
    latent = torch.zeros(tissue.n_obs, 30, requires_grad=True)
    (gradient,) = torch.autograd.grad(anchor(latent), latent)
    expected = sb.find_domains(tissue, 3, "prior", copy=True).obsm["X_domain"]
    np.testing.assert_allclose(-gradient * tissue.n_obs / 0.05, expected, atol=1e-3)


def test_mix_interpolates_the_two_embeddings(model, tissue):
    spatial, expression = model.embed(tissue, 0), model.embed(tissue, 1)
    np.testing.assert_allclose(
        model.embed(tissue, 0.2), 0.8 * spatial + 0.2 * expression, atol=1e-5
    )
    np.testing.assert_array_equal(model.embed(tissue), model.embed(tissue, model.options["mix"]))


def test_selected_mix_is_lower_for_single_cells(model):
    cells = sb.simulate(600, 80, 3, kind="cells")
    assert sb.Spot2vector(**SMALL_OPTIONS).fit(cells).options["mix"] < model.options["mix"]


def test_denoising_reduces_the_squared_error(model, tissue):
    def log_normalize(counts):
        return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))

    draws = [simulate_stripes(seed=seed).X.toarray() for seed in range(21)]
    truth, denoised = log_normalize(np.sum(draws[1:], axis=0)), model.denoise(tissue)
    raw_error = np.mean((log_normalize(draws[0]) - truth) ** 2)
    assert np.mean((denoised.to_numpy() - truth) ** 2) < 0.1 * raw_error
    assert denoised.index.equals(tissue.obs_names) and denoised.columns.equals(tissue.var_names)
    (block,) = model.denoise_blocks(tissue, ["7", "3"])
    assert model.denoise(tissue, iter(["7", "3"])).equals(block)
    np.testing.assert_allclose(block, denoised[["7", "3"]], atol=1e-5)
    assert sb.find_markers(tissue, "truth", denoised=denoised)["pvalue"].isna().all()


def test_denoised_values_follow_markers_and_not_depth():
    rng, coords = np.random.default_rng(0), np.indices((24, 24)).reshape(2, -1).T
    stripes, is_deep = coords[:, 0] // 8, coords[:, 1] < 12
    rates = np.where(np.arange(90) // 10 == stripes[:, None], 2.0, 0.5)
    counts = rng.poisson(rates * np.where(is_deep, 4, 1)[:, None])
    adata = anndata.AnnData(sparse.csr_array(counts), obsm={"spatial": coords})
    adata.obs["is_deep"] = is_deep
    denoised = sb.Spot2vector(**SMALL_OPTIONS).fit(adata).denoise(adata)
    peak_stripes = denoised.groupby(stripes).mean().idxmax()
    np.testing.assert_array_equal(peak_stripes[:30], np.arange(30) // 10)
    # Log-normalized values rise with depth, but the counts show no marker.
    logged = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    depth_biased = pd.DataFrame(logged).groupby(is_deep).transform("mean")
    denoised_effect, biased_effect = (
        (values[is_deep].mean() - values[~is_deep].mean()).abs().mean()
        for values in (denoised, depth_biased)
    )
    assert denoised_effect < 0.1 * biased_effect
    for values in (denoised, depth_biased):
        assert (sb.find_markers(adata, "is_deep", denoised=values)["score"] > 0).mean() < 0.05


def test_decoded_dispersion_and_dropout_match_the_simulation():
    rng, coords = np.random.default_rng(0), np.indices((24, 24)).reshape(2, -1).T
    counts = rng.poisson(10, (576, 120))
    counts[:, :20] = rng.negative_binomial(2, 2 / 12, (576, 20))
    counts[:, 20:80] *= rng.random((576, 60)) > 0.3
    adata = anndata.AnnData(sparse.csr_array(counts), obsm={"spatial": coords})
    fitted = sb.Spot2vector(**SMALL_OPTIONS | {"n_epochs": 100}).fit(adata)
    theta, dropout = (
        fitted.denoise(adata, quantity=name).median() for name in ("inverse_dispersion", "dropout")
    )
    assert 1.5 < theta[:20].median() < 3 and theta[80:].median() > 15
    assert dropout[20:80].median() == pytest.approx(0.3, abs=0.05) and dropout[80:].max() < 0.02


@pytest.mark.parametrize("method", ["consensus", "prior", "spot2vector"])
def test_smooth_false_recovers_intermixed_cell_types(tissue, method):
    adata = tissue.copy()
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    options = SMALL_OPTIONS if method == "spot2vector" else {}
    sb.find_domains(adata, 3, method, smooth=False, **options)
    assert adjusted_rand_score(adata.obs["truth"], adata.obs["domain"]) > 0.85
    assert adata.obs["domain_confidence"].mean() > 0.85


def test_subdomains_and_their_markers(model, tissue, tmp_path):
    adata = tissue.copy()
    adata.obs["domain"] = np.where(adata.obs["truth"] == 0, "left", "right")
    model.subdomains(adata, "right")
    subdomain_obs = adata.obs.dropna()
    assert set(subdomain_obs["domain"]) == {"right"} and len(subdomain_obs) == 384
    assert adjusted_rand_score(subdomain_obs["truth"], subdomain_obs["subdomain"]) > 0.9
    adata.write_h5ad(tmp_path / "a.h5ad")
    table = sb.read(tmp_path / "a.h5ad").uns["subdomain"]["markers"]
    for name, truth in subdomain_obs.groupby("subdomain", observed=True)["truth"].median().items():
        assert set(table[table["group"] == name]["gene_index"][:10] // 10) == {truth}


@parametrize_models
def test_saved_models_give_the_same_embedding(model_class, tissue, tmp_path):
    fitted = model_class(**SMALL_OPTIONS).fit(tissue)
    fitted.save(tmp_path / "model")
    loaded = model_class.load(tmp_path / "model")
    assert loaded.options == fitted.options
    np.testing.assert_array_equal(loaded.embed(tissue), fitted.embed(tissue))
    np.testing.assert_allclose(loaded.embed(tissue[:, ::-1]), fitted.embed(tissue), atol=1e-5)


def test_genes_without_a_name_survive_saving_and_denoising(tissue, tmp_path):
    adata = tissue.copy()
    adata.var.index = pd.Index([None, None, *adata.var_names[2:]], dtype=object)
    fitted = sb.Spot2vector(**SMALL_OPTIONS | {"n_epochs": 2}).fit(adata)
    fitted.save(tmp_path / "model")
    values = sb.Spot2vector.load(tmp_path / "model").denoise(adata)
    np.testing.assert_array_equal(values, fitted.denoise(adata))
    assert sb.ripley(adata, "7", denoised=values).scores["n_high"].item() > 0


def test_other_files_are_neither_loaded_nor_replaced(model, tmp_path):
    path, other_path = tmp_path / "model", tmp_path / "theirs"
    model.save(path)
    with pytest.raises(InputError, match="a Spot2vector model, not StaR"):
        sb.StaR.load(path)
    for data in (pickle.dumps(print), path.read_bytes()[:-9], b""):
        other_path.write_bytes(data)
        with pytest.raises(InputError, match="not a whole stbridge model"):
            sb.Spot2vector.load(other_path)
    with pytest.raises(InputError, match="exists and is not"):
        model.save(other_path)
    header = json.dumps({"format_version": 2, "kind": "Spot2vector", "facts": {}})
    safetensors_numpy.save_file(safetensors_numpy.load_file(path), other_path, {"stbridge": header})
    with pytest.raises(InputError, match="format version 2"):
        sb.Spot2vector.load(other_path)


def test_misplaced_options_raise(tissue):
    with pytest.raises(TypeError, match="'mix'"):
        sb.StaR(mix=0.5)
    with pytest.raises(TypeError, match="'n_epochs'"):
        sb.StaR().fit(tissue, n_epochs=3)


def test_source_options_default_to_the_fit_and_none_overrides_them(tissue):
    adata = tissue.copy()
    adata.layers["raw"] = adata.X.copy()
    model = sb.StaR(**SMALL_OPTIONS | {"n_epochs": 2}).fit(adata, layer="raw")
    adata.X = adata.X[::-1]
    expected = model.embed(adata)
    assert not np.allclose(model.embed(adata, layer=None), expected)
    np.testing.assert_array_equal(model.embed(tissue, layer=None), expected)


def test_invalid_input_raises(model, tissue):
    diverging = sb.Spot2vector(**SMALL_OPTIONS | {"learning_rate": 1e6})
    for call, message in [
        (lambda: diverging.fit(tissue), "the loss is not finite"),
        (lambda: diverging.embed(tissue), "not fitted"),
        (lambda: StarModel(mix=0.5), "no option 'mix'"),
        (lambda: sb.StaR(prior=False, alpha=1), "alpha cannot be used"),
        (lambda: sb.StaR(device="cuda:99"), "GPUs"),
        (lambda: model.embed(tissue, 1.5), "mix must be"),
        (lambda: model.embed(tissue[:, 1:]), "not in the data: '0'"),
        (lambda: model.denoise(tissue, []), "at least one name"),
        (lambda: model.denoise_blocks(tissue, quantity="mean"), "quantity must be"),
        (lambda: sb.find_domains(tissue, smooth=False), "needs n_domains"),
        (lambda: sb.find_domains(tissue, 3, "star", smooth=False), "cannot take smooth"),
        (lambda: sb.find_domains(tissue, 3, smooth=False, pool_size=2), "pool_size cannot"),
        (lambda: model.denoise(tissue, 3), "must be names"),
        (lambda: sb.star_prior(tissue)(torch.zeros(tissue.n_obs, 1)), "latent has shape"),
        (lambda: model.subdomains(tissue, 9, groupby="truth"), "not a group"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
