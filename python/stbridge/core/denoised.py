"""The option `denoised`: a model's expression values, validated and aligned with a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .dataset import SpatialDataset
from .gene_names import get_gene_labels, to_string_index
from .validation import InputError, format_names

DENOISED_DEPTH = 10_000.0
"""Denoised values are log(1 + counts) of a spot with this many counts."""
_MAX_VALUE = 20.0  # log(1 + DENOISED_DEPTH) is 9.2


@dataclass(frozen=True)
class DenoisedValues:
    genes: np.ndarray
    """The rows of `var` that have values, in increasing order."""
    _values: np.ndarray
    _rows: np.ndarray
    _columns: np.ndarray
    """For each row of `var`, its column of the values, or -1."""
    _labels: np.ndarray

    @classmethod
    def from_table(cls, dataset: SpatialDataset, table: object) -> DenoisedValues:
        if not isinstance(table, pd.DataFrame):
            raise InputError(
                f"denoised must be the data frame that denoise gives, not {type(table).__name__}."
            )
        if table.empty or any(dtype.kind not in "iuf" for dtype in table.dtypes):
            raise InputError("denoised must hold numbers, for at least one gene.")
        spots, var = dataset.spot_selection.names, dataset.var
        for axis_name, names, size in [
            ("spots", table.index, len(spots)),
            ("genes", table.columns, len(var)),
        ]:
            if isinstance(names, pd.RangeIndex) and len(names) != size:
                raise InputError(
                    f"denoised must name its {axis_name}, or have the data's {size:,}."
                )
        if to_string_index(spots).equals(to_string_index(table.index)):
            rows = dataset.spot_selection.indices
        else:
            missing = "denoised has no values for the spots"
            rows = _match_names("spots", dataset.obs.index, table.index, missing)
        excluded_genes = dataset.gene_selection.names.difference(var.index)
        is_excluded = table.columns.isin(excluded_genes)
        frame = table.loc[:, ~is_excluded] if is_excluded.any() else table
        genes = _match_names(
            "genes", frame.columns, var.index, "denoised has genes that the data lack:"
        )
        values = frame.to_numpy()
        if values.dtype == object:  # pandas' nullable numbers
            values = frame.to_numpy(float, na_value=np.nan)
        is_used = np.isin(np.arange(len(values)), rows)[:, None]
        is_invalid = ~(
            (values.min(axis=0, where=is_used, initial=0) >= 0)
            & (values.max(axis=0, where=is_used, initial=0) <= _MAX_VALUE)
        )
        if is_invalid.any():
            raise InputError(
                f"denoised must be log(1 + counts per {DENOISED_DEPTH:,.0f}), but has values "
                f"that are missing, negative or over {_MAX_VALUE:g} "
                f"for {format_names(frame.columns[is_invalid])}."
            )
        columns = np.full(len(var), -1)
        columns[genes] = np.arange(len(genes))
        return cls(np.sort(genes), values, rows, columns, get_gene_labels(var))

    def require_genes(self, genes: np.ndarray) -> None:
        missing = genes[self._columns[genes] < 0]
        if len(missing):
            raise InputError(f"denoised has no values for {format_names(self._labels[missing])}.")

    def get_columns(self, genes: np.ndarray) -> np.ndarray:
        """The values as spots by `genes`, which are row indices of `var`."""
        self.require_genes(genes)
        return self._values[np.ix_(self._rows, self._columns[genes])].astype(np.float64)


def from_r(
    values: np.ndarray, genes: Sequence[str] | None, spots: Sequence[str] | None
) -> pd.DataFrame:
    """Convert R's matrix of genes by spots. An axis without names is numbered from 1."""
    columns, index = (
        pd.Index(names, dtype=object) if names else pd.RangeIndex(1, size + 1)
        for names, size in zip((genes, spots), values.shape, strict=True)
    )
    return pd.DataFrame(values.T, index, columns, copy=False)


def _match_names(
    axis_name: str, requested: pd.Index, available: pd.Index, missing: str
) -> np.ndarray:
    """The index in `available` of each name in `requested`. Identical lists may have duplicates."""
    requested, available = to_string_index(requested), to_string_index(available)
    if requested.equals(available):
        return np.arange(len(available))
    is_available = requested.isin(available)
    if not is_available.all():
        raise InputError(
            f"{missing} {format_names(requested[~is_available])}. Are they named as in the data?"
        )
    repeated = available.duplicated(keep=False)
    is_ambiguous = requested.duplicated() | requested.isin(available[repeated])
    if is_ambiguous.any():
        raise InputError(
            f"denoised cannot be matched to the data, because several {axis_name} are named "
            f"{format_names(requested[is_ambiguous].unique())}: "
            "make the names unique before denoising."
        )
    return np.asarray(np.flatnonzero(~repeated)[available[~repeated].get_indexer(requested)])
