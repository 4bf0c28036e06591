import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge
from stbridge import report
from stbridge.cli import main

TYPES = np.array(["B", "T/NK", "stroma", "macrophage", "tumor"])
COMPARE = ["--sample-key", "patient", "--compare", "condition", "--replicates", "patient"]


def create_section(rng, cell_count, is_treated=False):
    """B cells lie beside T cells, gene0 decreases away from the tumor, and treatment raises
    gene1 and the share of macrophages.
    """
    coords = rng.uniform(size=(cell_count, 2))
    codes = np.where(rng.uniform(size=cell_count) < (0.5 if is_treated else 0.1), 3, 2)
    pair_count = cell_count // 8
    codes[: 2 * pair_count] = np.repeat([0, 1], pair_count)
    coords[:pair_count] = coords[pair_count : 2 * pair_count] + rng.normal(0, 2e-3, (pair_count, 2))
    codes[coords[:, 0] < 0.25] = 4
    rates = np.repeat(np.eye(5) * 3 + 2, 6, axis=1)[codes]
    rates[:, 0] = 20 * np.exp(-4 * np.maximum(coords[:, 0] - 0.25, 0))
    rates[:, 1] *= 4 if is_treated else 1
    adata = anndata.AnnData(rng.poisson(rates), obsm={"spatial": coords})
    adata.var_names = [f"gene{index}" for index in range(adata.n_vars)]
    adata.obs["cell_type"] = pd.Categorical(TYPES[codes])
    return adata


def create_study():
    rng = np.random.default_rng(0)
    sections = {f"p{index}": create_section(rng, 250, index >= 3) for index in range(6)}
    adata = anndata.concat(sections, label="patient", index_unique="-")
    is_treated = adata.obs["patient"].cat.codes >= 3
    adata.obs["condition"] = np.where(is_treated, "drug", "vehicle")
    adata.obs["site"] = np.where(is_treated, "north", "south")
    return adata


def run_command(adata, directory, *arguments):
    adata.write_h5ad(directory / "input.h5ad")
    arguments = (directory / "input.h5ad", "-o", directory / "out", "--domains", 2, *arguments)
    return main(["run", *map(str, arguments)])


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("neighborhoods")
    (directory / "pairs.csv").write_text("ligand,receptor\ngene2,gene8\ngene14,gene20\n")
    adata = create_section(np.random.default_rng(1), 1200)
    adata.X[0] = 0
    arguments = ["--gradient", "cell_type=tumor", "--gradient-cell-type", "stroma"]
    arguments += ["--pairs", directory / "pairs.csv", "--min-counts", 1]
    assert run_command(adata, directory, *arguments) == 0
    return directory / "out"


@pytest.mark.slow
def test_planted_colocalization_and_gradient_are_in_the_tables(output_directory):
    table = pd.read_csv(output_directory / "colocalization.csv")
    assert table.query("qvalue < 0.05 and log2_enrichment > 0").iloc[0, :2].tolist() == [
        "B",
        "T/NK",
    ]
    top = pd.read_csv(output_directory / "gradients.csv").set_index("gene").loc["gene0"]
    assert (top["side"], top["direction"]) == ("outside", "decreasing")
    assert top["qvalue"] < 0.05
    result = anndata.read_h5ad(output_directory / "result.h5ad")
    distances = pd.read_csv(output_directory / "domains.csv")["distance"]
    assert np.array_equal(distances < 0, result.obs["cell_type"] == "tumor")
    expected = stbridge.find_interactions(
        result, output_directory.parent / "pairs.csv", cell_type_key="cell_type"
    )
    typed = pd.read_csv(output_directory / "typed_interactions.csv")
    np.testing.assert_allclose(typed["pvalue"], expected["pvalue"])


@pytest.mark.slow
def test_report_is_rebuilt_from_the_result_file(output_directory):
    results = report.collect_results(anndata.read_h5ad(output_directory / "result.h5ad"))
    page = report.render_report(results)
    assert page == (output_directory / "report.html").read_text("utf-8")
    for title in ("Colocalization", "Gradients", "Pairs by type"):
        assert f"<h2>{title}</h2>" in page


@pytest.mark.slow
def test_stale_tables_are_not_shown(output_directory):
    adata = anndata.read_h5ad(output_directory / "result.h5ad")
    reordered = report.collect_results(adata[::-1].copy())
    assert reordered.colocalization is not None
    assert reordered.gradient_key == "distance"

    subset = report.collect_results(adata[:900].copy())
    assert (subset.svg_key, subset.gradient_key, subset.filtered) == (None, None, None)
    assert subset.colocalization is subset.pairs is subset.typed_pairs is None
    assert any("'colocalization' is not used" in note for note in subset.notes)

    stbridge.rename_domains(adata, {1: "core", 2: "edge"})
    renamed = report.collect_results(adata)
    assert set(renamed.markers["group"]) == {"core", "edge"}
    assert renamed.colocalization is not None

    stbridge.rename_domains(adata, {"B": "T/NK"}, key="cell_type")
    merged = report.collect_results(adata)
    assert merged.colocalization is merged.typed_pairs is merged.gradient_key is None
    assert merged.pairs is not None


@pytest.mark.slow
def test_conditions_are_compared_between_patients(tmp_path):
    pytest.importorskip("pydeseq2")
    assert run_command(create_study(), tmp_path, *COMPARE, "--baseline", "vehicle") == 0
    abundance = pd.read_csv(tmp_path / "out/comparison_abundance.csv").set_index("group")
    assert abundance.loc["macrophage", "effect"] > 0
    assert abundance.loc["macrophage", "qvalue"] < 0.05
    assert set(abundance["n_replicates"]) == {3}
    top = pd.read_csv(tmp_path / "out/comparison_expression.csv").iloc[0]
    assert top["gene"] == "gene1"
    assert top["log2_fold_change"] == pytest.approx(2, abs=0.3)
    results = report.collect_results(anndata.read_h5ad(tmp_path / "out/result.h5ad"))
    assert set(results.comparison) == {"abundance", "colocalization", "expression", "replicates"}
    assert any("permutation test" in note for note in results.notes)
    assert "<h2>Conditions</h2>" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--compare", "condition"], "--compare needs --replicates"),
        (["--baseline", "drug"], "--baseline needs --compare"),
        (["--compare", "group", "--replicates", "patient"], "--compare='group' is not a column"),
        (["--compare", "condition", "--replicates", "site"], "only one replicate"),
        ([*COMPARE, "--replicate-covariates", "site"], "confounded with the covariates 'site'"),
        ([*COMPARE, "--baseline", "placebo"], "'placebo' is not a value"),
        (["--gradient", "tumor"], "expects COLUMN=LABEL"),
        (["--gradient", "cell_type=cancer"], "--gradient='cancer' is not a group"),
        (["--gradient", "domain=1", "--gradient-cell-type", "NK"], "'NK' is not a group"),
        (["--gradient", "domain=1", "--max-distance", "0"], "--max-distance"),
    ],
)
def test_design_errors_precede_the_analyses(tmp_path, capsys, arguments, expected):
    # The first analysis would reject this number of domains.
    arguments = [*arguments, "--sample-key", "patient", "--domains", 0]
    assert run_command(create_study(), tmp_path, *arguments) == 1
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
