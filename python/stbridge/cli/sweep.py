"""Run domain methods over seeds and sections, and write their scores and a plot."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.validation import InputError, check_integer
from .output_directory import OutputDirectory

OUTPUT_FILES = ("runs.csv", "summary.csv", "tests.csv", "sweep.png")


def configure_parser(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="an .h5ad or .rds file, or a Space Ranger directory; each section is analysed alone",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory; an earlier sweep in it is resumed",
    )
    add(
        "--method",
        action="append",
        type=_parse_method,
        required=True,
        metavar="NAME[:OPTION=VALUE,...]",
        help="such as star or prior:alpha=2,n_genes=500; repeat it to compare methods",
    )
    add(
        "--seeds",
        type=int,
        default=10,
        metavar="N",
        help="the number of seeds, from 0 (default: 10)",
    )
    add("--truth", metavar="COLUMN", help="an annotation (default: compare the seeds)")
    add("--domains", type=int, metavar="N", help="the number of domains (default: from --truth)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="the number of parallel runs (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    add = parser.add_argument_group("input").add_argument
    add("--sample-key", metavar="COLUMN", help="the column that names each spot's section")
    add("--layer", metavar="NAME", help="the layer with raw counts (default: X)")
    add("--spatial-key", default="spatial", metavar="NAME", help="the coordinates in obsm")
    add("--allow-fractional", action="store_true", help="accept counts that are not integers")


def execute_command(options: Namespace) -> None:
    output_directory = OutputDirectory(options.output, OUTPUT_FILES, options.inputs)
    methods = dict(options.method)
    if len(methods) < len(options.method):
        raise InputError("The same --method was given twice.")
    from .. import pl
    from ..api.sweeps import seed_sweep
    from .csv_writer import write_csv

    worker_count = 1 if options.workers is None else check_integer("--workers", options.workers, 1)
    with output_directory.handle_failure(), _create_executor(worker_count) as executor:
        result = seed_sweep(
            options.inputs,
            methods,
            options.seeds,
            truth=options.truth,
            n_domains=options.domains,
            folder=options.output,
            executor=executor,
            scheduler=options.scheduler,
            sample_key=options.sample_key,
            layer=options.layer,
            spatial_key=options.spatial_key,
            allow_fractional=options.allow_fractional,
        )
    with output_directory.write_files() as paths:
        for name, table in vars(result).items():
            write_csv(table, paths[f"{name}.csv"])
        pl.sweep(result).savefig(paths["sweep.png"])
    if (errors := result.runs["error"]).ne("").all():
        raise InputError(f"Every run failed. The first reason: {errors.iloc[0]}")
    overall_key = result.summary.iloc[-1]["sample"], result.summary.iloc[0]["score"]
    overall = (
        result.summary.groupby(["sample", "score"]).get_group(overall_key).drop(columns="sample")
    )
    print(overall.to_string(index=False, float_format="{:.3f}".format))
    print(f"See {output_directory.path / 'summary.csv'} and {output_directory.path / 'sweep.png'}")


def _parse_method(text: str) -> tuple[str, dict[str, Any]]:
    name, _, option_text = text.partition(":")
    options: dict[str, Any] = {"method": name}
    for pair in filter(None, option_text.split(",")):
        option, equals, value = pair.partition("=")
        if not equals or option in options:
            raise ArgumentTypeError(f"{pair!r} is not OPTION=VALUE, or repeats an option")
        try:
            options[option] = json.loads(value.lower())  # Python's False and R's FALSE too
        except ValueError:
            options[option] = value
    return text, options


@contextmanager
def _create_executor(worker_count: int) -> Iterator[Executor | None]:
    if worker_count == 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    from ..core.thread_pool import get_thread_count

    # Neither R nor torch is fork-safe.
    context, thread_count = (
        multiprocessing.get_context("spawn"),
        max(get_thread_count() // worker_count, 1),
    )
    existing_children = set(multiprocessing.active_children())
    with ProcessPoolExecutor(worker_count, context, _initialize_worker, (thread_count,)) as pool:
        try:
            yield pool
        except BaseException:  # closing the pool would wait for runs whose results are discarded
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.terminate()
            raise


def _initialize_worker(thread_count: int) -> None:
    """Limit the worker to `thread_count` threads, ignore SIGINT, and exit when the parent does."""
    import multiprocessing
    import os
    import signal
    import threading

    def wait_for_parent_and_exit() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(thread_count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent_and_exit, daemon=True).start()
