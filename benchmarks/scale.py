"""The main job on millions of cells: time, memory, accuracy and the report's size."""

import compileall
import io
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import stbridge

from .sections import print_table, tile_section
from .timing import measure_process, measure_seconds, time_peer

BASELINE_N_SPOTS = 50_000
REFERENCE_COMMIT = "34c231b"


def _make_simulator(n_domains: int, **count_options: float) -> Callable[[int], AnnData]:
    return partial(
        stbridge.simulate, n_genes=300, n_domains=n_domains, kind="cells", **count_options
    )


DESIGNS = [
    ("300 genes, 25% non-zero, 7 domains", _make_simulator(7, density=0.25), (100_000, 1_000_000)),
    ("300 genes, 30 counts a cell, 7 domains", _make_simulator(7, depth=30), (1_000_000,)),
    ("`merfish_hypothalamus`, tiled", partial(tile_section, "merfish_hypothalamus"), (1_000_000,)),
    (
        "18,000 genes, 1% non-zero, 7 domains",
        partial(stbridge.simulate, n_genes=18_000, n_domains=7, density=0.01),
        (500_000,),
    ),
    (
        "300 genes, 25% non-zero, 20 domains",
        _make_simulator(20, density=0.25),
        (1_000_000, 5_000_000),
    ),
]


def _run_job(make_adata: Callable[[int], AnnData], n_spots: int, *flags: str) -> list[object]:
    with tempfile.TemporaryDirectory() as directory:
        adata, file, output_directory = (
            make_adata(n_spots),
            Path(directory, "in.h5ad"),
            Path(directory, "out"),
        )
        adata.write_h5ad(file)
        truth = adata.obs["annotation"].cat.codes.to_numpy()
        del adata
        command = [
            "run",
            str(file),
            "-o",
            str(output_directory),
            "--domains",
            str(truth.max() + 1),
            *flags,
        ]
        seconds, peak_gigabytes = measure_process(
            f"from stbridge.cli import main; exit(main({command}))"
        )
        labels = pd.read_csv(output_directory / "domains.csv", usecols=["domain"])["domain"]
        ari = adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])
        report_megabytes = (output_directory / "report.html").stat().st_size / 1e6
    return [
        f"{len(truth):,}",
        f"{seconds:.0f}",
        f"{peak_gigabytes:.1f}",
        f"{report_megabytes:.1f}",
        ari,
    ]


def _run_jobs() -> Iterator[list[object]]:
    for name, make_adata, sizes in DESIGNS:
        for n_spots in (BASELINE_N_SPOTS, *sizes):
            yield [name if n_spots == BASELINE_N_SPOTS else "", *_run_job(make_adata, n_spots)]
    yield ["The same, `--backed`", *_run_job(make_adata, n_spots, "--backed")]


def main() -> None:
    print_table(["Design", "Cells", "Seconds", "Peak GB", "Report, MB", "ARI"], _run_jobs(), 3)
    compare_with_flashs()
    compare_with_reference_commit()


def compare_with_reference_commit(n_spots: int = 1_000_000) -> None:
    """Run the first design with this checkout and with `REFERENCE_COMMIT`."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "in.h5ad")
        DESIGNS[0][1](n_spots).write_h5ad(file)
        archive = subprocess.check_output(["git", "archive", REFERENCE_COMMIT, "python"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as sources:
            sources.extractall(directory)
        old = _measure_run(Path(directory, "python"), file)
        new = _measure_run(Path(stbridge.__file__).parents[1], file)
    print_table(
        [f"`stbridge run`, {n_spots:,} cells", "Now", f"At {REFERENCE_COMMIT}", "Ratio"],
        [
            [name, value, old_value, old_value / value]
            for name, value, old_value in zip(("Seconds", "Peak GB"), new, old, strict=True)
        ],
    )


def _measure_run(source_directory: Path, file: Path) -> tuple[float, float]:
    """The seconds and peak gigabytes of `stbridge run`, imported from `source_directory`."""
    compileall.compile_dir(source_directory / "stbridge", quiet=1)
    with tempfile.TemporaryDirectory() as output_directory:
        command = ["run", str(file), "-o", output_directory, "--domains", "7"]
        return measure_process(
            f"import sys; sys.path.insert(0, {str(source_directory)!r});"
            f"from stbridge.cli import main; exit(main({command}))"
        )


def compare_with_flashs() -> None:
    cells = DESIGNS[0][1](1_000_000)
    seconds = measure_seconds(partial(stbridge.find_svgs, cells), 1)
    with tempfile.TemporaryDirectory() as directory:
        cells.write_h5ad(file := Path(directory, "cells.h5ad"))
        peer_seconds = time_peer("flashs_extrapolated", str(file.with_suffix("")))
    print_table(
        ["`find_svgs`, a million cells", "FlashS", "Ratio"],
        [[seconds, peer_seconds, peer_seconds / seconds]],
    )
