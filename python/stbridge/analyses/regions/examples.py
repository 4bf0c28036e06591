"""The labeled spots from which regions are learned."""

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.groups import format_group_name
from ...core.label_provenance import check_labels_comparable
from ...core.limits import MAX_DOMAINS
from ...core.notes import log_note
from ...core.validation import InputError, format_names


def read_examples(dataset: SpatialDataset, label_key: str) -> pd.Categorical:
    """Return the column `label_key` as text categories. Missing and blank values have code -1."""
    groups = dataset.get_groups("label_key", label_key, allow_missing=True)
    check_labels_comparable(dataset, label_key)
    names = list(map(format_group_name, groups.categories))
    if padded := [name for name in names if name.strip() not in ("", name)]:
        log_note(f"Spaces were removed from the ends of the labels {format_names(padded)}.")
    codes, region_names = pd.factorize(np.array([name.strip() or None for name in names], object))
    if dataset.unselected is not None:
        labels = dataset.unselected.obs[label_key].iloc[
            np.setdiff1d(np.arange(dataset.unselected.n_spots), dataset.spot_selection.indices)
        ]
        if n_excluded := sum(bool(format_group_name(name).strip()) for name in labels.dropna()):
            log_note(f"{n_excluded:,} labeled spots are not used, since in_tissue is false.")
    if len(region_names) < 2:
        raise InputError(
            f"label_key={label_key!r} must have examples of at least 2 regions; "
            f"it has {format_names(region_names)}."
        )
    if len(region_names) > MAX_DOMAINS:
        raise InputError(
            f"label_key={label_key!r} has {len(region_names):,} distinct labels; the limit is "
            f"{MAX_DOMAINS}. Is it the right column?"
        )
    return pd.Categorical.from_codes(np.append(codes, -1)[groups.codes], list(region_names))
