"""The marker genes of each cell type, from a mapping, a table or a file."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.groups import format_group_name
from ...core.notes import log_note
from ...core.read_errors import translate_read_errors
from ...core.table_reader import find_first_full_row, find_matching_row, read_rows
from ...core.validation import InputError, format_names
from ...stats.multiple_testing import FDR
from ..enrichment.gene_sets import GeneSets, parse_gene_names

MAX_RANKED_MARKERS = 20
# In order of precedence, in lower case and without separators.
_TYPE_COLUMNS = ("celltype", "type", "cellname", "annotation", "group", "cluster", "label", "ident")
_GENE_COLUMNS = (
    *("symbol", "genesymbol", "officialgenesymbol", "markergene", "genemarker", "cellmarker"),
    *("gene", "marker", "feature", "geneid"),
)
# Statistics that are positive for an upregulated gene. The first one present ranks the genes.
_EFFECT_COLUMNS = (
    *("avglog2fc", "avglogfc", "avgdiff", "logfoldchanges", "log2foldchange", "logfoldchange"),
    *("log2fc", "logfc", "summarylogfc", "meanlogfccohen", "lfcmean"),
)
_AUC_COLUMNS = ("auc", "myauc", "meanauc", "summaryauc")
_QVALUE_COLUMNS = ("qvalue", "qval", "pvaladj", "pvalsadj", "padj", "fdr", "adjpval", "padjust")
_NAME_SUFFIXES = ("", "s", "name", "names")
_COLUMN_HINT = "a column named 'cell_type' or 'type' and one named 'gene', with a row per marker"


def read_markers(source: object) -> GeneSets:
    """Convert the option `markers` to one gene set per type."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if ".gmt" in map(str.lower, path.suffixes):
            return GeneSets.from_source(path)
        source = _read_table(path)
    if isinstance(source, pd.DataFrame):
        source = _group_table(source)
    if not isinstance(source, Mapping) or not source:
        raise InputError(
            "markers must be lists of genes by cell type, the path of a GMT file, or a table or "
            f"CSV file with {_COLUMN_HINT}."
        )
    members: dict[str, set[str]] = {}
    for name, genes in source.items():
        if pd.isna(name) or not (label := format_group_name(name).strip()):
            raise InputError("In markers, a list of genes has no cell type.")
        members.setdefault(label, set()).update(parse_gene_names(f"The markers of {name!r}", genes))
    return GeneSets.from_source(members)


def _find_column(header: Iterable[object], candidates: Iterable[str]) -> int | None:
    """The index of the first of `candidates` in `header`, ignoring case and separators."""
    names = [re.sub(r"[\W_]", "", str(name).lower()) for name in header]
    return next((names.index(name) for name in candidates if name in names), None)


def _find_columns(header: Iterable[object]) -> tuple[int, int] | None:
    """The indices of the type column and the gene column."""
    type_names = [name + suffix for name in _TYPE_COLUMNS for suffix in _NAME_SUFFIXES]
    gene_names = [name + suffix for name in _GENE_COLUMNS for suffix in _NAME_SUFFIXES]
    types, genes = _find_column(header, type_names), _find_column(header, [*gene_names, "names"])
    return None if types is None or genes is None else (types, genes)


def _read_table(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"markers={str(path)!r} cannot be read: there is no such file.")
    with translate_read_errors(path):
        table = read_rows(path, lambda rows: find_matching_row(_find_columns, rows))
        # Without a known header, the table is read so that the error can list its columns.
        table = table or read_rows(path, find_first_full_row)
    if table is None:
        raise InputError(f"markers={str(path)!r} must end in .gmt, or have {_COLUMN_HINT}.")
    header, *rows = table.rows[table.header_index :]
    if all(row[0].isdigit() and len(row) == len(header) + 1 for row in rows if any(row)):
        header = ["", *header]  # R omits the header cell above the row names
    if any(any(row[len(header) :]) for row in rows):
        raise InputError(
            f"markers={str(path)!r} has a row with more than the header's {len(header)} cells: "
            f"it needs {_COLUMN_HINT}."
        )
    cells = [(row + [""] * len(header))[: len(header)] for row in rows]
    return pd.DataFrame(cells, columns=header).replace("NA", "")  # R's missing value


def _group_table(table: pd.DataFrame) -> dict[object, list[str]]:
    """Group the genes by type. One cell may list several, separated by commas or semicolons."""
    columns = _find_columns(table.columns)
    if columns is None:
        raise InputError(
            f"markers needs {_COLUMN_HINT}, but has {format_names(table.columns, 20)}. "
            "If each column is a cell type, reshape the table to those two columns."
        )
    members: dict[object, list[str]] = {}
    if (ranked := _select_ranked_markers(table, columns[0])) is not None:
        members = {name: [] for name in table.iloc[:, columns[0]].dropna().unique() if name != ""}
        table = ranked
    for name, cell in table.iloc[:, list(columns)].itertuples(index=False):
        for genes in parse_gene_names(f"The markers of {name!r}", [cell]):
            members.setdefault(name, []).extend(genes.replace(";", ",").split(","))
    return members


def _select_ranked_markers(table: pd.DataFrame, type_column: int) -> pd.DataFrame | None:
    """The best upregulated genes of each group, or `None` if `table` has no test statistics."""
    effect, auc, qvalue, score = (
        _find_column(table.columns, candidates)
        for candidates in (_EFFECT_COLUMNS, _AUC_COLUMNS, _QVALUE_COLUMNS, ("scores", "score"))
    )
    if effect is None and auc is None and qvalue is None and "scores" not in table:
        return None  # "score" alone may be a weight in a curated list
    # The value of each statistic for a gene that does not differ, in order of ranking precedence.
    baselines = [(score, 0), (effect, 0)] if score is not None else [(auc, 0.5), (effect, 0)]
    statistics = {
        index: _parse_numbers(table, index) - baseline
        for index, baseline in baselines
        if index is not None
    }
    if not statistics:
        raise InputError(
            "markers has p-values but no column with the direction of change, such as 'logFC'; "
            f"it has {format_names(table.columns, 20)}."
        )
    rank_column, scores = next(iter(statistics.items()))
    is_marker = scores > 0
    for values in statistics.values():
        is_marker &= ~(values < 0)
    criterion = "upregulated"
    if qvalue is not None:
        is_marker &= ~(_parse_numbers(table, qvalue) >= FDR)
        criterion += f" with {table.columns[qvalue]!r} < {FDR}"
    order = (-scores).argsort(kind="stable")
    ranked = table.iloc[order[is_marker[order]]]
    ranked = ranked.groupby(ranked.iloc[:, type_column].to_numpy()).head(MAX_RANKED_MARKERS)
    log_note(
        f"{len(ranked):,} of the {len(table):,} rows of markers are used: for each type, the top "
        f"{MAX_RANKED_MARKERS} genes by {table.columns[rank_column]!r} that are {criterion}."
    )
    return ranked


def _parse_numbers(table: pd.DataFrame, column_index: int) -> np.ndarray:
    text = table.iloc[:, column_index].astype(str).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(float)
