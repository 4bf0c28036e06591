"""Gene labels for display, and lookups by name, id or symbol."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from .text import normalize_column_name
from .validation import InputError, format_names

type Genes = str | Sequence[str] | None

# In lower case and without separators, so "gene_symbol" and "Gene.Symbol" are both "genesymbol".
_SYMBOL_COLUMNS = (
    "genesymbols",
    "genesymbol",
    "symbols",
    "symbol",
    "genenames",
    "genename",
    "featurename",
    "featuresymbol",
    "realgenename",  # Stereopy
    "geneshortname",  # Monocle
    "externalgenename",  # this and the next two are from BioMart
    "hgncsymbol",
    "mgisymbol",
)
_ID_COLUMNS = ("geneids", "geneid", "id")


def to_string_index(names: pd.Series | pd.Index) -> pd.Index:
    """Names that can be compared and saved: a missing one is empty."""
    if isinstance(names.dtype, pd.StringDtype):
        return pd.Index(names.fillna("").to_numpy(object), dtype=object)
    return pd.Index(["" if pd.isna(name) else str(name) for name in names], dtype=object)


def _get_columns(var: pd.DataFrame, requested: Sequence[str]) -> list[pd.Index]:
    return [
        to_string_index(column)
        for name, column in var.items()
        if normalize_column_name(str(name)).replace("_", "") in requested
    ]


def get_gene_labels(var: pd.DataFrame) -> np.ndarray:
    """The display label of each gene: its symbol if there is one, else its name, else its row."""
    labels = np.array([f"gene {row + 1}" for row in range(len(var))], dtype=object)
    for names in [to_string_index(var.index), *_get_columns(var, _SYMBOL_COLUMNS)[:1]]:
        labels = np.where(names == "", labels, names)
    return labels


def get_gene_ids(var: pd.DataFrame) -> np.ndarray:
    """Each gene's id if a column has them, else its name."""
    return np.array([*_get_columns(var, _ID_COLUMNS), to_string_index(var.index)][0])


def find_genes(var: pd.DataFrame, genes: object) -> np.ndarray:
    """The row of one gene, or of each in a collection. Names come before symbols, then ids."""
    requested = _parse_gene_names(genes)
    tables = [
        to_string_index(var.index),
        *_get_columns(var, _SYMBOL_COLUMNS),
        *_get_columns(var, _ID_COLUMNS),
    ]
    matches: dict[str, pd.Index] = {}
    for names in reversed(tables):
        rows = np.flatnonzero(names.isin(requested))
        matches |= pd.Index(rows).groupby(names[rows])
    if unknown := [gene for gene in requested if gene not in matches]:
        raise InputError(
            f"No gene is named {format_names(unknown)}; the data has {format_names(tables[0])}."
        )
    for gene in requested:
        if (count := len(matches[gene])) > 1:
            raise InputError(f"The gene name {gene!r} is ambiguous: {count} genes have it.")
    return np.array([matches[gene][0] for gene in requested])


def _parse_gene_names(genes: object) -> list[str]:
    is_scalar = isinstance(genes, str | pd.DataFrame)
    names = [*genes] if isinstance(genes, Iterable) and not is_scalar else [genes]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"genes must be names, not values of type {type(name).__name__}.")
    if not names:
        raise InputError("genes must hold at least one name.")
    return list(map(str, names))
