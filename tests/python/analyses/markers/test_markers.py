import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tissues import simulate_stripes

import stbridge as sb
from stbridge.analyses.markers import effect_sizes


@pytest.fixture
def single_sample():
    return sb.simulate(600, 60, 4, depth=80)


@pytest.fixture
def three_samples():
    return sb.simulate(2400, 100, 3, n_sections=3, depth=400)


def compute_count_fractions(adata):
    counts = adata.X.toarray()
    return counts / counts.sum(axis=1, keepdims=True)


def get_group_rows(table, group):
    return table[table["group"] == group].sort_values("gene_index")


def assert_matches_mann_whitney(rows, inside, outside):
    u = stats.mannwhitneyu(np.log1p(80 * inside), np.log1p(80 * outside)).statistic
    np.testing.assert_allclose(rows["auc"], u / len(inside) / len(outside), rtol=1e-10)
    np.testing.assert_allclose(rows["qvalue"], stats.false_discovery_control(rows["pvalue"]))
    ratio = inside.mean(axis=0) / outside.mean(axis=0)
    np.testing.assert_allclose(rows["mean_in"] / rows["mean_out"], ratio, rtol=1e-5)
    np.testing.assert_allclose(rows["fraction_in"], (inside > 0).mean(axis=0))
    np.testing.assert_allclose(rows["fraction_out"], (outside > 0).mean(axis=0))


def test_each_group_against_the_rest_equals_scipy(single_sample):
    table, values = (
        sb.find_markers(single_sample, "annotation"),
        compute_count_fractions(single_sample),
    )
    for name in single_sample.obs["annotation"].cat.categories:
        inside = (single_sample.obs["annotation"] == name).to_numpy()
        assert_matches_mann_whitney(get_group_rows(table, name), values[inside], values[~inside])
        assert table.loc[table["group"] == name, "score"].is_monotonic_decreasing
    assert table.attrs["params"]["groupby"] == "annotation"


def test_group_against_reference_equals_scipy(single_sample):
    codes = single_sample.obs["code"] = single_sample.obs["annotation"].cat.codes.to_numpy()
    table, values = (
        sb.find_markers(single_sample, "code", group=2.0, reference="0"),
        compute_count_fractions(single_sample),
    )
    rows, inside, outside = get_group_rows(table, 2), values[codes == 2], values[codes == 0]
    assert len(rows) == len(table)
    assert_matches_mann_whitney(rows, inside, outside)
    common = (inside.mean(axis=0) > 0.01) & (outside.mean(axis=0) > 0.01)
    fold = np.log2(inside.mean(axis=0) / outside.mean(axis=0))
    np.testing.assert_allclose(rows["log2_fold_change"][common], fold[common], atol=0.02)


@pytest.mark.slow
def test_genes_ranked_in_several_blocks_equal_scipy():
    adata = sb.simulate(2000, 300, 2, density=0.7)
    assert adata.X.nnz > effect_sizes._ENTRIES_PER_SORT
    table, values = sb.find_markers(adata, "annotation"), compute_count_fractions(adata)
    inside = (adata.obs["annotation"] == "domain_1").to_numpy()
    u = stats.mannwhitneyu(values[inside], values[~inside]).statistic
    auc = u / inside.sum() / (~inside).sum()
    np.testing.assert_allclose(get_group_rows(table, "domain_1")["auc"], auc, atol=1e-5)


@pytest.mark.slow
def test_top_genes_are_the_planted_markers():
    adata = sb.simulate()
    table = sb.find_markers(adata, "annotation", n_genes=5)
    assert len(table) == 25
    planted = adata.var["marker_of"].to_numpy()[table["gene_index"]]
    assert np.mean(planted == table["group"].to_numpy()) >= 0.8


@pytest.mark.slow
def test_samples_are_combined_with_van_elteren_weights(three_samples):
    table = sb.find_markers(three_samples, "annotation", group="domain_1", sample_key="sample")
    values, statistic, weight = compute_count_fractions(three_samples), 0, 0
    for spots in three_samples.obs.groupby("sample", observed=True).indices.values():
        inside = (three_samples.obs["annotation"] == "domain_1").to_numpy()[spots]
        scores = stats.rankdata(values[spots], axis=0) / (len(spots) + 1)
        statistic += (scores[inside] - 0.5).sum(axis=0)
        weight += inside.sum() * (~inside).sum() / (len(spots) + 1)
    expected = 0.5 + statistic / weight
    np.testing.assert_allclose(get_group_rows(table, "domain_1")["auc"], expected, atol=1e-5)


@pytest.mark.slow
def test_pvalues_match_a_permutation_test_at_equal_depth():
    rng = np.random.default_rng(0)
    counts, inside = rng.multinomial(300, np.ones(60) / 60, 400), np.arange(400) < 80
    adata = anndata.AnnData(counts.astype(np.float32))
    adata.obs["inside"] = inside
    permuted = rng.permuted(np.tile(inside, (20_000, 1)), axis=1) @ counts
    observed = inside @ counts
    tail = (permuted > observed).mean(axis=0) + (permuted == observed).mean(axis=0) / 2
    pvalues = get_group_rows(sb.find_markers(adata, "inside", group=True), True)["pvalue"]
    np.testing.assert_allclose(pvalues, 2 * np.minimum(tail, 1 - tail), rtol=0.2, atol=0.02)


