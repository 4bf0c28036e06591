"""The R package's entry point: decodes the dataset, runs an analysis and encodes the result."""

import gc
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any

from ..analyses import conversion, metrics, renaming
from ..analyses.aggregation import composition, pseudobulk
from ..analyses.cell_types import clustering
from ..analyses.conditions import analysis as conditions
from ..analyses.domains import analysis as domains
from ..analyses.enrichment import analysis as enrichment
from ..analyses.enrichment import scores
from ..analyses.interactions import analysis as interactions
from ..analyses.interactions import colocalization
from ..analyses.markers import analysis as markers
from ..analyses.neighborhoods import gradients
from ..analyses.neighborhoods.colocalization import find_colocalization
from ..analyses.patterns import analysis as patterns
from ..analyses.regions import analysis as regions
from ..analyses.ripley import analysis as ripley
from ..analyses.simulation import analysis as simulation
from ..analyses.svgs import analysis as svgs
from ..analyses.sweeps import analysis as sweeps
from ..core.coordinate_columns import find_spatial_key
from ..core.counts import is_count_matrix
from ..core.dask_executor import add_scheduler_option
from ..core.dataset import SpatialDataset
from ..core.ownership import find_protected_names, get_label_records
from ..core.result import (
    Result,
    are_all_spots_requested,
    get_embedding_result,
    get_recorded_covariates,
    get_recorded_options,
    resolve_source_options,
)
from ..core.thread_pool import use_thread_count
from ..core.validation import InputError
from ..r_runtime import functions
from . import cell_types, models, reading, reporting, serialization
from .messages import translate_message

_ANALYSES: dict[str, Callable[..., Any]] = {
    "cell_clusters": add_scheduler_option(clustering.cluster_cells),
    "cell_fractions": cell_types.deconvolve_spots_for_r,
    "cell_labels": cell_types.annotate_cells_for_r,
    "colocalization": find_colocalization,
    "composition": composition.compute_composition,
    "conditions": conditions.compare_conditions,
    "conversion": conversion.convert_for_r,
    "domains": domains.find_domains,
    "enrichment": enrichment.compute_enrichment,
    "gene_set_scores": add_scheduler_option(scores.score_gene_sets),
    "gradients": gradients.find_gradients,
    "interactions": add_scheduler_option(interactions.find_interactions),
    "markers": markers.find_markers,
    "meeting": colocalization.compute_colocalization_for_r,
    "patterns": patterns.find_patterns,
    "pseudobulk": pseudobulk.compute_pseudobulk,
    "read": reading.read_for_r,
    "regions": regions.annotate_domains,
    "renaming": renaming.rename_domains,
    "report": reporting.write_report_for_r,
    "ripley": ripley.compute_ripley,
    "scores": metrics.score_domains,
    "simulation": simulation.simulate_dataset,
    "svgs": svgs.find_svgs,
    "sweep": sweeps.run_sweep_for_r,
    "models": models.call_model,
}
# For an analysis that reads an earlier result: the option that names it, and its default key.
_EARLIER_RESULT = {
    "cell_clusters": ("key_added", "cell_cluster"),
    "gene_set_scores": ("key_added", "gene_set_scores"),
    "conditions": ("groupby", "domain"),
    "gradients": ("groupby", "domain"),
    "pseudobulk": ("groupby", "domain"),
    "markers": ("groupby", "domain"),
    "patterns": ("svg_key", "svg"),
    "report": ("key", "domain"),
    "scores": ("key", "domain"),
    "ripley": ("", "domain"),
    "meeting": ("", "svg"),
    "reference": ("label_key", "domain"),
}


def run_analysis(
    analysis: str,
    encoded_dataset: Mapping[str, Any] | None,
    options: Mapping[str, Any],
    callbacks: Mapping[str, Callable[..., Any]],
    thread_count: int | None = None,
) -> dict[str, Any]:
    """Run `_ANALYSES[analysis]`. An `InputError` and log messages are returned in the reply.

    A second dataset, in `encoded_dataset["reference"]`, is passed as the argument `reference`.
    """
    function = _ANALYSES[analysis]
    with (
        _freeze_existing_objects(),
        use_thread_count(thread_count),
        _collect_reply(callbacks) as reply,
    ):
        options = dict(options)  # an empty R list arrives as a Python list
        if encoded_dataset is None:
            value = function(**options)
        else:
            if encoded_reference := encoded_dataset.get("reference"):
                reference_options = dict(encoded_reference["options"])
                options["reference"] = _decode_dataset(
                    analysis, encoded_reference, reference_options
                )
            value = _run_on_dataset(
                _decode_dataset(analysis, encoded_dataset, options), function, options
            )
        reply["value"] = serialization.encode_value(value)
    return reply


def get_recorded_assay(
    analysis: str, records: Mapping[str, Any], options: Mapping[str, Any]
) -> str | int | None:
    """The default of `assay.type`, which R needs before it can send the counts."""
    return get_recorded_options(*_find_earlier_result(analysis, records, dict(options))).get(
        "layer"
    )


