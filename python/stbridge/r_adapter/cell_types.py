"""R's entry point to the analyses that take a single-cell reference."""

from collections.abc import Callable, Mapping
from typing import Any

from ..analyses.cell_types import annotation, deconvolution
from ..core.dask_executor import use_scheduler
from ..core.dataset import SpatialDataset
from ..core.result import Result
from ..core.validation import check_unused_options
from ..io.reference_input import create_reference_dataset, load_reference
from . import serialization


def annotate_cells_for_r(
    dataset: SpatialDataset, marker_table: Mapping[str, Any] | None = None, **options: Any
) -> Result:
    """`marker_table` is the option `markers`, if it is a data frame."""
    if marker_table is not None:
        options["markers"] = serialization.decode_table(marker_table)
    return _run_with_reference(annotation.annotate_cells, dataset, **options)


def deconvolve_spots_for_r(dataset: SpatialDataset, **options: Any) -> Result:
    return _run_with_reference(deconvolution.deconvolve_spots, dataset, **options)


def _run_with_reference(
    analysis: Callable[..., Result],
    dataset: SpatialDataset,
    reference: str | Mapping[str, Any] | None = None,
    label_key: str = "cell_type",
    reference_layer: str | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Result:
    """`reference` is a path, or the components from R's `.encodeReferenceOptions`."""
    reference_dataset = None
    if reference is None:
        check_unused_options("markers", reference_layer=reference_layer)
    elif isinstance(reference, str):
        reference_dataset = load_reference(
            reference, label_key, layer=reference_layer, allow_fractional=dataset.allow_fractional
        )
    else:
        var = serialization.decode_table(reference["var"])
        reference_dataset = create_reference_dataset(
            serialization.decode_matrix(reference["matrix"]),
            serialization.decode_table(reference["obs"]),
            var.set_axis(var.index.astype(str)),
            dataset.allow_fractional,
        )
    with use_scheduler(scheduler):
        result = analysis(dataset, reference_dataset, label_key, **options)
    result.options["assay.type.ref"] = reference_layer
    return result
