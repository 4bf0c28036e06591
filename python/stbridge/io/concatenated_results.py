"""Keeps the results in several AnnData objects identifiable after they are concatenated."""

from collections.abc import Sequence
from typing import Any

from anndata import AnnData

from ..core.label_provenance import create_provenance, describe_run, infer_written_labels
from ..core.ownership import EDITED, get_label_records
from ..core.result import SLOTS, create_options_record
from ..core.sample_overlap import PROVENANCE_SUFFIX
from .anndata_adapter import to_dataset

_RECORD_KEY = "stbridge_joined"


def merge_records(adatas: Sequence[AnnData]) -> dict[str, Any]:
    """The entry for the concatenated object's `uns` that lists the names a rerun may replace.

    Adds a provenance column to each label column in `adatas` that has none.
    """
    for index, adata in enumerate(adatas):
        _add_missing_provenance(adata, index)
    reserved_keys = [
        to_dataset(adata, detect_samples=False, select=False).reserved_keys for adata in adatas
    ]
    written = {}
    for slot in SLOTS:
        all_names = {name for adata in adatas for name in getattr(adata, slot)}
        user_names = {
            name
            for keys in reserved_keys
            for name, reason in keys[slot].items()
            if reason != EDITED
        }
        if names := sorted(all_names - user_names):
            written[slot] = names
    return {_RECORD_KEY: create_options_record({}) | {"written": written}} if written else {}


def _add_missing_provenance(adata: AnnData, input_index: int) -> None:
    for slot in ("obs", "var"):
        table = getattr(adata, slot)
        for key, records in get_label_records(adata.uns, slot).items():
            if key in table and key + PROVENANCE_SUFFIX not in table:
                # Only a run with a sample_key can have included several inputs.
                is_joint = "sample_key" in records[0].get("params", {})
                signature = describe_run(records[0]), None if is_joint else input_index
                labels = infer_written_labels(table[key], records)
                table[key + PROVENANCE_SUFFIX] = create_provenance(labels, signature)
