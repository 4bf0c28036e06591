"""The pipeline steps for colocalization, pairs between cell types, and gradients."""

from collections.abc import Container, Sequence
from pathlib import Path

from anndata import AnnData

from ..analyses.interactions.analysis import find_interactions
from ..analyses.neighborhoods.colocalization import find_colocalization
from ..analyses.neighborhoods.gradient_parameters import GradientParameters
from ..analyses.neighborhoods.gradients import find_gradients
from ..core.dataset import SpatialDataset
from ..core.groups import find_group
from ..core.validation import InputError
from ..io.anndata_adapter import write_result
from ..report.notes import skip_on_input_error
from ..report.stored_tables import TableStore
from .console import show_progress
from .neighborhood_options import GradientOptions


def add_colocalization(store: TableStore, type_key: str) -> None:
    with (
        show_progress("Testing colocalization"),
        skip_on_input_error("Colocalization was not tested.", store.notes),
    ):
        store.save_table("colocalization", find_colocalization(store.dataset, type_key), [type_key])


def add_typed_interactions(
    store: TableStore, pairs: Path, type_key: str, covariates: Sequence[str]
) -> None:
    other_covariates = [name for name in covariates if name != type_key]
    with (
        show_progress("Testing pairs by cell type"),
        skip_on_input_error("The pairs were not tested by cell type.", store.notes),
    ):
        table = find_interactions(store.dataset, pairs, other_covariates, cell_type_key=type_key)
        store.save_table("typed_interactions", table, [type_key, *other_covariates])


def check_gradient_options(
    dataset: SpatialDataset,
    options: GradientOptions,
    key: str,
    type_key: str | None,
    has_type_labels: bool,
    pending_keys: Container[str],
) -> None:
    """Validate `options`, except for labels of the `pending_keys`, which this run will write."""
    if key in dataset.reserved_keys["obs"] or key in dataset.reserved_keys["uns"]:
        raise InputError(
            f"--gradient would replace {key!r} in the input: set --key-added to another name."
        )
    GradientParameters(min_distance=options.min_distance, max_distance=options.max_distance)
    if options.cell_types and not has_type_labels:
        raise InputError(
            "--gradient-cell-type needs a cell type for each cell: give --cell-types, or "
            "--reference or --markers with single cells."
        )
    for flag, column, labels in (
        ("--gradient", options.groupby, options.labels),
        ("--gradient-cell-type", type_key, options.cell_types),
    ):
        if column is not None and labels and column not in pending_keys:
            _check_labels(dataset, flag, column, labels)


def add_gradients(
    adata: AnnData,
    dataset: SpatialDataset,
    options: GradientOptions,
    key: str,
    type_key: str | None,
    covariates: Sequence[str],
) -> None:
    _check_labels(dataset, "--gradient", options.groupby, options.labels)
    with show_progress("Finding gradients"):
        result = find_gradients(
            dataset,
            options.groupby,
            options.labels,
            cell_type_key=type_key,
            cell_type=options.cell_types,
            min_distance=options.min_distance,
            max_distance=options.max_distance,
            covariates=covariates,
            key_added=key,
        )
    write_result(adata, dataset, result, copy=False)


def _check_labels(dataset: SpatialDataset, flag: str, column: str, labels: Sequence[str]) -> None:
    categories = dataset.get_groups(flag, column, allow_missing=True).categories
    for label in labels:
        find_group(flag, label, categories)
