"""The validated input that every analysis takes, whichever language it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .coordinate_columns import list_axis_columns
from .counts import Counts, replace_values, select_submatrix
from .feature_types import flag_non_gene_features
from .gene_names import get_gene_labels
from .limits import MAX_GENES, MAX_SAMPLES, MAX_SPOTS, check_limit
from .notes import log_note
from .sample_detection import find_sample_column
from .sample_overlap import (
    PROVENANCE_SUFFIX,
    check_no_merged_samples,
    check_no_overlap,
    is_sample_column,
)
from .selection import AxisSelection, SelectedEmbeddings, flag_off_tissue_spots
from .validation import InputError, format_names

MIN_SPOTS = 10
ONLY_SECTION = "all"
_FRACTION_SUM_TOLERANCE = 0.05  # allows for fractions that were rounded to two decimals


@dataclass
class SpatialDataset:
    """One or more tissue sections.

    An adapter supplies the raw fields. Each is validated on first use, so an analysis that needs
    no counts, or no coordinates, does not require them.
    """

    matrix: Any
    """Spots by genes: an array, a SciPy matrix, or a matrix on disk."""
    positions: Any
    obs: pd.DataFrame
    """Columns that options may name, indexed by spot."""
    var: pd.DataFrame
    sample_key: str | None = None
    allow_fractional: bool = False
    embeddings: Mapping[str, Any] = field(default_factory=dict)
    reserved_keys: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each of obs, var, obsm and uns, the names that hold the user's data, with the reason."""
    label_records: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """The records of the results that wrote each label column of `obs`."""
    recorded_covariates: Mapping[str, Any] = field(default_factory=dict)
    """The covariates of each earlier result, by its key."""
    counts_hint: Callable[[], str] = str
    """Returns a hint on where the user's object has raw counts, or an empty string."""
    coords_hint: str = ""
    source: Mapping[str, Any] = field(default_factory=dict)
    """The adapter's own options, to be recorded with the result."""
    detection_note: str = ""
    """The message of `detect_sample_key`, if it set `sample_key`."""
    gene_mask: np.ndarray | None = None
    """For each feature, whether the user lets `apply_selection` select it."""
    all_spots: bool = False
    """Whether `apply_selection` keeps the spots outside the tissue."""
    input_notes: Sequence[str] = ()
    """What was chosen or excluded. They are logged when the counts are first read."""
    unselected: SpatialDataset | None = None
    """The dataset on which `apply_selection` was called, if it excluded anything."""

    @cached_property
    def spot_selection(self) -> AxisSelection:
        """The indices of the spots in the user's object."""
        return AxisSelection.from_mask(self.obs.index)

    @cached_property
    def gene_selection(self) -> AxisSelection:
        """The indices of the genes in the user's object."""
        return AxisSelection.from_mask(self.var.index)

    def apply_selection(self, known_genes: Sequence[str] = ()) -> SpatialDataset:
        """The dataset of the spots in tissue, and of the genes that `gene_mask` allows.

        Features named in `known_genes` count as genes, and so do all if there is no other.
        """
        is_in_tissue = None if self.all_spots else ~flag_off_tissue_spots(self.obs)
        spots = AxisSelection.from_mask(self.obs.index, is_in_tissue)
        if spots.excluded_count and not len(spots.indices):
            raise InputError("in_tissue is false for every spot: remove that column to use them.")
        is_allowed = np.ones(len(self.var), bool) if self.gene_mask is None else self.gene_mask
        if self.gene_mask is not None and not is_allowed.any():
            raise InputError("The selection of genes is empty.")
        is_non_gene = is_allowed & flag_non_gene_features(self.var)
        is_non_gene &= ~self.var.index.isin(known_genes) & (is_allowed & ~is_non_gene).any()
        genes = AxisSelection.from_mask(self.var.index, is_allowed & ~is_non_gene)
        if not spots.excluded_count and not genes.excluded_count:
            return self
        notes = list(self.input_notes)
        if spots.excluded_count:
            notes.append(
                f"{spots.excluded_count:,} of {self.n_spots:,} spots are not analyzed, since "
                "in_tissue is false."
            )
        if is_non_gene.any():
            notes.append(
                f"{is_non_gene.sum():,} features are not analyzed, since they are not genes: "
                f"{format_names(get_gene_labels(self.var)[is_non_gene])}."
            )
        indices = (axis.indices if axis.excluded_count else None for axis in (spots, genes))
        selected = replace(
            self,
            matrix=select_submatrix(self.matrix, *indices),
            positions=spots.select(self.positions),
            obs=spots.select(self.obs),
            var=genes.select(self.var),
            embeddings=SelectedEmbeddings(self.embeddings, spots),
            gene_mask=None,
            input_notes=notes,
            unselected=self,
        )
        selected.spot_selection, selected.gene_selection = spots, genes
        return selected

    def find_coordinate_columns(self) -> None:
        """If there are no `positions`, take them from the only columns that are named like axes."""
        candidates = list_axis_columns(self.obs) if self.positions is None else []
        descriptions = "; ".join(format_names(axes) for axes in candidates)
        if len(candidates) == 1:
            self.positions = self.obs[candidates[0]]
            self.input_notes = [*self.input_notes, f"The coordinates are {descriptions}."]
        elif candidates:
            self.coords_hint = (
                f"Several sets of columns could be coordinates: {descriptions}. {self.coords_hint}"
            )

    @property
    def n_spots(self) -> int:
        return len(self.obs)

    @cached_property
    def counts(self) -> Counts:
        if self.matrix is None or not len(self.var):
            raise InputError(f"There are no counts. {self.counts_hint()}".strip())
        self._check_spot_count()
        check_limit(len(self.var), MAX_GENES, "genes", "check whether the matrix is transposed")
        for note in self.input_notes:
            log_note(note)
        counts = Counts(self.matrix)
        totals = counts.totals
        if not totals.is_finite:
            invalid = self.obs.index[~np.isfinite(totals.spot_counts)]
            raise InputError(
                f"The counts of spots {format_names(invalid)} are missing or infinite. If sections "
                "with different genes were joined, keep only the genes they share."
            )
        if totals.has_negative:
            raise self._make_not_counts_error("has negative values, as scaled data do", "")
        if not totals.is_integer and _is_log_normalized(counts):
            raise self._make_not_counts_error("is log-normalised", "")
        if not totals.is_integer and not self.allow_fractional:
            raise self._make_not_counts_error(
                "has fractional values, as normalised data do",
                "If these are counts from a decontamination or segmentation tool, "
                "set allow_fractional.",
            )
        if not totals.spot_counts.any():
            raise InputError("Every count is zero.")
        return counts

    @cached_property
    def coords(self) -> np.ndarray:
        if self.sample_key is None:
            check_no_overlap(self.unchecked_coords, self.obs)
        elif len(self.samples.categories) > 1:
            check_no_merged_samples(
                self.unchecked_coords, self.obs, self.sample_key, self.samples.codes
            )
        return self.unchecked_coords

    @cached_property
    def unchecked_coords(self) -> np.ndarray:
        """The coordinates, not yet checked for overlapping sections."""
        if self.positions is None:
            raise InputError(f"There are no coordinates. {self.coords_hint}".strip())
        self._check_spot_count()
        coords = self._to_finite_array(self.positions, "coordinates")
        if coords.shape[1] > 3:
            raise InputError(f"The coordinates have {coords.shape[1]} columns; at most 3 are axes.")
        if not np.ptp(coords, axis=0).any():
            raise InputError("All spots have the same coordinates.")
        return coords

    @cached_property
    def samples(self) -> pd.Categorical:
        """The sample code of each spot."""
        if self.sample_key is None:
            return pd.Categorical.from_codes(np.zeros(self.n_spots, np.int8), [ONLY_SECTION])
        samples = self.get_groups("sample_key", self.sample_key)
        check_limit(len(samples.categories), MAX_SAMPLES, "sections", "check sample_key")
        return samples

    def detect_sample_key(self) -> None:
        """If `sample_key` is unset, set it to a column that names separate sections, and log it."""
        if self.sample_key is not None or not any(map(is_sample_column, self.obs.columns)):
            return
        try:
            coords = self.unchecked_coords
        except InputError:
            return  # an analysis that needs coordinates raises this error itself
        self.sample_key = find_sample_column(coords, self.obs)
        if self.sample_key is not None:
            self.detection_note = (
                f"The column {self.sample_key!r} names {len(self.samples.categories):,} sections "
                "that are separate in space, so it is used as sample_key. To analyse them as one "
                "section, set sample_key to a constant column."
            )
            log_note(self.detection_note)

    def subset(self, spots: np.ndarray) -> SpatialDataset:
        """The counts, coordinates and columns of `spots`, which must be in increasing order."""
        obs = self.obs.iloc[spots]
        subset = replace(self, matrix=None, positions=None, obs=obs, embeddings={}, unselected=None)
        # These were validated on the full dataset.
        subset.counts = self.counts.subset(spots)
        subset.coords = subset.unchecked_coords = self.coords[spots]
        return subset

    def get_column(self, option: str, name: str) -> pd.Series:
        """The spot column `name`, which the user gave as `option`."""
        if not isinstance(name, str) or name not in self.obs:
            raise InputError(
                f"{option}={name!r} is not a column of the spots; "
                f"they have {format_names(self.obs.columns, 20)}."
            )
        if not isinstance(self.obs[name], pd.Series):
            raise InputError(f"{option}={name!r} is ambiguous: several columns have that name.")
        return self.obs[name]

    def get_groups(self, option: str, name: str, allow_missing: bool = False) -> pd.Categorical:
        """A spot column as groups, without unused levels. Missing values have the code -1."""
        groups = pd.Categorical(self.get_column(option, name)).remove_unused_categories()
        if groups.isna().any() and not allow_missing:
            missing = self.obs.index[groups.isna()]
            raise InputError(f"{option}={name!r} has no value for spots {format_names(missing)}.")
        return groups

    def get_embedding(self, option: str, name: str) -> np.ndarray:
        if name not in self.embeddings:
            raise InputError(
                f"{option}={name!r} is not an embedding; "
                f"there are {format_names(self.embeddings, 20)}."
            )
        return self._to_finite_array(self.embeddings[name], f"values of {name!r}")

    def is_table_key(self, name: object) -> bool:
        """Whether `name` is an entry of `embeddings`. A spot column of that name has priority."""
        return isinstance(name, str) and name in self.embeddings and name not in self.obs

    def get_table(self, option: str, name: str) -> pd.DataFrame:
        """The embedding `name` as float64 with string column names. Values may be NaN.

        The columns of an array are numbered from 1.
        """
        if not isinstance(name, str) or name not in self.embeddings:
            raise InputError(
                f"{option}={name!r} is not a table of the spots; "
                f"there are {format_names(self.embeddings, 20)}."
            )
        table = self.embeddings[name]
        values = _to_array(table, f"values of {name!r}")
        columns = pd.Index(map(str, getattr(table, "columns", range(1, values.shape[1] + 1))))
        if not columns.is_unique:
            duplicates = format_names(columns[columns.duplicated()])
            raise InputError(f"{option}={name!r} repeats the columns {duplicates}.")
        if np.isnan(values).all():
            raise InputError(f"{option}={name!r} has no value for any spot.")
        return pd.DataFrame(values, self.obs.index, columns)

    def get_fractions(self, option: str, name: str) -> pd.DataFrame:
        """The table `name` of spots by cell types. Each row sums to 1, or is all NaN."""
        table = self.get_table(option, name)
        values = table.to_numpy()
        totals = values.sum(axis=1)
        is_missing = np.isnan(values).all(axis=1) | (values == 0).all(axis=1)
        is_valid = (values >= 0).all(axis=1) & (np.abs(totals - 1) <= _FRACTION_SUM_TOLERANCE)
        if (is_invalid := ~is_missing & ~is_valid).any():
            raise InputError(
                f"{option}={name!r} must hold fractions that sum to 1 in each spot, but spots "
                f"{format_names(table.index[is_invalid])} have another sum, or a negative or "
                "missing value."
            )
        return table.div(np.where(is_missing, np.nan, totals), axis=0)

    def check_output_keys(self, key: str, **slots: Sequence[str]) -> None:
        """Raise if writing the result `key` and the names in `slots` would replace user data."""
        if not isinstance(key, str) or not key or "/" in key:
            raise InputError(f"key_added must be a name without '/', not {key!r}.")
        for slot, names in {**slots, "uns": [key]}.items():
            is_label_slot = key in names and slot in ("obs", "var")
            for name in [*names, key + PROVENANCE_SUFFIX] if is_label_slot else names:
                if reason := self.reserved_keys.get(slot, {}).get(name):
                    raise InputError(
                        f"The result would replace {name!r}, {reason}. "
                        "Rename or remove it, or set key_added to another name."
                    )

    def _check_spot_count(self) -> None:
        if self.n_spots < MIN_SPOTS:
            raise InputError(f"There are {self.n_spots} spots; at least {MIN_SPOTS} are needed.")
        check_limit(self.n_spots, MAX_SPOTS, "spots", "analyse fewer sections at a time")

    def _to_finite_array(self, table: Any, quantity_name: str) -> np.ndarray:
        values = _to_array(table, quantity_name)
        invalid = ~np.isfinite(values).all(axis=1)
        if invalid.any():
            raise InputError(
                f"The {quantity_name} are missing or infinite for spots "
                f"{format_names(self.obs.index[invalid])}."
            )
        return np.ascontiguousarray(values)

    def _make_not_counts_error(self, diagnosis: str, default_hint: str) -> InputError:
        hint = self.counts_hint() or default_hint
        return InputError(f"Raw counts are needed, but the matrix {diagnosis}. {hint}".strip())


