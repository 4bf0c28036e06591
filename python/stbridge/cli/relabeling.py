"""Applies domain names and example labels to a run's result, and updates what depends on them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..analyses.regions.analysis import annotate_domains
from ..api.renaming import rename_domains
from ..core.label_provenance import get_provenance
from ..core.result import get_recorded_covariates, get_recorded_options, select_records
from ..core.validation import InputError, format_names
from ..io.anndata_adapter import to_recorded_dataset, write_result
from ..pl.labels import store_label_colors
from ..report.collection import RUN_KEY, derive_key
from ..report.gradient_results import are_gradients_current
from ..report.notes import add_note
from ..report.run_results import RunResults
from ..report.stored_tables import TABLES_KEY, TableStore
from .comparison_step import add_comparison
from .console import show_progress
from .domain_names import NamePairs
from .label_input import EXAMPLE_NOTE_PATTERN, load_example_labels
from .neighborhood_options import ComparisonOptions, GradientOptions
from .neighborhood_step import add_colocalization, add_gradients
from .pipeline import save_other_markers

_RENAMING_SENTENCES = re.compile(r"\s*Labels were renamed.*", re.DOTALL)


def apply_labels(
    adata: AnnData, name_pairs: NamePairs, example_paths: Sequence[Path], label_key: str | None
) -> None:
    """Modify `adata`. Markers of changed labels are deleted, for `collect_results` to compute."""
    run_options = select_records(adata.uns).get(RUN_KEY, {}).get("params", {})
    key = run_options.get("key", "domain")
    dataset = to_recorded_dataset(adata, key)
    store = TableStore(adata.uns, dataset, [])
    tables = {
        name: table for name in store.list_names() if (table := store.load_table(name)) is not None
    }
    store.notes = list(tables["notes"]["note"]) if "notes" in tables else []
    gradient_key = derive_key(key, "distance")
    gradient_record = select_records(adata.uns).get(gradient_key)
    has_gradients = gradient_record and are_gradients_current(dataset, gradient_record)
    old_domains = dataset.get_column("key", key).copy()

    changed_keys = set()
    if name_pairs:
        _rename_domains(adata, key, dict(name_pairs))
        changed_keys.add(key)
    if example_paths or label_key is not None:
        title = run_options.get("title", "")
        changed_keys.add(_add_regions(adata, store, key, title, example_paths, label_key))
    store.dataset = to_recorded_dataset(adata, key)

    _update_tables(store, tables, changed_keys)
    if gradient_record and has_gradients:
        options = dict(gradient_record["params"])
        if options["groupby"] == key:
            is_inside = old_domains.astype(str).isin(_to_list(options["group"])).to_numpy()
            options["group"] = list(store.dataset.obs[key][is_inside].unique())
        covariates = _to_list(options.get("covariates"))
        if changed_keys & {options["groupby"], options.get("cell_type_key"), *covariates}:
            _update_gradients(adata, store, gradient_key, options)
    is_regrouped = pd.factorize(old_domains)[0] != pd.factorize(store.dataset.obs[key])[0]
    svg_covariates = _to_list(get_recorded_covariates(adata.uns).get(derive_key(key, "svg")))
    if regrouped := (changed_keys - (set() if is_regrouped.any() else {key})) & {*svg_covariates}:
        add_note(
            store.notes,
            f"Variable genes, patterns and pairs are adjusted for {format_names(regrouped)} as the "
            "run found it. To adjust for the new labels, repeat the run with --labels.",
        )
    adata.uns.get(TABLES_KEY, {}).pop("notes", None)
    if store.notes:
        store.save_table("notes", pd.DataFrame({"note": list(dict.fromkeys(store.notes))}))


def save_markers(results: RunResults) -> None:
    """Store the markers of the domains, regions and clusters in `results.adata`."""
    store = TableStore(results.adata.uns, results.dataset, results.notes)
    if not results.markers.empty:
        store.save_table("markers", results.markers, [results.key])
    save_other_markers(results, store)


def _rename_domains(adata: AnnData, key: str, names: dict[str, str]) -> None:
    """Apply `names`, whose keys are the current labels or else the domains' original numbers."""
    labels, provenance = adata.obs[key], get_provenance(pd.DataFrame(adata.obs), key)
    if provenance is not None and not names.keys() <= set(labels.dropna().astype(str)):
        numbers = provenance.rename_categories(lambda value: value.partition(":")[2])
        if names.keys() <= set(numbers.categories):
            names = labels.groupby(numbers, observed=True).first().astype(str).to_dict() | names
            _restore_numbers(adata, key, numbers)
    try:
        rename_domains(adata, names, key=key)
    except InputError as error:
        raise InputError(f"--labels: {error}") from None


