import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, sparse, stats

import stbridge
from stbridge import InputError, find_interactions
from stbridge.analyses.interactions import analysis, colocalization, profiles
from stbridge.analyses.interactions.pair_layouts import read_pairs
from stbridge.io.anndata_adapter import to_dataset

GRID_SIZE = 20


def simulate_smooth_genes(n_pairs=20, n_planted=3, blur=1.5, seed=0):
    """Smooth genes L0, L1, ... and R0, R1, ..., of which the first pairs share their field."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(60, 60, 2 * n_pairs)), (blur, blur, 0))
    fields = (
        fields[20 : 20 + GRID_SIZE, 20 : 20 + GRID_SIZE].reshape(GRID_SIZE**2, -1)
        * 0.7
        / fields.std()
    )
    fields[:, n_pairs : n_pairs + n_planted] = fields[:, :n_planted]
    xy = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T.astype(float)
    means = (1 + xy[:, :1] / 3) * np.exp(np.hstack([fields, 0 * fields, 0 * fields]))
    adata = anndata.AnnData(sparse.csr_matrix(rng.poisson(means)), obsm={"spatial": xy})
    adata.var_names = [f"{kind}{index}" for kind in "LRFGHJ" for index in range(n_pairs)]
    adata.obsm["fields"] = fields
    return adata, make_pair_table(*((f"L{index}", f"R{index}") for index in range(n_pairs)))


def make_pair_table(*pairs):
    return pd.DataFrame(pairs, columns=["ligand", "receptor"])


def get_significant_ligands(actual):
    return set(actual["ligand"][actual["qvalue"] < 0.05])


def assert_tables_close(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-5)


@pytest.fixture
def adata_and_pairs():
    return simulate_smooth_genes()


def test_planted_pairs_are_significant(adata_and_pairs):
    actual = find_interactions(*adata_and_pairs)
    assert set(actual["ligand"][:3]) == {"L0", "L1", "L2"}
    assert actual["qvalue"][2] < 1e-4 < actual["qvalue"][3]
    assert actual["kl"][:3].max() < actual["kl"][3:].min()
    assert actual["effect"][:3].min() > 0.4
    assert list(actual["specificity_pvalue"][:3]) == [1 / 20] * 3


@pytest.mark.parametrize("blur", [1, 3, 8])
@pytest.mark.slow
def test_independent_smooth_genes_have_uniform_pvalues(blur):
    adata, _ = simulate_smooth_genes(100, 0, blur)
    pairs = make_pair_table(
        *((f"L{i}", f"R{(i + j) % 100}") for i in range(100) for j in range(20))
    )
    actual = find_interactions(adata, pairs)
    assert 0.025 < np.mean(actual["pvalue"] < 0.05) < 0.08
    assert np.mean(actual["qvalue"] < 0.05) <= 1 / 500


def test_coexpression_in_scattered_spots_is_not_significant(adata_and_pairs):
    adata, pairs = adata_and_pairs
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    assert not get_significant_ligands(find_interactions(adata, pairs))


def test_pair_explained_by_a_covariate_is_not_significant(adata_and_pairs):
    adata, pairs = adata_and_pairs
    adata.obs["niche"] = np.exp(adata.obsm["fields"][:, 0])
    assert get_significant_ligands(find_interactions(adata, pairs[:3], covariates="niche")) == {
        "L1",
        "L2",
    }


def test_profiles_equal_the_exact_posterior_at_maximum_likelihood(adata_and_pairs):
    sample_fit = next(analysis.fit_samples(to_dataset(adata_and_pairs[0][:120]), [(0,)], []))
    space, scaled = sample_fit.profiles.space, sample_fit.scaled
    residual_basis = np.linalg.svd(space.model.mean_basis)[0][:, -space.model.degrees_of_freedom :]
    y, w = residual_basis.T @ scaled.toarray()[:, 0], residual_basis.T @ space.weighted

    def fit_exact_gp(length, ratio):
        cross = ratio * space.compute_kernel(length) @ w.T
        covariance = w @ cross + np.eye(len(y))
        solved = np.linalg.solve(covariance, y)
        return len(y) * np.log(y @ solved) + np.linalg.slogdet(covariance)[1], cross @ solved

    fits = [
        fit_exact_gp(length_scale, ratio)
        for length_scale in space.get_length_scales()
        for ratio in profiles._SIGNAL_TO_NOISE
    ]
    residual_squares = profiles.compute_residual_squares(space.model, scaled)
    actual = profiles.compute_posterior_means(
        space, space.compute_coordinates(scaled), residual_squares
    )
    np.testing.assert_allclose(actual[:, 0], min(fits, key=lambda fit: fit[0])[1], atol=1e-6)


def test_kl_and_specificity_follow_from_the_maps(adata_and_pairs):
    dataset, receptors = to_dataset(adata_and_pairs[0]), ["R3", "R4", "R0_R5"]
    maps = [colocalization.compute_colocalization(dataset, "L0", name) for name in receptors]
    kl = [stats.entropy(pair_maps["ligand"], pair_maps["receptor"]) for pair_maps in maps]
    actual = analysis.find_interactions(
        dataset, make_pair_table(*(("L0", name) for name in receptors))
    )
    actual = actual.set_index("receptor").loc[receptors]
    np.testing.assert_allclose(actual["kl"], kl)
    np.testing.assert_allclose(actual["specificity_pvalue"], stats.rankdata(kl) / 3)
    assert np.corrcoef(maps[0]["ligand"], np.exp(dataset.embeddings["fields"][:, 0]))[0, 1] > 0.9
    subunits = colocalization.compute_colocalization(dataset, "R0", "R5")["meeting"]
    np.testing.assert_allclose(maps[2]["receptor"], subunits / subunits.mean())


def test_results_are_invariant_to_order_and_units(adata_and_pairs):
    adata, pairs = adata_and_pairs
    rng = np.random.default_rng(0)
    transformed = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    transformed.obsm["spatial"] = (
        transformed.obsm["spatial"] @ np.array([[60, 80], [-80, 60]]) + 1e4
    )
    assert_tables_close(
        find_interactions(transformed, pairs[::-1]), find_interactions(adata, pairs)
    )


def test_scores_are_summed_over_samples_and_sample_effects_are_ignored(adata_and_pairs):
    adata, pairs = adata_and_pairs
    single_sample = find_interactions(adata, pairs).set_index("ligand")
    other = adata.copy()
    other.X = sparse.csr_matrix(other.X.multiply(other.var_names != "L1"))
    concatenated = anndata.concat({"a": adata, "b": other}, label="sample", index_unique="-")
    actual = find_interactions(concatenated, pairs, sample_key="sample").set_index("ligand")
    assert actual["pvalue"]["L0"] < single_sample["pvalue"]["L0"] / 100
    assert actual["kl"]["L0"] == pytest.approx(single_sample["kl"]["L0"], rel=0.1)
    assert_tables_close(actual.loc[["L1"], "kl":"pvalue"], single_sample.loc[["L1"], "kl":"pvalue"])


def test_symbols_ids_and_complex_names_are_resolved(adata_and_pairs):
    adata, _ = adata_and_pairs
    expected = find_interactions(adata, make_pair_table(("L0", "R0_R1"), ("L1", "R1")))
    adata.var["gene_symbols"] = adata.var.rename({"L0": "HLA.A", "R0": "R1_x"}).index
    adata.var_names = [f"ENSG{index}" for index in range(adata.n_vars)]
    distinct = [("HLA-A", "R1_x_R1"), ("L1", "R1")]
    repeated = [("ENSG0", "R1_R1_x"), ("L1", "R1"), ("L1", "R1_absent")]
    actual = find_interactions(adata, make_pair_table(*distinct, *repeated))
    assert set(zip(actual["ligand"], actual["receptor"], strict=True)) == set(distinct)
    assert_tables_close(actual.iloc[:, 2:], expected.iloc[:, 2:])
    adata.var["gene_symbols"] = adata.var["gene_symbols"].replace("F0", "L1")
    with pytest.raises(InputError, match="'L1' is ambiguous"):
        find_interactions(adata, make_pair_table(*distinct))


def test_untestable_pairs_are_excluded_from_fdr(adata_and_pairs):
    adata, _ = adata_and_pairs
    adata.X = adata.X.toarray()
    adata.X[:, 3], adata.X[:, 4], adata.X[7] = np.arange(adata.n_obs) < 5, 0, 0
    pairs = make_pair_table(("L0", "R0"), ("L1", "L1"), ("L2", "L2_R2"), ("L3", "R3"), ("L4", "R4"))
    actual = find_interactions(adata, pairs)
    assert list(actual["ligand"]) == ["L0", "L1", "L2", "L3"]
    assert list(actual.count(axis=1)) == [7, 3, 3, 2]
    assert actual["qvalue"][0] == actual["pvalue"][0]
    with pytest.raises(InputError, match="None of the 3 pairs"):
        find_interactions(adata, pairs[1:])


def test_every_row_of_the_table_is_counted(adata_and_pairs, caplog):
    adata, _ = adata_and_pairs
    adata.X = adata.X.toarray()
    adata.X[:, 3], adata.X[:, 4], adata.X[7] = np.arange(adata.n_obs) < 5, 0, 0
    tested, repeated = [("L0", "R0_R1"), ("L1", "R1")], [("L0", "R1_R0"), ("L1", "R1")]
    missing, untested = [("L4", "R4"), ("L0", "R0_x"), ("L4", "R5")], [("L2", "L2"), ("L3", "R3")]
    record = find_interactions(
        adata, make_pair_table(*tested, *repeated, *missing, *untested)
    ).attrs
    names = ("listed", "tested", "repeated", "missing", "untested", "empty_spots")
    assert [record[f"n_{name}"] for name in names] == [9, 2, 2, 3, 2, 1]
    assert record["untested_reasons"] == {"shared_gene": 1, "rare_gene": 1}
    assert record["missing_names"] == ["L4", "R0_x"]
    assert "3 of 9 pairs are left out" in caplog.text


@pytest.mark.parametrize(
    "columns",
    [
        {"interactors": ["HLA-E+B2M-NKX2-1+R1+R2", "L2-HLA-F"]},
        {
            "ligand": ["MHC I", "L2"],
            "receptor": ["R1", "HLA-F"],
            "ligand.symbol": ["HLA-E, B2M", "OLD2"],
            "receptor.symbol": ["NKX2-1, R1, R2", None],
        },
        {
            "ligand": ["MHC I", "L2"],
            "receptor": ["NKX2_r1_r2", "HLA-F"],
            "interaction_name_2": ["(HLA-E+B2M)  - (NKX2-1+R1+R2)", "L2 - HLA-F"],
        },
    ],
    ids=["CellPhoneDB", "CellChat 2", "CellChat 1"],
)
def test_complexes_of_hyphenated_symbols_are_resolved(adata_and_pairs, columns):
    adata, _ = adata_and_pairs
    symbols = {"L0": "HLA-E", "L1": "B2M", "R0": "NKX2-1", "R3": "HLA-F"}
    adata.var_names = adata.var.rename(symbols).index
    pairs = make_pair_table(("HLA-E_B2M", "NKX2-1_R1_R2"), ("L2", "HLA-F"))
    assert_tables_close(
        find_interactions(adata, pd.DataFrame(columns)), find_interactions(adata, pairs)
    )


def test_ambiguous_interactors_raise():
    with pytest.raises(InputError, match="'A-B-C', which is ambiguous"):
        read_pairs(pd.DataFrame({"interactors": ["A-B-C"]}), {"A", "A-B", "B-C", "C"}.__contains__)


def test_table_for_another_species_raises(adata_and_pairs):
    adata, pairs = adata_and_pairs
    mouse = pd.concat([pairs[:1], pairs[1:].map(str.lower)])
    with pytest.raises(InputError, match=r"1 of 20 pairs match .*20 would if case"):
        find_interactions(adata, mouse)
    assert len(find_interactions(adata, pd.concat([pairs[:1], pairs + "x"]))) == 1


@pytest.mark.parametrize("n_axes", [1, 2, 3])
@pytest.mark.parametrize("n_spots", [10, 60])
def test_few_spots_in_any_dimension(adata_and_pairs, n_spots, n_axes):
    adata = adata_and_pairs[0][-n_spots:].copy()
    adata.obsm["spatial"] = np.random.default_rng(0).random((n_spots, n_axes))
    actual = find_interactions(adata, adata_and_pairs[1])
    assert actual["pvalue"].between(1e-4, 1).sum() >= 19


@pytest.mark.parametrize(
    "text",
    [
        "ligand,receptor\nA,NA\nB,C_D\n",
        '\ufeffPairs, 2020;;\r\n;;\r\n;Receptor ;Ligand\r\n;NA;"A"\r\n;;\r\n; C_D;B\r\n',
        "Ligand gene symbol\tLigand name\tReceptor gene symbol\nA\tx, y\tNA\nB\t\tC_D",
        "ligand,ligand_complex,receptor,receptor_complex\nA,A,NA,NA\nB,B,C,C_D\n",
        "source,source_genesymbol,target_genesymbol\nP1,A,NA\nP2,B,C_D\n",
        'ligand,receptor,ligand.symbol,receptor.symbol\nA,NA,NA,\nFactor B,Cd,B,"C, D"\n',
        "partner_a,partner_b,interactors\nP1,P2,A-NA\nP3,cd_complex,B-C+D\n",
        "ligand,receptor\nA,NA\nB,(C + D)\n",
    ],
)
def test_supported_table_layouts_are_parsed(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text, "utf-8")
    assert read_pairs(tmp_path / "pairs.csv") == [("A", "NA"), ("B", "C_D")]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (make_pair_table(), "lists no pairs"),
        (make_pair_table(("A", "B"), ("A", None)), "Row 2 of pairs has 'A' but no receptor"),
        (pd.DataFrame({"from": ["A"], "to": ["B"]}), "needs columns named"),
        (make_pair_table(("A", "B")).iloc[:, [0, 1, 1]], "exactly one column"),
        (pd.DataFrame({"interactors": ["A"]}), "Row 1 .* expected 'ligand-receptor'"),
        ([("A", "B")], "not list"),
        ("absent.csv", "cannot be read"),
    ],
)
def test_invalid_tables_raise(pairs, message):
    with pytest.raises(InputError, match=message):
        read_pairs(pairs)


def test_plot_shows_profiles_and_colocalization(adata_and_pairs):
    adata, _ = adata_and_pairs
    panels = [axes for axes in stbridge.pl.interaction(adata, "L0", "R0").axes if axes.get_title()]
    assert [axes.get_title() for axes in panels] == ["L0", "R0", "Where they meet"]
    lightness = panels[2].collections[0].get_facecolors() @ [0.2, 0.7, 0.1, 0]
    assert stats.spearmanr(lightness, adata.obsm["fields"][:, 0])[0] < -0.75
    with pytest.raises(InputError, match="receptor='R0_x' is neither"):
        stbridge.pl.interaction(adata, "L0", "R0_x")


def test_known_pair_is_significant_in_pancreatic_cancer(real, data_dir):
    adata, pairs = real("st_pdac_a"), data_dir / "pairs" / "connectomedb2020_human.csv"
    actual = find_interactions(adata, pairs).set_index(["ligand", "receptor"])
    assert actual["qvalue"]["LAMC2", "ITGB4"] < 0.05
    with pytest.raises(InputError, match="another species"):
        find_interactions(adata, pairs.with_name("connectomedb2020_mouse.csv"))
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    assert (find_interactions(adata, pairs)["qvalue"] < 0.05).sum() <= 2
