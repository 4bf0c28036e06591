import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.spatial import KDTree

import stbridge
from stbridge.analyses.neighborhoods.colocalization import compute_pair_effects
from stbridge.core.validation import InputError
from stbridge.io.anndata_adapter import to_dataset


def make_adata(coords, labels, **columns):
    obs = pd.DataFrame({"type": labels, **columns}, np.arange(len(coords)).astype(str))
    return AnnData(obs=obs, obsm={"spatial": coords})


def make_planted_adata(seed=0, cell_count=4000):
    """Within 0.025 of a cell of type a, b is more frequent and c is absent."""
    rng = np.random.default_rng(seed)
    coords = rng.random((cell_count, 2))
    labels = rng.choice(list("abcde"), cell_count, p=[0.05, 0.04, 0.15, 0.38, 0.38])
    is_near = (KDTree(coords[labels == "a"]).query(coords)[0] < 0.025) & (labels != "a")
    labels[is_near & (labels == "c")] = "b"
    return make_adata(coords, labels)


def score_pairs(adata, groupby="type", **options):
    table = stbridge.find_colocalization(adata, groupby, **options)
    return table.set_index(["source", "target"]).sort_index()


def test_planted_attraction_and_avoidance_are_called_at_contact_range():
    table = score_pairs(make_planted_adata())
    attraction, avoidance = table.loc["a", "b"], table.loc["a", "c"]
    assert attraction["log2_enrichment"] > 0.7
    assert avoidance["log2_enrichment"] < -1.5
    assert max(attraction["qvalue"], avoidance["qvalue"]) < 1e-4
    assert attraction["radius"] == avoidance["radius"] == table.attrs["radii"][0]
    assert table.loc[("d", "e"), "qvalue"] > 0.05


def test_enrichment_matches_exact_pair_counts():
    adata = make_planted_adata()
    codes = pd.Categorical(adata.obs["type"]).codes
    counts = np.zeros((5, 5))
    pairs = KDTree(adata.obsm["spatial"]).query_pairs(0.05, output_type="ndarray")
    np.add.at(counts, tuple(codes[pairs].T), 1)
    counts += counts.T
    totals = counts.sum(axis=1)
    directed = np.outer((totals - counts.diagonal()) / (totals.sum() - totals), totals)
    expected = np.log2(2 * counts / (directed + directed.T))[np.triu_indices(5, 1)]
    actual = score_pairs(adata, radii=0.05)["log2_enrichment"]
    np.testing.assert_allclose(actual, expected, atol=0.03)
    effects = compute_pair_effects(to_dataset(adata), "type", radius=0.05)
    np.testing.assert_allclose(effects.iloc[0], actual)


@pytest.mark.slow
@pytest.mark.parametrize("length_scale", [0.03, 0.12])
def test_independently_clustered_types_are_calibrated(length_scale):
    rng, pvalues = np.random.default_rng(0), []
    coords = rng.random((4000, 2))
    for _ in range(12):
        phases = coords @ rng.normal(size=(2, 600)) / length_scale + rng.uniform(0, 7, 600)
        fields = np.cos(phases).reshape(-1, 12, 50).sum(axis=2) / 5
        labels = (1.2 * fields + rng.gumbel(size=fields.shape)).argmax(axis=1)
        pvalues.extend(score_pairs(make_adata(coords, labels))["pvalue"])
    assert 0.015 < np.mean(np.array(pvalues) < 0.05) < 0.08
    assert min(pvalues) > 1e-5


def test_solid_clusters_do_not_avoid_the_other_types():
    rng = np.random.default_rng(0)
    coords, labels = rng.random((6000, 2)), rng.choice(list("bcd"), 6000)
    labels[KDTree(rng.random((60, 2))).query(coords)[0] < 0.04] = "a"
    table = score_pairs(make_adata(coords, labels)).loc["a"]
    assert table["qvalue"].min() > 0.05


@pytest.mark.parametrize("option", ["sample_key", "within"])
def test_composition_of_sections_or_domains_does_not_count(option):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(36), 100)
    coords = rng.random((3600, 2)) + np.column_stack(np.divmod(groups, 6))
    is_rich = (rng.random(36) < 0.5)[groups]
    labels = np.where(
        is_rich, rng.choice(list("aaabbbcd"), 3600), rng.choice(list("abcccddd"), 3600)
    )
    adata = make_adata(coords, labels, group=groups.astype(str))
    assert score_pairs(adata).loc[("a", "b"), "qvalue"] < 0.05
    table = score_pairs(adata, **{option: "group"})
    assert table["qvalue"].min() > 0.05
    assert table["log2_enrichment"].abs().max() < 0.1


