import anndata
import numpy as np
import pandas as pd
import pytest
from benchmarks import spill_over
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import stbridge as sb
from stbridge import InputError
from stbridge.analyses.scviva.cell_data import prepare_inference_cells
from stbridge.io.anndata_adapter import to_dataset

torch = pytest.importorskip("torch")
distributions = torch.distributions

pytestmark = [pytest.mark.torch, pytest.mark.slow]

STROMA = {"groupby": "side", "group": "left", "reference": "right", "cell_type": "stroma"}


@pytest.fixture(scope="module")
def cells():
    return spill_over.simulate_spill_over(1500)


@pytest.fixture(scope="module")
def model(cells):
    return sb.ScVIVA(n_epochs=100).fit(cells)


@pytest.fixture
def few_cells():
    adata = spill_over.simulate_spill_over(200)
    adata.obs["plate"] = np.tile(["a", "b"], 100)
    adata.obsm["own"] = np.random.default_rng(0).normal(size=(200, 3))
    return adata


@pytest.mark.parametrize("likelihood", ["poisson", "nb"])
@pytest.mark.parametrize("prior", ["standard", "mixture"])
def test_loss_matches_torch_distributions(few_cells, likelihood, prior):
    few_cells.obs.loc["3", "cell_type"] = None
    options = {"likelihood": likelihood, "latent_prior": prior, "n_epochs": 20, "device": "cpu"}
    analysis_model = sb.ScVIVA(**options).fit(few_cells, batch_key="plate")._model
    network, batch = (
        analysis_model.network,
        prepare_inference_cells(analysis_model, to_dataset(few_cells), True, True)(np.arange(200)),
    )
    torch.manual_seed(0)
    actual = network.compute_loss(batch, 0.3) - network.compute_count_constants(batch.counts).mean()

    torch.manual_seed(0)
    mean, variance = network.encode(batch.counts)
    posterior = distributions.Normal(mean, variance.sqrt())
    hidden = network.decode_hidden(mean + variance.sqrt() * torch.randn(200, 10), batch.batches)
    rates = network.decode_log_fractions(hidden).exp() * batch.counts.sum(dim=1, keepdim=True)
    counts = distributions.Poisson(rates)
    if likelihood == "nb":
        theta = network.log_theta.exp()
        counts = distributions.NegativeBinomial(theta, logits=(rates / theta).log())
    kl = distributions.kl_divergence(posterior, distributions.Normal(0, 1)).sum()
    if prior == "mixture":
        draws, mixture = mean + variance.sqrt() * torch.randn(10, 200, 10), network.prior
        is_cell_type = batch.types[:, None] == torch.arange(3)
        components = distributions.Normal(mixture.means, mixture.log_scales.exp() + 1e-4)
        weights = (mixture.logits + 10 * is_cell_type).log_softmax(dim=1)
        density = (components.log_prob(draws[:, :, None]).sum(dim=3) + weights).logsumexp(dim=2)
        kl = (posterior.log_prob(draws).sum() - density.sum()) / 10
    typed = batch.types >= 0
    types = distributions.Categorical(logits=network.classifier(mean[typed]))
    fractions = batch.niches.composition + 1e-6
    niche = distributions.Dirichlet(network.decode_concentrations(hidden))
    means, scales = network.decode_states(hidden)[batch.niches.composition.flatten() > 0].chunk(
        2, dim=1
    )
    states = distributions.Normal(means, torch.nn.functional.softplus(scales) + 1e-4)
    expected = (
        0.3 * kl
        - counts.log_prob(batch.counts).sum()
        - 50 * types.log_prob(batch.types[typed]).sum()
        - 10 * niche.log_prob(fractions / fractions.sum(dim=1, keepdim=True)).sum()
        - 10 * states.log_prob(batch.niches.states).sum()
    )
    torch.testing.assert_close(actual, expected / 200, rtol=1e-4, atol=0)


