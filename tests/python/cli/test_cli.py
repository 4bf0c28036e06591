import filecmp
import os
import re
import signal
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from tissues import simulate_stripes

import stbridge as sb
from stbridge.cli import main
from stbridge.cli.run import OUTPUT_FILES

SOURCE_DIRECTORY = Path(sb.__file__).parents[1]


class ReportPage(HTMLParser):
    def __init__(self, output_directory):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((output_directory / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if self.cdata_elem not in ("script", "style"):
            self.text += text


def run_command(*arguments):
    return main(["run", *map(str, arguments)])


def write_input(adata, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def input_path(tmp_path_factory):
    adata = sb.simulate(500, 80, 3)
    adata.obs["unlabeled"] = np.nan
    return write_input(adata, tmp_path_factory.mktemp("input") / "tissue.h5ad")


@pytest.mark.slow
def test_demo_recovers_the_simulated_domains_and_reports_their_ari(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert {file.name for file in tmp_path.glob("[!.]*")} == {*OUTPUT_FILES, "colocalization.csv"}
    result = anndata.read_h5ad(tmp_path / "result.h5ad")
    ari = adjusted_rand_score(result.obs["annotation"], result.obs["domain"])
    page = ReportPage(tmp_path)
    assert ari > 0.9
    assert f"{ari:.2f} ARI against annotation" in page.text
    assert "spARI" in page.text
    assert {link[:5] for link in page.links} == {"data:", "#map", "#part"}


@pytest.mark.slow
def test_report_shows_the_evidence_for_the_selected_domain_count(input_path, tmp_path):
    assert main(["run", str(input_path), "-o", str(tmp_path)]) == 0
    assert "was chosen from the data" in ReportPage(tmp_path).text


@pytest.mark.slow
def test_output_files_match_the_python_api(input_path, tmp_path):
    assert run_command(input_path, "-o", tmp_path, "--domains", 3, "--seed", 4) == 0
    adata = sb.read(input_path)
    sb.find_domains(adata, 3, random_state=4)
    sb.find_svgs(adata)
    spots = pd.read_csv(tmp_path / "domains.csv", index_col="spot", dtype={"spot": str})
    assert list(spots.index) == list(adata.obs_names)
    assert list(spots["domain"].astype(str)) == list(adata.obs["domain"])
    np.testing.assert_allclose(spots[["x", "y"]], adata.obsm["spatial"], rtol=1e-6)
    genes = pd.read_csv(tmp_path / "svgs.csv", index_col="gene")
    np.testing.assert_allclose(genes.loc[adata.var_names, "pvalue"], adata.var["svg_pvalue"])
    sb.find_patterns(adata)
    patterns = genes.loc[adata.var_names, "pattern"]
    np.testing.assert_array_equal(patterns, adata.var["pattern"].astype(float))
    markers = pd.read_csv(tmp_path / "markers.csv")
    np.testing.assert_allclose(markers["auc"], sb.find_markers(adata)["auc"], rtol=1e-6)


@pytest.mark.slow
def test_report_counts_excluded_inputs(tmp_path):
    adata = sb.simulate(500, 80, 3)
    counts, genes = adata.X.toarray(), list(adata.var_names)
    counts[:3], counts[:, :2] = 0, 0
    adata.X = counts
    adata.obsm["spatial"][3] = 100 * adata.obsm["spatial"].max(axis=0)
    adata.obs["cell_type"] = pd.Categorical(["a", "b"] * 246 + [None] * 8)
    pairs = pd.DataFrame({"ligand": [genes[0], "absent", *genes[10:20]], "receptor": genes[30]})
    pairs.to_csv(tmp_path / "pairs.csv")
    options = ["--domains", 3, "--covariates", "cell_type", "--pairs", tmp_path / "pairs.csv"]
    input_path = write_input(adata, tmp_path / "in.h5ad")
    assert run_command(input_path, "-o", tmp_path / "out", *options) == 0
    text = "".join(ReportPage(tmp_path / "out").text.split())
    for expected in [
        "Spots without counts 3 500",
        "without a neighbor 1 500",
        "in a covariate 8 500",
        "Genes without counts 2 80",
        "missing or has no counts 2 12",
    ]:
        assert expected.replace(" ", "") in text
    reasons = pd.read_csv(tmp_path / "out" / "svgs.csv", index_col="gene")["untested_reason"]
    assert reasons.dropna().to_dict() == dict.fromkeys(genes[:2], "no_counts")


@pytest.mark.slow
def test_pairs_and_gene_sets_are_reported_and_removed_by_a_later_run(tmp_path):
    adata, output_directory = simulate_stripes((0, 1, 2) * 2), tmp_path / "out"
    adata.var_names = [f"G{index}" for index in range(adata.n_vars)]
    input_path = write_input(adata, tmp_path / "in.h5ad")
    gene_sets = {"raised": list(adata.var_names[:10]), "flat": list(adata.var_names[30:])}
    pairs = pd.DataFrame({"ligand": adata.var_names[[9, *range(30, 36)]], "receptor": "G0"})
    pairs.to_csv(tmp_path / "my_pairs.csv")
    lines = ["\t".join([f"<b>{name}", "", *genes]) for name, genes in gene_sets.items()]
    (tmp_path / "my_sets.gmt").write_text("\n".join(lines))
    files = ["--pairs", tmp_path / "my_pairs.csv", "--gene-sets", tmp_path / "my_sets.gmt"]
    assert run_command(input_path, "-o", output_directory, "--domains", 3, *files) == 0

    pair_results = sb.find_interactions(adata, pairs)
    np.testing.assert_allclose(
        pd.read_csv(output_directory / "interactions.csv")["pvalue"], pair_results["pvalue"]
    )
    sb.find_patterns(adata)
    expected = pd.concat([sb.enrich(adata, gene_sets), sb.enrich(pair_results, gene_sets)])
    np.testing.assert_allclose(
        pd.read_csv(output_directory / "enrichment.csv")["pvalue"], expected["pvalue"]
    )
    page = ReportPage(output_directory)
    assert "b" not in page.tags
    for text in [
        "<b>raised",
        "7 ligand-receptor pairs tested, 1 ",
        "G9 and G0",
        "my_pairs.csv",
        "my_sets.gmt",
    ]:
        assert text in page.text

    (output_directory / "enrichment.csv").write_text("my notes")
    assert run_command(input_path, "-o", output_directory, "--domains", 3) == 0
    assert {file.name for file in output_directory.glob("[!.]*")} == {
        *OUTPUT_FILES,
        "enrichment.csv",
    }
    assert (output_directory / "enrichment.csv").read_text() == "my notes"


@pytest.mark.parametrize(
    ("option", "content", "expected_message"),
    [
        ("--pairs", "ligand,receptor\nA,B\n", "0 of 1 pairs"),
        ("--gene-sets", "set\t\tA\tB\n", "Only 0 of 80 genes"),
        ("--gene-sets", "set,A,B\n", "is not a gene set"),
    ],
)
def test_invalid_file_is_rejected_before_the_domain_step(
    input_path, tmp_path, capsys, option, content, expected_message
):
    (tmp_path / "file").write_text(content)
    assert (
        run_command(input_path, "-o", tmp_path / "out", option, tmp_path / "file", "--domains", 0)
        == 1
    )
    assert expected_message in capsys.readouterr().err


@pytest.mark.slow
def test_no_variable_genes_adds_a_note_and_removes_stale_patterns(input_path, tmp_path):
    adata = sb.find_patterns(sb.read(input_path), copy=True)
    adata.obsm["spatial"] = np.random.default_rng(0).permutation(adata.obsm["spatial"])
    assert (
        run_command(
            write_input(adata, tmp_path / "in.h5ad"), "-o", tmp_path / "out", "--domains", 2
        )
        == 0
    )
    assert "There are no patterns" in ReportPage(tmp_path / "out").text
    assert "pattern" not in anndata.read_h5ad(tmp_path / "out" / "result.h5ad").var


@pytest.mark.slow
def test_special_characters_are_escaped_and_a_result_is_valid_input(tmp_path, capsys):
    names = ["<b>", "=1+1", "../x", r"$\nosuch{$"]
    adata = sb.simulate(1200, 60, 3, n_sections=4)
    adata.obs["sample"] = adata.obs["sample"].cat.rename_categories(names)
    adata.obs["<i>"] = adata.obs["annotation"].cat.rename_categories(names[:3])
    adata.var_names = [f"{names[index % 4]}{index}" for index in range(adata.n_vars)]
    first, second = tmp_path / "first", tmp_path / "second"
    options = ["--domains", 3, "--truth", "<i>", "--title", "<script>"]
    assert (
        run_command(
            write_input(adata, tmp_path / "in.h5ad"), "-o", first, "--sample-key=sample", *options
        )
        == 0
    )
    page = ReportPage(first)
    assert not page.tags & {"b", "i"}
    assert all(name in page.text for name in [*names, "<i>", "<script>"])
    assert not any(re.search(r'(?m)(^|,)"?=', file.read_text()) for file in first.glob("*.csv"))

    assert run_command(first / "result.h5ad", "-o", first) == 1
    assert "would replace the input" in capsys.readouterr().err
    assert run_command(first / "result.h5ad", "-o", second, "--domains", 3) == 0
    assert filecmp.cmp(first / "domains.csv", second / "domains.csv", shallow=False)


@pytest.mark.slow
def test_multiple_inputs_become_samples(input_path, tmp_path):
    other = write_input(sb.simulate(300, 80, 3), tmp_path / "other.h5ad")
    assert run_command(input_path, other, "-o", tmp_path / "out", "--domains", 3) == 0
    sizes = pd.read_csv(tmp_path / "out" / "domains.csv")["sample"].value_counts()
    assert list(sizes) == [500, 300]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--truth", "absent"], "--truth='absent' is not a column"),
        (["--truth", "unlabeled"], "no label for any spot"),
        (["--truth", "annotation", "--key-added", "annotation"], "set --key-added"),
        (["--sample-key", "sample_key"], "sample_key='sample_key' is not a column"),
        (["--sample-key", "absent"], "(sample_key is --sample-key.)"),
        (["--covariates", "unlabeled"], "'unlabeled' is missing"),
        (["--domains", "0"], "n_domains must be at least"),
        (["--domains", "0"], "(n_domains is --domains.)"),
        (["--method", "absent"], "'absent'"),
        (["--layer", "absent"], "'absent' does not exist"),
        (["--cell-types", "absent"], "--cell-types='absent' is not a column"),
        (["--samples", "sheet.csv"], "INPUT cannot be used with --samples"),
        (["--bin-size", "8"], "bin_size cannot be used"),
        (["--bin-size", "8"], "(bin_size is --bin-size.)"),
        (["--min-counts", "100000"], "dropped 500 of 500 spots"),
        (["--max-mito", "20"], "such as 0.2 for 20%"),
        (["--max-mito", "0.2"], "max_mito needs genes"),
        (["--max-mito", "0.2"], "(max_mito is --max-mito.)"),
        (["--exclude-genes", "absent*"], "'absent*', which matches no gene"),
        (["--exclude-genes", "*"], "exclude_genes matches every gene"),
        (["--exclude-genes", "*"], "(exclude_genes is --exclude-genes.)"),
        (["--backed", "--min-genes", "1"], "--min-genes cannot be used with --backed.\n"),
    ],
)
def test_input_error_is_one_line_and_writes_nothing(
    input_path, tmp_path, capsys, options, expected_message
):
    assert run_command(input_path, "-o", tmp_path / "out", *options) == 1
    stdout, stderr = capsys.readouterr()
    assert expected_message in stderr
    assert (stdout, stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.iterdir())


def test_output_directory_is_checked_before_the_input_is_read(input_path, capsys):
    assert run_command("absent.h5ad", "-o", input_path / "out") == 1
    assert "is not a directory" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subcommand", "expected_flag"),
    [("run", "--domains"), ("sweep", "--seeds"), ("demo", "--seed"), ("doctor", "--help")],
)
def test_help_imports_nothing_heavy(subcommand, expected_flag):
    command = [sys.executable, "-X", "importtime", "-m", "stbridge", subcommand, "--help"]
    process = subprocess.run(
        command, cwd=SOURCE_DIRECTORY, capture_output=True, text=True, check=True
    )
    assert expected_flag in process.stdout
    assert "stbridge.cli" in process.stderr
    assert not re.search("numpy|pandas|anndata|matplotlib", process.stderr)


@pytest.mark.slow
def test_a_signal_stops_the_run_cleanly(tmp_path):
    terminal, stderr = os.openpty()
    command = [sys.executable, "-m", "stbridge", "demo", "-o", tmp_path / "out"]
    with subprocess.Popen(command, cwd=SOURCE_DIRECTORY, stderr=stderr) as process:
        terminal_output = b""
        while b"Finding domains" not in terminal_output:
            assert b"Traceback" not in terminal_output
            terminal_output += os.read(terminal, 4096)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert os.read(terminal, 4096).strip().endswith(b"stbridge: Stopped.")
    assert not list(tmp_path.iterdir())
    os.close(terminal)
    os.close(stderr)


def test_run_on_a_public_sample(data_dir, tmp_path):
    input_path = data_dir / "sections" / "dlpfc_151673.h5ad"
    assert run_command(input_path, "-o", tmp_path, "--domains", 7, "--truth", "annotation") == 0
    top_markers = pd.read_csv(tmp_path / "markers.csv").groupby("group").head(5)
    assert "MBP" in set(top_markers["symbol"])  # white matter
    assert float(re.search(r"(\d\.\d+) ARI against", ReportPage(tmp_path).text)[1]) > 0.5


@pytest.mark.slow
def test_reader_notes_are_printed_only_on_success(input_path, tmp_path, capsys):
    subset_path = write_input(anndata.read_h5ad(input_path)[:, :70].copy(), tmp_path / "fewer.h5ad")
    arguments = [input_path, subset_path, "-o", tmp_path / "out", "--domains", 3]
    assert run_command(*arguments, "--truth", "absent") == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert run_command(*arguments) == 0
    for note in sb.read([input_path, subset_path]).uns["stbridge_notes"]:
        assert note in ReportPage(tmp_path / "out").text
    assert "10 of 80 genes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("selection", "expected_message"),
    [(np.s_[:, :], "at least 8 are needed"), (np.s_[:, :1], "Only one gene")],
)
def test_svg_input_errors_are_raised_before_the_domain_step(
    input_path, tmp_path, capsys, selection, expected_message
):
    adata = anndata.read_h5ad(input_path)[selection].copy()
    adata.obs["tiny_sample"] = np.arange(adata.n_obs) < 3
    path = write_input(adata, tmp_path / "in.h5ad")
    # If the domain step had started, it would have rejected --domains 0 first.
    assert (
        run_command(path, "-o", tmp_path / "out", "--sample-key", "tiny_sample", "--domains", 0)
        == 1
    )
    assert expected_message in capsys.readouterr().err


