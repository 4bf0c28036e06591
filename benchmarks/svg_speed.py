"""The run time of `find_svgs` beside scBSP, the fastest peer, on spots and on cells."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import anndata

import stbridge

from .sections import get_section_path, print_table
from .timing import get_peer_command, measure_seconds, run_timed_command

_SECTION = "dlpfc_151673_allgenes"
_REPEATS = 3


def _time_both(path: Path) -> tuple[float, float]:
    """The median seconds of each package. They alternate, so that both run under the same load."""
    adata, durations, peer_durations = anndata.read_h5ad(path), [], []
    stbridge.find_svgs(adata[:500].copy())  # imports are not timed
    for _ in range(_REPEATS):
        durations.append(measure_seconds(lambda: stbridge.find_svgs(adata), 1))
        peer_durations.append(run_timed_command(*get_peer_command(), "benchmarks.svg_peer", path))
    return median(durations), median(peer_durations)


def _iter_rows(directory: Path) -> Iterator[list[object]]:
    cells_path = directory / "cells.h5ad"
    anndata.io.write_h5ad(
        cells_path, stbridge.simulate(200_000, 300, 7, kind="cells", density=0.25)
    )
    paths = {f"`{_SECTION}`": get_section_path(_SECTION), "200,000 cells, 300 genes": cells_path}
    for name, path in paths.items():
        seconds, peer_seconds = _time_both(path)
        yield [name, seconds, peer_seconds, f"{peer_seconds / seconds:.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        header = ["Data", "`find_svgs` seconds", "scBSP seconds", "Times faster"]
        print_table(header, _iter_rows(Path(directory)))


if __name__ == "__main__":
    main()
