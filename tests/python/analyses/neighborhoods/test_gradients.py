"""`find_gradients`, on sections whose distances and gradients are known."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import stbridge
from stbridge.core.validation import InputError

GENE_COUNT = 60
TUMOR_RADIUS = 0.25


def make_section(seed=0, spot_count=2500, gene_count=GENE_COUNT, length_scale=None):
    """A disk of tumor. Gene 0 falls fourfold outside it, and gene 1 is a pure marker.

    Gene 2 rises outside in the type "fibroblast" only, and gene 3 marks the type "immune", which is
    more frequent near the tumor.
    """
    rng = np.random.default_rng(seed)
    coords = rng.random((spot_count, 2))
    offsets = np.linalg.norm(coords - 0.5, axis=1) - TUMOR_RADIUS
    proximity = np.exp(-np.maximum(offsets, 0) / 0.1)
    types = rng.choice(["fibroblast", "endothelial"], spot_count).astype(object)
    types[rng.random(spot_count) < 0.05 + 0.5 * proximity] = "immune"
    types[offsets < 0] = "tumor"
    rates = np.ones((spot_count, gene_count))
    rates[:, 0] = 4**proximity
    rates[offsets < 0, 1] = 20
    rates[types == "fibroblast", 2] = 4 ** -proximity[types == "fibroblast"]
    rates[types == "immune", 3] = 10
    if length_scale:
        kernel = np.exp(-(cdist(coords, rng.uniform(-0.2, 1.2, (900, 2))) ** 2) / length_scale**2)
        fields = kernel @ rng.normal(size=(900, gene_count // 2))
        rates[:, gene_count // 2 :] = np.exp(0.7 * fields / np.linalg.norm(kernel, axis=1)[:, None])
    counts = rng.poisson(rates * rng.lognormal(0.5, 0.3, (spot_count, 1)))
    adata = anndata.AnnData(sparse.csr_array(counts, dtype=np.float32), obsm={"spatial": coords})
    adata.obs["cell_type"] = pd.Categorical(types)
    return adata


def find_outside_gradients(adata, **options):
    table = stbridge.find_gradients(adata, "cell_type", "tumor", **options)
    return table.query("side == 'outside'").set_index("gene")


def get_type_tests(adata):
    return adata.uns["distance"]["cell_types"].query("side == 'outside'").set_index("cell_type")


def test_distance_is_signed_and_within_sections():
    sections = [make_section(seed, 600) for seed in range(3)]
    sections[2].obs["cell_type"] = "immune"
    adata = anndata.concat(sections, label="sample", index_unique="-")
    stbridge.find_gradients(
        adata, "cell_type", ["tumor", "endothelial"], sample_key="sample", min_distance=0
    )
    distances = adata.obs["distance"].to_numpy().reshape(3, -1)
    for section, actual in zip(sections[:2], distances, strict=False):
        is_member = section.obs["cell_type"].isin(["tumor", "endothelial"]).to_numpy()
        pairwise = cdist(section.obsm["spatial"], section.obsm["spatial"])
        nearest = np.where(is_member[:, None] != is_member, pairwise, np.inf).min(axis=1)
        np.testing.assert_allclose(actual, np.where(is_member, -nearest, nearest))
    assert np.isnan(distances[2]).all()
    assert adata.uns["distance"]["n_spots_without_distance"] == 600


def test_unlabeled_spot_does_not_define_a_boundary():
    adata = make_section()
    center = np.linalg.norm(adata.obsm["spatial"] - 0.5, axis=1).argmin()
    adata.obs.loc[adata.obs_names[center], "cell_type"] = np.nan
    find_outside_gradients(adata)
    assert adata.obs["distance"].iloc[center] == pytest.approx(-TUMOR_RADIUS, abs=0.03)


def test_planted_gradients_are_called_and_a_step_is_not():
    adata = make_section()
    table = stbridge.find_gradients(adata, "cell_type", "tumor")
    called = table.query("qvalue < 0.01").set_index("gene")
    assert called["direction"].drop("2", errors="ignore").to_dict() == dict.fromkeys(
        "03", "decreasing"
    )
    assert set(called["side"]) == {"outside"}
    record = adata.uns["distance"]
    distances = adata.obs["distance"]
    distances = distances[
        distances.between(record["min_distance"], called.loc["0", "effect_distance"])
    ]
    expected = 2 * np.diff(np.exp(-np.quantile(distances, [0.05, 0.95]) / 0.1)).item()
    assert called.loc["0", "log2_fold_change"] == pytest.approx(expected, abs=0.25)
    assert get_type_tests(adata).loc["immune", "direction"] == "decreasing"
    assert get_type_tests(adata).loc["immune", "qvalue"] < 0.01


def test_effect_describes_the_rise_of_a_profile_that_reverses():
    adata = make_section(spot_count=5000)
    nest_centers = np.random.default_rng(2).random((40, 2)) * [0.5, 1]
    is_tumor = cdist(adata.obsm["spatial"], nest_centers).min(axis=1) < 0.015
    adata.obs["cell_type"] = np.where(is_tumor, "tumor", "stroma")
    find_outside_gradients(adata)
    distances = adata.obs["distance"].to_numpy()
    knots, log2_rates = [0, 0.08, 0.5], [-1, 3, -2]
    counts = adata.X.toarray()
    rates = counts.mean(axis=1) / 4 * 2 ** np.interp(distances, knots, log2_rates)
    counts[:, 4] = np.random.default_rng(1).poisson(rates)
    adata.X = counts
    table = find_outside_gradients(adata)
    row = table.loc["4"]
    assert row["qvalue"] < 0.05
    assert row["direction"] == "increasing"
    assert row["effect_distance"] == pytest.approx(0.08, abs=0.04)
    is_fitted = adata.obs["distance"].between(
        adata.uns["distance"]["min_distance"], row["effect_distance"]
    )
    endpoints = np.interp(np.quantile(distances[is_fitted], [0.05, 0.95]), knots, log2_rates)
    assert row["log2_fold_change"] == pytest.approx(np.diff(endpoints).item(), abs=0.4)
    signs = table["direction"].map({"increasing": 1, "decreasing": -1})
    assert (signs * table["log2_fold_change"] >= 0).all()
    assert table["pvalue"].max() < 1


def test_checksum_depends_on_the_labels_and_not_on_their_order():
    adata = make_section(spot_count=600)
    reordered, relabeled = adata[::-1].copy(), adata.copy()
    relabeled.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"immune": "T"})
    for data in (adata, reordered, relabeled):
        find_outside_gradients(data)
    assert reordered.uns["distance"]["checksum"] == adata.uns["distance"]["checksum"]
    assert relabeled.uns["distance"]["checksum"] != adata.uns["distance"]["checksum"]


def test_spill_over_into_adjacent_cells_is_not_a_gradient():
    adata = make_section()
    find_outside_gradients(adata)
    counts = adata.X.toarray()
    counts[adata.obs["distance"].between(0, 0.025), 1] += 10
    adata.X = counts
    assert find_outside_gradients(adata).loc["1", "pvalue"] > 0.05
    assert find_outside_gradients(adata, min_distance=0).loc["1", "pvalue"] < 0.001


@pytest.mark.parametrize(
    ("options", "gene"), [({"cell_type": "fibroblast"}, "2"), ({"covariates": "cell_type"}, "0")]
)
def test_composition_is_separated_from_expression(options, gene):
    adata = make_section()
    table = find_outside_gradients(adata, **options)
    assert table.loc[gene, "qvalue"] < 0.05
    assert table.loc["3", "qvalue"] > 0.05
    assert get_type_tests(adata).loc["immune", "qvalue"] < 0.01


def test_indicator_fractions_equal_labels():
    adata = make_section()
    find_outside_gradients(adata)
    expected = get_type_tests(adata)
    adata.obsm["fractions"] = pd.get_dummies(adata.obs["cell_type"], dtype=float)
    find_outside_gradients(adata, cell_type_key="fractions")
    pd.testing.assert_frame_equal(get_type_tests(adata), expected)
    with pytest.raises(InputError, match="table of fractions"):
        find_outside_gradients(adata, cell_type_key="fractions", cell_type="immune")


def test_spots_beyond_max_distance_are_ignored():
    adata = make_section()
    expected = find_outside_gradients(adata, max_distance=0.15, min_distance=0.02)
    subset = adata[adata.obs["distance"] <= 0.15].copy()
    actual = find_outside_gradients(subset, max_distance=0.15, min_distance=0.02)
    assert subset.uns["distance"]["n_spots"] == adata.uns["distance"]["n_spots"]
    effects = actual["log2_fold_change"] - expected["log2_fold_change"]
    assert effects.abs().max() < 0.01


@pytest.mark.parametrize("length_scale", [0.05, 0.15])
def test_smooth_independent_genes_keep_the_error_rate(length_scale):
    table = find_outside_gradients(make_section(1, 1500, 1000, length_scale))
    assert (table.loc[table.index.astype(int) >= 500, "pvalue"] < 0.05).mean() < 0.075


def test_result_is_invariant_to_rotation_scale_and_order():
    adata, rng = make_section(), np.random.default_rng(0)
    transformed = adata[rng.permutation(adata.n_obs), rng.permutation(GENE_COUNT)].copy()
    rotation = np.array([[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]])
    transformed.obsm["spatial"] = 300 * transformed.obsm["spatial"] @ rotation + 7
    expected, actual = (find_outside_gradients(data).sort_index() for data in (adata, transformed))
    actual_types = get_type_tests(transformed)
    for table in (actual, actual_types):
        table["effect_distance"] /= 300
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-5)
    pd.testing.assert_frame_equal(actual_types, get_type_tests(adata), rtol=1e-3)


def test_stored_profiles_are_drawn_without_counts(tmp_path):
    adata = make_section()
    find_outside_gradients(adata)
    adata.X = None
    adata.write_h5ad(tmp_path / "section.h5ad")
    adata = anndata.read_h5ad(tmp_path / "section.h5ad")
    profile = adata.uns["distance"]["cell_type_profiles"].query("cell_type == 'tumor'")
    np.testing.assert_allclose(profile["value"], profile["side"] == "inside")
    genes = adata.uns["distance"]["gene_profiles"].query("gene == '0' and side == 'outside'")
    assert genes["value"].iloc[-1] == pytest.approx(10_000 / GENE_COUNT, rel=0.2)
    figure = stbridge.pl.gradients(adata, n_genes=2, n_cell_types=1)
    assert {axes.get_title() for axes in figure.axes} == {"0", "3", "immune"}


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        ("stroma", {}, "is not a group"),
        ([], {}, "group is empty"),
        (["tumor", "immune", "fibroblast", "endothelial"], {}, "has no boundary"),
        ("tumor", {"max_distance": 1e-4}, "No gene can be tested"),
        ("tumor", {"min_distance": -1}, "min_distance must be"),
        ("tumor", {"key_added": "cell_type"}, "would replace"),
    ],
)
def test_invalid_input_is_rejected(group, options, message):
    adata = make_section(spot_count=300)
    with pytest.raises(InputError, match=message):
        stbridge.find_gradients(adata, "cell_type", group, **options)
    assert "distance" not in adata.obs


def test_myelin_genes_decrease_away_from_white_matter(data_dir):
    adata = anndata.read_h5ad(data_dir / "sections" / "dlpfc_151673.h5ad")
    table = stbridge.find_gradients(adata, "annotation", "WM").query("side == 'outside'")
    myelin = table.set_index("gene").loc[["MBP", "PLP1", "MOBP"]]
    assert (myelin["qvalue"] < 0.05).all()
    assert (myelin["log2_fold_change"] < -1).all()
