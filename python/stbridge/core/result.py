"""The result of an analysis, and the options that later analyses take from its record."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._version import __version__
from .dataset import SpatialDataset
from .label_provenance import create_provenance
from .notes import log_note
from .sample_overlap import PROVENANCE_SUFFIX
from .table_checksums import compute_table_checksums
from .validation import format_names

READ_KEY = "stbridge_read"
SLOTS = ("obs", "var", "obsm")
SOURCE_OPTIONS = ("layer", "spatial_key", "sample_key", "allow_fractional")


@dataclass
class Result:
    """The values that an adapter writes into the user's object, and the record for `uns[key]`."""

    key: str
    options: dict[str, Any]
    obs: dict[str, Any] = field(default_factory=dict)
    var: dict[str, Any] = field(default_factory=dict)
    obsm: dict[str, np.ndarray | pd.DataFrame] = field(default_factory=dict)
    """A data frame has a row for each spot of the dataset, in order. Its index is ignored."""
    details: dict[str, Any] = field(default_factory=dict)

    def get_outputs(self, dataset: SpatialDataset) -> dict[str, Any]:
        """The `record`, and the values for each of `SLOTS`, with the provenance of the labels."""
        outputs = {slot: dict(getattr(self, slot)) for slot in SLOTS}
        renamed_columns = []
        for name, table in self.obsm.items():
            if isinstance(table, pd.DataFrame):
                columns = _make_storable_names(table.columns)
                renamed_columns += list(table.columns[table.columns.map(str) != columns])
                outputs["obsm"][name] = table.set_axis(dataset.obs.index).set_axis(columns, axis=1)
        for slot in ("obs", "var"):
            if isinstance(labels := outputs[slot].get(self.key), pd.Categorical):
                signature = self._compute_signature(dataset, labels, slot)
                outputs[slot][self.key + PROVENANCE_SUFFIX] = create_provenance(labels, signature)
        for slot, values in outputs.items():
            selection = dataset.gene_selection if slot == "var" else dataset.spot_selection
            outputs[slot] = {name: selection.expand(value) for name, value in values.items()}
        written = {slot: list(values) for slot, values in outputs.items() if values}
        record = {**create_record(dataset, self.options), "written": written, **self.details}
        if checksums := {
            name: compute_table_checksums(table)
            for name, table in outputs["obsm"].items()
            if isinstance(table, pd.DataFrame)
        }:
            record["table_checksums"] = checksums
        if renamed_columns:
            record["renamed_columns"] = renamed_columns
            log_note(describe_renamed_columns(self.key, renamed_columns))
        return outputs | {"record": record}

    def _compute_signature(
        self, dataset: SpatialDataset, labels: pd.Categorical, slot: str
    ) -> list[str]:
        """Per-label sums of the input, which identify the run in any order of spots or genes."""
        weights = None
        if use_rep := self.options.get("use_rep"):
            weights = np.square(dataset.get_embedding("use_rep", use_rep)).sum(axis=1)
        elif "counts" in vars(dataset):  # the analysis has read them
            totals = dataset.counts.totals
            weights = totals.spot_counts if slot == "obs" else totals.gene_counts
        return [f"{total:.9g}" for total in np.bincount(labels.codes.astype(np.intp) + 1, weights)]


def describe_renamed_columns(key: str, names: Sequence[str]) -> str:
    return (
        f"{len(names):,} column names of {key!r} cannot be stored in an .h5ad file, and are "
        f"renamed with '_': {format_names(names)}."
    )


def _make_storable_names(names: pd.Index) -> pd.Index:
    """Unique HDF5 link names. A name that is already valid is unchanged."""
    original_names = [str(name) for name in names]
    used_names, storable_names = {*original_names, "", ".", "_index"}, []
    for name in original_names:
        if "/" in name or name in ("", ".", "_index"):
            name = name.replace("/", "_")
            while name in used_names:
                name += "_"
            used_names.add(name)
        storable_names.append(name)
    return pd.Index(storable_names)


def create_record(dataset: SpatialDataset, options: Mapping[str, Any]) -> dict[str, Any]:
    """The version and the options that were used."""
    user_options = {
        **dataset.source,
        "sample_key": dataset.sample_key,
        "allow_fractional": dataset.allow_fractional,
        **options,
    }
    details = {
        "sample_key_detected": bool(dataset.detection_note),
        "n_excluded_spots": dataset.spot_selection.excluded_count,
        "n_excluded_features": dataset.gene_selection.excluded_count,
    }
    return create_options_record(user_options) | {
        name: value for name, value in details.items() if value
    }


def create_options_record(options: Mapping[str, Any]) -> dict[str, Any]:
    """A record of `options`. The key `stbridge_version` identifies it as a record."""
    params = {name: value for name, value in options.items() if value is not None}
    return {"stbridge_version": __version__, "params": params}


def get_recorded_options(
    records: Mapping[str, Any], key: object, **user_options: Any
) -> dict[str, Any]:
    """Where the counts, coordinates and sections are: as given, else as for the result `key`.

    If `key` is no result, as for a user's own labels, "domain" is used, else another result; and
    `sample_key` comes from any result that has one. An option that is `None` was not given.
    """
    options_by_key = {
        name: options
        for name, record in sorted(select_records(records).items())
        if (options := _get_source_options(record))
    }
    if isinstance(key, str) and key in options_by_key:
        options = options_by_key[key]
    else:
        # A reader's record has only sample_key; an analysis always records allow_fractional.
        ranked = sorted(
            options_by_key, key=lambda name: (name != "domain", len(options_by_key[name]) == 1)
        )
        sample_keys = [
            options_by_key[name]["sample_key"]
            for name in ranked
            if "sample_key" in options_by_key[name]
        ]
        options = options_by_key[ranked[0]] if ranked else {}
        if sample_keys:
            options["sample_key"] = sample_keys[0]
    return options | {name: value for name, value in user_options.items() if value is not None}


def resolve_source_options(
    records: Mapping[str, Any], key: object, columns: Container[str], **user_options: Any
) -> dict[str, Any]:
    """As `get_recorded_options`, without a recorded `sample_key` that is no longer in `columns`."""
    options = get_recorded_options(records, key, **user_options)
    if user_options.get("sample_key") is None and options.get("sample_key") not in columns:
        options.pop("sample_key", None)
    return options


def get_embedding_result(records: Mapping[str, Any], use_rep: object) -> str | None:
    """The key of the result that wrote the embedding `use_rep`, if there is one."""
    key = str(use_rep).removeprefix("X_")
    return key if use_rep == f"X_{key}" and key in select_records(records) else None


def get_recorded_covariates(uns: Mapping[str, Any]) -> dict[str, Any]:
    records = select_records(uns)
    return {key: record.get("params", {}).get("covariates") for key, record in records.items()}


def are_all_spots_requested(uns: Mapping[str, Any]) -> bool:
    """Whether the object was read with `all_spots`, so that `in_tissue` excludes no spot."""
    return bool(select_records(uns).get(READ_KEY, {}).get("params", {}).get("all_spots"))


def select_records(uns: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {
        key: record
        for key, record in uns.items()
        if isinstance(record, Mapping) and "stbridge_version" in record
    }


def _get_source_options(record: Mapping[str, Any]) -> dict[str, Any]:
    params = record.get("params", {})
    return {name: params[name] for name in SOURCE_OPTIONS if name in params}
