import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stbridge
from stbridge import InputError, find_interactions
from stbridge.analyses.interactions import typed_analysis
from stbridge.core.neighbors import build_neighbor_graph

N_CELLS, N_PAIRS = 3000, 60
KEYS = ["ligand", "receptor", "sender", "receiver"]
PAIRS = pd.DataFrame(
    {side: [f"{side[0].upper()}{index}" for index in range(N_PAIRS)] for side in KEYS[:2]}
)
COORDS = np.random.default_rng(0).random((N_CELLS, 2))
TYPES = np.random.default_rng(1).choice(["A", "B", "C"], N_CELLS, p=[0.2, 0.2, 0.6])
GRAPH = build_neighbor_graph(COORDS, np.zeros(N_CELLS, int))


def flag_touching(own, other):
    return (own == TYPES) & (GRAPH @ (other == TYPES) > 0)


def draw_cells(rates, spillover=0.0):
    """Poisson counts with uneven depth. `rates` is cells by the ligands and then the receptors."""
    rng = np.random.default_rng(2)
    depth = np.exp(0.3 * rng.normal(size=N_CELLS) + 0.5 * np.sin(40 * COORDS[:, 0]))
    means = np.c_[rates, np.full(N_CELLS, 2000)] * depth[:, None]
    means = (1 - spillover) * means + spillover * GRAPH @ (means / GRAPH.sum(axis=1)[:, None])
    adata = anndata.AnnData(sparse.csr_array(rng.poisson(means)), obsm={"spatial": COORDS.copy()})
    adata.var_names = [*PAIRS["ligand"], *PAIRS["receptor"], "other"]
    adata.obs["type"] = TYPES
    return adata


def find_typed(adata, pairs=PAIRS, **options):
    return find_interactions(adata, pairs, cell_type_key="type", **options)


def get_calls(table, fdr=0.01):
    return set(table.loc[table["qvalue"] < fdr, KEYS].itertuples(index=False, name=None))


@pytest.fixture
def planted():
    """Pair 0 is induced and pair 1 is correlated. In pair 2, only the ligand is induced."""
    rates = np.full((N_CELLS, 2 * N_PAIRS), 2.0)
    rates[np.ix_(flag_touching("A", "B"), [0, 2])] *= 2
    rates[flag_touching("B", "A"), N_PAIRS] *= 2
    activity = (TYPES == "A") * np.random.default_rng(3).normal(size=N_CELLS)
    rates[:, 1] *= 2**activity
    rates[:, N_PAIRS + 1] *= 2 ** ((TYPES == "B") * (GRAPH @ activity))
    return draw_cells(rates)


PLANTED_CALLS = {("L0", "R0", "A", "B"), ("L1", "R1", "A", "B")}


def test_planted_effects_are_called_for_their_types(planted):
    table = find_typed(planted)
    assert get_calls(table) == PLANTED_CALLS
    induced, correlated = (table.set_index(KEYS).loc[key] for key in sorted(PLANTED_CALLS))
    assert induced["n_contacts"] == GRAPH[TYPES == "A"][:, TYPES == "B"].nnz
    assert induced["ligand_log2_fold_change"] == pytest.approx(1, abs=0.2)
    assert induced["receptor_log2_fold_change"] == pytest.approx(1, abs=0.2)
    assert induced["induction_pvalue"] < 1e-6 < induced["correlation_pvalue"]
    assert correlated["correlation_pvalue"] < 1e-6 < correlated["induction_pvalue"]


@pytest.mark.parametrize("mean_count", [0.15, 5])
def test_independent_smooth_genes_are_calibrated(mean_count):
    rng = np.random.default_rng(4)
    phases = COORDS @ rng.normal(0, 30, (2, 6 * N_PAIRS)) + rng.uniform(0, 7, 6 * N_PAIRS)
    fields = np.cos(phases).reshape(N_CELLS, -1, 3).sum(axis=2)
    table = find_typed(draw_cells(mean_count * np.exp(0.6 * fields)))
    assert 0.015 < (table["pvalue"] < 0.05).mean() < 0.07
    assert not get_calls(table)


def test_spillover_of_type_markers_is_not_significant():
    rates = np.repeat(np.where(np.c_[TYPES == "A", TYPES == "B"], 10, 0.3), N_PAIRS, axis=1)
    table = find_typed(draw_cells(rates, spillover=0.3))
    reverse = table[(table["sender"] == "B") & (table["receiver"] == "A")]
    assert reverse[["ligand_log2_fold_change", "receptor_log2_fold_change"]].min(axis=None) > 0.5
    assert not get_calls(table)


@pytest.mark.parametrize(("sign", "spillover"), [(1, 0.3), (-1, 0)])
def test_covariance_within_cells_is_not_significant(sign, spillover):
    states = 0.7 * np.random.default_rng(5).normal(size=(N_CELLS, N_PAIRS))
    table = find_typed(draw_cells(5 * np.exp(np.c_[states, sign * states]), spillover))
    assert (table["pvalue"] < 0.05).mean() < 0.07
    assert not get_calls(table)


def test_induction_explained_by_a_covariate_is_not_significant(planted):
    planted.obs["touches"] = flag_touching("A", "B").astype(float)
    assert get_calls(find_typed(planted, covariates="touches")) == {("L1", "R1", "A", "B")}


