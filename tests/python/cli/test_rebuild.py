import os
import shutil
import signal

import anndata
import numpy as np
import pandas as pd
import pytest

import stbridge
from stbridge import InputError
from stbridge.cli import main
from stbridge.cli.domain_names import parse_domain_names, split_label_files
from stbridge.cli.output_directory import OutputDirectory
from stbridge.report import collect_results

RUN_OPTIONS = ["--domains", "3", "--sample-key", "section", "--genes", "gene_7"]
COMPARISON_OPTIONS = ["--compare", "condition", "--replicates", "section", "--no-expression"]


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    adata = stbridge.simulate(1200, 40, 3)
    adata.var_names = [f"gene_{index}" for index in range(adata.n_vars)]
    codes = np.random.default_rng(0).integers(0, 4, adata.n_obs)
    adata.obs["section"] = pd.Categorical.from_codes(codes, list("abcd"))
    adata.obs["condition"] = pd.Categorical.from_codes(codes // 2, ["healthy", "ill"])
    adata.write_h5ad(directory / "input.h5ad")
    arguments = ["run", str(directory / "input.h5ad"), "-o", str(directory / "out"), *RUN_OPTIONS]
    assert main([*arguments, *COMPARISON_OPTIONS, "--gradient", "domain=2"]) == 0
    return directory


@pytest.fixture
def output_directory(run_directory, tmp_path):
    return shutil.copytree(run_directory / "out", tmp_path / "out")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def read_table(path):
    return pd.read_csv(path, dtype={"domain": str, "group": str, "spot": str})


def write_labels(spots, path):
    """Every fifth spot's domain as an example, as Excel saves it in a European locale."""
    examples = spots.iloc[::5].assign(label="'=r" + spots["domain"])[["spot", "label", "sample"]]
    examples.to_csv(path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return str(path)


@pytest.mark.slow
def test_without_labels_only_the_report_changes(output_directory):
    expected = read_files(output_directory)
    assert main(["report", str(output_directory), "--title", "Second"]) == 0
    files = read_files(output_directory)
    changed = {name for name in expected | files if files[name] != expected[name]}
    assert changed == {"report.html", ".stbridge-checksums"}
    assert b"<h1>Second</h1>" in files["report.html"]
    assert collect_results(stbridge.read(output_directory / "result.h5ad")).extra_genes == [7]


@pytest.mark.slow
def test_report_and_run_give_the_same_tables(run_directory, output_directory, tmp_path):
    spots = read_table(output_directory / "domains.csv")
    (names := tmp_path / "names.csv").write_text("domain,name\n1,肿瘤\n2,'=L5\n3,肿瘤\n", "utf-8")
    labels = ["--labels", str(names), write_labels(spots, tmp_path / "examples.csv")]
    assert main(["report", str(output_directory), *labels]) == 0
    obs = anndata.read_h5ad(output_directory / "result.h5ad").obs
    assert list(obs["domain"]) == list(spots["domain"].map({"1": "肿瘤", "2": "=L5", "3": "肿瘤"}))
    assert np.mean(obs["region"].to_numpy() == "=r" + spots["domain"]) > 0.85
    page = (output_directory / "report.html").read_text("utf-8")
    assert "3 regions were learned from" in page.partition("<h2>Methods</h2>")[2]

    arguments = ["run", str(run_directory / "input.h5ad"), "-o", str(tmp_path / "expected")]
    options = [*RUN_OPTIONS, *COMPARISON_OPTIONS, "--gradient", "domain==L5", *labels]
    assert main([*arguments, *options]) == 0
    assert read_files(output_directory).keys() == read_files(tmp_path / "expected").keys()
    for path in (tmp_path / "expected").glob("*.csv"):
        pd.testing.assert_frame_equal(read_table(output_directory / path.name), read_table(path))
    results = collect_results(stbridge.read(output_directory / "result.h5ad"))
    assert not [note for note in results.notes if "not used" in note or "not shown" in note]

    # The edited file still has the original numbers, and undoes the merge.
    names.write_text("domain,name\n1,a\n2,\n3,c\n")
    assert main(["report", str(output_directory), "--labels", str(names)]) == 0
    obs = anndata.read_h5ad(output_directory / "result.h5ad").obs
    assert list(obs["domain"]) == list(spots["domain"].map({"1": "a", "2": "=L5", "3": "c"}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [("domain,name\n9,a\n", "'9'"), ("spot,label\nabsent,a\n", "No id in")],
)
def test_invalid_labels_change_nothing(output_directory, tmp_path, capsys, content, message):
    expected = read_files(output_directory)
    (path := tmp_path / "labels.csv").write_text(content)
    assert main(["report", str(output_directory), "--labels", str(path)]) == 1
    assert message in capsys.readouterr().err
    assert read_files(output_directory) == expected


@pytest.mark.parametrize(
    "content",
    [
        'domain,name\n1,"é, b"\nL5,\'=x\n3,\n'.encode(),
        "\ufeffDomain;Name;\r\n1;é, b;\r\nL5;'=x;\r\n;;\r\n".encode(),
        "domain\tname\r\n1\té, b\r\nL5\t'=x\r\n".encode("utf-16"),
    ],
)
def test_names_are_read_as_excel_saves_them(tmp_path, content):
    (path := tmp_path / "names.csv").write_bytes(content)
    assert split_label_files([path]) == ([("1", "é, b"), ("L5", "=x")], [])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a\n1,b\n", "two names"),
        ("1,a,b\n", "Row 2"),
        ("1,\n", "no value"),
        ("1,é\n", "save the file in UTF-8"),
    ],
)
def test_ambiguous_names_are_rejected(tmp_path, rows, message):
    (path := tmp_path / "names.csv").write_text(f"domain,name\n{rows}", "cp1252")
    with pytest.raises(InputError, match=message):
        split_label_files([path])


def test_downloaded_names_follow_those_of_rename():
    names = parse_domain_names(["1=a", "2=a"], 3, [("a", "b"), ("3", "c")])
    assert names == {"1": "b", "2": "b", "3": "c"}


def test_a_second_names_file_requires_the_first_in_a_new_run(tmp_path):
    (first := tmp_path / "first.csv").write_text("domain,name\n1,#L5\n2,#L5\n3,4\n4,\n5,\n")
    (second := tmp_path / "second.csv").write_text("domain,name\n#L5,L4\n4,L1\n5,\n")
    names = parse_domain_names([], 5, split_label_files([first, second])[0])
    assert names == {"1": "L4", "2": "L4", "3": "L1", "4": "L1"}
    with pytest.raises(InputError, match=r"'#L5' is not a domain number.*stbridge report DIR"):
        parse_domain_names([], 5, split_label_files([second])[0])


def test_an_interrupt_after_the_old_files_are_deleted_still_publishes_the_new_ones(tmp_path):
    class InterruptedDirectory(OutputDirectory):
        def _remove_previous_output(self):
            super()._remove_previous_output()
            os.kill(os.getpid(), signal.SIGINT)

    with (
        pytest.raises(KeyboardInterrupt),
        InterruptedDirectory(tmp_path, ["result.txt"]).write_files() as paths,
    ):
        paths["result.txt"].write_text("new")
    assert (tmp_path / "result.txt").read_text() == "new"
