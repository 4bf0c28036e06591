"""Builds `RunResults` from an analyzed AnnData and its records."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..analyses.aggregation.composition import compute_composition
from ..analyses.markers.analysis import find_markers
from ..analyses.metrics import score_domains
from ..api.aggregation import create_pseudobulk_anndata
from ..core.dataset import SpatialDataset
from ..core.gene_names import Genes, find_genes
from ..core.label_provenance import check_labels_comparable
from ..core.result import select_records
from ..io.anndata_adapter import to_recorded_dataset
from ..io.concatenation import get_notes
from ..pl.labels import get_colorable_groups
from .cell_type_results import collect_cell_type_results
from .filter_results import load_filter_results
from .gradient_results import are_gradients_current
from .notes import add_note, skip_on_input_error
from .run_results import MARKER_COLUMNS, RegionResults, RunResults
from .stored_tables import TableStore

RUN_KEY = "stbridge_run"
"""The record of the command line's `title`, `key`, `truth`, `cell_type_key` and `genes`."""
_COLUMN_OPTIONS = ("key", "truth", "cell_type_key")


def collect_results(
    adata: AnnData,
    title: str | None = None,
    *,
    key: str | None = None,
    truth: str | None = None,
    cell_type_key: str | None = None,
    genes: Genes = None,
    dataset: SpatialDataset | None = None,
) -> RunResults:
    """Collect the results in `adata`, which is not modified. Each kind of result is optional.

    An option that is `None` defaults to the one in the record `RUN_KEY`. `key` names the domains,
    and `cell_type_key` the user's own types. `genes` are added to the map. Pass `dataset` to avoid
    validating the counts again.
    """
    records = select_records(adata.uns)
    recorded = records.get(RUN_KEY, {}).get("params", {})
    columns = {name: recorded[name] for name in _COLUMN_OPTIONS if recorded.get(name) in adata.obs}
    domain_key = key or columns.get("key") or _find_domain_key(adata, records)
    dataset = dataset or to_recorded_dataset(adata, domain_key or "domain")
    if key is not None:
        dataset.get_column("key", key)
    notes = [*get_notes(adata), *dataset.input_notes, *filter(None, [dataset.detection_note])]
    store = TableStore(adata.uns, dataset, notes)
    if (stored_notes := store.load_table("notes")) is not None:
        notes += list(stored_notes["note"])
    results = RunResults(title or recorded.get("title", "Results"), adata, dataset, notes=notes)
    if genes is not None:
        results.extra_genes = find_genes(dataset.var, genes).tolist()
    elif "genes" in recorded:
        with skip_on_input_error(
            "The genes that were selected for the run are not added to the map.", notes
        ):
            results.extra_genes = find_genes(dataset.var, recorded["genes"]).tolist()
    if domain_key is not None:
        with skip_on_input_error(f"The domains in {domain_key!r} are not shown.", notes):
            _add_domains(results, store, domain_key)
    if results.key and (truth := truth or columns.get("truth")):
        results.truth, results.scores = truth, score_domains(dataset, truth, key=results.key)
    _add_genes(results, records, domain_key or "domain")
    _add_regions(results, store, records, domain_key or "domain")
    results.cell_types = types = collect_cell_type_results(
        dataset, adata.uns, results.key, cell_type_key or columns.get("cell_type_key"), notes
    )
    if types.cluster_key:
        types.cluster_markers = _load_markers(
            store, "cluster_markers", types.cluster_key, "The clusters have no markers."
        )
    results.pairs = store.load_table("interactions")
    results.enrichment = store.load_table("enrichment")
    results.colocalization = store.load_table("colocalization")
    results.typed_pairs = store.load_table("typed_interactions")
    results.comparison = {
        name: table
        for name in ("abundance", "colocalization", "expression", "replicates")
        if (table := store.load_table(f"comparison_{name}")) is not None
    }
    _add_gradients(results, records, domain_key or "domain")
    results.filtered = load_filter_results(store)
    results.notes = list(dict.fromkeys(notes))
    return results