def test_markers_of_scattered_cell_types_need_no_spatial_pattern():
    adata = simulate_stripes()
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    table = sb.find_markers(adata, "truth").query("qvalue < 1e-6 and score > 0")
    assert len(table) == 30
    assert (table["gene_index"] // 10 == table["group"].astype(int)).all()


def test_sample_effects_are_not_markers(three_samples):
    probability = np.where(three_samples.obs["sample"] == "section_1", 0.9, 0.1)
    three_samples.obs["uneven"] = np.random.default_rng(0).random(three_samples.n_obs) < probability
    three_samples.obs["one"] = "one"
    mixed = sb.find_markers(three_samples, "uneven", group=True, sample_key="one")
    within = sb.find_markers(three_samples, "uneven", group=True, sample_key="sample")
    assert (mixed["qvalue"] < 0.05).sum() > 30
    assert (within["qvalue"] < 0.05).sum() <= 1


def test_domain_in_one_sample_is_compared_within_that_sample(three_samples):
    first = three_samples.obs["sample"] == "section_1"
    adata = three_samples[first | (three_samples.obs["annotation"] != "domain_2")]
    adata = adata.copy()
    del adata.obsm["spatial"]  # the spatial test would add the evidence of all sections
    joint = sb.find_markers(adata, "annotation", sample_key="sample")
    separate = sb.find_markers(adata[adata.obs["sample"] == "section_1"], "annotation")
    for column in ("auc", "pvalue", "fraction_out"):
        np.testing.assert_allclose(
            *(get_group_rows(t, "domain_2")[column] for t in (joint, separate))
        )


def test_group_that_fills_a_sample_is_excluded_with_a_warning(three_samples, caplog):
    labels = three_samples.obs["annotation"].astype(str)
    three_samples.obs["region"] = labels.where(
        three_samples.obs["sample"] != "section_3", "all of 3"
    )
    table = sb.find_markers(three_samples, "region", sample_key="sample")
    assert set(table["group"]) == set(labels)
    assert "all of 3" in caplog.text


@pytest.mark.parametrize("evidence", ["option", "record", "name", "overlap", "gap"])
def test_groups_that_are_whole_samples_raise(three_samples, evidence):
    sample = three_samples.obs.pop("sample")
    three_samples.obs["condition"] = np.where(sample == "section_1", "ill", "well")
    options = {}
    if evidence == "gap":
        three_samples.obsm["spatial"][:, 0] += 5000.0 * sample.cat.codes.to_numpy()
    else:
        three_samples.obs["patient" if evidence == "name" else "run"] = sample
    if evidence in ("option", "record", "name"):
        del three_samples.obsm["spatial"]
    if evidence == "option":
        options = {"sample_key": "run"}
    if evidence == "record":
        three_samples.uns["domain"] = {"stbridge_version": "0", "params": {"sample_key": "run"}}
    with pytest.raises(sb.InputError, match=r"pseudobulk.*edgeR or DESeq2"):
        sb.find_markers(three_samples, "condition", **options)


def test_undeclared_samples_are_detected(three_samples, caplog):
    with pytest.raises(sb.InputError, match="set sample_key to 'sample'"):
        sb.find_markers(three_samples, "annotation")
    three_samples.obsm["spatial"][:, 0] += 5000.0 * three_samples.obs["sample"].cat.codes.to_numpy()
    assert sb.find_markers(three_samples, "annotation").attrs["params"]["sample_key"] == "sample"
    del three_samples.obsm["spatial"]
    sb.find_markers(three_samples, "annotation")
    assert "'sample' seems to name sections" in caplog.text


def test_untestable_genes_sort_last_with_missing_pvalues(single_sample):
    single_sample.X = single_sample.X.toarray()
    single_sample.X[:, :3] = 0, 3, 0
    single_sample.X[7, 2] = 9
    table = sb.find_markers(single_sample, "annotation", group="domain_1")
    assert set(table["gene_index"][-3:]) == {0, 1, 2}
    assert table["qvalue"].isna().tolist() == [False] * 57 + [True] * 3
    assert np.isfinite(table[["auc", "log2_fold_change"]]).all(axis=None)


def test_empty_and_unlabeled_spots_are_excluded(single_sample):
    expected = sb.find_markers(single_sample[40:], "annotation")
    single_sample.X = single_sample.X.toarray()
    single_sample.X[:20] = 0
    single_sample.obs.loc[single_sample.obs_names[20:40], "annotation"] = np.nan
    pd.testing.assert_frame_equal(sb.find_markers(single_sample, "annotation"), expected, rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "domain"}, "not a column"),
        ({"groupby": "sample"}, "two or more groups"),
        ({"group": "x"}, "there are 'domain_1'"),
        ({"reference": "domain_1"}, "set group too"),
        ({"group": "domain_1", "reference": "domain_1"}, "both"),
        ({"n_genes": 0}, "at least 1"),
    ],
)
def test_invalid_options_raise(single_sample, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.find_markers(single_sample, **{"groupby": "annotation", **options})


def test_white_matter_has_myelin_markers(real):
    table = sb.find_markers(real("dlpfc_151673"), "annotation", group="WM", n_genes=10)
    assert {"MBP", "PLP1"} <= set(table["symbol"])
