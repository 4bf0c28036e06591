"""The pipeline step that labels cells, deconvolves spots or clusters cells."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anndata import AnnData

from ..analyses.cell_types import annotation, clustering, deconvolution
from ..core.dataset import SpatialDataset
from ..core.result import Result
from ..core.sample_overlap import PROVENANCE_SUFFIX
from ..core.validation import InputError
from ..io.anndata_adapter import write_result
from ..io.observation_unit import ObservationUnit, detect_observation_unit
from ..io.reference_input import load_reference
from ..pl.labels import store_label_colors
from ..report.cell_type_results import (
    CLUSTER_KEY,
    FRACTION_KEY,
    TYPE_KEY,
    collect_cell_type_results,
    iter_candidate_keys,
)
from ..report.notes import add_note, skip_on_input_error
from .console import show_progress


@dataclass(frozen=True)
class CellTypeOptions:
    reference: Path | None = None
    reference_key: str | None = None
    markers: Path | None = None
    user_key: str | None = None
    """The column with the user's own cell types."""


@dataclass(frozen=True)
class CellTypeStep:
    unit: ObservationUnit
    default_key: str
    key: str
    progress_name: str
    description: str
    analyze: Callable[..., Result]
    """Takes `key_added`."""
    input_path: Path | None = None
    """The reference or the marker table."""

    @property
    def file_names(self) -> list[str]:
        return {
            TYPE_KEY: ["cell_types.csv", "cell_type_composition.csv"],
            FRACTION_KEY: ["cell_fractions.csv", "cell_type_composition.csv"],
            CLUSTER_KEY: ["cell_clusters.csv", "cluster_markers.csv"],
        }[self.default_key]


def plan_cell_type_step(
    adata: AnnData,
    dataset: SpatialDataset,
    options: CellTypeOptions,
    used_keys: Collection[str | None],
    batch_key: str | None = None,
    random_state: int | None = None,
) -> CellTypeStep | None:
    """Choose the analysis, and a key that is neither the user's nor in `used_keys`."""
    input_path = options.reference or options.markers
    has_labels = options.user_key is not None or TYPE_KEY in [*dataset.obs, *used_keys]
    if input_path is None and has_labels:
        return None
    unit = detect_observation_unit(dataset, adata.uns)
    if options.reference:
        label_key = options.reference_key or TYPE_KEY
        with _translate_label_key():
            reference = load_reference(options.reference, label_key)
        if unit.is_cell:
            names = TYPE_KEY, "Labeling cells", "labeled from the reference"
            analyze = partial(annotation.annotate_cells, dataset, reference, label_key)
        else:
            names = FRACTION_KEY, "Deconvolving spots", "deconvolved with the reference"
            analyze = partial(deconvolution.deconvolve_spots, dataset, reference, label_key)
    elif options.markers:
        if not unit.is_cell:
            raise InputError(
                f"--markers labels single cells. {unit.describe()} Mixtures need --reference."
            )
        names = TYPE_KEY, "Labeling cells", "labeled from the marker genes"
        analyze = partial(annotation.annotate_cells, dataset, markers=options.markers)
    elif unit.is_cell:
        names = CLUSTER_KEY, "Clustering cells", "clustered by expression"
        analyze = partial(
            clustering.cluster_cells, dataset, batch_key=batch_key, random_state=random_state or 0
        )
    else:
        return None
    key = _choose_key(dataset, names[0], used_keys)
    return CellTypeStep(unit, names[0], key, names[1], names[2], analyze, input_path)


def select_type_key(
    adata: AnnData,
    dataset: SpatialDataset,
    options: CellTypeOptions,
    step: CellTypeStep | None,
    domain_key: str,
) -> tuple[str | None, bool]:
    """The key of the run's cell types, and whether it names labels rather than fractions."""
    if options.user_key is not None:
        key = options.user_key
    elif step and step.input_path:
        return step.key, step.default_key == TYPE_KEY
    else:
        stored = collect_cell_type_results(dataset, adata.uns, None, None, [])
        key = stored.annotation_key or stored.fraction_key or stored.user_key or domain_key
    return (None, False) if key == domain_key else (key, key in dataset.obs)


def check_cell_type_covariates(
    dataset: SpatialDataset, step: CellTypeStep | None, covariates: Sequence[str]
) -> None:
    """Explain a covariate that names a result which `step` does not write."""
    if step is None or step.key in covariates:
        return
    for name in (TYPE_KEY, FRACTION_KEY, CLUSTER_KEY):
        if name in covariates and name not in dataset.obs and name not in dataset.embeddings:
            raise InputError(
                f"--covariates has {name!r}, but this run writes {step.key!r}. "
                f"{step.unit.describe()}"
            )


def run_cell_type_step(
    adata: AnnData, dataset: SpatialDataset, step: CellTypeStep, notes: list[str]
) -> None:
    if step.input_path is None:
        with skip_on_input_error("The cells were not clustered.", notes):
            _write_step_result(adata, dataset, step, notes)
        return
    with _translate_label_key():
        _write_step_result(adata, dataset, step, notes)


@contextmanager
def _translate_label_key() -> Iterator[None]:
    """Name `--reference-key` in errors, since the flag hint for `label_key` is `--label-key`."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace("label_key", "--reference-key")) from None


def _write_step_result(
    adata: AnnData, dataset: SpatialDataset, step: CellTypeStep, notes: list[str]
) -> None:
    with show_progress(step.progress_name):
        result = step.analyze(key_added=step.key)
        if step.input_path:
            result.details["input_file"] = step.input_path.name
        write_result(adata, dataset, result, copy=False)
    if step.key in result.obs:
        store_label_colors(adata, step.key)
    message = f"{step.unit.describe()} They were {step.description}, in {step.key!r}."
    if step.key != step.default_key:
        message += f" The existing {step.default_key!r} is unchanged."
    if step.unit.is_assumed or step.key != step.default_key:
        add_note(notes, message)
    else:  # the report's section states it
        logging.getLogger("stbridge").warning("%s", message)


def _choose_key(
    dataset: SpatialDataset, default_key: str, used_keys: Collection[str | None]
) -> str:
    reserved_names = set(used_keys).union(
        *(dataset.reserved_keys[slot] for slot in ("obs", "obsm", "uns"))
    )
    return next(
        key
        for key in iter_candidate_keys(default_key)
        if reserved_names.isdisjoint([key, f"{key}_confidence", key + PROVENANCE_SUFFIX])
    )
