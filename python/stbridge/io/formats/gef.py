"""Stereo-seq GEF files: HDF5 with square bins in `geneExp`, or with cells in `cellBin`."""

import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError, check_unused_options, format_names
from ..binning import RecordBlock, sum_in_bins
from ..source import Source
from .gem import label_genes

NAME = "a Stereo-seq GEF file"
OPTIONS = ("bin_size",)
_BLOCK_RECORDS = 2**20
_CELL_METADATA_FIELDS = ("dnbCount", "area")


def can_read(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".gef", ".bgef", ".cgef")


def read_source(source: Source) -> AnnData:
    with translate_read_errors(source.path), h5py.File(source.path) as file:
        bin_sizes = sorted(
            int(name.removeprefix("bin"))
            for name in file.get("geneExp", ())
            if re.fullmatch(r"bin[1-9]\d*", name)
        )
        if "cellBin" in file and not (bin_sizes and source.bin_size):
            check_unused_options(f"{source.path}, which has only cells", bin_size=source.bin_size)
            return _read_cells(file["cellBin"], source)
        if not bin_sizes:
            raise InputError(
                f"{source.path} needs a group 'geneExp/bin1' or 'cellBin', but has "
                f"{format_names(file)}."
            )
        divisors = (size for size in bin_sizes if (source.bin_size or size) % size == 0)
        stored_bin_size = next(divisors, bin_sizes[0])
        group = file[f"geneExp/bin{stored_bin_size}"]
        genes = group["gene"][:]
        blocks = _iter_records(group["expression"], genes, source)
        return _label_genes(sum_in_bins(blocks, stored_bin_size, source), genes, source)


def _iter_records(
    records: h5py.Dataset, genes: np.ndarray, source: Source
) -> Iterator[RecordBlock]:
    """Each gene has the `count` consecutive `records` that start at its `offset`."""
    offsets = _get_offsets(genes, "count", records, source)
    for start in range(0, len(records), _BLOCK_RECORDS):
        block = records[start : start + _BLOCK_RECORDS]
        gene_indices = np.searchsorted(offsets, start + np.arange(len(block)), side="right") - 1
        positions = np.column_stack([block["x"], block["y"]]).astype(np.int64)
        yield RecordBlock(positions, gene_indices, block["count"])


def _read_cells(group: h5py.Group, source: Source) -> AnnData:
    """Each cell has the `geneCount` consecutive records that start at its `offset`."""
    cells, genes, records = group["cell"][:], group["gene"][:], group["cellExp"]
    offsets = _get_offsets(cells, "geneCount", records, source)
    values, gene_indices = np.empty((2, len(records)), np.int32)
    for start in range(0, len(records), _BLOCK_RECORDS):
        rows = slice(start, start + _BLOCK_RECORDS)
        block = records[rows]
        values[rows], gene_indices[rows] = block["count"], block["geneID"]
    counts = sparse.csr_matrix((values, gene_indices, offsets), (len(cells), len(genes)))
    counts.check_format()
    counts.sum_duplicates()
    fields = cells.dtype.names
    ids = cells["id"] if "id" in fields else np.arange(len(cells))
    obs = pd.DataFrame(
        {name: cells[name].astype(int) for name in _CELL_METADATA_FIELDS if name in fields},
        index=ids.astype(str),
    )
    centers = np.column_stack([cells["x"], cells["y"]]).astype(float)
    return _label_genes(AnnData(counts, obs=obs, obsm={"spatial": centers}), genes, source)


def _get_offsets(
    table: np.ndarray, length_field: str, records: h5py.Dataset, source: Source
) -> np.ndarray:
    """The start of each row's range of `records`, followed by the number of records."""
    lengths = table[length_field].astype(np.int64)
    offsets = np.r_[0, np.cumsum(lengths)]
    if offsets[-1] != len(records) or (offsets[:-1] != table["offset"])[lengths > 0].any():
        raise InputError(
            f"The offsets in {source.path} do not partition the {len(records):,} records of "
            f"{records.name!r}."
        )
    return offsets


def _label_genes(adata: AnnData, genes: np.ndarray, source: Source) -> AnnData:
    """Before version 4 of the format, `genes` has one name field and no id field."""
    fields = [name for name in ("geneID", "gene", "geneName") if name in (genes.dtype.names or ())]
    # Fixed-length C strings may have arbitrary bytes after the terminator.
    gene_ids, symbols = (
        [name.partition(b"\0")[0].decode() for name in genes[field]]
        for field in (fields[0], fields[-1])
    )
    return label_genes(adata, gene_ids, symbols, source)
