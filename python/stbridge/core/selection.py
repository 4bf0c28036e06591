"""The spots and features that are analyzed, and their indices in the user's object."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from .gene_names import find_genes
from .text import normalize_column_name
from .validation import InputError

type GeneMask = str | Iterable[str] | Iterable[bool] | None

_TISSUE_COLUMNS = ("in_tissue", "intissue")
_FALSE_VALUES = ("0", "0.0", "false", "f", "no")


@dataclass(frozen=True)
class AxisSelection:
    """A subset of the spots, or of the features, of the user's object."""

    names: pd.Index
    """The names along the whole axis."""
    indices: np.ndarray
    """The selected indices, in increasing order."""

    @classmethod
    def from_mask(cls, names: pd.Index, mask: np.ndarray | None = None) -> AxisSelection:
        return cls(names, np.arange(len(names)) if mask is None else np.flatnonzero(mask))

    @property
    def excluded_count(self) -> int:
        return len(self.names) - len(self.indices)

    def select(self, values: Any) -> Any:
        """The selected rows of an array or a data frame."""
        if not self.excluded_count or values is None:
            return values
        return (values.iloc if isinstance(values, pd.DataFrame) else values)[self.indices]

    def expand(self, values: Any, axis: int = 0) -> Any:
        """`values` along the whole axis. Excluded entries are missing, or false if boolean."""
        if not self.excluded_count:
            return values
        source_indices = np.full(len(self.names), -1)
        source_indices[self.indices] = np.arange(len(self.indices))
        if isinstance(values, pd.DataFrame):
            return values.reset_index(drop=True).reindex(source_indices).set_axis(self.names)
        if isinstance(values, pd.Series):
            return pd.Series(self.expand(values.values), self.names, name=values.name)
        fill_value = False if values.dtype == bool else None
        return take(
            values, source_indices, axis % values.ndim, allow_fill=True, fill_value=fill_value
        )

    def locate(self, input_indices: np.ndarray) -> np.ndarray:
        """The index in the selection of each of `input_indices`."""
        indices = pd.Index(self.indices).get_indexer(input_indices)
        if (indices < 0).any():
            raise InputError("The table refers to features that are not genes of this object.")
        return np.asarray(indices)


class SelectedEmbeddings(Mapping[str, Any]):
    """The selected rows of each embedding, which are copied on access."""

    def __init__(self, embeddings: Mapping[str, Any], spots: AxisSelection) -> None:
        self._embeddings, self._spots = embeddings, spots

    def __getitem__(self, name: str) -> Any:
        return self._spots.select(self._embeddings[name])

    def __contains__(self, name: object) -> bool:
        return name in self._embeddings

    def __iter__(self) -> Iterator[str]:
        return iter(self._embeddings)

    def __len__(self) -> int:
        return len(self._embeddings)


def flag_off_tissue_spots(obs: pd.DataFrame) -> np.ndarray:
    """Whether `in_tissue` is false. A missing value, as from another platform, is not."""
    is_off_tissue = np.zeros(len(obs), bool)
    for name, column in obs.items():
        if normalize_column_name(str(name)) in _TISSUE_COLUMNS:
            codes, values = pd.factorize(column)
            is_false = [str(value).strip().lower() in _FALSE_VALUES for value in values]
            is_off_tissue |= np.array([*is_false, False])[codes]
    return is_off_tissue


def parse_gene_mask(var: pd.DataFrame, mask_var: GeneMask) -> np.ndarray | None:
    """`mask_var` as a boolean per feature. It may also name a column of `var`, or list genes."""
    if mask_var is None:
        return None
    if isinstance(mask_var, str):
        if mask_var not in var or not pd.api.types.is_bool_dtype(var[mask_var]):
            raise InputError(f"mask_var={mask_var!r} is not a boolean column of var.")
        mask_var = var[mask_var]
    if not isinstance(mask_var, Iterable):
        raise InputError(f"mask_var must be a mask, a column of var or genes, not {mask_var!r}.")
    values = mask_var if isinstance(mask_var, pd.Series) else pd.Series(list(mask_var))
    if not pd.api.types.is_bool_dtype(values):
        return np.isin(np.arange(len(var)), find_genes(var, values))
    if len(values) != len(var) or values.isna().any():
        raise InputError(
            f"mask_var must be true or false for each of the {len(var):,} genes, "
            f"but has {values.count():,} values."
        )
    if not isinstance(values.index, pd.RangeIndex) and not values.index.equals(var.index):
        raise InputError("mask_var is a series whose index is not var_names, in that order.")
    return np.asarray(values, bool)
