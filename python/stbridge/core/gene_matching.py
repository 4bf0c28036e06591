"""Matches the genes of the data to those of a reference."""

from itertools import product

import numpy as np
import pandas as pd

from .gene_names import get_gene_ids, get_gene_labels, to_string_index
from .validation import InputError, format_names

_MIN_SHARED_GENES = 10
# The groups are the id without its version, and the prefix that identifies the species.
_ENSEMBL_PATTERN = r"^((ENS[A-Z]*G)\d{11})(?:\.\d+)?$"
_SPECIES = {"ENSG": "human", "ENSMUSG": "mouse", "ENSRNOG": "rat", "ENSDARG": "zebrafish"}
_SYMBOL_PATTERNS = {"human": r"[A-Z]{3}[A-Z0-9-]*", "mouse": r"[A-Z][a-z]{2}[a-z0-9-]*"}


def match_genes(var: pd.DataFrame, reference_var: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the shared genes in `var` and in `reference_var`, sorted by identifier.

    Of the ids, names and symbols of each table, the pair that matches the most genes is used. A
    value that several genes have matches none. The version of an Ensembl id is ignored, and so is
    the punctuation of symbols if that matches more genes.
    """
    min_count = min(_MIN_SHARED_GENES, max(len(var), len(reference_var)))
    identifiers = _list_identifiers(var), _list_identifiers(reference_var)
    rows = _find_best_match(*identifiers, min_count)
    _check_species(*identifiers, len(rows), min_count)
    if len(rows) < min_count:
        raise InputError(
            f"The data and the reference share {len(rows)} genes by name, symbol or id; at least "
            f"{min_count} are needed. The data has {format_names(var.index)}, and the reference "
            f"has {format_names(reference_var.index)}."
        )
    return rows[:, 0], rows[:, 1]


def _list_identifiers(var: pd.DataFrame) -> list[pd.Index]:
    """Return the ids, the names and the symbols."""
    return [
        pd.Index(names, dtype="str").str.replace(_ENSEMBL_PATTERN, r"\1", regex=True)
        for names in (get_gene_ids(var), to_string_index(var.index), get_gene_labels(var))
    ]


def _find_best_match(
    identifiers: list[pd.Index], reference_identifiers: list[pd.Index], min_count: int
) -> np.ndarray:
    """Return the row in each table, as two columns, of each shared and unambiguous identifier."""

    def index_rows(names: pd.Index) -> pd.Series:
        return pd.Series(np.arange(len(names)), names)[~names.duplicated(False) & (names != "")]

    def rank_match(match: pd.DataFrame) -> tuple[bool, int]:
        # Numbers may be row numbers, which match by accident.
        return (~match.index.str.isdigit()).sum() >= min_count, len(match)

    tables = identifiers, reference_identifiers
    pairs = [
        *product(*(map(index_rows, table) for table in tables)),
        tuple(index_rows(_normalize_punctuation(table[-1])) for table in tables),
    ]
    matches = (pd.concat(pair, axis=1, join="inner") for pair in pairs)
    return np.asarray(max(matches, key=rank_match).sort_index().to_numpy(np.intp))


def _normalize_punctuation(symbols: pd.Index) -> pd.Index:
    """Undo the differences from R's make.names (HLA.A, X7SK) and from Seurat, which replaces _."""
    return symbols.str.replace(r"[._]", "-", regex=True).str.replace(r"^X(\d)", r"\1", regex=True)


def _check_species(
    identifiers: list[pd.Index],
    reference_identifiers: list[pd.Index],
    shared_count: int,
    min_count: int,
) -> None:
    """Raise if the genes are of two species, which share a few symbols, such as C3 and H19."""
    tables = identifiers, reference_identifiers
    species = [_get_ensembl_species(table) for table in tables]
    hint = "Use a reference of the same species, or replace its symbols and ids by the orthologs'."
    if None in species:
        first, second = ([names.str.upper() for names in table] for table in tables)
        differs_by_case = len(_find_best_match(first, second, min_count)) > 2 * shared_count
        if shared_count >= min_count and not differs_by_case:
            return
        if species == [None, None] and not differs_by_case:
            return  # unrelated names, which are not evidence of a species
        species = [
            name or _guess_symbol_species(table[-1])
            for name, table in zip(species, tables, strict=True)
        ]
        hint += " If only the letter case of the symbols differs, make it the same."
    if None not in species and species[0] != species[1]:
        raise InputError(
            f"The reference seems to be of another species: its genes are named like "
            f"{species[1]} genes ({format_names(reference_identifiers[-1], 3)}), and those of the "
            f"data like {species[0]} genes ({format_names(identifiers[-1], 3)}). {hint}"
        )


def _get_ensembl_species(identifiers: list[pd.Index]) -> str | None:
    """Return the species of more than 80% of the genes, according to their Ensembl ids."""
    for names in identifiers:
        frequencies = names.str.extract(_ENSEMBL_PATTERN)[1].value_counts()
        if len(frequencies) and frequencies.iloc[0] > 0.8 * len(names):
            return _SPECIES.get(frequencies.index[0], str(frequencies.index[0]))
    return None


def _guess_symbol_species(symbols: pd.Index) -> str | None:
    """Return the species whose letter case most of `symbols` have."""
    for species, pattern in _SYMBOL_PATTERNS.items():
        if symbols.str.fullmatch(pattern).sum() > len(symbols) / 2:
            return species
    return None
