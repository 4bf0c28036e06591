"""The counts that scanpy users keep in `.raw` after normalizing `X`."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from .counts import is_count_matrix, select_submatrix


def are_counts_only_in_raw(raw: Any, other_matrices: Iterable[Any]) -> bool:
    return (
        raw is not None
        and raw.n_obs > 0
        and not any(matrix is not None and is_count_matrix(matrix) for matrix in other_matrices)
        and is_count_matrix(raw.X)
    )


def get_raw_names(raw: Any) -> pd.Index:
    return pd.Index(raw.var.get("_index", raw.var_names))  # SeuratDisk uses a column


def select_raw_genes(matrix: Any, raw_names: pd.Index, genes: pd.Index) -> Any:
    """The columns of `matrix` for `genes`, or `None` unless each gene has exactly one."""
    if raw_names.equals(genes):
        return matrix
    if not raw_names.is_unique or not genes.isin(raw_names).all():
        return None
    return select_submatrix(matrix, None, raw_names.get_indexer(genes))