def _to_array(table: Any, quantity_name: str) -> np.ndarray:
    try:
        return pd.DataFrame(table).to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {quantity_name} must be a dense table of numbers: {error}") from None


def _is_log_normalized(counts: Counts) -> bool:
    """Whether undoing log1p, to base e or 2, gives every spot the same total or, as it still does
    once genes have been removed, integer multiples of the spot's smallest value.
    """
    block = counts.get_block(counts.slices[0])
    if not block.nnz or block.data.max() > 30:
        return False
    sizes = np.diff(block.indptr)
    fractional = block.data != np.rint(block.data)
    for log_base in (1.0, np.log(2.0)):
        values = np.expm1(log_base * block.data.astype(np.float64))
        totals = replace_values(block, values).sum(axis=1)[sizes > 0]
        if len(totals) > 1 and np.ptp(totals) < 1e-3 * totals.max() and np.ptp(values) > 0:
            return True
        smallest = np.minimum.reduceat(values, block.indptr[:-1][sizes > 0])
        steps = values / np.repeat(smallest, sizes[sizes > 0])
        steps = steps[fractional & (steps > 1.1) & (steps < 50)]
        if len(steps) >= 20 and np.mean(np.abs(steps - np.rint(steps)) < 0.01) > 0.7:
            return True
    return False
