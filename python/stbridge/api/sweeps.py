"""Seed sweeps over AnnData objects and files."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from ..analyses.domains.parameters import DomainMethod
from ..analyses.sweeps.analysis import Sweep, run_sweep
from ..core.selection import GeneMask
from ..core.validation import InputError
from ..io.anndata_adapter import to_dataset
from ..io.reader import infer_sample_names, read

type SweepInput = AnnData | str | os.PathLike[str]
type MethodInput = DomainMethod | Mapping[str, object] | Callable[[AnnData, int], ArrayLike]


def seed_sweep(
    data: SweepInput | Sequence[SweepInput] | Mapping[str, SweepInput],
    methods: MethodInput | Sequence[MethodInput] | Mapping[str, MethodInput],
    seeds: int | Iterable[int] = 10,
    *,
    truth: str | None = None,
    n_domains: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    scheduler: Any = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str = "spatial",
    allow_fractional: bool = False,
    mask_var: GeneMask = None,
) -> Sweep:
    """Run domain methods on each section with each seed, and summarize their scores.

    Parameters
    ----------
    data
        An AnnData or a path, a list of them, or a dict of them by name. Nothing is written to it.
    methods
        One method, a list of them, or a dict of them by name. A method is a name that
        `find_domains` accepts, a dict of its options such as ``{"method": "prior", "alpha": 2}``,
        or a function that takes a copy of one section and a seed, and returns a label per spot.
    seeds
        The number of seeds, which are then 0, 1 and so on, or a list of seeds.
    truth
        The column of ``obs`` with the annotation. Without it, seeds are compared with each other.
    n_domains
        The number of domains for the built-in methods. The default is each section's number of
        labels in `truth`; without `truth`, it is selected from the data.
    folder
        The directory in which each run is stored as it finishes. Repeating the call resumes the
        sweep, and may add seeds.
    executor
        A `concurrent.futures` executor to run on. It is not shut down.
    scheduler
        Instead of `executor`, a Dask ``Client`` or the address of its scheduler.
    sample_key, layer, spatial_key, allow_fractional
        As for `find_domains`, but each section is analyzed separately.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.

    Returns
    -------
    An object with three tables, which `stbridge.pl.sweep` draws:

    ``runs``
        One row per run, with ``ARI``, ``NMI`` and ``spARI`` (if R is available) or, without
        `truth`, its ``agreement`` with other seeds. A failed run has no scores, and its error
        message in ``error``.
    ``summary``
        For each method, section and score: ``n_runs``, ``n_failed``, ``mean``, ``median``, ``p5``,
        ``p95`` and ``cv``. With several sections, also for the sample ``"pooled"``.
    ``tests``
        One-sided Wilcoxon signed-rank tests of ``method`` over ``baseline``, on section means.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(300, 50, n_domains=3)
    >>> sweep = stbridge.seed_sweep(adata, ["consensus", "prior"], seeds=2, n_domains=3)
    >>> sweep.summary[["method", "score", "mean"]]
          method      score  mean
    0  consensus  agreement   1.0
    1      prior  agreement   1.0
    """
    adatas = {
        name: read(item) if isinstance(item, str | os.PathLike) else item
        for name, item in _assign_input_names(data).items()
    }
    datasets = {
        name: to_dataset(
            adata,
            layer=layer,
            spatial_key=spatial_key,
            sample_key=sample_key,
            allow_fractional=allow_fractional,
            mask_var=mask_var,
        )
        for name, adata in adatas.items()
    }

    def subset_input(name: str, spots: np.ndarray) -> AnnData:
        return adatas[name][spots].to_memory(copy=True)

    return run_sweep(
        datasets,
        _assign_method_names(methods),
        subset_input,
        seeds=seeds,
        truth=truth,
        n_domains=n_domains,
        folder=folder,
        executor=executor,
        scheduler=scheduler,
    )


def _assign_input_names(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping):
        inputs = {str(name): item for name, item in data.items()}
        if len(inputs) < len(data):
            raise InputError("The names of the inputs must differ when converted to strings.")
        return inputs
    items = list(data) if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        paths = [Path(item).expanduser() for item in items]
        if missing_paths := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing_paths[0]} does not exist.")
        return dict(zip(infer_sample_names(paths), paths, strict=True)) if paths else {}
    return {str(number) if len(items) > 1 else "": item for number, item in enumerate(items, 1)}


def _assign_method_names(methods: Any) -> list[tuple[str | None, Any]]:
    if isinstance(methods, Mapping) and "method" not in methods:
        return [(str(name), spec) for name, spec in methods.items()]
    return [(None, spec) for spec in (methods if isinstance(methods, list | tuple) else [methods])]