def test_overlapping_sections_are_not_joined():
    adata = make_planted_adata()
    coords, labels = adata.obsm["spatial"], adata.obs["type"].to_numpy()
    sections = np.where(labels == "a", "first", "second")
    sections[np.flatnonzero(labels == "d")[::2]] = "first"
    table = score_pairs(make_adata(coords, labels, section=sections), sample_key="section")
    assert table.loc["a"]["pvalue"].isna().all()
    assert table.attrs["n_untested"] == 4


@pytest.mark.parametrize("is_lattice", [False, True])
def test_result_is_invariant_to_rotation_scale_and_order(is_lattice):
    adata = make_planted_adata(cell_count=1600)
    if is_lattice:
        adata.obsm["spatial"] = np.column_stack(np.divmod(np.arange(1600.0), 40))
    moved = adata[np.random.default_rng(1).permutation(1600)].copy()
    moved.obsm["spatial"] = 500 * moved.obsm["spatial"] @ [[0.6, 0.8], [-0.8, 0.6]] + 1e4
    moved.obs["type"] = pd.Categorical(moved.obs["type"])
    actual = score_pairs(moved)
    actual["radius"] /= 500
    pd.testing.assert_frame_equal(actual, score_pairs(adata), rtol=1e-4)


def test_indicator_fractions_equal_labels_and_missing_values_are_excluded():
    adata = make_planted_adata()
    adata.obs.loc[adata.obs_names[:300], "type"] = None
    adata.obsm["fractions"] = pd.get_dummies(adata.obs["type"], dtype=float)
    expected = score_pairs(adata[300:].copy(), radii=[0.03, 0.06])
    for groupby in ("type", "fractions"):
        table = score_pairs(adata, groupby, radii=[0.06, 0.03])
        pd.testing.assert_frame_equal(table, expected)
        assert table.attrs["n_unlabeled_spots"] == 300


def test_spatially_random_fractions_are_not_called():
    rng = np.random.default_rng(0)
    adata = make_adata(np.column_stack(np.divmod(np.arange(1600.0), 40)), "unused")
    adata.obsm["fractions"] = rng.dirichlet([4, 2, 1, 0.3], 1600)
    table = score_pairs(adata, "fractions")
    assert (table["qvalue"] > 0.05).all()
    assert table["log2_enrichment"].abs().max() < 0.1


def test_rare_type_is_untested_and_drawn_in_the_heatmap():
    adata = make_planted_adata()
    adata.obs.loc[adata.obs_names[:2], "type"] = "rare"
    table = stbridge.find_colocalization(adata, "type")
    assert table["pvalue"].isna().equals(table["target"] == "rare")
    axes = stbridge.pl.colocalization(table).axes[0]
    names = [label.get_text() for label in axes.get_xticklabels()]
    matrix = pd.DataFrame(axes.images[0].get_array().filled(np.nan), names, names)
    drawn = [matrix.loc[row.target, row.source] for row in table.itertuples()]
    np.testing.assert_array_equal(drawn, table["log2_enrichment"])
    assert len(axes.collections[0].get_offsets()) == 2 * (table["qvalue"] < 0.05).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": 50}, "unit of the coordinates"),
        ({"radii": 1e-5}, "unit of the coordinates"),
        ({"radii": []}, "1 to 20 values"),
        ({"radii": [0.1, -1]}, "radii must be a positive number"),
        ({"within": "type"}, "must differ"),
        ({"within": "id"}, "No domain of within='id'"),
        ({"groupby": "binary"}, "at least 3"),
        ({"groupby": "id"}, "more than the limit"),
        ({"groupby": "absent"}, "not a column"),
    ],
)
def test_invalid_input_names_the_cause(options, message):
    adata = make_planted_adata(cell_count=500)
    adata.obs["binary"], adata.obs["id"] = adata.obs["type"] == "a", adata.obs_names
    with pytest.raises(InputError, match=message):
        score_pairs(adata, **options)


def test_known_neighbors_are_called_in_breast_cancer(real):
    table = score_pairs(real("xenium_breast_crop"), "cell_type")
    for pair in [("DCIS_2", "Myoepi_ACTA2+"), ("B_Cells", "CD4+_T_Cells")]:
        assert table.loc[pair, "qvalue"] < 0.05
        assert table.loc[pair, "log2_enrichment"] > 1
