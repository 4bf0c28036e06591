"""The experimental design: which spots form a replicate, and the design matrix of the replicates.

A unit is one replicate in one condition. A replicate with several units makes the design paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.limits import MAX_SAMPLES, check_limit
from ...core.metadata_text import parse_quantity, sort_naturally
from ...core.notes import log_note
from ...core.validation import InputError, format_names
from .nesting import check_replicates_independent

MIN_REPLICATES = 2


@dataclass(frozen=True)
class LinearModel:
    """A design matrix of full rank, whose last columns are the `conditions`."""

    units: np.ndarray
    """The index of each row's unit."""
    matrix: np.ndarray
    conditions: np.ndarray
    """The codes of the compared conditions, without the baseline."""

    @property
    def residual_df(self) -> int:
        return self.matrix.shape[0] - self.matrix.shape[1]


@dataclass(frozen=True)
class Design:
    spot_units: np.ndarray
    """The index of each spot's unit."""
    replicates: pd.Categorical
    conditions: pd.Categorical
    """The condition of each unit. The first category is the baseline."""
    covariates: dict[str, np.ndarray]
    """The columns of each covariate in the design matrix."""
    covariate_types: dict[str, str]
    """Whether each covariate is "numeric" or "categorical"."""
    is_paired: bool

    @property
    def unit_count(self) -> int:
        return len(self.conditions)

    def build_model(self, is_available: np.ndarray) -> LinearModel | None:
        """The model of the available units, or `None` if they allow no test."""
        units = np.flatnonzero(is_available)
        while len(retained := self._drop_unreplicated(units)) < len(units):
            units = retained
        codes = self.conditions.codes[units]
        conditions = np.unique(codes)
        if len(conditions) < 2 or conditions[0] != 0:
            return None
        nuisance = self.build_nuisance_matrix(units, list(self.covariates))
        matrix = np.column_stack([nuisance, codes[:, None] == conditions[1:]])
        if len(units) <= matrix.shape[1] or np.linalg.matrix_rank(matrix) < matrix.shape[1]:
            return None
        return LinearModel(units, matrix, conditions[1:])

    def build_nuisance_matrix(self, units: np.ndarray, covariates: Sequence[str]) -> np.ndarray:
        """The intercept, pairing and `covariates`, without linearly dependent columns."""
        blocks = [np.ones((len(units), 1))]
        if self.is_paired:
            blocks.append(_encode_categories(self.replicates.codes[units]))
        matrix = np.column_stack(blocks)
        for name in covariates:
            for column in self.covariates[name][units].T:
                extended = np.column_stack([matrix, column])
                if np.linalg.matrix_rank(extended) > matrix.shape[1]:
                    matrix = extended
        return matrix

    def compute_min_permutation_pvalue(self) -> float:
        """The smallest two-sided p-value that relabeling the replicates gives in any comparison."""
        table = pd.crosstab(self.replicates.codes, self.conditions.codes).to_numpy(bool)
        if self.is_paired:
            return 2.0 ** (1 - int((table[:, :1] & table[:, 1:]).sum(axis=0).max()))
        baseline_size, *sizes = table.sum(axis=0).tolist()
        return min(
            (2 if size == baseline_size else 1) / comb(size + baseline_size, size) for size in sizes
        )

    def _drop_unreplicated(self, units: np.ndarray) -> np.ndarray:
        if self.is_paired:
            replicates = self.replicates.codes[units]
            units = units[np.bincount(replicates)[replicates] > 1]
        conditions = self.conditions.codes[units]
        return units[np.bincount(conditions)[conditions] >= MIN_REPLICATES]


