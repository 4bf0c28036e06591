"""Run times compared with peer packages, scaling with the number of cells, and start-up time."""

import compileall
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import stbridge

from .sections import get_section_path, load_section, print_table
from .timing import measure_peak_megabytes, measure_seconds, time_command, time_peer

JOBS = {
    "find_domains": partial(stbridge.find_domains, n_domains=7),
    "find_svgs": stbridge.find_svgs,
}
COMPARISONS = [
    ("find_domains", "dlpfc_151673", "banksy", "BANKSY and mclust"),
    ("find_domains", "dlpfc_151673", "stagate", "STAGATE, training alone"),
    ("find_svgs", "dlpfc_151673_allgenes", "flashs", "FlashS"),
    ("find_svgs", "dlpfc_151673_allgenes", "scbsp", "scBSP"),
]
RUN_DOMAIN_COUNTS = {"dlpfc_151673": 7, "dlpfc_151673_allgenes": 7, "xenium_breast_crop": 10}


def _compare_speed() -> Iterator[list[object]]:
    for job, section, peer, name in COMPARISONS:
        seconds, peer_seconds = (
            measure_seconds(partial(JOBS[job], load_section(section))),
            time_peer(peer, section),
        )
        yield [
            f"`{job}`",
            f"`{section}`",
            seconds,
            name,
            peer_seconds,
            f"{peer_seconds / seconds:.1f}",
        ]


def _measure_scaling() -> Iterator[list[object]]:
    adatas = [stbridge.simulate(n, 300, 7, kind="cells", density=0.25) for n in (20_000, 200_000)]
    for name, job in JOBS.items():
        row: list[object] = [f"`{name}`"]
        for measure in (partial(measure_seconds, repeats=3), measure_peak_megabytes):
            small, large = (measure(partial(job, adata)) for adata in adatas)
            row += [small, large, large / small]
        yield row


def _time_commands() -> Iterator[list[object]]:
    for code in ("import anndata", "import stbridge"):
        yield [f"`{code}`", time_command(sys.executable, "-c", code)]
    yield ["`stbridge --help`", time_command(sys.executable, "-m", "stbridge", "--help")]


def _time_run(section: str, n_domains: int) -> list[object]:
    """Alternate the two commands, so that a change in the machine's load affects both."""
    import_seconds, run_seconds = [], []
    for _ in range(3):
        import_seconds.append(time_command(sys.executable, "-c", "import anndata", repeats=1))
        with tempfile.TemporaryDirectory() as output_directory:
            arguments = (
                get_section_path(section),
                "-o",
                output_directory,
                f"--domains={n_domains}",
            )
            run_seconds.append(
                time_command(sys.executable, "-m", "stbridge", "run", *arguments, repeats=1)
            )
    seconds, reference_seconds = median(run_seconds), median(import_seconds)
    return [f"`{section}`", seconds, reference_seconds, seconds / reference_seconds]


def report_run_speed() -> None:
    compileall.compile_dir(Path(stbridge.__file__).parent, quiet=1)  # as pip does when it installs
    print_table(
        ["`stbridge run` on", "Seconds", "`import anndata`", "Ratio"],
        (_time_run(*job) for job in RUN_DOMAIN_COUNTS.items()),
    )


def main() -> None:
    print_table(["Job", "Data", "Seconds", "Peer", "Its seconds", "Times faster"], _compare_speed())
    sizes = ["20,000 cells", "200,000", "Ratio"]
    print_table(
        ["Growth", *(f"{u}, {size}" for u in ("s", "MB") for size in sizes)], _measure_scaling(), 1
    )
    print_table(["Command", "Seconds"], _time_commands())
    report_run_speed()
