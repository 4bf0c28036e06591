"""Renames and merges the labels of a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..core.dataset import SpatialDataset
from ..core.groups import find_group, format_group_name
from ..core.label_provenance import (
    Record,
    check_labels_comparable,
    create_provenance,
    describe_run,
    infer_written_labels,
)
from ..core.palette import get_label_colors
from ..core.sample_overlap import PROVENANCE_SUFFIX
from ..core.validation import InputError


@dataclass
class RenamedLabels:
    """The values that an adapter writes into the user's object."""

    obs: dict[str, pd.Categorical]
    colors: list[str]
    """The color of each new category."""
    record_updates: dict[str, dict[str, Any]]
    """The changed fields of each record of the column, by the record's index."""


def rename_domains(
    dataset: SpatialDataset,
    mapping: Mapping[Any, Any] | pd.Series,
    *,
    key: str = "domain",
    stored_colors: Sequence[str] = (),
) -> RenamedLabels:
    """Apply `mapping` to `obs[key]`.

    The provenance keeps the labels as they were clustered. So the marker test still allows for the
    clustering, and a rerun detects the new labels as the user's data.
    """
    dataset = dataset.unselected or dataset
    column = dataset.get_column("key", key)
    # One name for the clusters of independent runs would hide that they are not comparable.
    check_labels_comparable(dataset, key)
    old_labels = pd.Categorical(column)
    old_names = list(map(format_group_name, old_labels.categories))
    names = _map_names(mapping, old_names)
    codes, categories = pd.factorize(pd.Index(names))
    obs = {key: pd.Categorical.from_codes(np.append(codes, -1)[old_labels.codes], categories)}

    records = dataset.label_records.get(key, ())
    provenance_key = key + PROVENANCE_SUFFIX
    if records and provenance_key not in dataset.obs:
        written_labels = infer_written_labels(column, records)
        obs[provenance_key] = create_provenance(written_labels, describe_run(records[0]))
    changes = {old: new for old, new in zip(old_names, names, strict=True) if old != new}
    merged_count = len(names) - len(categories)
    updates = {
        str(index): _create_record_update(record, changes, merged_count, list(obs))
        for index, record in enumerate(records)
    }

    old_colors = list(get_label_colors(old_names, np.atleast_1d(stored_colors).tolist()).values())
    inherited_colors = [old_colors[index] for index in np.unique(codes, return_index=True)[1]]
    colors = get_label_colors(list(categories), inherited_colors)
    return RenamedLabels(obs, list(colors.values()), updates)


def _map_names(mapping: Mapping[Any, Any] | pd.Series, old_names: list[str]) -> list[str]:
    """The new name of each of `old_names`."""
    if not isinstance(mapping, Mapping | pd.Series):
        raise InputError(
            f"mapping must be a dictionary from old to new labels, not a {type(mapping).__name__}."
        )
    new_names: dict[int, str] = {}
    for old, value in mapping.items():
        index, new = find_group("label", old, pd.Index(old_names)), format_group_name(value)
        is_integer = isinstance(value, Integral | float) and new.lstrip("-").isdecimal()
        if not (is_integer or isinstance(value, str)) or not new.strip():
            raise InputError(
                f"The new name of {old_names[index]!r} must be non-empty text or an integer, "
                f"not {value!r}."
            )
        if new_names.setdefault(index, new) != new:
            raise InputError(
                f"The label {old!r} has two new names, {new_names[index]!r} and {new!r}."
            )
    return [new_names.get(index, name) for index, name in enumerate(old_names)]


def _create_record_update(
    record: Record, changes: Mapping[str, str], merged_count: int, columns: list[str]
) -> dict[str, Any]:
    written = {slot: np.atleast_1d(names).tolist() for slot, names in record["written"].items()}
    written["obs"] = list(dict.fromkeys([*written["obs"], *columns]))
    update: dict[str, Any] = {"written": written}
    if changes:
        pairs = "; ".join(f"{old} to {new}" for old, new in changes.items())
        action = "renamed and merged" if merged_count else "renamed"
        sentences = [
            *np.atleast_1d(record.get("description", [])),
            f"Labels were {action}: {pairs}.",
        ]
        update["description"] = " ".join(sentences)
    if merged_count and "n_domains" in record:
        update["n_domains"] = max(int(record["n_domains"]) - merged_count, 1)
        update["n_domains_found"] = int(record.get("n_domains_found", record["n_domains"]))
    return update
