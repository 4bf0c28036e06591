"""Per-row provenance of label columns, which reveals edited labels and concatenated runs.

The column `<key>_provenance` holds `<run id>:<label as written>`. Unlike a record in `uns`, it
survives subsetting, reordering and concatenation.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .dataset import SpatialDataset
from .sample_overlap import PROVENANCE_SUFFIX, find_overlapping_column
from .validation import InputError, format_names

type Record = Mapping[str, Any]

_PROVENANCE_VALUE = re.compile(r"[0-9a-f]{8}:.+", re.DOTALL)


def create_provenance(labels: pd.Categorical, run_signature: object) -> pd.Categorical:
    """Equal values of `run_signature` give the same run id."""
    run_id = hashlib.sha256(repr(run_signature).encode()).hexdigest()[:8]
    return labels.rename_categories([f"{run_id}:{label}" for label in labels.categories])


def get_provenance(table: pd.DataFrame, key: str) -> pd.Categorical | None:
    """The provenance of `table[key]`, or `None` if stbridge has not written one."""
    column = table.get(key + PROVENANCE_SUFFIX)
    if not isinstance(column, pd.Series):
        return None
    provenance = pd.Categorical(column)
    is_valid = all(_PROVENANCE_VALUE.fullmatch(str(value)) for value in provenance.categories)
    return provenance if is_valid else None


def infer_written_labels(column: pd.Series, records: Sequence[Record]) -> pd.Categorical:
    """For a result without provenance: `column`, missing where `records` show it was renamed."""
    labels = _convert_to_text(column)
    valid_labels = {label for record in records for label in _list_recorded_labels(record)}
    if not valid_labels:  # the records do not describe a clustering
        return labels
    names = [name for name in labels.categories if name in valid_labels]
    # Renaming by a permutation leaves the categories unsorted.
    is_sorted = names in (sorted(names), sorted(names, key=lambda name: (len(name), name)))
    return labels.set_categories(names if is_sorted else [])


def are_labels_edited(table: pd.DataFrame, key: str, records: Sequence[Record]) -> bool:
    """Whether any row of `table[key]` differs from what was written. `records` wrote `key`."""
    if not isinstance(column := table.get(key), pd.Series):
        return False
    provenance = get_provenance(table, key)
    if provenance is None:
        return bool((infer_written_labels(column, records).isna() != column.isna()).any())
    labels = _convert_to_text(column)
    written_codes = labels.categories.get_indexer(_split_provenance(provenance)[1])
    # Code -1 is a missing value; -2 is a written label that is no longer a category.
    expected_codes = np.append(np.where(written_codes < 0, -2, written_codes), -1)
    return not np.array_equal(expected_codes[provenance.codes], labels.codes)


def check_labels_comparable(dataset: SpatialDataset, key: str) -> None:
    """Raise if pooling spots by `obs[key]` would merge clusters from independent runs."""
    provenance = get_provenance(dataset.obs, key)
    if provenance is None:
        shared_labels = _find_shared_labels_from_records(dataset, key)
    else:
        shared_labels = _find_shared_labels(_convert_to_text(dataset.obs[key]), provenance)
    if shared_labels:
        raise InputError(
            f"The labels in {key!r} come from sections that were clustered separately and then "
            f"concatenated, so equal labels ({format_names(shared_labels)}) denote different "
            "clusters. Rerun the clustering jointly on the concatenated object (find_domains; "
            "in R, findDomains), or rename each section's labels to shared names."
        )


def is_derived_from_clustering(dataset: SpatialDataset, key: str) -> bool:
    """Whether stbridge wrote `obs[key]`, or labels that determine it, as for a renamed copy."""
    written = [
        name
        for name in map(str, dataset.obs.columns)
        if name in dataset.label_records or get_provenance(dataset.obs, name) is not None
    ]
    labels = dataset.obs[key]
    return key in written or any(
        labels.groupby(dataset.obs[name].array, observed=True).nunique().max() == 1
        for name in written
        if isinstance(dataset.obs[name], pd.Series)
    )


def _find_shared_labels(labels: pd.Categorical, provenance: pd.Categorical) -> list[str]:
    """The labels that several runs still have as written, unless the user has matched the runs."""
    run_ids, written_labels = _split_provenance(provenance)
    if len(set(run_ids)) < 2:
        return []
    is_labeled = (provenance.codes >= 0) & (labels.codes >= 0)
    pairs = pd.DataFrame({"cluster": provenance.codes, "label": labels.codes})[is_labeled]
    # Each cluster's most frequent label: relabeling single spots does not rename a cluster.
    clusters = pairs.value_counts().reset_index().drop_duplicates("cluster")
    runs, names = run_ids[clusters["cluster"]], labels.categories[clusters["label"]]
    written = written_labels[clusters["cluster"]]
    # Only a user who has compared the runs gives one name to different labels of different runs.
    by_name = pd.DataFrame({"run": runs, "written": written}).groupby(names.to_numpy())
    is_matched = (by_name.transform("nunique") > 1).all(axis=1).to_numpy() & (names != written)
    names = names[~runs.isin(runs[is_matched]) & (names == written)]
    return sorted(set(names[names.duplicated()]))


def _find_shared_labels_from_records(dataset: SpatialDataset, key: str) -> list[str]:
    """As `_find_shared_labels`, for domains without provenance."""
    records = [record for record in dataset.label_records.get(key, ()) if "n_domains" in record]
    if not records or are_labels_edited(dataset.obs, key, records):
        return []
    are_separate_runs = len({describe_run(record) for record in records}) > 1
    if not are_separate_runs and dataset.positions is not None:
        # A run without sample_key rejects overlapping sections, so it cannot have included them.
        is_single_section = "sample_key" not in records[0].get("params", {})
        are_separate_runs = is_single_section and bool(
            find_overlapping_column(dataset.unchecked_coords, dataset.obs)
        )
    return sorted(set(_convert_to_text(dataset.obs[key]).dropna())) if are_separate_runs else []


def describe_run(record: Record) -> str:
    """The fields of `record` that distinguish runs, independent of how it was stored."""
    params = sorted((name, str(value)) for name, value in record.get("params", {}).items())
    return str([params, str(record.get("n_domains")), str(record.get("description"))])


def _list_recorded_labels(record: Record) -> list[str]:
    fields = {**record.get("params", {}), **record}
    names = ("n_domains", "n_patterns", "n_subdomains", "n_clusters")
    label_count = max(int(fields.get(name, 0)) for name in names)
    prefix = f"{fields['domain']}." if "n_subdomains" in fields else ""
    return [f"{prefix}{index + 1}" for index in range(label_count)]


def _split_provenance(provenance: pd.Categorical) -> tuple[pd.Index, pd.Index]:
    """The run id and the written label of each category."""
    parts = [str(value).split(":", 1) for value in provenance.categories]
    return pd.Index([part[0] for part in parts]), pd.Index([part[1] for part in parts])


def _convert_to_text(column: pd.Series) -> pd.Categorical:
    """Labels as text categories, in which 1 and "1" are the same label."""
    labels = pd.Categorical(column)
    codes, names = pd.factorize(labels.categories.map(str))
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], names)