def _find_earlier_result(
    analysis: str, records: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[dict[str, Any], object]:
    """The records, with `assay.type` as `layer`, and the key of the result that `analysis` reads.

    There are no records if it reads none.
    """
    records, key = dict(records), None
    if analysis in _EARLIER_RESULT:
        option, default_key = _EARLIER_RESULT[analysis]
        key = options.get(option, default_key)
    elif analysis == "domains":
        key = get_embedding_result(records, options.get("use_rep"))
    if key is None:
        return {}, None
    for name, record in records.items():
        params = dict(record.get("params", {}))
        if "assay.type" in params:
            params["layer"] = params["assay.type"]
        records[name] = record | {"params": params}
    return records, key


def _run_on_dataset(
    dataset: SpatialDataset, function: Callable[..., Any], options: Mapping[str, Any]
) -> Any:
    value = function(dataset, **options)
    if not isinstance(value, Result):
        return value
    outputs = value.get_outputs(dataset)
    obsm = {name: serialization.encode_embedding(item) for name, item in outputs["obsm"].items()}
    return outputs | {"key": value.key, "obsm": obsm}


@contextmanager
def _freeze_existing_objects() -> Iterator[None]:
    """Exclude existing objects from garbage collection for the duration of a call.

    reticulate frees R objects on the main thread only. A worker thread that collected one would
    wait for the main thread, which is waiting for the worker. A full collection beforehand would
    add 0.2 s to every call.
    """
    if is_nested := functions.r_callbacks.get() is not None:
        gc.collect()
    else:
        gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        if not is_nested:
            gc.unfreeze()


@contextmanager
def _collect_reply(callbacks: Mapping[str, Callable[..., Any]]) -> Iterator[dict[str, Any]]:
    reply: dict[str, Any] = {}
    logger, handler = logging.getLogger("stbridge"), BufferingHandler(1000)
    token = functions.r_callbacks.set(callbacks)
    logger.addHandler(handler)
    try:
        yield reply
    except InputError as error:
        reply["error"] = translate_message(str(error))
    finally:
        logger.removeHandler(handler)
        functions.r_callbacks.reset(token)
    reply["notes"], reply["warnings"] = [], []
    for record in handler.buffer:
        reply["notes" if hasattr(record, "is_note") else "warnings"].append(
            translate_message(record.getMessage())
        )


def _decode_dataset(
    analysis: str, encoded_dataset: Mapping[str, Any], options: dict[str, Any]
) -> SpatialDataset:
    """Build the dataset, and remove `sample_key` and `allow_fractional` from `options`."""
    obs, records = (
        serialization.decode_table(encoded_dataset["obs"]),
        dict(encoded_dataset["records"]),
    )
    user_options = {name: options.pop(name, None) for name in ("sample_key", "allow_fractional")}
    earlier_records, key = _find_earlier_result(encoded_dataset["defaults_of"], records, options)
    source = resolve_source_options(earlier_records, key, obs.columns, **user_options)
    sample_key = source.get("sample_key")
    if sample_key is None and "sample_id" in obs and obs["sample_id"].nunique() > 1:
        sample_key = "sample_id"
    var = serialization.decode_table(encoded_dataset["var"])
    var.index = var.index.astype(str)
    positions, columns = encoded_dataset["positions"], dict(encoded_dataset["embedding_columns"])
    embeddings = {
        name: serialization.decode_embedding(values, columns[name])
        for name, values in dict(encoded_dataset["embeddings"]).items()
    }
    if positions is None:
        positions = embeddings.get(find_spatial_key(embeddings, obs.columns, sample_key))
    dataset = SpatialDataset(
        matrix=serialization.decode_matrix(encoded_dataset["matrix"])
        if "matrix" in encoded_dataset
        else None,
        positions=positions,
        obs=obs,
        var=var,
        sample_key=sample_key,
        allow_fractional=source.get("allow_fractional", False),
        embeddings=embeddings,
        reserved_keys=find_protected_names(
            encoded_dataset["existing_keys"], records, {"obs": obs, "var": var}, embeddings
        ),
        label_records=get_label_records(records, "obs"),
        recorded_covariates=get_recorded_covariates(records),
        counts_hint=partial(_format_counts_hint, encoded_dataset.get("other_assays", dict)),
        coords_hint="Put them in spatialCoords(spe), or in reducedDim(spe, 'spatial').",
        source={"assay.type": encoded_dataset.get("assay")},
        gene_mask=encoded_dataset.get("gene_mask"),
        all_spots=are_all_spots_requested(records),
    )
    dataset.find_coordinate_columns()
    dataset = dataset.apply_selection()
    if analysis not in ("composition", "enrichment", "renaming"):  # these do not use samples
        dataset.detect_sample_key()
    return dataset


def _format_counts_hint(get_other_assays: Callable[[], Mapping[str, Any]]) -> str:
    for name, first_spots in dict(get_other_assays()).items():
        if is_count_matrix(serialization.decode_matrix(first_spots)):
            return f"The assay {name!r} looks like counts: set assay.type to {name!r}."
    return ""