def derive_key(domain_key: str, name: str) -> str:
    """The key of the result `name`, in a run whose domains have the key `domain_key`."""
    return name if domain_key == "domain" else f"{domain_key}_{name}"


def _find_domain_key(adata: AnnData, records: Mapping[str, Any]) -> str | None:
    keys = ["domain", *(key for key in sorted(records) if "n_domains" in records[key])]
    return next((key for key in keys if key in adata.obs), None)


def _find_record(records: Mapping[str, Any], default_key: str, detail_name: str) -> str | None:
    """The key of a record that has `detail_name`. `default_key` has priority."""
    keys = [default_key, *sorted(records)]
    return next((key for key in keys if detail_name in records.get(key, {})), None)


def _load_markers(store: TableStore, name: str, key: str, skip_message: str) -> pd.DataFrame:
    """The stored markers of `key` if they are current, else new ones, else an empty table."""
    table = store.load_table(name, key)
    if table is None:
        with skip_on_input_error(skip_message, store.notes):
            table = find_markers(store.dataset, key)
    return pd.DataFrame(columns=MARKER_COLUMNS) if table is None else table


def _add_domains(results: RunResults, store: TableStore, key: str) -> None:
    dataset = results.dataset
    dataset.get_groups("key", key)
    get_colorable_groups(dataset, key)
    check_labels_comparable(dataset, key)
    results.key = key
    results.markers = _load_markers(store, "markers", key, "There are no markers.")
    if len(dataset.samples.categories) > 1:
        with skip_on_input_error("There are no sums by section.", results.notes):
            results.sample_composition = compute_composition(dataset, key, str(dataset.sample_key))
            results.pseudobulk = create_pseudobulk_anndata(dataset, key)


def _add_genes(results: RunResults, records: Mapping[str, Any], domain_key: str) -> None:
    dataset = results.dataset
    svg_key = _find_record(records, derive_key(domain_key, "svg"), "fdr")
    if svg_key is None or f"{svg_key}_untested_reason" not in dataset.var:
        return
    totals = dataset.counts.totals
    means = totals.gene_counts / np.count_nonzero(totals.spot_counts)
    recorded_means = dataset.var[f"{svg_key}_mean_count"].to_numpy(float)
    if not (np.isclose(recorded_means, means, rtol=1e-3) | np.isnan(recorded_means)).all():
        add_note(
            results.notes,
            f"The variable genes in {svg_key!r} are not shown: they were tested on other spots or "
            "counts. Run find_svgs again.",
        )
        return
    results.svg_key = svg_key
    pattern_key = _find_record(records, derive_key(domain_key, "pattern"), "n_patterns")
    if pattern_key and pattern_key in dataset.var and f"X_{pattern_key}" in dataset.embeddings:
        is_same_test = records[pattern_key]["params"].get("svg_key", svg_key) == svg_key
        results.pattern_key = pattern_key if is_same_test else None


def _add_gradients(results: RunResults, records: Mapping[str, Any], domain_key: str) -> None:
    key = _find_record(records, derive_key(domain_key, "distance"), "gene_profiles")
    if key is None or key not in results.dataset.obs:
        return
    if are_gradients_current(results.dataset, records[key]):
        results.gradient_key = key
    else:
        add_note(
            results.notes,
            f"The gradients in {key!r} are not shown: their record has no checksum that matches "
            "the current spots and labels.",
        )


def _add_regions(
    results: RunResults, store: TableStore, records: Mapping[str, Any], domain_key: str
) -> None:
    obs = results.dataset.obs
    key = _find_record(records, derive_key(domain_key, "region"), "n_regions")
    if key is None or key not in obs or f"{key}_confidence" not in obs:
        return
    label_key = records[key]["params"]["label_key"]
    has_examples = "n_shared_genes" not in records[key] and label_key in obs
    markers = _load_markers(store, "region_markers", key, "The regions have no markers.")
    results.regions = RegionResults(key, label_key if has_examples else None, markers)
