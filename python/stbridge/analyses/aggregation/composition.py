"""Label counts in each group of spots: the cell types of a domain, or the domains of a sample."""

import logging

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.label_provenance import check_labels_comparable
from ...core.limits import MAX_COMPOSITION_ROWS, check_limit
from ...core.result import create_record
from ...core.validation import InputError


def compute_composition(
    dataset: SpatialDataset, key: str = "cell_type", groupby: str = "domain"
) -> pd.DataFrame:
    """`key` names a column of labels, which are counted, or fractions, which are summed."""
    table, is_labeled = tabulate_composition(dataset, key, groupby)
    if not is_labeled.all():
        logging.getLogger("stbridge").warning(
            "The composition leaves out %s spots without a value in %r or %r.",
            f"{(~is_labeled).sum():,}",
            key,
            groupby,
        )
    return table


def tabulate_composition(
    dataset: SpatialDataset, key: str, groupby: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """The composition, and the mask of the spots that it includes. Logs nothing."""
    values: pd.DataFrame | pd.Categorical
    if dataset.is_table_key(key):
        values = dataset.get_fractions("key", key)
        has_value = values.iloc[:, 0].notna().to_numpy()
    else:
        values = dataset.get_groups("key", key, allow_missing=True)
        has_value = values.codes >= 0
    groups = dataset.get_groups("groupby", groupby, allow_missing=True)
    if key == groupby:
        raise InputError(f"key and groupby are both {key!r}.")
    for column in (key, groupby):
        if column in dataset.obs:
            check_labels_comparable(dataset, column)
    is_labeled = has_value & (groups.codes >= 0)
    if not is_labeled.any():
        raise InputError(f"No spot has a value in both {key!r} and {groupby!r}.")
    groups, values = groups[is_labeled].remove_unused_categories(), values[is_labeled]
    if isinstance(values, pd.DataFrame):
        label_dtype = pd.CategoricalDtype(values.columns)
    else:
        values = values.remove_unused_categories()
        label_dtype = values.dtype
    shape = len(groups.categories), len(label_dtype.categories)
    description = f"combinations of {groupby!r} and {key!r}"
    check_limit(shape[0] * shape[1], MAX_COMPOSITION_ROWS, description, "name columns of labels")
    n_spots = _sum_by_group(values, groups, shape)
    fraction = n_spots / n_spots.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):  # NaN for a type whose fractions are all 0
        fold_enrichment = fraction / (n_spots.sum(axis=0) / is_labeled.sum())
    rows, columns = np.indices(shape).reshape(2, -1)
    table = pd.DataFrame(
        {
            "group": pd.Categorical.from_codes(rows, dtype=groups.dtype),
            "label": pd.Categorical.from_codes(columns, dtype=label_dtype),
            "n_spots": n_spots.ravel(),
            "fraction": fraction.ravel(),
            "fold_enrichment": fold_enrichment.ravel(),
        }
    )
    table.attrs = create_record(dataset, {"key": key, "groupby": groupby})
    return table, is_labeled


def _sum_by_group(
    values: pd.DataFrame | pd.Categorical, groups: pd.Categorical, shape: tuple[int, int]
) -> np.ndarray:
    if isinstance(values, pd.DataFrame):
        return values.groupby(groups.codes).sum().to_numpy()
    flat_indices = np.ravel_multi_index((groups.codes, values.codes), shape)
    return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)
