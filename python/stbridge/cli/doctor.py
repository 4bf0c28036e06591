"""List the installed dependencies, the features they enable, and how to fix missing ones."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .._version import __version__
from ..core.validation import InputError, format_install_hint

_TIMEOUT_SECONDS = 120  # a first import from a network drive is slow
BASE_MODULES = [
    "anndata",
    "bokeh",
    "h5py",
    "igraph",
    "jinja2",
    "matplotlib",
    "numpy",
    "pandas",
    "PIL",
    "pyarrow",
    "scipy",
    "sklearn",
    "threadpoolctl",
    "tqdm",
    "webencodings",
    "zarr",
]


@dataclass(frozen=True)
class Dependency:
    name: str
    features: str
    check_command: list[str]
    """Prints a version on its last line, or fails. It runs in a subprocess, so it may crash."""
    install_hint: str
    prerequisite: str | None = None


def list_dependencies() -> list[Dependency]:
    """List the dependencies, each after its prerequisite. Only the first is required."""
    start_r = "from stbridge.r_runtime.session import load_r_sources; load_r_sources()"
    return [
        Dependency(
            "Python",
            "domains, variable genes, markers, plots and the report",
            _build_python_command(
                f"import sys, {', '.join(BASE_MODULES)}; print(sys.version.split()[0])"
            ),
            "run `pip install .` in the stbridge source directory.",
        ),
        Dependency(
            "torch",
            "the trained models",
            _build_version_command("torch", "import gpytorch, torch_geometric, safetensors"),
            format_install_hint("models"),
        ),
        Dependency(
            "Dask",
            "scheduler, --scheduler",
            _build_version_command("distributed", "import distributed"),
            format_install_hint("dask"),
        ),
        Dependency(
            "PyDESeq2",
            "expression in compare_conditions, --compare",
            _build_version_command("pydeseq2", "import pydeseq2.dds"),
            format_install_hint("conditions"),
        ),
        Dependency(
            "umap-learn",
            "UMAP in pl.embedding",
            # The first import would otherwise compile, which can exceed the timeout.
            _build_version_command(
                "umap-learn", "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'; import umap"
            ),
            format_install_hint("umap"),
        ),
        Dependency(
            "R",
            "calls to R, with the packages below",
            _build_r_command("cat(format(getRversion()))"),
            "install R (`conda install -c conda-forge r-base`); put it on the PATH, or set R_HOME.",
        ),
        Dependency(
            "rpy2",
            "spari, perm_test, spARI in scores",
            _build_version_command("rpy2", start_r),
            format_install_hint("r"),
            "R",
        ),
        Dependency(
            "mclust",
            'mclust, cluster="mclust"',
            _build_r_package_command("mclust"),
            'run `install.packages("mclust")` in R.',
            "R",
        ),
        Dependency(
            "anndata2ri",
            "to_spe, from_spe, .rds input",
            _build_version_command("anndata2ri", "import anndata2ri"),
            format_install_hint("r"),
            "rpy2",
        ),
        Dependency(
            "SpatialExperiment",
            "to_spe, from_spe, .rds input",
            _build_r_package_command("SpatialExperiment"),
            'run `install.packages("BiocManager"); '
            'BiocManager::install("SpatialExperiment")` in R.',
            "R",
        ),
    ]


def configure_parser(parser: ArgumentParser) -> None:
    """There are no options."""


def execute_command(options: Namespace) -> None:
    print(f"stbridge {__version__}, in {sys.executable}\n", flush=True)
    dependencies = list_dependencies()
    missing_names: set[str] = set()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for dependency, (is_available, detail) in zip(
            dependencies, pool.map(check_dependency, dependencies), strict=True
        ):
            status = (
                f"ok       {dependency.name} {detail}"
                if is_available
                else f"MISSING  {dependency.name}"
            )
            print(f"{status:<36} {dependency.features}", flush=True)
            if not is_available:
                missing_names.add(dependency.name)
                hint_prefix = (
                    f"once {dependency.prerequisite} works, "
                    if dependency.prerequisite in missing_names
                    else ""
                )
                if not hint_prefix:
                    print(f"         Why: {detail}")
                print(f"         To fix: {hint_prefix}{dependency.install_hint}", flush=True)
    if dependencies[0].name in missing_names:
        raise InputError("A base dependency is missing or broken.")


def check_dependency(dependency: Dependency) -> tuple[bool, str]:
    """Return whether `dependency` is available, and its version or the error message."""
    try:
        process = subprocess.run(
            dependency.check_command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
    except OSError as error:
        return False, f"{dependency.check_command[0]} cannot be run: {error.strerror}."
    except subprocess.TimeoutExpired:
        return False, f"The check timed out after {_TIMEOUT_SECONDS} seconds."
    if process.returncode == 0:
        return True, _get_last_line(process.stdout)
    return False, _get_last_line(
        process.stderr
    ) or f"The check exited with status {process.returncode}."


def _get_last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _build_python_command(code: str) -> list[str]:
    return [sys.executable, "-P", "-c", code]


def _build_version_command(distribution: str, code: str) -> list[str]:
    return _build_python_command(
        f"{code}; from importlib.metadata import version; print(version({distribution!r}))"
    )


def _build_r_command(code: str) -> list[str]:
    """Build a command that evaluates `code` in the R installation that rpy2 would use."""
    r_home = os.environ.get("R_HOME")
    guarded_code = (
        f"tryCatch({code}, error = function(e) {{ message(conditionMessage(e)); q('no', 1) }})"
    )
    return [
        os.path.join(r_home, "bin", "R") if r_home else "R",
        "--no-echo",
        "--no-restore",
        "-e",
        guarded_code,
    ]


def _build_r_package_command(name: str) -> list[str]:
    return _build_r_command(f"cat(getNamespaceVersion('{name}'))")
