import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from stbridge.cli import doctor, main

ROOT = Path(__file__).parents[3]


def get_dependency(name):
    return next(item for item in doctor.list_dependencies() if item.name == name)


def test_every_base_dependency_is_checked():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", item)[0] for item in project["dependencies"]}
    distribution_names = {"PIL": "pillow", "sklearn": "scikit-learn"}
    assert {distribution_names.get(name, name) for name in doctor.BASE_MODULES} == declared


@pytest.mark.slow
@pytest.mark.r
@pytest.mark.torch
@pytest.mark.dask
def test_full_environment_has_no_missing_dependency(capsys):
    pytest.importorskip("rpy2")
    pytest.importorskip("umap")
    pytest.importorskip("pydeseq2")
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert re.findall(r"^ok +(\S+) \d", output, re.M) == [
        item.name for item in doctor.list_dependencies()
    ]
    assert f"rpy2 {metadata.version('rpy2')} " in output
    assert "To fix" not in output


@pytest.mark.slow
def test_missing_r_and_base_dependency_print_install_hints(tmp_path):
    (tmp_path / "anndata.py").write_text("raise ImportError('built for another NumPy')")
    process = subprocess.run(
        [sys.executable, "-m", "stbridge", "doctor"],
        env={"PATH": str(tmp_path), "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT / 'python'}"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert process.stderr == "stbridge: A base dependency is missing or broken.\n"
    assert "built for another NumPy" in process.stdout
    assert "R cannot be run" in process.stdout
    assert 'once R works, run `pip install ".[r]"`' in process.stdout
    assert 'BiocManager::install("SpatialExperiment")' in process.stdout


@pytest.mark.slow
def test_rpy2_crash_is_reported(tmp_path, monkeypatch):
    (tmp_path / "rpy2.py").write_text("import os; os._exit(139)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("R_HOME", str(tmp_path))
    assert doctor.check_dependency(get_dependency("rpy2")) == (
        False,
        "The check exited with status 139.",
    )


@pytest.mark.slow
def test_invalid_r_home_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("R_HOME", str(tmp_path))
    is_available, reason = doctor.check_dependency(get_dependency("R"))
    assert not is_available and str(tmp_path) in reason


@pytest.mark.slow
@pytest.mark.r
def test_corrupt_r_package_is_reported_as_missing(tmp_path, monkeypatch):
    pytest.importorskip("rpy2")
    (tmp_path / "mclust").mkdir()
    (tmp_path / "mclust" / "DESCRIPTION").write_text("Package: mclust\nVersion: 6.0\n")
    monkeypatch.setenv("R_LIBS", str(tmp_path))
    is_available, reason = doctor.check_dependency(get_dependency("mclust"))
    assert not is_available and "mclust" in reason
