"""Result tables in `uns`, each with a checksum of the data that it was computed from."""

from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.data_checksum import compute_gene_checksum, compute_spot_checksum
from ..core.dataset import SpatialDataset
from ..core.result import create_options_record, select_records
from .notes import add_note

TABLES_KEY = "stbridge_tables"


@dataclass
class TableStore:
    uns: MutableMapping[str, Any]
    dataset: SpatialDataset
    notes: list[str]

    def list_names(self) -> list[str]:
        return list(self._get_entries())

    def save_table(
        self,
        name: str,
        table: pd.DataFrame,
        spot_keys: Iterable[str | None] = (),
        gene_keys: Iterable[str | None] = (),
    ) -> None:
        """Store `table`, which depends on `spot_keys` in obs or obsm, and `gene_keys` in var."""
        self.dataset.check_output_keys(TABLES_KEY)
        spot_names, gene_names = list(filter(None, spot_keys)), list(filter(None, gene_keys))
        # Gene names repeat for each group, so categoricals are smaller. They can also be missing.
        text_columns = list(table.select_dtypes(["object", "string"]))
        stored = table.reset_index(drop=True).astype(dict.fromkeys(text_columns, "category"))
        stored.attrs = {}
        record = self.uns.setdefault(TABLES_KEY, create_options_record({}))
        record[name] = {
            "table": stored,
            "attrs": {key: value for key, value in table.attrs.items() if value is not None},
            "text_columns": text_columns,
            "spot_keys": spot_names,
            "gene_keys": gene_names,
            "checksum": _compute_checksum(self.dataset, spot_names, gene_names),
        }

    def load_table(self, name: str, spot_key: str | None = None) -> pd.DataFrame | None:
        """The table `name`, if it is current and, given `spot_key`, was computed from that."""
        if (entry := self._get_entries().get(name)) is None:
            return None
        spot_keys, gene_keys, text_columns = (
            np.atleast_1d(entry[field]).tolist()
            for field in ("spot_keys", "gene_keys", "text_columns")
        )
        if spot_key is not None and spot_key not in spot_keys:
            return None
        if entry["checksum"] != _compute_checksum(self.dataset, spot_keys, gene_keys):
            add_note(
                self.notes,
                f"The stored table {name!r} is not used: the spots, genes or labels have changed "
                "since it was computed.",
            )
            return None
        table = entry["table"].astype(dict.fromkeys(text_columns, "str")).reset_index(drop=True)
        table.attrs = dict(entry["attrs"])
        return table

    def _get_entries(self) -> dict[str, Mapping[str, Any]]:
        record = select_records(self.uns).get(TABLES_KEY, {})
        return {
            name: entry
            for name, entry in record.items()
            if isinstance(entry, Mapping) and "checksum" in entry
        }


def _compute_checksum(dataset: SpatialDataset, spot_keys: list[str], gene_keys: list[str]) -> str:
    return compute_spot_checksum(dataset, spot_keys) + compute_gene_checksum(dataset, gene_keys)
