"""Commands whose writes fail. RLIMIT_FSIZE fails a write as a full disk does, without root."""

import errno
import os
import subprocess
import sys

import anndata
import h5py
import pytest

import stbridge
from stbridge.cli import main
from stbridge.io.h5ad_writer import write_h5ad

REASON = os.strerror(errno.EFBIG)
PREAMBLE = """
import resource, sys
import matplotlib.font_manager  # writes its cache on first import

def set_limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
"""
RUN_COMMAND = """
from stbridge.cli import main

set_limit(int(sys.argv[1]))
sys.exit(main(sys.argv[2:]))
"""
WRITE_AT_EACH_LIMIT = """
import pathlib, stbridge
from stbridge.io.h5ad_writer import write_h5ad

adata, path = stbridge.read(sys.argv[1], backed=sys.argv[2] == "True"), pathlib.Path(sys.argv[3])
write_h5ad(adata, path)
size = path.stat().st_size
for limit in [*(size * index // 40 for index in range(40)), size - 1]:
    set_limit(limit)
    try:
        write_h5ad(adata, path)
    except OSError as error:
        print(error.errno)
"""


def run_script(script, *arguments):
    return subprocess.run(
        [sys.executable, "-B", "-c", PREAMBLE + script, *map(str, arguments)],
        cwd=os.path.dirname(stbridge.__path__[0]),
        capture_output=True,
        text=True,
    )


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_clean_failure(size_limit, command, output_directory):
    expected_tree = read_tree(output_directory.parent)
    process = run_script(RUN_COMMAND, size_limit, *command, "-o", output_directory)
    message = f"stbridge: Cannot write the output in {str(output_directory)!r}: {REASON}.\n"
    assert (process.returncode, process.stderr, process.stdout) == (1, message, "")
    assert read_tree(output_directory.parent) == expected_tree


@pytest.fixture(scope="module")
def input_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "tissue.h5ad"
    stbridge.simulate(300, 40, n_domains=3).write_h5ad(path)
    return path


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.slow
def test_write_h5ad_raises_wherever_the_write_fails(input_path, tmp_path, backed):
    process = run_script(WRITE_AT_EACH_LIMIT, input_path, backed, tmp_path / "out.h5ad")
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.split() == [str(errno.EFBIG)] * 41


def test_write_h5ad_has_the_layout_that_anndata_writes(input_path, tmp_path):
    def read_layout(path):
        with h5py.File(path) as file:
            names = ["/"]
            file.visit(names.append)
            return {name: repr(sorted(file[name].attrs.items())) for name in names}

    adata = anndata.read_h5ad(input_path)
    adata.layers["counts"], adata.raw = adata.X, adata
    with anndata.settings.override(allow_write_nullable_strings=False):
        adata.write_h5ad(tmp_path / "expected.h5ad")
    write_h5ad(adata, tmp_path / "actual.h5ad")
    assert read_layout(tmp_path / "actual.h5ad") == read_layout(tmp_path / "expected.h5ad")


@pytest.mark.slow
def test_run_keeps_the_previous_output(input_path, tmp_path):
    command, output_directory = ["run", str(input_path), "--domains", "3"], tmp_path / "out"
    assert main([*command, "-o", str(output_directory)]) == 0
    h5ad_size = (output_directory / "result.h5ad").stat().st_size
    report_size = (output_directory / "report.html").stat().st_size
    assert h5ad_size < report_size * 0.9
    for size_limit in (h5ad_size // 2, int(report_size * 0.9)):
        assert_clean_failure(size_limit, command, output_directory)


@pytest.mark.slow
def test_demo_leaves_no_directory(tmp_path):
    assert_clean_failure(100_000, ["demo"], tmp_path / "out")


@pytest.mark.slow
def test_sweep_keeps_the_previous_output(input_path, tmp_path):
    command = ["sweep", str(input_path), "--method", "prior", "--domains", "3", "--seeds", "2"]
    output_directory = tmp_path / "out"
    assert_clean_failure(10, command, output_directory)  # fails at sweep.json
    assert main([*command, "-o", str(output_directory)]) == 0
    assert_clean_failure(10, [*command, "--seeds", "3"], output_directory)  # at a run's file
    assert_clean_failure(10, command, output_directory)  # at runs.csv
    assert_clean_failure(5000, command, output_directory)  # at sweep.png
