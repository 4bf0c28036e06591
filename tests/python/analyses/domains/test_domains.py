"""find_domains on tissues whose domains are known."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari
from tissues import simulate_stripes

import stbridge
from stbridge import InputError, find_domains


def compute_ari(adata, truth="truth"):
    return ari(adata.obs[truth], adata.obs["domain"])


@pytest.mark.parametrize("method", ["consensus", "prior"])
@pytest.mark.parametrize("cluster", ["consensus", "mixture", "bayesian", "leiden", "louvain"])
def test_every_method_and_clustering_recovers_stripes(method, cluster):
    adata = simulate_stripes()
    assert find_domains(adata, 3, method, cluster=cluster) is None
    assert compute_ari(adata) > 0.95
    assert adata.uns["domain"]["params"]["cluster"] == cluster


@pytest.mark.parametrize("cluster", ["consensus", "mixture", "leiden", "louvain"])
@pytest.mark.parametrize("n_domains", [1, 2, 9])
def test_requested_domains_are_numbered_by_size(cluster, n_domains):
    adata = find_domains(simulate_stripes(), n_domains, cluster=cluster, copy=True)
    sizes = adata.obs["domain"].value_counts(sort=False)
    assert list(sizes.index) == [str(n + 1) for n in range(n_domains)]
    assert sizes.is_monotonic_decreasing and sizes.min() > 0


@pytest.mark.parametrize("n_domains", [1, 2, 4, 6])
def test_domain_count_is_selected_with_evidence(n_domains):
    adata = find_domains(simulate_stripes(range(n_domains), side=36), copy=True)
    record = adata.uns["domain"]
    assert record["n_domains"] == n_domains
    evidence = pd.DataFrame(record["evidence"])
    assert (evidence["score"] > evidence["threshold"]).sum() == n_domains - 1


@pytest.mark.slow
def test_dataset_larger_than_fit_subsample():
    adata = simulate_stripes((0, 1, 2, 3), side=160, depth=0.3)
    find_domains(adata, 4)
    assert compute_ari(adata) > 0.95


@pytest.mark.slow
def test_invariance_to_order_rotation_scale_and_seed():
    adata = stbridge.simulate(1500, 150, kind="cells")
    expected = find_domains(adata, 5, copy=True).obs["domain"]
    rng = np.random.default_rng(0)
    other = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    other.obsm["spatial"] = 1e3 * other.obsm["spatial"] @ np.array([[0.6, 0.8], [-0.8, 0.6]]) + 7
    find_domains(other, 5, random_state=3)
    assert (other.obs["domain"] == expected[other.obs_names]).mean() > 0.995


@pytest.mark.parametrize("method", ["consensus", "prior"])
def test_batch_correction_keeps_sample_specific_domain(method):
    samples = {
        "a": simulate_stripes((0, 1, 2), seed=1, gene_effect=0.5),
        "b": simulate_stripes((0, 1, 2, 3), seed=2, gene_effect=0.5, depth=2.0),
        "c": simulate_stripes((0, 0, 0, 1), seed=3, gene_effect=0.5, depth=0.7),
    }
    study = anndata.concat(samples, label="sample", index_unique="-")
    find_domains(study, 4, method, sample_key="sample")
    assert compute_ari(study) > 0.95
    private = study.obs["domain"][study.obs["truth"] == 3].mode()[0]
    assert (study.obs["sample"][study.obs["domain"] == private] == "b").mean() > 0.98

    study.obs["one"] = "all"
    find_domains(study, 4, method, sample_key="sample", batch_key="one")
    assert compute_ari(study) < 0.8


def test_overlapping_samples_require_sample_key():
    study = anndata.concat(
        [simulate_stripes(), simulate_stripes(seed=1)], label="section", index_unique="-"
    )
    with pytest.raises(InputError, match="sample_key to 'section'"):
        find_domains(study, 3)


def test_use_rep_is_used_instead_of_the_counts():
    adata = simulate_stripes()
    adata.X = adata.X.astype(float) * -0.5
    rows = adata.obsm["spatial"][:, 1] // 12
    noise = np.random.default_rng(0).normal(size=adata.n_obs)
    adata.obsm["mine"] = np.c_[4 * rows + noise, 8 * rows + 2 * noise, np.ones(adata.n_obs)] + 1e6
    find_domains(adata, 2, use_rep="mine")
    assert ari(rows, adata.obs["domain"]) > 0.95


@pytest.mark.parametrize("method", ["consensus", "prior"])
def test_degenerate_spots_and_genes_are_labeled(method):
    adata = simulate_stripes()
    counts = adata.X.toarray()
    counts[[5, 300]], counts[:, 70], counts[:, 71] = 0, 0, 0
    counts[9, 71] = 4
    adata.X = counts
    adata.obsm["spatial"][100] = [1e6, 1e6]
    adata.obsm["spatial"][201] = adata.obsm["spatial"][200]
    find_domains(adata, 3, method)
    assert compute_ari(adata) > 0.95
    assert np.isfinite(adata.obsm["X_domain"]).all()
    assert adata.obs["domain_confidence"].between(0, 1).all()


@pytest.mark.parametrize("shape", ["line", "cube"])
def test_one_and_three_dimensions(shape):
    adata = simulate_stripes()
    x, y = adata.obsm["spatial"].T
    adata.obsm["spatial"] = np.c_[24 * x + y, 0 * x] if shape == "line" else np.c_[x, y // 4, y % 4]
    find_domains(adata, 3)
    assert compute_ari(adata) > 0.9


@pytest.mark.parametrize("method", ["consensus", "prior"])
@pytest.mark.parametrize("side", [4, 6, 10])
def test_very_small_samples(method, side):
    adata = simulate_stripes((0, 1), side=side, depth=5)
    find_domains(adata, 2, method)
    assert compute_ari(adata) > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_domains": 2.5}, "whole number"),
        ({"n_domains": 0}, "at least 1"),
        ({"n_domains": 13}, "at least 39 spots"),
        ({"n_domains": 500}, "at most 100"),
        ({"method": "banksy"}, "method must be one of"),
        ({"cluster": "kmeans"}, "cluster must be one of"),
        ({"alpha": 1}, "alpha cannot be used with method='consensus'"),
        ({"radius": 2, "n_neighbors": 4}, "n_neighbors cannot be used with radius"),
        ({"radius": 0.001}, "typically 1 apart"),
        ({"use_rep": "spatial", "n_genes": 50}, "n_genes cannot be used with use_rep"),
        ({"use_rep": "spatial", "pool_size": 2}, "pool_size cannot be used with use_rep"),
        ({"pool_size": 0}, "pool_size must be"),
        ({"pool_size": 10**6}, "leaves too few pools"),
        ({"use_rep": "X_pca"}, "not an embedding"),
        ({"key_added": "truth"}, "stbridge did not write"),
    ],
)
def test_invalid_options_leave_adata_unchanged(options, message):
    adata = simulate_stripes(side=6)
    with pytest.raises(InputError, match=message):
        find_domains(adata, **options)
    assert list(adata.obs) == ["truth"] and not adata.uns


def test_results_round_trip_and_can_be_overwritten(tmp_path):
    adata = simulate_stripes()
    before = adata.X.copy()
    find_domains(adata)
    assert (before != adata.X).nnz == 0
    adata.write_h5ad(tmp_path / "saved.h5ad")
    backed = anndata.read_h5ad(tmp_path / "saved.h5ad", backed="r")
    assert backed.uns["domain"]["stbridge_version"] == stbridge.__version__
    find_domains(backed, 3)
    assert (backed.obs["domain"] == adata.obs["domain"]).all()


@pytest.mark.parametrize(
    ("name", "min_ari"), [("dlpfc_151673", 0.55), ("osmfish", 0.6), ("merfish_hypothalamus", 0.45)]
)
def test_accuracy_on_public_data_increases_with_confidence(real, name, min_ari):
    adata = real(name)
    find_domains(adata, adata.obs["annotation"].nunique())
    obs = adata.obs.dropna(subset="annotation")
    assert ari(obs["annotation"], obs["domain"]) > min_ari
    majority_label = pd.crosstab(obs["domain"], obs["annotation"]).idxmax(axis=1)
    is_correct = obs["domain"].map(majority_label).astype(str) == obs["annotation"].astype(str)
    accuracy_by_tertile = is_correct.groupby(
        pd.qcut(obs["domain_confidence"], 3), observed=True
    ).mean()
    assert accuracy_by_tertile.is_monotonic_increasing
    assert accuracy_by_tertile.iloc[-1] > accuracy_by_tertile.iloc[0] + 0.15


@pytest.mark.parametrize("method", ["consensus", "prior"])
@pytest.mark.parametrize("arrangement", ["scattered", "half"])
@pytest.mark.slow
def test_empty_spots_are_excluded_and_take_nearest_label(method, arrangement):
    adata = simulate_stripes(side=36, depth=3)
    scattered = np.random.default_rng(0).random(adata.n_obs) < 0.5
    empty = scattered if arrangement == "scattered" else adata.obsm["spatial"][:, 1] >= 18
    without_empty = find_domains(adata[~empty], method=method, copy=True)
    adata.X = adata.X.toarray() * ~empty[:, None]
    find_domains(adata, method=method)
    pd.testing.assert_frame_equal(adata.obs[~empty], without_empty.obs)
    assert adata.uns["domain"]["n_domains"] == 3 and compute_ari(adata) > 0.9
    assert (adata.obs["domain_confidence"][empty] == 0).all()


def test_empty_spot_takes_label_from_same_sample():
    study = anndata.concat(
        [simulate_stripes(), simulate_stripes((2, 1, 0))], label="sample", index_unique="-"
    )
    study.X = study.X.toarray()
    study.X[[50, 500]] = 0
    find_domains(study, 3, sample_key="sample")
    assert list(study.obs["domain"].iloc[[50, 500]]) == list(study.obs["domain"].iloc[[51, 501]])


@pytest.mark.parametrize("method", ["consensus", "prior"])
@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda x: x * (np.arange(80) == 0), "No gene varies"),
        (lambda x: x[[0] * 288], "No gene varies"),
        (lambda x: x[[0] * 144 + [287] * 144], "No gene varies"),
        (lambda x: x * (np.arange(288) % 48 == 0)[:, None], "all but 6 of 288 are empty"),
        (lambda x: x * (np.arange(288) < 144)[:, None], "no counts in the sections '1'"),
    ],
    ids=["one gene", "identical", "identical in each section", "few filled", "empty section"],
)
def test_uninformative_counts_raise(method, transform, message):
    study = anndata.concat([simulate_stripes(side=12)] * 2, label="sample", index_unique="-")
    study.X = transform(study.X.toarray())
    with pytest.raises(InputError, match=message):
        find_domains(study, 3, method, sample_key="sample")


def test_very_small_samples_with_a_large_one():
    samples = [simulate_stripes(), simulate_stripes(seed=1)[:1], simulate_stripes(seed=2)[-2:]]
    study = anndata.concat(samples, label="sample", index_unique="-")
    find_domains(study, 3, sample_key="sample")
    assert compute_ari(study) > 0.95
    study.obs["spot"] = study.obs_names
    with pytest.raises(InputError, match="too few spots per group"):
        find_domains(study, 3, sample_key="sample", batch_key="spot")


def test_backed_view_requires_copy_before_other_checks(tmp_path):
    adata = simulate_stripes()
    adata.write_h5ad(tmp_path / "saved.h5ad")
    view = anndata.read_h5ad(tmp_path / "saved.h5ad", backed="r")[50:]
    with pytest.raises(InputError, match="copy=True"):
        find_domains(view, 1000)
    expected = find_domains(adata[50:], 3, copy=True).obs
    pd.testing.assert_frame_equal(find_domains(view, 3, copy=True).obs, expected)