def build_design(
    dataset: SpatialDataset,
    condition_key: str,
    replicate_key: str,
    baseline: object = None,
    covariates: Sequence[str] = (),
) -> Design:
    """Validate the design, and raise `InputError` if it cannot test every condition."""
    conditions = dataset.get_groups("condition_key", condition_key)
    replicates = dataset.get_groups("replicate_key", replicate_key)
    if condition_key == replicate_key:
        raise InputError(
            f"condition_key and replicate_key are both {condition_key!r}, so each condition has "
            "one replicate: replicate_key must name the patients or animals."
        )
    is_categorical = dataset.get_column("condition_key", condition_key).dtype == "category"
    if not is_categorical and conditions.categories.inferred_type == "string":
        conditions = conditions.reorder_categories(sort_naturally(conditions.categories))
    conditions = _order_conditions(conditions, condition_key, baseline)
    pairs = replicates.codes.astype(np.int64) * len(conditions.categories) + conditions.codes
    _, first_spots, spot_units = np.unique(pairs, return_index=True, return_inverse=True)
    hint = "replicate_key must name patients or animals, not spots"
    check_limit(len(first_spots), min(MAX_SAMPLES, dataset.n_spots // 2), "replicates", hint)
    check_replicates_independent(
        dataset.obs, condition_key, replicate_key, spot_units, conditions.codes[first_spots]
    )
    encoded = {
        name: _encode_covariate(dataset, name, replicates, spot_units, first_spots)
        for name in covariates
    }
    design = Design(
        spot_units,
        replicates[first_spots],
        conditions[first_spots],
        {name: columns for name, (columns, _) in encoded.items()},
        {name: covariate_type for name, (_, covariate_type) in encoded.items()},
        is_paired=len(first_spots) > len(replicates.categories),
    )
    _check_replicate_counts(design, condition_key, replicate_key)
    _check_estimable(design, condition_key)
    if baseline is None:
        log_note(
            f"The baseline is {conditions.categories[0]!r}, the first category of "
            f"{condition_key!r}. Set baseline to choose another."
        )
    return design


def _order_conditions(conditions: pd.Categorical, key: str, baseline: object) -> pd.Categorical:
    """`conditions` with string categories, of which `baseline` is the first."""
    values = list(conditions.categories)
    codes, names = pd.factorize(pd.Index(map(str, values)))
    if len(names) < 2:
        raise InputError(f"condition_key={key!r} has only the value {format_names(names)}.")
    if baseline is None:
        baseline = values[0]
    elif str(baseline) not in names:
        if not np.isscalar(baseline) or baseline not in values:
            raise InputError(
                f"baseline={baseline!r} is not a value of {key!r}; it has {format_names(names)}."
            )
        baseline = values[values.index(baseline)]  # R sends the integer 1 as 1.0
    order = sorted(names, key=lambda name: name != str(baseline))
    return pd.Categorical.from_codes(codes[conditions.codes], names).reorder_categories(order)


def _encode_categories(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.unique(codes)[1:]).astype(np.float64)


def _encode_covariate(
    dataset: SpatialDataset,
    name: str,
    replicates: pd.Categorical,
    spot_units: np.ndarray,
    first_spots: np.ndarray,
) -> tuple[np.ndarray, str]:
    """The covariate's columns in the design matrix, and its type."""
    column = dataset.get_column("covariates", name)
    codes = dataset.get_groups("covariates", name).codes
    if (is_different := codes != codes[first_spots][spot_units]).any():
        raise InputError(
            f"The covariate {name!r} varies within the replicates "
            f"{format_names(replicates[is_different].unique())}: it must have one value for each "
            "replicate in each condition."
        )
    values = parse_quantity(column.iloc[first_spots])
    if values is None:
        return _encode_categories(codes[first_spots]), "categorical"
    if not np.isfinite(values).all():
        raise InputError(
            f"The covariate {name!r} is missing or infinite for the replicates "
            f"{format_names(replicates[first_spots][~np.isfinite(values)].unique())}."
        )
    return ((values - values.mean()) / (values.std() or 1))[:, None], "numeric"


def _check_replicate_counts(design: Design, condition_key: str, replicate_key: str) -> None:
    names, codes = design.conditions.categories, design.conditions.codes
    if (is_small := np.bincount(codes) < MIN_REPLICATES).any():
        raise InputError(
            f"The conditions {format_names(names[is_small])} of {condition_key!r} have only one "
            f"replicate in {replicate_key!r}. Each needs at least two, since spots and sections "
            "of one patient are not replicates."
        )
    if not design.is_paired:
        return
    is_repeated = np.bincount(design.replicates.codes) > 1
    repeated = design.replicates.categories[is_repeated]
    pair_counts = np.bincount(codes, is_repeated[design.replicates.codes])
    if (is_small := pair_counts < MIN_REPLICATES).any():
        raise InputError(
            f"The replicates {format_names(repeated)} occur in several conditions, so the design "
            f"is paired, but the conditions {format_names(names[is_small])} have fewer than two "
            "paired replicates. Keep one condition of each replicate, or give different patients "
            f"different names in {replicate_key!r}."
        )
    log_note(
        f"The comparison is paired, since {len(repeated):,} replicates occur in several conditions."
    )
    if not is_repeated.all():
        unpaired = design.replicates.categories[~is_repeated]
        log_note(
            f"{len(unpaired):,} replicates occur in one condition only, and are not tested: "
            f"{format_names(unpaired)}."
        )


def _check_estimable(design: Design, condition_key: str) -> None:
    units = np.arange(design.unit_count)
    indicators = _encode_categories(design.conditions.codes)

    def is_confounded(covariates: Sequence[str]) -> bool:
        matrix = np.column_stack([design.build_nuisance_matrix(units, covariates), indicators])
        return bool(np.linalg.matrix_rank(matrix) < matrix.shape[1])

    if is_confounded([]):
        raise InputError(
            f"The conditions of {condition_key!r} are confounded with the pairing: some share no "
            "replicate with the baseline. Compare them in separate subsets."
        )
    names = list(design.covariates)
    if is_confounded(names):
        confounders = [name for name in names if is_confounded([name])] or names
        raise InputError(
            f"The condition {condition_key!r} is confounded with the covariates "
            f"{format_names(confounders)}, so their effects cannot be separated. A column of text "
            "is categorical: convert a quantity such as age to numbers."
        )
    if design.build_model(np.ones(design.unit_count, bool)) is None:
        raise InputError(
            f"{len(design.replicates.categories):,} replicates leave no residual degrees of "
            f"freedom with the covariates {format_names(names)}: use fewer covariates."
        )
    base_rank = design.build_nuisance_matrix(units, []).shape[1]
    for name in names:
        if design.build_nuisance_matrix(units, [name]).shape[1] == base_rank:
            reason = "the pairing accounts for it" if design.is_paired else "it is constant"
            log_note(f"The covariate {name!r} is not used, since {reason}.")
        else:
            log_note(f"The covariate {name!r} is fitted as {design.covariate_types[name]}.")
