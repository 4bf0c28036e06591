"""A count matrix as a sequence of row blocks."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .dask_executor import map_distributed
from .matrix_location import Location
from .thread_pool import map_threads
from .validation import InputError


def replace_values(block: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """A matrix with the non-zero positions of `block` and new values. Nothing is copied."""
    # The constructor would copy arrays that are views of larger ones.
    result = sparse.csr_array(block.shape, dtype=values.dtype)
    result.data, result.indices, result.indptr = values, block.indices, block.indptr
    return result


def repeat_per_entry(block: sparse.csr_array, per_row: np.ndarray) -> np.ndarray:
    """Repeat each value of `per_row` so that the result is aligned with `block.data`."""
    return np.repeat(per_row, np.diff(block.indptr))


def column_sums(block: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Sum `values`, which are aligned with `block.data`, over each column, in double precision."""
    return replace_values(block, values).T @ np.ones(block.shape[0])


@dataclass(frozen=True)
class Totals:
    """Row sums, column sums and value checks, from one pass over the counts."""

    spot_counts: np.ndarray
    spot_genes: np.ndarray
    gene_counts: np.ndarray
    gene_spots: np.ndarray
    is_finite: bool
    has_negative: bool
    is_integer: bool


class Counts:
    """Spots by genes, read in blocks of rows.

    The source is an array, a SciPy matrix or anything on disk that can be sliced by rows.
    Every block is float32 CSR with sorted indices and neither zeros nor repeats, and block
    boundaries depend on the shape alone, so all ways of storing a matrix give the same result.
    Blocks may share memory with the source: never write to one.
    """

    def __init__(self, source: Any) -> None:
        if np.dtype(source.dtype).kind not in "biuf":
            raise InputError(f"The counts must be numbers, not {source.dtype}.")
        self.shape: tuple[int, int] = (int(source.shape[0]), int(source.shape[1]))
        n_spots, n_genes = self.shape
        step = min(max(2**26 // max(n_genes, 1), 1024), 16384, max(-(-n_spots // 4), 512))
        self.slices = [
            slice(start, min(start + step, n_spots)) for start in range(0, n_spots, step)
        ]
        if getattr(source, "format", None) == "csc" and hasattr(source, "to_memory"):
            source = source.to_memory()  # rows of a CSC file cannot be read one block at a time
        self._source = source.tocsr() if sparse.issparse(source) else source
        self._shares_memory = sparse.issparse(source) and _is_canonical_csr(self._source)
        self._location = Location.from_matrix(source)
        self.on_disk: bool = bool(
            self._location or (isinstance(source, _Submatrix) and source.on_disk)
        )
        if isinstance(source, np.ndarray) and n_spots:
            self._source = sparse.vstack(
                list(map_threads(self.get_block, self.slices)), format="csr"
            )
            self._shares_memory = True

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a matrix on disk by its location, so that the receiver reopens the file."""
        if self._location:
            return _open_counts, (self._location, self._fingerprint)
        return super().__reduce_ex__(protocol)

    @cached_property
    def _fingerprint(self) -> tuple[tuple[int, int], int]:
        """The shape and a checksum of the first rows, to verify a reopened matrix."""
        return self.shape, zlib.crc32(
            self.get_block(slice(0, min(self.shape[0], 64))).toarray().data
        )

    def get_block(self, rows: slice) -> sparse.csr_array:
        source = self._source
        if self._shares_memory:
            pointers = source.indptr[rows.start : rows.stop + 1]
            span = slice(pointers[0], pointers[-1])
            block = sparse.csr_array((len(pointers) - 1, self.shape[1]), dtype=np.float32)
            block.data = source.data[span].astype(np.float32, copy=False)
            block.indices, block.indptr = source.indices[span], pointers - pointers[0]
            return block
        chunk = _read_rows(source, rows)
        if not sparse.issparse(chunk):
            with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN, rejected later
                chunk = np.asarray(chunk, dtype=np.float32)
        block = sparse.csr_array(chunk, dtype=np.float32, copy=True)
        block.sum_duplicates()
        block.eliminate_zeros()
        return block

    def map[Value](
        self, function: Callable[[sparse.csr_array, slice], Value], label: str | None = None
    ) -> Iterator[Value]:
        """Yield `function(block, rows)` for each block, in order."""
        return self.map_slices(function, [(rows, rows) for rows in self.slices], label)

    def map_slices[Value](
        self,
        function: Callable[[sparse.csr_array, Any], Value],
        tasks: Sequence[tuple[slice, Any]],
        label: str | None = None,
    ) -> Iterator[Value]:
        """Yield `function(block, detail)` for each `(rows, detail)`, in order."""

        def read_task(task: tuple[slice, Any]) -> tuple[sparse.csr_array, Any]:
            return self.get_block(task[0]), task[1]

        if self.on_disk:  # a worker reads its block; otherwise it is sent one
            return map_distributed(
                lambda task: function(*read_task(task)), tasks, lambda task: task, label
            )
        return map_distributed(lambda task: function(*task), tasks, read_task, label)

    def sum(
        self, function: Callable[[sparse.csr_array, slice], Any], label: str | None = None
    ) -> Any:
        """Add up `function(block, rows)` over the blocks."""
        return sum(self.map(function, label))

    def stack(
        self, function: Callable[[sparse.csr_array, slice], np.ndarray], label: str | None = None
    ) -> np.ndarray:
        """Join the rows that `function(block, rows)` gives for each block."""
        return np.concatenate(list(self.map(function, label)))

    def get_rows(self, spots: np.ndarray, genes: np.ndarray | None = None) -> sparse.csr_array:
        """The rows of `spots`, which must be in increasing order, and the columns `genes`."""

        def select_rows(block: sparse.csr_array, rows: slice) -> sparse.csr_array:
            first, last = np.searchsorted(spots, [rows.start, rows.stop])
            if last - first < block.shape[0]:
                block = block[spots[first:last] - rows.start]
            return block if genes is None else block[:, genes]

        return sparse.vstack(list(self.map(select_rows)), format="csr")

    def subset(self, spots: np.ndarray) -> Counts:
        """The counts of `spots`, which must be in increasing order, without a copy of them."""
        return Counts(_Submatrix(self, spots))

    def get_columns(self, genes: np.ndarray | slice) -> sparse.csr_array:
        return sparse.vstack(list(self.map(lambda block, _: block[:, genes])), format="csr")

    @cached_property
    def totals(self) -> Totals:
        def summarize_block(block: sparse.csr_array, _: slice) -> tuple[Any, ...]:
            values = block.data
            double_block = replace_values(block, values.astype(np.float64))
            return (
                double_block @ np.ones(block.shape[1]),
                np.diff(block.indptr),
                column_sums(block, double_block.data),
                np.bincount(block.indices, minlength=block.shape[1]),
                (values < 0).any(),
                (values == np.rint(values)).all(),
            )

        spots, genes, gene_counts, gene_spots, has_negative, is_integer = zip(
            *self.map(summarize_block), strict=True
        )
        spot_counts = np.concatenate(spots)
        return Totals(
            spot_counts=spot_counts,
            spot_genes=np.concatenate(genes),
            gene_counts=np.sum(gene_counts, axis=0),
            gene_spots=np.sum(gene_spots, axis=0),
            is_finite=bool(np.isfinite(spot_counts).all()),
            has_negative=any(has_negative),
            is_integer=all(is_integer),
        )


def select_submatrix(matrix: Any, spots: np.ndarray | None, genes: np.ndarray | None) -> Any:
    """The rows `spots`, in increasing order, and the columns `genes`; `None` selects all.

    A matrix on disk stays there.
    """
    if matrix is None or (spots is None and genes is None):
        return matrix
    if not isinstance(matrix, np.ndarray) and not sparse.issparse(matrix):
        all_spots = np.arange(matrix.shape[0])
        return _Submatrix(Counts(matrix), all_spots if spots is None else spots, genes)
    matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
    matrix = matrix if spots is None else matrix[spots]
    return matrix if genes is None else matrix[:, genes]


class _Submatrix:
    """A subset of the rows and columns of another `Counts`, read lazily by slices."""

    dtype = np.float32

    def __init__(self, counts: Counts, spots: np.ndarray, genes: np.ndarray | None = None) -> None:
        self._counts, self._spots, self._genes = counts, spots, genes
        self.shape = (len(spots), counts.shape[1] if genes is None else len(genes))
        self.on_disk: bool = counts.on_disk

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        spots = self._spots[rows]
        # The spots may lie far apart, so read one block of the source at a time.
        spot_chunks = np.split(spots, np.searchsorted(spots, [s.stop for s in self._counts.slices]))
        chunks = [
            self._counts.get_block(slice(int(chunk[0]), int(chunk[-1]) + 1))[chunk - chunk[0]]
            for chunk in spot_chunks
            if len(chunk)
        ]
        block = sparse.vstack(chunks, format="csr")
        return block if self._genes is None else block[:, self._genes]


def _open_counts(location: Location, fingerprint: Any) -> Counts:
    counts = Counts(location.open_matrix())
    if counts._fingerprint != fingerprint:
        raise InputError(
            f"The worker finds other counts in {location.path!r}: the shape and checksum are "
            f"{counts._fingerprint}; expected {fingerprint}."
        )
    return counts


def _read_rows(source: Any, rows: slice) -> Any:
    chunk = source[rows]
    return chunk.compute() if hasattr(chunk, "compute") else chunk  # a Dask array


def _is_canonical_csr(matrix: Any) -> bool:
    return bool(matrix.has_canonical_format and matrix.data.all())


def is_count_matrix(source: Any) -> bool:
    """Whether the first rows of a matrix hold only non-negative integers."""
    head = _read_rows(source, slice(200))
    values = np.asarray(head.data if sparse.issparse(head) else head)
    return bool(
        values.dtype.kind in "iuf"
        and values.any()
        and ((values >= 0) & (values == np.rint(values))).all()
    )
