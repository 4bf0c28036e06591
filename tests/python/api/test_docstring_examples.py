"""The `Examples` in public docstrings run, with only `stbridge` imported."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import stbridge

PACKAGE_DIRECTORY = Path(stbridge.__file__).parent
TORCH_MODULES = {"base_model", "scviva", "spot2vector", "star", "visgp"}
R_MODULES = {"conversion", "mclust", "spari"}


def list_modules_with_examples() -> list[object]:
    """Searches the source text, since importing some modules at collection would need torch."""
    modules = []
    for package in ("api", "io", "pl"):
        for path in sorted((PACKAGE_DIRECTORY / package).rglob("*.py")):
            if ">>> " not in path.read_text(encoding="utf-8"):
                continue
            name = ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts)
            marks = [pytest.mark.torch] if path.stem in TORCH_MODULES else []
            marks += [pytest.mark.r] if path.stem in R_MODULES else []
            modules.append(pytest.param(name.removesuffix(".__init__"), marks=marks))
    return modules


@pytest.mark.slow
@pytest.mark.parametrize("module_name", list_modules_with_examples())
def test_docstring_examples_run(module_name, tmp_path_factory, monkeypatch):
    module = import_module(f"stbridge.{module_name}")
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    failures = []
    for docstring in doctest.DocTestFinder().find(module, globs={"stbridge": stbridge}):
        if docstring.examples:
            monkeypatch.chdir(tmp_path_factory.mktemp("example"))
            runner.run(docstring, out=failures.append)
    assert not failures, "".join(failures)
    assert runner.tries + runner.skips, f"doctest found no example in {module.__name__}"
