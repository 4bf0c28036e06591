"""Stereo-seq GEM files, which have one row per gene and position, and optionally a cell id."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData
from scipy import sparse

from ...core.table_reader import TextTable, trim_cells
from ...core.text import normalize_column_name, open_text_lines, split_rows
from ...core.validation import InputError, format_names
from ..binning import RecordBlock, sum_in_bins
from ..cell_binning import sum_in_cells
from ..coordinate_join import ensure_sample_column
from ..file_lookup import is_text_table
from ..number_parser import parse_numbers
from ..source import Source
from ..text_counts import TOTAL_PATTERN
from .feature_matrix import assign_gene_names

NAME = "a Stereo-seq GEM file"
OPTIONS = ("bin_size",)
# The names of each field's column, in lower case without separators, in order of preference.
_FIELD_COLUMNS = {
    "gene_id": ("geneid", "genename"),
    "symbol": ("genename", "geneid"),
    "x": ("x",),
    "y": ("y",),
    "count": ("midcount", "midcounts", "umicount", "umicounts"),
    "cell_id": ("cellid", "cell", "label"),
}
_BIN_SIZE_PATTERN = re.compile(r"#\s*BinSize\s*=\s*(?:bin)?(\d+)", re.IGNORECASE)


def can_read(path: Path) -> bool:
    if path.is_file() and path.name.lower().endswith((".gem", ".gem.gz")):
        return True
    return is_text_table(path) and TextTable.from_header(path, _is_header) is not None


def read_source(source: Source) -> AnnData:
    table = TextTable.from_header(source.path, _is_header)
    if table is None:
        raise InputError(f"{source.path} needs the columns geneID, x, y and MIDCount.")
    fields = _find_fields(table.header)
    genes: dict[str, tuple[int, str]] = {}
    text_blocks = _drop_total_rows(table, fields["gene_id"], source)
    if "cell_id" in fields and source.bin_size is None:
        cell_blocks = (
            (_parse_block(table, block, genes), trim_cells(block[fields["cell_id"]]))
            for block in text_blocks
        )
        adata = sum_in_cells(cell_blocks, source)
    else:
        if "cell_id" in fields:
            source.add_note(f"ignored {table.header[fields['cell_id']]!r}, since bin_size is set.")
        blocks = (_parse_block(table, block, genes) for block in text_blocks)
        adata = sum_in_bins(blocks, _read_bin_size(table), source)
    return label_genes(adata, list(genes), [symbol for _, symbol in genes.values()], source)


def label_genes(
    adata: AnnData, gene_ids: Sequence[str], symbols: Sequence[str], source: Source
) -> AnnData:
    """`adata` with its sample, and its columns named and sorted by `gene_ids`."""
    counts = sparse.csr_matrix(adata.X)
    counts.resize(adata.n_obs, len(gene_ids))  # the last genes may have no records
    var = pd.DataFrame({"gene_ids": gene_ids, "gene_symbols": symbols}).sort_values("gene_ids")
    labeled = AnnData(
        counts[:, var.index].sorted_indices(),
        obs=adata.obs,
        var=assign_gene_names(var),
        obsm=dict(adata.obsm),
    )
    return ensure_sample_column(labeled, source)


def _find_fields(header: list[str]) -> dict[str, int]:
    """The column index of each of `_FIELD_COLUMNS` that `header` has."""
    keys = [normalize_column_name(name).replace("_", "") for name in header]
    return {
        field: keys.index(name)
        for field, names in _FIELD_COLUMNS.items()
        for name in reversed(names)
        if name in keys
    }


def _is_header(row: list[str]) -> bool:
    return {"gene_id", "x", "y", "count"} <= _find_fields(row).keys()


def _read_bin_size(table: TextTable) -> int | None:
    """The value of `#BinSize` in the rows above the header, if it is an integer."""
    with open_text_lines(table.path) as lines:
        rows = takewhile(lambda row: not _is_header(row), split_rows(lines, table.delimiter))
        preamble = " ".join(map(" ".join, rows))
    match = _BIN_SIZE_PATTERN.search(preamble)
    return int(match[1]) if match else None


def _drop_total_rows(table: TextTable, id_column: int, source: Source) -> Iterator[list[pa.Array]]:
    """The blocks of `table`, without the rows of totals that a spreadsheet adds."""
    for block in table.iter_blocks():
        ids = block[id_column].unique().to_pandas()
        if totals := ids[ids.str.fullmatch(TOTAL_PATTERN)].tolist():
            source.add_note(f"left out the totals {format_names(totals)}.")
            is_record = pc.invert(pc.is_in(block[id_column], pa.array(totals)))
            block = [column.filter(is_record) for column in block]
        if len(block[id_column]):
            yield block


def _parse_block(
    table: TextTable, block: list[pa.Array], genes: dict[str, tuple[int, str]]
) -> RecordBlock:
    """New gene ids are added to `genes`, which maps each to its column index and symbol."""
    fields = _find_fields(table.header)
    ids = block[fields["gene_id"]]

    def parse_field(field: str) -> np.ndarray:
        name = table.header[fields[field]]
        values = parse_numbers(
            block[fields[field]],
            table.path,
            table.delimiter,
            lambda row: f"the {name} of {ids[row]}",
        )
        if values.min() < 0:
            raise InputError(f"{table.path} has a negative {name}, {values.min():g}.")
        return values

    encoded_ids = ids.dictionary_encode()
    codes = encoded_ids.indices.to_numpy()
    symbols = block[fields["symbol"]].take(np.unique(codes, return_index=True)[1])
    pairs = zip(
        trim_cells(encoded_ids.dictionary).tolist(), trim_cells(symbols).tolist(), strict=True
    )
    gene_indices = np.array(
        [genes.setdefault(gene_id, (len(genes), symbol))[0] for gene_id, symbol in pairs]
    )
    positions = np.column_stack([parse_field("x"), parse_field("y")])
    return RecordBlock(positions, gene_indices[codes], parse_field("count"))
