"""The manual's examples run, and its links resolve.

A page's code blocks run in order, in one namespace and in an empty directory. A block is only
parsed if the line above it gives a reason, as in `<!-- not run: needs your own files -->`.
A tutorial runs on simulated stand-ins for the files that it names, and so does its command line.
"""

import inspect
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from tutorial_inputs import write_tutorial_inputs

import stbridge
from stbridge.cli import main

ROOT = Path(__file__).parents[2]
# docs/index.md only includes the README in the site, and lists the pages for its navigation.
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - {ROOT / "docs/index.md"})]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
FENCE = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)

R_SCRIPT = """
pages <- jsonlite::read_json(commandArgs(TRUE))
for (page in pages) {
    message("Running ", page$name)
    setwd(page$directory)
    scope <- new.env()
    for (block in page$blocks) {
        code <- parse(text = block$code)
        if (!block$is_runnable) next
        for (expression in code) {
            value <- eval(expression, scope)
            # A ggplot is evaluated lazily, so its errors appear only when it is built.
            if (inherits(value, "ggplot")) ggplot2::ggplot_build(value)
        }
    }
}
"""


def read_code_blocks(page, language):
    """Each block's code, padded with newlines so that tracebacks have the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        {"code": "\n" * text.count("\n", 0, match.start(3)) + match[3], "is_runnable": not match[1]}
        for match in FENCE.finditer(text)
        if match[2] == language
    ]


def create_working_directory(page, parent_directory):
    (directory := parent_directory / f"{page.parent.name}-{page.stem}").mkdir()
    if page in TUTORIALS:
        sample_sheet = "".join(block["code"].lstrip() for block in read_code_blocks(page, "text"))
        write_tutorial_inputs(page.stem, directory, sample_sheet)
    return directory


def read_prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def read_anchors(page):
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def read_links(page):
    """The path and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.slow
@pytest.mark.r
@pytest.mark.torch
@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page, "python")], ids=lambda page: page.stem
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(create_working_directory(page, tmp_path))
    namespace = {"__name__": "__main__"}
    for block in read_code_blocks(page, "python"):
        code = compile(block["code"], str(page), "exec")
        if block["is_runnable"]:
            exec(code, namespace)


@pytest.mark.slow
@pytest.mark.r
@pytest.mark.torch
def test_r_examples_run(tmp_path):
    """In one process, since starting R and its Python takes longer than most examples."""
    pages = [
        {
            "name": page.name,
            "directory": str(create_working_directory(page, tmp_path)),
            "blocks": blocks,
        }
        for page in PAGES
        if (blocks := read_code_blocks(page, "r"))
    ]
    (tmp_path / "pages.json").write_text(json.dumps(pages))
    (tmp_path / "pages.R").write_text(R_SCRIPT)
    process = subprocess.run(
        ["Rscript", "pages.R", "pages.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert not re.search(r"\.py:\d+: \w*Warning", process.stderr), process.stderr


@pytest.mark.slow
@pytest.mark.pydeseq2
@pytest.mark.parametrize(
    ("tutorial_name", "expected_files"),
    [
        ("visium", {"cell_fractions.csv", "loupe.csv", "markers.csv"}),
        ("xenium", {"colocalization.csv", "gradients.csv", "xenium_explorer.csv"}),
        ("study", {"comparison_abundance.csv", "comparison_expression.csv"}),
    ],
)
def test_tutorial_command_runs(tutorial_name, expected_files, tmp_path, monkeypatch):
    page = ROOT / f"docs/tutorials/{tutorial_name}.md"
    monkeypatch.chdir(create_working_directory(page, tmp_path))
    (block,) = read_code_blocks(page, "sh")
    program, *arguments = shlex.split(block["code"])
    assert program == "stbridge"
    assert main(arguments) == 0
    assert {"report.html", *expected_files} <= {path.name for path in Path("out").iterdir()}


def test_links_resolve():
    broken_links = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in read_links(page)
        if not path.exists() or (anchor and anchor not in read_anchors(path))
    ]
    assert not broken_links, broken_links


def test_readme_lists_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in read_links(PAGES[0])}


@pytest.mark.parametrize("module", [stbridge, stbridge.pl])
def test_every_public_signature_is_inspectable(module):
    public_objects = [getattr(module, name) for name in module.__all__]
    classes = filter(inspect.isclass, public_objects)
    methods = [method for cls in classes for _, method in inspect.getmembers(cls)]
    for function in filter(inspect.isfunction, public_objects + methods):
        assert inspect.signature(function).parameters, function


def test_api_page_lists_every_public_name():
    r_exports = re.findall(r"^export\((\w+)\)", (ROOT / "NAMESPACE").read_text(), re.MULTILINE)
    documented_names = re.findall(r"`(\w+)(?:\(\))?`", read_prose(ROOT / "docs/api.md"))
    documented_plots = re.findall(r"`(\w+)\(", read_prose(ROOT / "docs/plots.md"))
    assert {*stbridge.__all__, *r_exports} <= set(documented_names)
    assert set(stbridge.pl.__all__) <= set(documented_plots)