@pytest.mark.slow
def test_sample_sheet_pseudobulk_matches_the_input_counts(input_path, tmp_path):
    other, output_directory = sb.simulate(300, 80, 3), tmp_path / "out"
    write_input(other, tmp_path / "other.h5ad")
    sheet = tmp_path / "my study.csv"
    sheet.write_text(f"path,sample,condition\n{input_path},007,<b>\nother.h5ad,=1+1,NA\n")
    assert run_command("--samples", sheet, "-o", output_directory, "--domains", 3) == 0
    counts = pd.read_csv(output_directory / "pseudobulk_counts.csv", index_col="gene")
    samples = pd.read_csv(
        output_directory / "pseudobulk_samples.csv", dtype=str, keep_default_na=False
    )
    assert list(samples["name"]) == list(counts)
    assert list(samples["sample"]) == ["007"] * 3 + ["'=1+1"] * 3
    assert list(samples["condition"]) == ["<b>"] * 3 + ["NA"] * 3
    assert list(counts.iloc[:, 3:].sum(axis=1)) == list(other.to_df().sum())
    composition = pd.read_csv(output_directory / "composition.csv")
    assert list(composition["n_spots"]) == list(samples["n_spots"].astype(int))
    page = ReportPage(output_directory)
    assert "b" not in page.tags
    for text in ["my study", "The domains of each section", "The cell types of each domain", "<b>"]:
        assert text in page.text

    assert run_command(input_path, "-o", output_directory, "--domains", 3) == 0
    assert {file.name for file in output_directory.glob("[!.]*")} == {
        *OUTPUT_FILES,
        "colocalization.csv",
    }


