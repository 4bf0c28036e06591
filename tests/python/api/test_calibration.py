"""One seeded draw of each null check of the benchmark, and tests that power is preserved."""

import anndata
import numpy as np
import pandas as pd
import pytest
from benchmarks import calibration, pair_checks, svg_checks
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as sb
from stbridge.cli import main


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module", params=calibration.SECTION_NAMES[:3])
def section(request, data_dir):
    return calibration.load_labeled(request.param)


@pytest.fixture
def noise(rng):
    return calibration.draw_poisson_noise(900, 4000, rng)


@pytest.mark.parametrize("name", calibration.GENE_CHECKS)
def test_null_genes_are_not_called(section, rng, name):
    fraction, n_called = calibration.GENE_CHECKS[name](section, rng)
    assert n_called <= 3
    if section.n_vars > 1000:  # in a small panel, one draw estimates the fraction too roughly
        assert 0.02 < fraction < 0.07


@pytest.mark.parametrize("name", calibration.DOMAIN_NULLS)
def test_a_null_section_has_one_domain(section, rng, name):
    assert calibration.count_domains(calibration.DOMAIN_NULLS[name](section, rng)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["consensus", "prior"])
def test_domains_in_noise_are_unsupported(noise, method, caplog):
    assert sb.find_domains(noise, method=method, copy=True).uns["domain"]["n_domains"] == 1
    record = sb.find_domains(noise, 5, method, copy=True).uns["domain"]
    assert record["n_domains"] == 5 and not record["supported"]
    assert "do not support the 5 domains" in record["description"]
    assert "do not support the 5 domains" in caplog.text
    assert sb.find_domains(simulate_stripes(), 3, method, copy=True).uns["domain"]["supported"]


@pytest.mark.slow
def test_the_report_states_that_domains_are_unsupported(noise, tmp_path):
    noise.write_h5ad(tmp_path / "noise.h5ad")
    main(["run", str(tmp_path / "noise.h5ad"), "-o", str(tmp_path / "out"), "--domains", "5"])
    html = (tmp_path / "out" / "report.html").read_text()
    assert html.index("do not support the 5 domains") < html.index("Each cell")
    assert (pd.read_csv(tmp_path / "out" / "markers.csv")["qvalue"] < 0.05).sum() <= 3


def test_two_regions_among_many_genes_are_two_domains(data_dir, rng):
    adata = svg_checks.load_filtered_section("her2st_G2")
    means, x = svg_checks.compute_null_means(adata), adata.obsm["spatial"][:, 0]
    means[np.ix_(x < np.median(x), rng.choice(adata.n_vars, 300))] *= 3
    assert calibration.count_domains(svg_checks.draw_negative_binomial(adata, means, 5, rng)) == 2


@pytest.mark.torch
def test_subdomains_of_a_uniform_domain_have_no_markers(real, rng):
    adata = real("merfish_hypothalamus")
    coords = np.asarray(adata.obsm["spatial"], float)
    adata.obs["is_left"] = is_left = coords[:, 0] < np.median(coords[:, 0])
    coords[is_left] = rng.permutation(coords[is_left])
    adata.obsm["spatial"] = coords
    sb.Spot2vector(n_epochs=5).fit(adata).subdomains(adata, True, 3, groupby="is_left")
    assert not adata.uns["subdomain"]["supported"]
    assert (adata.uns["subdomain"]["markers"]["qvalue"] < 0.05).sum() <= 3


def test_detected_sections_without_internal_patterns_keep_their_differences(rng):
    cores = [simulate_stripes([index % 3], side=10, seed=index) for index in range(9)]
    for index, core in enumerate(cores):
        core.obsm["spatial"] += 30 * np.array(divmod(index, 3))
    adata = anndata.concat(cores, label="patient", index_unique="-")
    sb.find_domains(adata, 3)
    assert adata.uns["domain"]["params"]["sample_key"] == "patient"
    assert adjusted_rand_score(adata.obs["truth"], adata.obs["domain"]) > 0.95


def test_strong_genes_are_found_in_counts_downsampled_to_one_total(rng):
    adata = simulate_stripes([0, 1], side=20)
    rates = np.ones(adata.shape)
    rates[adata.obs["truth"] == 1, :3] = 3
    adata.X = rng.multinomial(300, rates / rates.sum(axis=1, keepdims=True))
    sb.find_svgs(adata)
    assert np.flatnonzero(adata.var["svg_qvalue"] < 1e-3).tolist() == [0, 1, 2]
    markers = sb.find_markers(adata, "truth", group=1)
    assert sorted(markers.loc[markers["qvalue"] < 1e-3, "gene_index"]) == [0, 1, 2]


