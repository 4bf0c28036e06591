"""The analysis pipeline: from an AnnData to a directory of results."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import report
from ..analyses import metrics
from ..analyses.domains import analysis as domains
from ..analyses.enrichment import analysis as enrichment
from ..analyses.enrichment.gene_sets import GeneSets
from ..analyses.interactions import analysis as interactions
from ..analyses.markers import analysis as markers
from ..analyses.patterns import analysis as patterns
from ..analyses.regions import analysis as regions
from ..analyses.svgs import analysis as svgs
from ..api.renaming import rename_domains
from ..core.array_cache import use_array_cache
from ..core.dask_executor import use_scheduler
from ..core.dataset import SpatialDataset
from ..core.ownership import EDITED
from ..core.result import create_options_record, select_records
from ..core.validation import InputError, format_names
from ..io.anndata_adapter import to_recorded_dataset, write_result
from ..io.concatenation import get_notes
from ..io.h5ad_writer import write_h5ad_in_background
from ..io.observation_unit import detect_observation_unit
from ..pl.labels import store_label_colors
from ..report.cell_type_results import check_cell_type_column
from ..report.collection import RUN_KEY, derive_key
from ..report.notes import add_note, skip_on_input_error
from ..report.stored_tables import TABLES_KEY, TableStore
from . import label_exports
from .cell_type_step import (
    CellTypeOptions,
    check_cell_type_covariates,
    plan_cell_type_step,
    run_cell_type_step,
    select_type_key,
)
from .comparison_step import add_comparison, check_comparison_options
from .console import show_progress
from .csv_writer import write_csv, write_minimal_csv
from .gene_set_step import add_enrichment, add_gene_set_scores
from .label_input import ExampleLabels
from .neighborhood_options import (
    COMPARISON_FILES,
    GRADIENT_FILES,
    ComparisonOptions,
    GradientOptions,
)
from .neighborhood_step import (
    add_colocalization,
    add_gradients,
    add_typed_interactions,
    check_gradient_options,
)
from .output_directory import OutputDirectory


@use_array_cache()
def run_analyses(
    adata: AnnData,
    title: str,
    *,
    truth: str | None = None,
    cell_types: CellTypeOptions | None = None,
    key: str = "domain",
    covariates: Sequence[str] | None = None,
    pairs: Path | None = None,
    gene_sets: Path | None = None,
    source: Mapping[str, Any] | None = None,
    domain_options: Mapping[str, Any] | None = None,
    domain_names: Mapping[str, str] | None = None,
    examples: ExampleLabels | None = None,
    gradient: GradientOptions | None = None,
    comparison: ComparisonOptions | None = None,
    dropped: pd.DataFrame | None = None,
    scheduler: Any = None,
    check_output_names: Callable[[list[str]], object] | None = None,
) -> report.RunResults:
    """Annotate `adata`. A `None` in `source` or `domain_options` selects the default.

    `check_output_names` is called with the optional steps' file names before any analysis.
    """
    # The analyses share one dataset, so the counts and coordinates are validated once.
    dataset = to_recorded_dataset(adata, key, **(source or {}))
    svg_key = derive_key(key, "svg")
    pattern_key = derive_key(key, "pattern")
    if dataset.reserved_keys["var"].get(pattern_key) == EDITED:
        dataset.check_output_keys(pattern_key, var=[pattern_key])
    for record_key in (RUN_KEY, TABLES_KEY):
        dataset.check_output_keys(record_key)
    user_options = {
        name: value for name, value in (domain_options or {}).items() if value is not None
    }
    cell_types = cell_types or CellTypeOptions()
    cell_type_step = plan_cell_type_step(
        adata,
        dataset,
        cell_types,
        [key, truth],
        user_options.get("batch_key"),
        user_options.get("random_state"),
    )
    type_key, has_type_labels = select_type_key(adata, dataset, cell_types, cell_type_step, key)
    has_typed_pairs = bool(
        pairs and has_type_labels and detect_observation_unit(dataset, adata.uns).is_cell
    )
    if check_output_names:
        check_output_names(
            [
                *(cell_type_step.file_names if cell_type_step else ()),
                *(["colocalization.csv"] if type_key else ()),
                *(["typed_interactions.csv"] if has_typed_pairs else ()),
                *(GRADIENT_FILES if gradient else ()),
                *(COMPARISON_FILES if comparison else ()),
            ]
        )
    check_cell_type_covariates(dataset, cell_type_step, covariates or [])
    output_keys = [key, cell_type_step.key] if cell_type_step else [key]
    input_covariates = [name for name in covariates or [] if name not in output_keys]
    group_keys = [key, type_key] if type_key else [key]
    if comparison:
        check_comparison_options(dataset, comparison, group_keys)
    gradient_key = derive_key(key, "distance")
    if gradient:
        pending_keys = [*output_keys, *([examples.key_added] if examples else ())]
        check_gradient_options(
            dataset, gradient, gradient_key, type_key, has_type_labels, pending_keys
        )
    with use_scheduler(scheduler):
        _check_later_steps(dataset, key, svg_key, truth, input_covariates)
    if cell_types.user_key is not None:
        check_cell_type_column(dataset, "--cell-types", cell_types.user_key)
    if pairs:
        interactions.check_pairs(dataset, pairs)
    if parsed_gene_sets := gene_sets and GeneSets.from_source(gene_sets):
        enrichment.check_gene_sets(dataset, parsed_gene_sets)
    notes = get_notes(adata)
    notes += dataset.input_notes
    if dataset.detection_note:
        notes.append(dataset.detection_note)
    store = TableStore(adata.uns, dataset, notes)
    input_table_names = store.list_names()
    adata.uns.pop(TABLES_KEY, None)
    if dropped is not None:
        store.save_table("dropped", dropped)

    # A reference or marker table is validated by this step, so it precedes the others. Clusters
    # have no input to validate, and follow the domains, whose options may be invalid.
    if cell_type_step and cell_type_step.input_path:
        with use_scheduler(scheduler):
            run_cell_type_step(adata, dataset, cell_type_step, notes)
    if examples:
        dataset.check_output_keys(key, obs=[key])
        _add_regions(adata, dataset, examples, scheduler, notes)
    input_domains = dataset.obs.get(key)
    with show_progress("Finding domains"), use_scheduler(scheduler):
        write_result(
            adata, dataset, domains.find_domains(dataset, key_added=key, **user_options), copy=False
        )
    store_label_colors(adata, key)
    if domain_names:
        _apply_domain_names(adata, dataset, key, domain_names, input_domains, notes)
    if cell_type_step and not cell_type_step.input_path:
        with use_scheduler(scheduler):
            run_cell_type_step(adata, dataset, cell_type_step, notes)
    if gradient:  # its labels can be validated only now, so it precedes the remaining steps
        with use_scheduler(scheduler):
            add_gradients(adata, dataset, gradient, gradient_key, type_key, covariates or [])
    with show_progress("Finding variable genes"), use_scheduler(scheduler):
        svg_result = svgs.find_svgs(dataset, covariates=covariates, key_added=svg_key)
        write_result(adata, dataset, svg_result, copy=False)
    with show_progress("Finding markers"), skip_on_input_error("There are no markers.", notes):
        spatial_pvalues = None if covariates else svg_result.var[f"{svg_key}_pvalue"]
        marker_table = markers.find_markers(dataset, key, spatial_pvalues=spatial_pvalues)
        store.save_table("markers", marker_table, [key])
    with show_progress("Finding patterns"), skip_on_input_error("There are no patterns.", notes):
        _add_patterns(adata, dataset, pattern_key, svg_key, covariates)
    if pairs:
        with show_progress("Testing pairs"):
            pair_table = interactions.find_interactions(dataset, pairs, covariates)
            pair_table.attrs["input_file"] = pairs.name
            store.save_table("interactions", pair_table, covariates or [])
    with use_scheduler(scheduler):
        if type_key:
            add_colocalization(store, type_key)
        if pairs and type_key and has_typed_pairs:
            add_typed_interactions(store, pairs, type_key, covariates or [])
        if comparison:
            add_comparison(store, comparison, group_keys)
    if gene_sets and parsed_gene_sets:
        has_patterns = pattern_key in select_records(adata.uns)
        with show_progress("Testing gene sets"):
            add_enrichment(
                store,
                parsed_gene_sets,
                gene_sets,
                svg_key,
                pattern_key if has_patterns else None,
                covariates or [],
            )
            add_gene_set_scores(adata, store, parsed_gene_sets)
    adata.uns[RUN_KEY] = create_options_record(
        {"title": title, "key": key, "truth": truth, "cell_type_key": cell_types.user_key}
    )
    _save_notes(store, input_table_names)
    with show_progress("Summarizing the results"):
        results = report.collect_results(adata, dataset=dataset)
    save_other_markers(results, store)
    return results


def write_outputs(results: report.RunResults, output_directory: OutputDirectory) -> None:
    exports = label_exports.create_export_tables(results)
    output_directory.add_files([*results.optional_tables, *exports], label_exports.FILE_PATTERNS)
    tables = {
        "domains.csv": results.spots,
        "svgs.csv": results.genes,
        "markers.csv": results.markers.drop(columns="gene_index"),
        **results.optional_tables,
    }
    with (
        show_progress("Writing the results and the report"),
        output_directory.write_files() as paths,
        write_h5ad_in_background(results.adata, paths["result.h5ad"]) as h5ad_notes,
        ThreadPoolExecutor(1) as executor,
    ):
        # Arrow releases the GIL, so the tables are written while the report is drawn.
        writes = [executor.submit(write_csv, table, paths[name]) for name, table in tables.items()]
        results.notes += h5ad_notes
        for write in writes:
            write.result()
        for name, table in exports.items():
            write_minimal_csv(table, paths[name])
        paths["report.html"].write_text(report.render_report(results), "utf-8", "replace")
    print(", ".join(f"{value} {label}" for value, label in report.format_summary(results)))
    print(f"Open {output_directory.path / 'report.html'}")


def save_other_markers(results: report.RunResults, store: TableStore) -> None:
    """Store the markers that `collect_results` computed."""
    types, regions = results.cell_types, results.regions
    if regions and not regions.markers.empty:
        store.save_table("region_markers", regions.markers, [regions.key])
    if types.cluster_markers is not None and not types.cluster_markers.empty:
        store.save_table("cluster_markers", types.cluster_markers, [types.cluster_key])


def _save_notes(store: TableStore, input_table_names: Sequence[str]) -> None:
    recomputed_names = {*store.list_names(), "notes", "region_markers", "cluster_markers"}
    if names := sorted(set(input_table_names) - recomputed_names):
        add_note(
            store.notes,
            f"The input's tables {format_names(names)} are omitted: this run did not compute them.",
        )
    if store.notes:
        store.save_table("notes", pd.DataFrame({"note": store.notes}))


def _apply_domain_names(
    adata: AnnData,
    dataset: SpatialDataset,
    key: str,
    names: Mapping[str, str],
    input_domains: pd.Series | None,
    notes: list[str],
) -> None:
    if input_domains is not None and list(input_domains) != list(dataset.obs[key]):
        add_note(
            notes,
            f"--rename applies to this run's domains, which differ from {key!r} in the input. To "
            "name those, repeat the command that found them, with --rename.",
        )
    try:
        rename_domains(adata, names, key=key)
    except InputError as error:
        raise InputError(f"--rename: {error}") from None
    dataset.obs = dataset.spot_selection.select(adata.obs)


def _add_regions(
    adata: AnnData,
    dataset: SpatialDataset,
    examples: ExampleLabels,
    scheduler: Any,
    notes: list[str],
) -> None:
    key = examples.key_added
    for note in examples.notes:
        add_note(notes, note)
    with show_progress("Labeling regions"), use_scheduler(scheduler):
        result = regions.annotate_domains(
            dataset, examples.label_key, examples.reference, key_added=key
        )
        write_result(adata, dataset, result, copy=False)
    store_label_colors(adata, key)


def _add_patterns(
    adata: AnnData,
    dataset: SpatialDataset,
    key: str,
    svg_key: str,
    covariates: Sequence[str] | None,
) -> None:
    # If the input is an earlier result, its patterns refer to the old variable genes: delete them.
    if key in adata.uns and key not in dataset.reserved_keys["uns"]:
        for slot, names in adata.uns.pop(key)["written"].items():
            for name in set(names) & set(getattr(adata, slot)):
                del getattr(adata, slot)[name]
    result = patterns.find_patterns(
        dataset, covariates=covariates or [], svg_key=svg_key, key_added=key
    )
    write_result(adata, dataset, result, copy=False)


def _check_later_steps(
    dataset: SpatialDataset, key: str, svg_key: str, truth: str | None, covariates: Sequence[str]
) -> None:
    """Raise the input errors of the later steps before the first step runs."""
    svgs.check_inputs(dataset, covariates, svg_key)
    if truth is None:
        return
    metrics.check_sample_names(dataset.samples.categories)
    if dataset.get_groups("--truth", truth, allow_missing=True).isna().all():
        raise InputError(f"--truth={truth!r} has no label for any spot.")
    if truth == key:
        raise InputError(
            f"--truth={truth!r} is also the output column of the domains: set --key-added to "
            "another name."
        )