@pytest.mark.slow
def test_filters_drop_spots_and_genes_and_record_the_reasons(tmp_path):
    adata, output_directory = simulate_stripes(), tmp_path / "out"
    adata.var_names = [*(f"G{index}" for index in range(77)), "Malat1", "mt-Co1", "mt-Nd1"]
    counts = adata.X.toarray()
    counts[:5] = 0
    counts[0, :10] = 1
    counts[1, :4] = 500
    counts[2, 0] = 50
    counts[3, [0, 1, 78, 79]] = 20
    counts[4, [76, 77, 78]] = 30, 30, 1
    adata.X = counts
    filters = ["--min-counts", 20, "--max-counts", 1000, "--min-genes", 3, "--max-mito", 0.4]
    filters += ["--exclude-genes", "mt-*", "Malat1", "G76"]
    assert (
        run_command(
            write_input(adata, tmp_path / "in.h5ad"),
            "-o",
            output_directory,
            "--domains",
            3,
            *filters,
        )
        == 0
    )
    dropped = pd.read_csv(output_directory / "dropped.csv", index_col="spot")["reason"]
    assert dropped.to_dict() == {
        0: "under 20 counts",
        1: "over 1,000 counts",
        2: "under 3 genes",
        3: "over 40% mitochondrial counts",
        4: "counts in excluded genes only",
    }
    np.testing.assert_array_equal(
        anndata.read_h5ad(output_directory / "result.h5ad").X, counts[5:, :76]
    )
    text = ReportPage(output_directory).text
    assert "dropped 5 of 576 spots: 1 with under 20 counts" in text
    assert "'G76', 'Malat1', 'mt-Co1', 'mt-Nd1'" in text
    assert "explained by depth alone" not in text