def test_niches_are_the_nearest_typed_neighbors_in_the_sample(few_cells, caplog):
    few_cells.obs.loc[few_cells.obs_names[:30], "cell_type"] = None
    few_cells.obsm["spatial"][40] = few_cells.obsm["spatial"][42]
    fitted = sb.ScVIVA(n_epochs=1, n_neighbors=5).fit(few_cells, use_rep="own", sample_key="plate")
    assert "30 cells have no type" in caplog.text
    distance = cdist(*[few_cells.obsm["spatial"]] * 2)
    slide, types = few_cells.obs["plate"].to_numpy(str), few_cells.obs["cell_type"].to_numpy(object)
    distance[(slide[:, None] != slide) | pd.isna(types) | np.eye(200, dtype=bool)] = np.inf
    order = np.argsort(distance, axis=1)
    is_untied = np.diff(np.take_along_axis(distance, order[:, 4:6], 1))[:, 0] > 0
    member = types[order[:, :5], None] == np.array(fitted.cell_types)
    states = np.einsum("nkt,nkd->ntd", member, few_cells.obsm["own"][order[:, :5]])
    states /= np.maximum(member.sum(axis=1), 1)[:, :, None]
    actual = (
        fitted.niche_composition(few_cells, observed=True),
        fitted.niche_state(few_cells, observed=True),
    )
    np.testing.assert_allclose(actual[0][is_untied], member.mean(axis=1)[is_untied], atol=1e-6)
    np.testing.assert_allclose(actual[1][is_untied], states[is_untied], atol=1e-5)


def test_type_and_niche_are_predicted_for_held_out_cells(model, cells):
    latent, test = model.embed(cells), np.isin(np.arange(cells.n_obs), model.held_out)
    states = cells.obs["cell_type"] + cells.obs["side"]
    classifier = KNeighborsClassifier().fit(latent[~test], states[~test])
    assert test.sum() == 150 and classifier.score(latent[test], states[test]) > 0.97
    predicted, observed = (model.niche_composition(cells, observed=o) for o in (False, True))
    assert predicted[test].corrwith(observed[test])[["tumour", "immune"]].min() > 0.85
    fractions = cells.X.toarray() / cells.X.sum(axis=1)[:, None]
    np.testing.assert_allclose(model.normalised(cells).mean(), fractions.mean(axis=0), rtol=0.1)
    draws = model.embed(cells, n_draws=100)
    assert np.std((draws.mean(axis=0) - latent) / draws.std(axis=0)) == pytest.approx(0.1, rel=0.1)


def test_the_order_of_cells_and_genes_does_not_matter(few_cells):
    rng = np.random.default_rng(0)
    rows = rng.permutation(200)
    permuted = few_cells[rows, rng.permutation(few_cells.n_vars)].copy()
    actual = []
    for adata in (few_cells, permuted):
        fitted = sb.ScVIVA(n_epochs=10, batch_size=64, precision="float32")
        table = fitted.fit(adata, sample_key="plate").niche_de(adata, **STROMA, n_draws=500)
        table = table.set_index("gene").sort_index()
        actual.append((fitted.embed(adata), table[["neighbors_lfc_median", "n_neighbors"]]))
    np.testing.assert_allclose(actual[1][0], actual[0][0][rows], atol=1e-3)
    np.testing.assert_allclose(actual[1][1], actual[0][1], atol=1e-3)
    np.testing.assert_allclose(
        fitted.embed(permuted, 3), fitted.embed(few_cells, 3)[:, rows], atol=1e-3
    )


def test_early_stopping_ends_training(few_cells):
    assert sb.ScVIVA(n_epochs=400, patience=3).fit(few_cells).options["n_epochs"] < 400


def test_a_query_with_absent_types_and_genes_is_mapped(model, cells, tmp_path, caplog):
    model.save(tmp_path / "reference")
    query = spill_over.simulate_spill_over(1500)
    query = query[query.obs["cell_type"] == "stroma"][:, 5:].copy()
    query.X = query.X.multiply(np.tile([1, 1, 1, 1, 2], 29)).tocsr()
    reference = sb.ScVIVA.load(tmp_path / "reference")
    mapped = reference.map_query(query, n_epochs=100)
    undertrained = reference.map_query(query, n_epochs=1)
    assert mapped.log_likelihood(query).mean() > undertrained.log_likelihood(query).mean() + 1
    np.testing.assert_array_equal(mapped.embed(cells), model.embed(cells))
    np.testing.assert_allclose(mapped.normalised(cells, batch="reference"), model.normalised(cells))
    assert set(mapped.differential_expression(query, "side", "left")["gene"]) == {*query.var_names}
    del query.obs["cell_type"]
    assert reference.map_query(query[:, 50:], n_epochs=1).embed(query[:, 50:]).shape[1] == 10
    assert "63% of the reference's 150 genes" in caplog.text