def test_false_discovery_rate_of_planted_pairs(data_dir):
    adata = svg_checks.load_filtered_section("st_pdac_a")
    rngs = map(np.random.default_rng, range(20, 30))
    table = pd.concat(
        pair_checks.score_simulated_pairs(adata, 0.05, rng, n_planted=50) for rng in rngs
    )
    called = table["qvalue"] < 0.05
    assert table["planted"][called].mean() >= 0.95
    assert called[table["planted"]].mean() > 0.85


@pytest.mark.parametrize("source", ["copy", "other program"])
def test_markers_of_copied_and_external_clusters_of_noise_are_not_called(data_dir, rng, source):
    adata = calibration.permute_positions(
        svg_checks.load_filtered_section("merfish_hypothalamus"), rng
    )
    sb.find_domains(adata, 5)
    expected = sb.find_markers(adata)
    adata.obs["region"] = "region " + adata.obs["domain"].astype(str)
    if source == "other program":
        adata.obs, adata.uns = adata.obs[["region"]], {}
    table = sb.find_markers(adata, "region")
    np.testing.assert_allclose(table["pvalue"], expected["pvalue"])
    assert calibration.score_markers(table)[1] <= 3


def test_an_annotation_keeps_markers_with_a_weak_spatial_pvalue(real):
    table = sb.find_markers(real("st_mob_rep12"), "annotation", group="GL").set_index("gene")
    assert (table.loc[["Nap1l5", "Eomes"], "qvalue"] < 1e-4).all()


def test_a_gene_that_only_a_small_group_expresses_is_its_marker():
    adata = simulate_stripes([0], side=50)
    adata.obs["is_rare"] = is_rare = np.abs(adata.obsm["spatial"] - [20, 20.5]).max(axis=1) <= 1
    adata.X = adata.X.toarray()
    adata.X[:, 40] = 5 * is_rare
    top_genes = sb.find_markers(adata, "is_rare", group=True).iloc[0]
    assert is_rare.sum() == 6 and top_genes["gene_index"] == 40 and top_genes["qvalue"] < 1e-6


def test_layer_markers_rank_high(real):
    adata = real("dlpfc_151673")
    markers = calibration.rank_layer_markers(adata)
    assert (markers["qvalue"] < 1e-6).all() and (markers["rank"] <= 10).all()
    top_genes = sb.find_markers(adata, "annotation", n_genes=50)
    assert (top_genes["log2_fold_change"] > 0).all()
    assert "MBP" not in top_genes.loc[top_genes["group"] == "L6", "gene"].tolist()


def test_a_tumor_study_ranks_well_expressed_genes_first(real):
    patients = [real(f"her2st_{name}") for name in ("A1", "C1", "G2", "H1")]
    adata = anndata.concat(patients, label="sample", index_unique="-", join="outer")
    sb.find_svgs(adata, sample_key="sample")
    top_genes = adata.var.nlargest(30, "svg_effect")
    assert "ERBB2" in top_genes.index[:10]
    assert (top_genes["svg_mean_count"] * adata.n_obs > 500).all()


def test_cortex_length_scales_and_pattern_maps_fit_their_genes(real):
    adata = real("dlpfc_151673")
    sb.find_patterns(adata)
    width = np.ptp(adata.obsm["spatial"], axis=0).min()
    assert (adata.var["svg_length_scale"].dropna() < width).all()
    assert 1449 / 2 < adata.var.loc["MBP", "svg_length_scale"] < 1449 * 2
    hotspot_map = adata.obsm["X_pattern"][:, int(adata.var.loc["CCL19", "pattern"]) - 1]
    counts = sparse.csr_array(adata[:, "CCL19"].X).toarray().ravel()
    assert hotspot_map[counts.argmax()] > 10
    assert np.mean(hotspot_map[adata.obs["annotation"] == "WM"] > 1) < 0.15


@pytest.mark.torch
@pytest.mark.parametrize("name", ["dlpfc_151673", "st_mob_rep11"])
def test_length_scales_agree_with_visgp(real, name):
    from benchmarks.gp_checks import compare_length_scales

    assert np.mean(np.abs(np.log2(compare_length_scales(real(name), 10))) < 1) >= 0.8
