"""Executes the pending runs in this process, on an executor or on a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ...core.dask_executor import map_on_cluster
from ...core.dataset import SpatialDataset
from ...core.progress import Progress
from ...core.thread_pool import limit_blas
from ...core.validation import InputError, collapse_whitespace, format_names
from ..domains import analysis
from .methods import SweepMethod
from .samples import SweepSample
from .store import RunKey, RunOutcome, SweepStore

_MAX_PENDING_RUNS = 128  # an executor may copy a run's sample as soon as it is submitted

type Task = Callable[[int], RunOutcome]


def execute_runs(
    runs: Sequence[RunKey],
    methods: Sequence[SweepMethod],
    samples: Sequence[SweepSample],
    subset_input: Callable[[str, np.ndarray], Any],
    store: SweepStore | None,
    executor: Executor | None,
    client: Any,
) -> dict[RunKey, RunOutcome]:
    is_parallel = executor is not None or client is not None

    @lru_cache(maxsize=1)
    def create_task(method_index: int, sample_index: int) -> Task:
        method, sample = methods[method_index], samples[sample_index]
        if method.function is not None:
            predict_labels = partial(
                _run_user_function,
                method.function,
                subset_input(
                    sample.input_name, sample.dataset.spot_selection.indices[sample.spots]
                ),
            )
        else:
            options = {"n_domains": sample.n_domains} | method.options
            predict_labels = partial(_run_builtin_method, options, sample.extract_dataset(method))
        return partial(_try_run, predict_labels, len(sample.spots))

    def iter_outcomes(pending_runs: Sequence[RunKey]) -> Generator[tuple[RunKey, RunOutcome]]:
        local_runs = {
            run for run in pending_runs if not is_parallel or methods[run.method_index].needs_r
        }
        for run in filter(local_runs.__contains__, pending_runs):
            yield run, create_task(run.method_index, run.sample_index)(run.seed)
        parallel_runs = [run for run in pending_runs if run not in local_runs]
        if executor is not None:
            yield from _map_on_executor(executor, create_task, parallel_runs)
        elif parallel_runs:
            yield from map_on_cluster(
                client,
                _execute_task,
                parallel_runs,
                lambda run: (run, create_task(run.method_index, run.sample_index)),
                ordered=False,
            )

    if is_parallel and (r_method_names := [method.name for method in methods if method.needs_r]):
        logging.getLogger("stbridge").warning(
            "The runs of %s call R, so they are made one at a time.", format_names(r_method_names)
        )
    outcomes = {} if store is None else store.read_outcomes(runs)
    pending_runs = [run for run in runs if run not in outcomes]
    with (
        Progress(
            desc="Sweep", total=len(runs), initial=len(outcomes), disable=None, leave=False
        ) as progress_bar,
        closing(iter_outcomes(pending_runs)) as results,
    ):
        for run, outcome in results:
            if store is not None:
                store.write_outcome(run, outcome)
            outcomes[run] = outcome
            progress_bar.update()
    return outcomes


def _map_on_executor(
    executor: Executor, create_task: Callable[[int, int], Task], runs: Sequence[RunKey]
) -> Iterator[tuple[RunKey, RunOutcome]]:
    unsubmitted = iter(runs)
    pending: dict[Future[RunOutcome], RunKey] = {}
    try:
        # Where the BLAS thread limit is process-wide, threads would restore it out of order.
        with limit_blas():
            while True:
                for run in islice(unsubmitted, _MAX_PENDING_RUNS - len(pending)):
                    task = create_task(run.method_index, run.sample_index)
                    pending[executor.submit(task, run.seed)] = run
                if not pending:
                    return
                done = wait(pending, return_when=FIRST_COMPLETED).done
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    # A dead worker is not a failure of the method, so the run stays pending.
                    if isinstance(error := future.exception(), Exception):
                        raise InputError(f"The executor failed. {_format_error(error)}") from error
                    yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()


def _execute_task(item: tuple[RunKey, Task]) -> tuple[RunKey, RunOutcome]:
    run, task = item
    return run, task(run.seed)


def _run_builtin_method(options: Mapping[str, Any], dataset: SpatialDataset, seed: int) -> Any:
    # Copy `dataset`, because threads share it and it caches what is read from it.
    return analysis.find_domains(
        replace(dataset), random_state=seed, check_support=False, **options
    ).obs["domain"]


def _run_user_function(function: Callable[[Any, int], Any], data: Any, seed: int) -> Any:
    """Call `function` on a copy of `data`, so that one run's writes cannot affect the next."""
    labels = function(data.copy(), seed)
    spot_names: Any = getattr(data, "obs_names", None)
    is_indexed = isinstance(labels, pd.Series) and spot_names is not None and spot_names.is_unique
    if is_indexed and len(labels) == len(spot_names) and spot_names.isin(labels.index).all():
        return labels.loc[spot_names]
    return labels


def _try_run(predict_labels: Callable[[int], Any], n_spots: int, seed: int) -> RunOutcome:
    """Return the label codes from `predict_labels(seed)`, or the error message if it fails."""
    try:
        labels = predict_labels(seed)
        if (shape := getattr(labels, "shape", None) or np.shape(labels)) != (n_spots,):
            actual = f"shape {shape}" if shape else type(labels).__name__
            raise InputError(f"Expected a label for each of {n_spots:,} spots, not {actual}.")
        codes, categories = pd.factorize(pd.Series(labels))
        if (codes < 0).any():
            raise InputError(f"{(codes < 0).sum():,} of {n_spots:,} spots got no label.")
        return RunOutcome(codes.astype(np.min_scalar_type(len(categories))), "")
    except Exception as error:
        return RunOutcome(np.zeros(0, np.uint8), _format_error(error))


def _format_error(error: Exception) -> str:
    text = collapse_whitespace(error)
    if isinstance(error, InputError) and text:
        return text
    return f"{type(error).__name__}: {text}".removesuffix(": ")
