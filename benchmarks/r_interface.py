"""Run times of spARI against the all-pairs formula, and of R's wrappers against Python."""

from functools import partial

import stbridge

from .sections import print_table
from .speed import JOBS
from .timing import measure_seconds, time_r_script

SPARI_LABELS = {
    "pairs": "The all-pairs formula, 10,000 points",
    "blocks": "`spARI` with a custom f (all pairs, in blocks), 10,000 points",
    "linear": "`spARI`, 10,000 points",
    "huge": "`spARI`, 10 million points",
    "permutations": "`perm_test`, 1,000 replicates at 4,000 points, serially",
}


def main() -> None:
    r_seconds = time_r_script("r_interface.R")
    print_table(
        ["Job", "Seconds"],
        ([SPARI_LABELS[name], f"{r_seconds[name]:.3g}"] for name in SPARI_LABELS),
    )
    adata = stbridge.simulate(200_000, 300, 7, kind="cells", density=0.25)
    python_seconds = {name: measure_seconds(partial(job, adata)) for name, job in JOBS.items()}
    print_table(
        ["200,000 cells", "Python, s", "R, s", "Ratio"],
        (
            [f"`{name}`", seconds, r_seconds[name], r_seconds[name] / seconds]
            for name, seconds in python_seconds.items()
        ),
    )