def test_tiles_find_the_same_effects_in_any_order_and_orientation(planted, monkeypatch):
    monkeypatch.setattr(typed_analysis, "MAX_TILE_CELLS", 2000)
    expected = find_typed(planted)
    assert get_calls(expected) == PLANTED_CALLS
    shuffled = planted[np.random.default_rng(6).permutation(N_CELLS), ::-1].copy()
    shuffled.obsm["spatial"] = shuffled.obsm["spatial"] @ [[3, 4], [-4, 3]]
    actual = find_typed(shuffled)
    pd.testing.assert_frame_equal(*(t.set_index(KEYS).sort_index() for t in (actual, expected)))


def test_overlapping_sections_do_not_touch(planted):
    doubled = anndata.concat([planted, planted], label="section", index_unique="-")
    actual, expected = (
        table.set_index(KEYS).sort_index()
        for table in (find_typed(doubled, sample_key="section"), find_typed(planted))
    )
    np.testing.assert_array_equal(actual["n_contacts"], 2 * expected["n_contacts"])
    np.testing.assert_allclose(actual["effect"], expected["effect"], atol=1e-9)


def test_excluded_combinations_are_counted(planted):
    planted.obs.loc[planted.obs_names[:5], "type"] = "rare"
    planted.obs.loc[planted.obs_names[5:8], "type"] = None
    planted.X = planted.X.toarray()
    planted.X[5:, 3] = 0
    names = [("L0_L2", "R0"), ("L0", "L0_R0"), ("L0_L3", "R3"), ("L0", "absent")]
    table = find_typed(planted, pd.DataFrame(names, columns=KEYS[:2]))
    assert get_calls(table) == {("L0_L2", "R0", "A", "B")}
    expected = {"tested": 9, "shared_gene": 16, "few_contacts": 14, "few_counts": 9}
    assert table.attrs["combinations"] == expected
    keys = ("n_tested", "n_untested", "n_missing", "n_unlabeled_spots")
    assert [table.attrs[key] for key in keys] == [1, 2, 1, 3]


@pytest.mark.parametrize("cell_type_key", [None, "type"])
def test_reversed_pairs_are_one_test(planted, cell_type_key):
    reversed_pairs = PAIRS[:20].rename(columns={"ligand": "receptor", "receptor": "ligand"})
    expected, actual = (
        find_interactions(planted, pairs, cell_type_key=cell_type_key)
        for pairs in (PAIRS, pd.concat([PAIRS, reversed_pairs]))
    )
    assert len(actual) == len(expected) * 80 // 60
    is_forward = actual["ligand"].str.startswith("L")
    np.testing.assert_allclose(actual.loc[is_forward, "qvalue"], expected["qvalue"])
    assert actual.loc[~is_forward, "qvalue"].isin(actual.loc[is_forward, "qvalue"]).all()
    if cell_type_key is None:
        assert [actual.attrs[key] for key in ("n_listed", "n_tested", "n_repeated")] == [80, 60, 20]


def test_types_without_enough_contacts_raise(planted):
    adata = planted[:50].copy()
    adata.obs["type"] = list("ABCDE") * 10
    with pytest.raises(InputError, match="under 20 touching cells"):
        find_typed(adata)


def test_plot_marks_the_significant_combinations(planted):
    table = find_typed(planted)
    axes = stbridge.pl.typed_interactions(table, n_top=2).axes[0]
    assert {label.get_text() for label in axes.get_yticklabels()} == {"L0 → R0", "L1 → R1"}
    assert [label.get_text() for label in axes.get_xticklabels()] == ["A → B"]
    assert [len(dots.get_offsets()) for dots in axes.collections] == [0, 2]
    with pytest.raises(InputError, match="cell_type_key"):
        stbridge.pl.typed_interactions(table.drop(columns="sender"))


def test_qvalue_is_at_least_pvalue(planted):
    table = find_typed(planted)
    assert (table["qvalue"] >= table["pvalue"]).all()
    # Row 0 is the only induction candidate, and 50 correlations rank before it.
    pvalues = np.r_[1e-4, np.ones(99)]
    tests = pd.DataFrame({"induction_pvalue": pvalues, "min_side_pvalue": pvalues})
    correlations = np.repeat([1, 1e-9], 50)
    tests["correlation_pvalue"] = correlations
    tests["pvalue"] = typed_analysis.combine_pvalues(correlations, pvalues)
    qvalues = typed_analysis._compute_qvalues(tests, np.arange(100), np.zeros(100, bool))
    assert qvalues[0] == tests["pvalue"][0]


@pytest.mark.parametrize(("qvalue", "axes_count"), [(0.01, 2), (0.5, 1)])
def test_plot_without_significant_rows_has_a_title_and_no_colorbar(qvalue, axes_count):
    table = pd.DataFrame([["L", "R", "A", "B"]], columns=KEYS).assign(pvalue=0.01, qvalue=qvalue)
    figure = stbridge.pl.typed_interactions(table)
    assert len(figure.axes) == axes_count
    assert ("Nothing is significant" in figure.axes[0].get_title()) == (axes_count == 1)
