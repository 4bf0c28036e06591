import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tissues import simulate_stripes

import stbridge as sb
from stbridge.analyses.markers import effect_sizes

GENES = ["g70", "g3", "g41"]


@pytest.fixture
def adata():
    adata = simulate_stripes(side=12)
    columns = np.arange(80)
    columns[[70, 3, 41]] = 0, 10, 20  # makes GENES the markers of stripes 0, 1 and 2
    adata.X = adata.X[:, columns]
    adata.var_names = [f"g{row}" for row in range(80)]
    adata.obs_names = [f"s{row}" for row in range(144)]
    return adata


@pytest.fixture
def denoised(adata):
    """Each gene is raised in one stripe, as its counts are."""
    raised = adata.obs["truth"].to_numpy()[:, None] == np.arange(3)
    values = raised + np.random.default_rng(0).uniform(0, 2, raised.shape)
    return pd.DataFrame(values.astype(np.float32), adata.obs_names, GENES)


def test_markers_have_the_effects_of_the_values_and_no_p_values(adata, denoised, monkeypatch):
    monkeypatch.setattr(effect_sizes, "_ENTRIES_PER_SORT", 200)
    table = sb.find_markers(adata, "truth", denoised=denoised)
    assert table[["pvalue", "qvalue"]].isna().all(axis=None)
    assert list(table["gene"][::3]) == GENES
    assert list(adata.var_names[table["gene_index"]]) == list(table["gene"])
    raw = sb.find_markers(adata, "truth")
    assert list(table.columns) == list(raw.columns)
    raw = raw.set_index(["group", "gene"])
    for row in table.itertuples():
        inside = adata.obs["truth"] == row.group
        inside_values, rest = denoised[row.gene][inside], denoised[row.gene][~inside]
        assert row.auc == pytest.approx(stats.mannwhitneyu(inside_values, rest)[0] / (48 * 96))
        means = np.expm1([inside_values.to_numpy()]).mean(), np.expm1(rest).mean()
        pseudocount = 1e4 / np.median(np.ravel(adata.X.sum(axis=1))) / 48
        change = np.log2((means[0] + pseudocount) / (means[1] + pseudocount))
        assert row.log2_fold_change == pytest.approx(change, abs=1e-5)
        assert row.fraction_in == raw["fraction_in"][row.group, row.gene]


def test_spots_and_genes_are_matched_by_name(adata, denoised):
    part = adata[adata.obs["truth"] > 0]
    pd.testing.assert_frame_equal(
        sb.find_markers(part, "truth", denoised=denoised.iloc[::-1, ::-1]),
        sb.find_markers(part, "truth", denoised=denoised.loc[part.obs_names]),
    )


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_names_are_matched_only_if_all_are_identical(adata, denoised):
    adata = adata[:, GENES].copy()
    expected = sb.find_markers(adata, "truth", denoised=denoised)[["gene_index", "auc"]]
    adata.var_names = denoised.columns = ["same", "same", "other"]
    adata.obs_names = denoised.index = ["s0", *adata.obs_names[:-1]]
    table = sb.find_markers(adata, "truth", denoised=denoised)
    pd.testing.assert_frame_equal(table[["gene_index", "auc"]], expected)
    with pytest.raises(sb.InputError, match="several genes are named 'same'"):
        sb.find_markers(adata, "truth", denoised=denoised.iloc[:, 1:])
    with pytest.raises(sb.InputError, match="several spots are named 's0'"):
        sb.find_markers(adata, "truth", denoised=denoised[::-1])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: table.to_numpy(), "not ndarray"),
        (lambda table: table.astype(str), "must hold numbers"),
        (lambda table: table[[]], "at least one gene"),
        (lambda table: table[1:], "no values for the spots 's0'"),
        (lambda table: table.T, "no values for the spots"),
        (lambda table: table.rename(columns={"g3": "x"}), "the data lack: 'x'"),
        (lambda table: table.set_axis(pd.RangeIndex(3), axis=1), "must name its genes"),
        (lambda table: table[["g3", "g3"]], "several genes are named 'g3'"),
        (lambda table: table.assign(g41=np.nan), "missing.* for 'g41'"),
        (lambda table: table.astype("Float64").shift(), "missing"),
        (lambda table: table - 1, "negative"),
        (lambda table: table * 100, "over 20"),
        (lambda table: table[["g70"]], "no values for 'g3'"),
    ],
)
def test_invalid_input(adata, denoised, corrupt, message):
    for use in (sb.ripley, sb.pl.genes):
        with pytest.raises(sb.InputError, match=message):
            use(adata, "g3", denoised=corrupt(denoised))


def test_plots_take_their_colors_from_the_values(adata, denoised):
    axes = sb.pl.markers(adata, "truth", n_genes=1, denoised=denoised).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == GENES
    means = denoised.groupby(adata.obs["truth"]).mean()
    relative = (means - means.min()) / (means.max() - means.min())
    np.testing.assert_allclose(axes.collections[0].get_array(), np.ravel(relative), atol=1e-5)

    denoised["g3"] = 1.0 + (adata.obs["truth"] == 1)
    spots = sb.pl.genes(adata, "g3", denoised=denoised[::-1]).axes[0].collections[0]
    np.testing.assert_array_equal(spots.get_facecolor()[:, 0] < 0.1, adata.obs["truth"] == 1)
