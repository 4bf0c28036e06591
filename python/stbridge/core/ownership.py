"""Which names in a user's object a rerun may replace."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .label_provenance import Record, are_labels_edited, get_provenance
from .result import select_records
from .sample_overlap import PROVENANCE_SUFFIX
from .table_checksums import is_table_edited

NOT_WRITTEN = "which stbridge did not write"
EDITED = "whose labels were edited after stbridge wrote them"
TABLE_EDITED = "whose columns or values were edited after stbridge wrote them"


def find_protected_names(
    present: Mapping[str, Iterable[str]],
    uns: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    embeddings: Mapping[str, Any],
) -> dict[str, dict[str, str]]:
    """For each slot, the names in `present` that hold the user's data, each with the reason.

    `tables` has obs and var, and `embeddings` has obsm.
    """
    records = select_records(uns)
    protected = {slot: dict.fromkeys(names, NOT_WRITTEN) for slot, names in present.items()}
    written = [("uns", key) for key in records]
    for record in records.values():
        for slot, names in record.get("written", {}).items():
            written += [(slot, name) for name in np.atleast_1d(names)]
    edited = []
    for slot, table in tables.items():
        label_records = get_label_records(records, slot)
        keys = [key for key in _list_provenance_keys(table) if key not in label_records]
        for key in keys:  # the record is absent, as after anndata.concat
            written += [(slot, key), (slot, key + PROVENANCE_SUFFIX)]
            if f"{key}_confidence" in table and f"X_{key}" in protected["obsm"]:
                written += [(slot, f"{key}_confidence"), ("obsm", f"X_{key}")]
        edited += [
            (slot, key)
            for key in [*keys, *label_records]
            if are_labels_edited(table, key, label_records.get(key, ()))
        ]
    for slot, name in written:
        protected[slot].pop(name, None)
    for slot, name in edited:
        protected[slot][name] = EDITED
    for name in present["obsm"]:
        checksums = [
            record["table_checksums"][name]
            for record in records.values()
            if name in record.get("table_checksums", {})
        ]
        if checksums and is_table_edited(embeddings.get(name), checksums):
            protected["obsm"][name] = TABLE_EDITED
    return protected


def get_label_records(uns: Mapping[str, Any], slot: str) -> dict[str, list[Record]]:
    """The records of each label column in `slot`.

    R's `cbind` keeps one record per object; they arrive as "domain", "domain.1" and so on.
    """
    label_records: dict[str, list[Record]] = {}
    for name, record in select_records(uns).items():
        for key in np.atleast_1d(record.get("written", {}).get(slot, []))[:1]:
            if key in (name, name.rpartition(".")[0]):
                label_records.setdefault(str(key), []).append(record)
    return label_records


def _list_provenance_keys(table: pd.DataFrame) -> list[str]:
    names = (name for name in map(str, table.columns) if name.endswith(PROVENANCE_SUFFIX))
    keys = (name.removesuffix(PROVENANCE_SUFFIX) for name in names)
    return [key for key in keys if get_provenance(table, key) is not None]