def test_integer_labels_are_unaffected_by_missing_values(few_cells):
    few_cells.obs["cell_type"] = pd.factorize(few_cells.obs["cell_type"])[0]
    few_cells.obs["plate"] = np.tile([1, 2], 100)
    with_missing = few_cells.copy()
    with_missing.obs["cell_type"] = with_missing.obs["cell_type"].where(np.arange(200) > 0)
    fitted = sb.ScVIVA(n_epochs=1).fit(with_missing, batch_key="plate")
    assert fitted.map_query(few_cells, n_epochs=1).cell_types == ["0", "1", "2"]
    assert set(fitted.differential_expression(with_missing, n_draws=10)["group"]) == {"0", "1", "2"}
    expected_values = fitted.normalised(few_cells)[::2]
    np.testing.assert_allclose(
        fitted.normalised(few_cells, batch=1.0)[::2], expected_values, rtol=1e-5
    )


def test_a_mapped_model_reads_data_as_it_read_the_query(model, few_cells, caplog):
    query = few_cells.copy()
    query.layers["raw"], query.X = few_cells.X, few_cells.X * 2
    mapped = model.map_query(query, layer="raw", batch_key="plate", n_epochs=1)
    np.testing.assert_array_equal(mapped.embed(query), model.embed(few_cells))
    with pytest.raises(InputError, match="3% of the reference's"):
        mapped.embed(query[:, :5])
    again = mapped.map_query(query, batch_key="plate")
    assert "already has the batches 'a', 'b'" in caplog.text
    np.testing.assert_array_equal(again.log_likelihood(query), mapped.log_likelihood(query))
    with pytest.raises(InputError, match="n_epochs cannot"):
        mapped.map_query(query, batch_key="plate", n_epochs=5)


def test_a_gene_is_found_by_its_id_when_names_repeat(few_cells):
    few_cells.var["gene_ids"], few_cells.var_names = (
        few_cells.var_names,
        ["same", "same", *few_cells.var_names[2:]],
    )
    few_cells.X = few_cells.X.multiply(np.arange(few_cells.n_vars) != 5).tocsr()
    fitted = sb.ScVIVA(n_epochs=1).fit(few_cells)
    second = fitted.normalised(few_cells, few_cells.var["gene_ids"].iloc[1])
    np.testing.assert_allclose(second, fitted.normalised(few_cells).iloc[:, [1]])
    with pytest.raises(InputError, match="had no counts"):
        fitted.normalised(few_cells, few_cells.var_names[5])


def test_a_group_without_typed_neighbors_is_skipped(model, few_cells, caplog):
    few_cells.obs["part"] = np.tile(["typed", "untyped"], 100)
    few_cells.obs["cell_type"] = few_cells.obs["cell_type"].where(few_cells.obs["part"] == "typed")
    assert set(model.niche_de(few_cells, "part", n_draws=10)["group"]) == {"typed"}
    assert "'untyped' has 0 neighbours" in caplog.text
    with pytest.raises(InputError, match="has 0 neighbours"):
        model.niche_de(few_cells, "part", "untyped")


def test_spill_over_is_rejected_and_markers_are_kept(model, cells):
    table = model.niche_de(cells, **STROMA)
    n_markers, n_spill_over, n_rejected = spill_over.count_marker_calls(table)
    assert n_markers >= 18 and n_spill_over >= 18 and n_rejected >= 0.9 * n_spill_over
    assert table["is_marker"].sum() == n_markers
    markers = table[table["gene"].str.startswith("marker")]
    assert markers["lfc_median"].mean() == pytest.approx(1.2, abs=0.3)
    left = (cells.obs["side"] == "left") & (cells.obs["cell_type"] == "stroma")
    assert table["n_group"][0] == left.sum()
    wider = model.niche_de(cells, **STROMA, radius=0.05)
    near = (cdist(cells.obsm["spatial"][left], cells.obsm["spatial"]) <= 0.05).any(axis=0)
    assert wider["n_neighbors"][0] == (near & (cells.obs["cell_type"] != "stroma")).sum()
    axes = sb.pl.niche_de(table).axes[0]
    assert len(axes.collections[0].get_offsets()) >= n_markers + n_spill_over
    axes.figure.draw_without_rendering()
    labels = [text.get_window_extent() for text in axes.texts]
    assert [label.count_overlaps(labels) for label in labels] == [1] * 12


