"""The labels in a column of `obs`, and their colors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.dataset import SpatialDataset
from ..core.palette import assign_label_colors, get_label_colors
from ..core.validation import InputError, format_names
from ..io.anndata_adapter import to_dataset

MAX_LABELS = 200


def domain_colors(adata: AnnData, key: str = "domain") -> dict[str, str]:
    """Return the color that every plot uses for each label.

    Integer labels, such as domains, have a fixed color per number. Other labels use scanpy's
    `uns[key + "_colors"]` if it exists, and otherwise the palette in category order.

    Parameters
    ----------
    adata
        Spots with labels.
    key
        The `obs` column with the labels, or the `obsm` key of a table of fractions.

    Returns
    -------
    dict
        The hexadecimal color of each label.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> adata.obs["domain"] = "1"
    >>> stbridge.pl.domain_colors(adata)
    {'1': '#0072b2'}
    """
    dataset = to_dataset(adata, detect_samples=False, select=False)
    if dataset.is_table_key(key):
        labels = dataset.get_table("key", key).columns
    else:
        labels = pd.Categorical(dataset.get_column("key", key)).categories
    return get_label_colors(list(labels), adata.uns.get(f"{key}_colors", ()))


def store_label_colors(adata: AnnData, key: str) -> None:
    """Replace scanpy's `uns[key + "_colors"]` with the palette's color of each category."""
    colors = assign_label_colors(adata.obs[key].cat.categories)
    adata.uns[f"{key}_colors"] = list(colors.values())


def resolve_colors(adata: AnnData, key: str, palette: Mapping[str, str] | None) -> dict[str, str]:
    colors = domain_colors(adata, key)
    user_colors = {str(label): color for label, color in (palette or {}).items()}
    if user_colors and colors.keys().isdisjoint(user_colors):
        raise InputError(f"palette names none of the labels, which are {format_names(colors)}.")
    return colors | user_colors


def get_colorable_groups(dataset: SpatialDataset, key: str) -> pd.Categorical:
    """The labels in `key`. For a table of fractions, each spot's type with the largest one."""
    if dataset.is_table_key(key):
        fractions = dataset.get_fractions("key", key)
        codes = np.where(fractions.iloc[:, 0].isna(), -1, fractions.to_numpy().argmax(axis=1))
        groups = pd.Categorical.from_codes(codes, fractions.columns).remove_unused_categories()
    else:
        groups = dataset.get_groups("key", key, allow_missing=True)
    if len(groups.categories) > MAX_LABELS:
        raise InputError(
            f"{key!r} has {len(groups.categories):,} different values, and at most {MAX_LABELS} "
            "can be distinguished by color. Use pl.values for a numeric column."
        )
    return groups
