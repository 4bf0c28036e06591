"""Checksums of the input of an analysis, which reveal that its stored tables are stale."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .dataset import SpatialDataset


def compute_spot_checksum(dataset: SpatialDataset, keys: Sequence[str]) -> str:
    """Of the coordinates, sections and `keys` in obs or obsm, in any order of the spots."""
    columns: list[Any] = [dataset.samples, *dataset.coords.T]
    table_columns: list[str] = []
    for key in keys:
        if key in dataset.obs:
            columns.append(dataset.obs[key])
        elif key in dataset.embeddings:
            table = pd.DataFrame(dataset.embeddings[key])
            columns += [values for _, values in table.items()]
            table_columns += map(str, table.columns)
    return _compute_digest(np.sort(hash_rows(columns)).tobytes() + ascii(table_columns).encode())


def compute_gene_checksum(dataset: SpatialDataset, keys: Sequence[str]) -> str:
    """Of the names, total counts and `keys` in var. Order matters: tables have gene indices."""
    columns: list[Any] = [dataset.counts.totals.gene_counts, dataset.var.index]
    columns += [dataset.gene_selection.indices]
    columns += [dataset.var[key] for key in keys if key in dataset.var]
    return _compute_digest(hash_rows(columns).tobytes())


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def hash_rows(columns: list[Any]) -> np.ndarray:
    """Hashes of numbers in single precision and of labels as text, which a file preserves."""
    normalized = {}
    for index, column in enumerate(map(pd.Series, columns)):
        if pd.api.types.is_numeric_dtype(column):
            normalized[index] = column.astype(np.float32).fillna(np.inf).to_numpy()
        else:
            labels = pd.Categorical(column)
            names = np.array([*(ascii(str(name)) for name in labels.categories), ""], object)
            normalized[index] = pd.util.hash_array(names)[labels.codes]
    return pd.util.hash_pandas_object(pd.DataFrame(normalized), index=False).to_numpy()