def test_compact_tumor_keeps_its_markers_and_adjacent_stroma_does_not():
    adata = spill_over.simulate_compact_tumor(1500, spill=0.3)
    fitted = sb.ScVIVA(n_epochs=100).fit(adata)
    table = fitted.niche_de(adata, group="tumour")
    tumor_genes = table[table["gene"].str.startswith("tumour")]
    assert table["is_marker"].sum() == tumor_genes["is_marker"].sum() >= 18
    # The neighbors are contaminated enough that the FDR criterion alone loses markers.
    assert tumor_genes["vs_neighbors_is_de"].sum() < 18
    table = fitted.niche_de(adata, "location", "adjacent", "distant", cell_type="stroma")
    _, n_spill_over, n_rejected = spill_over.count_marker_calls(table)
    assert n_rejected == n_spill_over >= 18


def test_a_marker_must_be_differentially_expressed(model, cells):
    lenient = model.niche_de(cells, **STROMA, delta=[0.8, 0.15, 0.15, 0.15], fdr=0.3)
    strict = model.niche_de(cells, **STROMA, delta=[0.8, 0.15, 0.15, 0.15], fdr=[1e-4, *[0.3] * 3])
    markers = strict[strict["gene"].isin(lenient["gene"][lenient["is_marker"]])]
    assert not markers["is_de"].all()
    assert markers["is_marker"].equals(markers["is_de"])


def test_share_neighbors_matches_the_neighbors_counts(model, cells):
    table = model.niche_de(cells, **STROMA, radius=0.05)
    is_stroma, coords = cells.obs["cell_type"] == "stroma", cells.obsm["spatial"]
    distances = cdist(coords[is_stroma & (cells.obs["side"] == "left")], coords)
    counts = cells[(distances <= 0.05).any(axis=0) & ~is_stroma, table["gene"]].X.toarray()
    expected = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(table["share_neighbors"], expected, rtol=0.15, atol=3e-4)


def test_every_group_is_fitted_and_one_class_still_gives_a_table(model, cells):
    table = model.niche_de(cells, delta=[0.15, 50, 0.15, 0.15], n_draws=500)
    assert list(table["group"].unique()) == model.cell_types
    assert table["local_probability"][table["lfc_median"] > 0].isna().all()
    assert table["is_de"].any() and not table["is_marker"].any()
    dots = sb.pl.niche_de(table, "stroma").axes[0].collections[0]
    assert np.unique(dots.get_facecolors()[:, :3]).tolist() == [0.7]


def test_invalid_input_raises(model, cells, few_cells):
    renamed = few_cells.copy()
    renamed.obs["cell_type"] = renamed.obs["cell_type"].replace("immune", "T cell")
    few_cells.obs["cell_id"] = np.arange(200)
    combined = anndata.concat(
        {"sick": few_cells, "well": few_cells}, label="patient", index_unique="-"
    )
    for call, message in [
        (lambda: sb.ScVIVA().fit(few_cells, cell_type_key="kind"), "not a column"),
        (lambda: sb.ScVIVA(n_components=4).fit(few_cells, use_rep="own"), "n_components cannot"),
        (lambda: model.map_query(renamed), "does not know the cell types 'T cell'"),
        (lambda: model.map_query(few_cells[:, :5]), "3% of the reference's"),
        (lambda: model.embed(few_cells[:, 1:]), "not in the data"),
        (lambda: model.niche_de(combined, "patient", "sick", sample_key="patient"), "pseudobulk"),
        (lambda: model.niche_de(cells, "side", "left", "left"), "each needs 3"),
        (lambda: model.niche_de(cells, delta=[1, 2]), "one for each comparison"),
        (lambda: model._model.compute_lvm_de(to_dataset(cells), radius=1), "radius cannot"),
        (lambda: model._model.compute_niche_de(to_dataset(cells), draws=10), "no option 'draws'"),
        (lambda: model.niche_de(cells, n_neighbors=6, radius=1), "n_neighbors cannot"),
        (lambda: model.niche_state(cells, observed="no"), "true or false"),
        (lambda: model.niche_de(few_cells, "cell_id"), "No group in 'cell_id'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