@pytest.mark.slow
def test_depth_only_domain_is_flagged(tmp_path):
    adata = simulate_stripes((0, 0, 0, 1), depth=8)
    stripe = adata.obsm["spatial"][:, 0] // 6
    keep_probability = np.where(stripe == 1, 0.1, 1)[:, None]
    adata.X = np.random.default_rng(0).binomial(adata.X.toarray(), keep_probability)
    adata.obsm["embedding"] = np.column_stack([stripe == 1, stripe == 3, stripe == 2]) * 1.0
    options = ["--domains", 4, "--use-rep", "embedding"]
    assert (
        run_command(write_input(adata, tmp_path / "in.h5ad"), "-o", tmp_path / "out", *options) == 0
    )
    domain = pd.read_csv(tmp_path / "out" / "domains.csv")["domain"]
    flagged = re.findall(
        r"Domain (\d) may be explained by depth", ReportPage(tmp_path / "out").text
    )
    assert str(domain[stripe == 1].mode()[0]) in flagged
    assert str(domain[stripe == 3].mode()[0]) not in flagged


@pytest.mark.slow
def test_count_table_takes_coordinates_from_a_flag_or_a_sample_sheet(input_path, tmp_path):
    adata = sb.read(input_path)
    adata.to_df().to_csv(tmp_path / "counts.csv")
    xy = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["x", "y"])
    xy[::-1].to_csv(tmp_path / "xy.csv")
    options = ["--coordinates", tmp_path / "xy.csv", "-o", tmp_path / "out", "--domains", 3]
    assert run_command(tmp_path / "counts.csv", *options) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out" / "domains.csv")[["x", "y"]], xy)
    (tmp_path / "s.csv").write_text(
        f"path,sample,coordinates\ncounts.csv,a,xy.csv\n{input_path},b,"
    )
    np.testing.assert_allclose(
        sb.read_samples(tmp_path / "s.csv").obsm["spatial"], [*xy.values] * 2
    )


def test_multi_sample_input_errors_name_the_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    adata = sb.simulate(200, 20, 2)
    write_input(adata, "a.h5ad"), write_input(adata, "b.h5ad")
    write_input(sb.simulate(400, 20, 2, n_sections=2), "two.h5ad")
    adata.to_df().to_csv("counts.csv")
    adata.obsm["xy"] = adata.obsm.pop("spatial")
    write_input(adata, "xy.h5ad")
    Path("s.csv").write_text("path,sample,donor\na.h5ad,A,D1\nb.h5ad,B,D1\n")
    Path("clash.csv").write_text("path,sample\ntwo.h5ad,A\nb.h5ad,A_section_1\n")
    for command, expected_message in {
        "--samples s.csv --sample-key donor": "several sections over each other as 'D1'",
        "--samples clash.csv": "both have a section 'A_section_1'",
        "s.csv": "give it to --samples",
        "counts.csv": "(coordinates is --coordinates.)",
        "a.h5ad xy.h5ad --spatial-key xy": "joined by obsm['spatial']",
    }.items():
        assert run_command(*command.split(), "-o", "out") == 1
        assert expected_message in capsys.readouterr().err
