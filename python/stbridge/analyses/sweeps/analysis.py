"""Runs of domain methods over seeds and samples."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.dask_executor import connect_client
from ...core.dataset import SpatialDataset
from ...core.result import create_record
from ...core.validation import InputError, check_unused_options
from ..metrics import check_sample_names
from . import tables
from .execution import execute_runs
from .methods import RFunction, SweepMethod, parse_methods
from .parameters import SweepParameters
from .samples import SweepSample, split_samples
from .store import RunKey, SweepStore

_LABELS_VERSION = "0.99.3"  # the release in which the built-in methods' labels last changed
_FIRST_VERSION = "0.99.0"  # no release changes the labels of a user's function


@dataclass
class Sweep:
    """The tables of `seed_sweep`."""

    runs: pd.DataFrame
    summary: pd.DataFrame
    tests: pd.DataFrame


def run_sweep_for_r(
    dataset: SpatialDataset, methods: Sequence[Mapping[str, Any]], **options: Any
) -> Sweep:
    """Run a sweep for R. Each method has a `name`, and a `spec` or a `call` with its `source`."""
    named_methods = [
        (
            method["name"],
            RFunction(method["call"], method["source"]) if "call" in method else method["spec"],
        )
        for method in methods
    ]
    return run_sweep({"": dataset}, named_methods, lambda _, spots: spots, **options)


def run_sweep(
    inputs: Mapping[str, SpatialDataset],
    methods: Iterable[tuple[str | None, Any]],
    subset_input: Callable[[str, np.ndarray], Any],
    *,
    executor: Executor | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Sweep:
    """Run each of `methods` on each sample of `inputs`. `options` are `SweepParameters`.

    `subset_input(input_name, spot_indices)` returns the sample to pass to a user's function.
    """
    parsed_methods = parse_methods(methods)
    parameters = SweepParameters(**options)
    seeds, truth, n_domains = parameters.list_seeds(), parameters.truth, parameters.n_domains
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    if executor is not None:
        check_unused_options("an executor", scheduler=scheduler)
    if not any(
        method.function is None and "n_domains" not in method.options for method in parsed_methods
    ):
        check_unused_options(
            "methods that all set their own number of domains", n_domains=n_domains
        )
    for method in parsed_methods:
        method.check_runnable(is_local=executor is None and scheduler is None)
    samples = split_samples(inputs, parsed_methods, truth, n_domains)
    check_sample_names([sample.name for sample in samples])

    runs = [
        RunKey(method_index, sample_index, seed)
        for sample_index in range(len(samples))
        for method_index in range(len(parsed_methods))
        for seed in seeds
    ]
    with connect_client(scheduler) as client:
        store = None
        if parameters.folder is not None:
            store = _open_store(Path(parameters.folder).expanduser(), parsed_methods, samples)
        outcomes = execute_runs(
            runs, parsed_methods, samples, subset_input, store, executor, client
        )

    table, score_names, note = tables.build_run_table(outcomes, parsed_methods, samples, seeds)
    summary = tables.summarize_runs(table, score_names)
    result = Sweep(table, summary, tables.compute_paired_tests(summary))
    resolved_options = {
        "methods": {method.name: method.get_settings()[1] for method in parsed_methods},
        "seeds": seeds,
        "truth": truth,
        "n_domains": n_domains,
    }
    record = create_record(samples[0].dataset, resolved_options)
    table.attrs = record | ({"note": note} if note else {})
    for message in filter(None, [note, *tables.describe_failures(table)]):
        logging.getLogger("stbridge").warning("%s", message)
    return result


def _open_store(
    directory: Path, methods: Sequence[SweepMethod], samples: Sequence[SweepSample]
) -> SweepStore:
    settings = {
        "methods": [method.get_settings() for method in methods],
        "sections": [sample.name for sample in samples],
        "data": [sample.compute_checksum(methods) for sample in samples],
        "n_domains": [sample.n_domains for sample in samples],
    }
    has_builtin_method = any(method.function is None for method in methods)
    return SweepStore(
        directory, settings, _LABELS_VERSION if has_builtin_method else _FIRST_VERSION
    )
