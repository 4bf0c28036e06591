"""10x Genomics feature-barcode matrices, as HDF5 or Matrix Market."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError, format_names
from ..file_lookup import open_decompressed
from ..source import Source
from ..text_counts import downcast_to_int32
from .tenx_files import TenxFile, require_sample_file

_GENE_FEATURE_TYPE = "Gene Expression"
_FEATURE_COLUMNS = ("gene_ids", "gene_symbols", "feature_types")

type _FeatureMatrix = tuple[sparse.csr_matrix, pd.Index, pd.DataFrame]
"""The counts, barcodes and features."""


def read_matrix(
    matrix: TenxFile, files: Sequence[TenxFile], source: Source, gene_ids: pd.Series | None = None
) -> AnnData:
    """The counts of genes; other features are dropped.

    So are deprecated probes, and the genes of a raw matrix that are not in `gene_ids`, which
    defaults to the probe set that an HDF5 file lists.
    """
    path = matrix.path
    counts, barcodes, features = (
        _read_hdf5(path) if _is_hdf5(path) else _read_matrix_market(matrix, files)
    )
    if not barcodes.is_unique:
        raise InputError(
            f"{path} repeats barcodes {format_names(barcodes[barcodes.duplicated()])}."
        )
    types = features.pop("feature_types")
    is_gene = (types == _GENE_FEATURE_TYPE).to_numpy()
    if not is_gene.any():
        raise InputError(
            f"{path} has no {_GENE_FEATURE_TYPE!r} features, only {format_names(types.unique())}."
        )
    if not is_gene.all():
        source.add_note(
            f"dropped {(~is_gene).sum():,} features that are not genes "
            f"({format_names(types[~is_gene].unique())})."
        )
    is_target = ~features["gene_ids"].str.startswith("DEPRECATED_").to_numpy()
    if gene_ids is not None:
        is_target &= features["gene_ids"].isin(gene_ids).to_numpy()
    elif matrix.kind == "raw" and _is_hdf5(path):
        is_target &= _read_probe_set_mask(path, len(features))
    keep = is_gene & is_target
    if not keep.any():
        raise InputError(f"{path} has no gene that is in the filtered matrix or the probe set.")
    if len(excluded := features["gene_symbols"][is_gene & ~is_target]):
        source.add_note(
            f"dropped {len(excluded):,} of {is_gene.sum():,} genes whose probes are deprecated or "
            f"excluded from the filtered matrix ({format_names(excluded, 3)})."
        )
    if not keep.all():
        counts, features = counts[:, keep], features[keep]
    counts.data = downcast_to_int32(counts.data)
    return AnnData(counts, obs=pd.DataFrame(index=barcodes), var=assign_gene_names(features))


def read_gene_ids(matrix: TenxFile, files: Sequence[TenxFile]) -> pd.Series:
    """The feature ids of `matrix`, without reading its counts."""
    if not _is_hdf5(matrix.path):
        return _read_tsv(_find_tsv(matrix, files, "features"))[0]
    with _open_hdf5(matrix.path) as group:
        return pd.Series(_read_strings(group["features/id"]))


def assign_gene_names(features: pd.DataFrame) -> pd.DataFrame:
    """Index `features` by symbol, or by id where the symbol is empty or duplicated."""
    symbols = features["gene_symbols"]
    # No gene keeps a duplicated symbol as its name, so that looking the symbol up is an error.
    use_id = symbols.duplicated(keep=False) | (symbols == "")
    return features.set_axis(pd.Index(symbols.mask(use_id, features["gene_ids"]).to_numpy()))


def _is_hdf5(path: Path) -> bool:
    return path.name.endswith((".h5", ".h5.gz"))


@contextmanager
def _open_hdf5(path: Path) -> Iterator[h5py.Group]:
    with translate_read_errors(path), open_decompressed(path) as stream, h5py.File(stream) as file:
        if "matrix/features" not in file:
            raise InputError(
                f"{path} is not a 10x Genomics feature-barcode matrix: it has no group "
                f"'matrix/features', only {format_names(file)}."
            )
        yield file["matrix"]


def _read_integers(dataset: h5py.Dataset) -> np.ndarray:
    """R's HDF5 writers store integers as doubles."""
    values = dataset[:]
    if values.dtype.kind in "iu":
        return values
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    if values.dtype.kind == "f" and not np.array_equal(integers, values):
        raise ValueError(f"{dataset.name} has values that are not integers")
    return integers


def _read_strings(dataset: h5py.Dataset) -> np.ndarray:
    if dataset.dtype.kind in "iuf":  # early Xenium cell ids
        return _read_integers(dataset).astype(str)
    return dataset.asstr("utf-8")[:]


def _read_probe_set_mask(path: Path, feature_count: int) -> np.ndarray:
    """Whether each feature is in a target set. All are if the file has no target set."""
    with _open_hdf5(path) as group:
        indices = list(map(_read_integers, group.get("features/target_sets", {}).values()))
    if not sum(map(len, indices)):
        return np.ones(feature_count, bool)
    return np.isin(np.arange(feature_count), np.concatenate(indices))


def _read_hdf5(path: Path) -> _FeatureMatrix:
    with _open_hdf5(path) as group:
        n_features, n_barcodes = _read_integers(group["shape"])
        arrays = group["data"][:], _read_integers(group["indices"]), _read_integers(group["indptr"])
        counts = sparse.csr_matrix(arrays, shape=(n_barcodes, n_features))
        counts.check_format()
        counts.sum_duplicates()
        columns = [_read_strings(group["features"][key]) for key in ("id", "name", "feature_type")]
        features = pd.DataFrame(dict(zip(_FEATURE_COLUMNS, columns, strict=True)))
        barcodes = pd.Index(_read_strings(group["barcodes"]))
    if counts.shape != (len(barcodes), len(features)):
        raise InputError(
            f"The barcodes and features in {path} do not match the shape of its counts."
        )
    return counts, barcodes, features


def _read_matrix_market(matrix: TenxFile, files: Sequence[TenxFile]) -> _FeatureMatrix:
    from scipy.io import mmread

    with translate_read_errors(matrix.path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The default value for `spmatrix`")  # either type works
        counts = sparse.csr_matrix(mmread(matrix.path).T)
    barcodes = _read_tsv(_find_tsv(matrix, files, "barcodes"), counts.shape[0])[0]
    table = _read_tsv(_find_tsv(matrix, files, "features"), counts.shape[1])
    # The older genes.tsv has no feature types, and R's writers may list only names.
    columns = table[0], table.get(1, table[0]), table.get(2, _GENE_FEATURE_TYPE)
    features = pd.DataFrame(dict(zip(_FEATURE_COLUMNS, columns, strict=True)))
    return counts, pd.Index(barcodes.to_numpy()), features


def _find_tsv(matrix: TenxFile, files: Sequence[TenxFile], role: str) -> Path:
    siblings = [
        file
        for file in files
        if file.path.parent == matrix.path.parent and file.kind in (matrix.kind, None)
    ]
    siblings.sort(key=lambda file: file.kind != matrix.kind)
    return require_sample_file(siblings, role, matrix, f"{role}.tsv")


def _read_tsv(path: Path, expected_row_count: int | None = None) -> pd.DataFrame:
    with translate_read_errors(path):
        table = pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False)
    # The symbol in column 1 may be empty.
    complete_count = (table[2 if 2 in table else 0] != "").sum()
    if expected_row_count is not None and not complete_count == len(table) == expected_row_count:
        raise InputError(
            f"{path} has {complete_count:,} complete rows, but the matrix needs "
            f"{expected_row_count:,}; it may be truncated."
        )
    return table
