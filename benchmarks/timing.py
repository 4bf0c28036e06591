"""Time and memory measurements of functions, commands and peer packages."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter


def measure_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """Return the median wall time of `repeats` calls of `function`."""
    durations = []
    for _ in range(repeats):
        start = perf_counter()
        function()
        durations.append(perf_counter() - start)
    return median(durations)


def measure_added_seconds(
    train: Callable[[int], object], min_epochs: int, max_epochs: int
) -> float:
    """Return the seconds of `train(max_epochs)` minus `train(min_epochs)`, after a warm-up call."""
    _, short_seconds, long_seconds = (
        measure_seconds(partial(train, n), 1) for n in (min_epochs, min_epochs, max_epochs)
    )
    return long_seconds - short_seconds


def measure_process(code: str) -> tuple[float, float]:
    """Return the wall seconds and peak resident gigabytes of a Python process that runs `code`."""
    # A child process inherits its parent's `ru_maxrss`, so a small intermediate process starts it.
    launcher_code = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = perf_counter()
    kilobytes = run_timed_command(sys.executable, "-c", launcher_code, sys.executable, "-c", code)
    return perf_counter() - start, kilobytes * 1024 / 1e9


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Return the peak memory that `function` allocates, which excludes its input."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def time_command(*command: str | Path, repeats: int = 5) -> float:
    return measure_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True), repeats
    )


def run_timed_command(*command: str | Path) -> float:
    """Run `command`, and return the number that it prints last."""
    return float(subprocess.check_output(command, text=True).split()[-1])


def time_r_script(script: str, *arguments: str) -> dict[str, float]:
    """Run an R script of this directory, and parse each output line as a name and its seconds."""
    with tempfile.TemporaryDirectory() as library:
        subprocess.run(["R", "CMD", "INSTALL", "-l", library, "."], check=True, capture_output=True)
        environment = os.environ | {"R_LIBS": library, "RETICULATE_PYTHON": sys.executable}
        command = ["Rscript", f"benchmarks/{script}", *arguments]
        lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    return {name: float(value) for name, value in (line.rsplit(maxsplit=1) for line in lines)}


def get_peer_command() -> list[str | Path]:
    """The command that runs a module in the peers' environment."""
    return [Path(os.environ["STBRIDGE_PEERS"]) / "bin" / "python", "-W", "ignore", "-m"]


def time_peer(job: str, section: str) -> float:
    return run_timed_command(*get_peer_command(), "benchmarks.peers", job, section)