def _restore_numbers(adata: AnnData, key: str, numbers: pd.Categorical) -> None:
    adata.obs[key] = numbers
    record = adata.uns[key]
    record["description"] = _RENAMING_SENTENCES.sub("", record["description"])
    record["n_domains"] = record.pop("n_domains_found", record["n_domains"])
    adata.uns.pop(f"{key}_colors", None)


def _add_regions(
    adata: AnnData,
    store: TableStore,
    domain_key: str,
    title: str,
    paths: Sequence[Path],
    label_key: str | None,
) -> str:
    """Label every spot from the examples, and return the key of the regions."""
    key = derive_key(domain_key, "region")
    with show_progress("Labeling regions"):
        examples = load_example_labels(
            adata,
            store.dataset,
            paths,
            label_key,
            region_key=key,
            input_name=title,
            source=get_recorded_options(adata.uns, domain_key),
        )
        dataset = to_recorded_dataset(adata, domain_key)
        result = annotate_domains(dataset, examples.label_key, examples.reference, key_added=key)
        write_result(adata, dataset, result, copy=False)
    adata.uns.pop(f"{key}_colors", None)
    store_label_colors(adata, key)
    store.notes[:] = [note for note in store.notes if not EXAMPLE_NOTE_PATTERN.match(note)]
    for note in examples.notes:
        add_note(store.notes, note)
    return key


def _update_tables(
    store: TableStore, tables: Mapping[str, pd.DataFrame], changed_keys: set[str]
) -> None:
    """Update those of `tables`, which were current, that depend on `changed_keys`."""
    entries = store.uns.get(TABLES_KEY, {})
    stale_entries = {
        name: entries.pop(name)
        for name in tables
        if changed_keys & set(_to_list(entries[name]["spot_keys"]))
    }
    for name, entry in stale_entries.items():
        table, keys = tables[name], _to_list(entry["spot_keys"])
        options = table.attrs.get("params", {})
        if name == "comparison_abundance":
            comparison = ComparisonOptions(
                options["condition_key"],
                options["replicate_key"],
                options["baseline"],
                _to_list(options.get("covariates")),
                bool(options["expression"]),
            )
            add_comparison(store, comparison, _to_list(options["groupby"]))
        elif name == "colocalization":
            add_colocalization(store, table.attrs["groupby"])
        elif name == "typed_interactions" and options["cell_type_key"] in changed_keys:
            add_note(store.notes, "The pairs by cell type are omitted: the types have changed.")
        elif name in ("interactions", "typed_interactions", "enrichment"):
            # The labels were only a covariate of these tests, whose input files are not stored.
            store.save_table(name, table, keys, _to_list(entry["gene_keys"]))


def _update_gradients(
    adata: AnnData, store: TableStore, key: str, options: Mapping[str, Any]
) -> None:
    gradient = GradientOptions(
        options["groupby"],
        _to_list(options["group"]),
        _to_list(options.get("cell_type")) or None,
        options.get("min_distance"),
        options.get("max_distance"),
    )
    type_key = options.get("cell_type_key")
    add_gradients(
        adata,
        store.dataset,
        gradient,
        key,
        None if type_key == options["groupby"] else type_key,
        _to_list(options.get("covariates")),
    )


def _to_list(value: Any) -> list[str]:
    """A recorded option as a list. A file stores a list as an array."""
    return [] if value is None else np.atleast_1d(value).tolist()
