"""The covariates that gene statistics adjust for, and the selection of non-empty spots."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.neighbors import get_group_indices
from ...core.validation import InputError, format_names
from .adjusted_sample import AdjustedSample
from .residuals import MIN_SAMPLE_SPOTS

_MAX_LEVELS = 100


def parse_covariate_names(covariates: object) -> list[str]:
    if covariates is None:
        return []
    names = [covariates] if isinstance(covariates, str) else covariates
    if isinstance(names, Iterable) and not isinstance(names, pd.DataFrame):
        name_list = list(names)
        if all(isinstance(name, str) for name in name_list):
            return list(dict.fromkeys(map(str, name_list)))
    raise InputError("covariates must be the name of a column of the spots, or a list of names.")


def get_covariate_values(dataset: SpatialDataset, name: str) -> np.ndarray | pd.Categorical:
    """Numbers, or groups in which a missing label has the code -1 and is one more group.

    A table of fractions gives a 2D array, whose last column flags the spots without fractions.
    """
    if dataset.is_table_key(name):
        fractions = dataset.get_fractions("covariates", name).to_numpy()
        return np.c_[np.nan_to_num(fractions), np.isnan(fractions[:, 0])]
    column = dataset.get_column("covariates", name)
    if column.dtype.kind not in "iuf":
        groups = dataset.get_groups("covariates", name, allow_missing=True)
        if groups.isna().all():
            raise InputError(f"The covariate {name!r} has no value for any spot.")
        if len(groups.categories) > _MAX_LEVELS:
            raise InputError(
                f"The covariate {name!r} has {len(groups.categories):,} different values; "
                f"one that is not numeric may have at most {_MAX_LEVELS}."
            )
        return groups
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if not np.isfinite(numbers).all():
        spots = format_names(dataset.obs.index[~np.isfinite(numbers)])
        raise InputError(
            f"The covariate {name!r} is missing or infinite for spots {spots}. If its numbers "
            "are labels, make it categorical."
        )
    return numbers


def build_design_matrix(
    values: Sequence[np.ndarray | pd.Categorical], spots: np.ndarray
) -> np.ndarray:
    """The covariates of one sample as columns, without those that are constant in it."""
    columns = [np.empty((len(spots), 0))]
    for value in values:
        if isinstance(value, pd.Categorical):
            codes = value.codes[spots]
            columns.append(codes[:, None] == np.unique(codes)[1:])
        elif value.ndim == 2:
            # Fractions sum to 1, so one varying column is collinear with the others.
            fractions = value[spots]
            columns.append(fractions[:, np.flatnonzero(np.ptp(fractions, axis=0))[1:]])
        elif np.ptp(value[spots]):
            columns.append(value[spots, None])
    return np.hstack(columns)


def iter_adjusted_samples(
    dataset: SpatialDataset, covariates: Sequence[str]
) -> Iterator[AdjustedSample]:
    """Build each sample's null model lazily. The inputs are validated before this returns."""
    values = [get_covariate_values(dataset, name) for name in covariates]
    return (
        AdjustedSample.from_counts(
            dataset.counts, dataset.coords, spots, build_design_matrix(values, spots)
        )
        for spots in get_nonempty_spots(dataset, values)
    )


def get_nonempty_spots(
    dataset: SpatialDataset, values: Sequence[np.ndarray | pd.Categorical]
) -> list[np.ndarray]:
    """Each sample's spot indices, without the spots that have no counts and so no information."""
    has_counts = dataset.counts.totals.spot_counts > 0
    groups = [spots[has_counts[spots]] for spots in get_group_indices(dataset.samples.codes)]
    for name, spots in zip(dataset.samples.categories, groups, strict=True):
        sample_label = f"Section {str(name)!r}" if dataset.sample_key else "The section"
        min_spots = MIN_SAMPLE_SPOTS
        min_spots += build_design_matrix(values, spots).shape[1] if len(spots) else 0
        if len(spots) < min_spots:
            raise InputError(
                f"{sample_label} has {len(spots)} spots with counts; at least {min_spots} are "
                f"needed{' with these covariates' if values else ''}."
            )
        if not np.ptp(dataset.coords[spots], axis=0).any():
            raise InputError(f"{sample_label} has all its counts at one position.")
    return groups
