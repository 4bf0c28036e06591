"""The cell type of each cell of a reference."""

import re

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.groups import format_group_name
from ...core.limits import MAX_CELL_TYPES
from ...core.sample_overlap import PROVENANCE_SUFFIX
from ...core.validation import InputError, format_names

# Missing values that were converted to text, and the labels that tools give to cells of no type.
_MISSING_LABEL = re.compile(r"(?i)|nan?|n/a|<na>|none|null|unknown|unassigned|unlabell?ed")
_LABEL_COLUMN = re.compile(r"(?i)type|annot|label|class|cluster|ident|lineage")


def read_reference_labels(reference: SpatialDataset, label_key: str) -> pd.Categorical:
    """Return the column `label_key` as sorted text categories. Unlabeled cells have code -1."""
    if not isinstance(label_key, str) or label_key not in reference.obs:
        raise InputError(
            f"label_key={label_key!r} is not a column of the reference. "
            f"{_describe_candidates(reference.obs)}"
        )
    groups = reference.get_groups("label_key", label_key, allow_missing=True)
    names = [format_group_name(name).strip() for name in groups.categories]
    types = pd.Index(sorted({name for name in names if not _MISSING_LABEL.fullmatch(name)}))
    if not 2 <= len(types) <= MAX_CELL_TYPES:
        raise InputError(
            f"label_key={label_key!r} must have from 2 to {MAX_CELL_TYPES} cell types in the "
            f"reference, but has {len(types):,}: {format_names(types)}. "
            f"{_describe_candidates(reference.obs)}"
        )
    return pd.Categorical.from_codes(np.append(types.get_indexer(names), -1)[groups.codes], types)


def _describe_candidates(obs: pd.DataFrame) -> str:
    candidates = [
        str(name)
        for name, values in obs.items()
        if (not pd.api.types.is_numeric_dtype(values) or _LABEL_COLUMN.search(str(name)))
        and not str(name).endswith(PROVENANCE_SUFFIX)
        and 2 <= values.astype(str).nunique() <= min(MAX_CELL_TYPES, len(obs) // 2)
    ]
    candidates.sort(key=lambda name: not _LABEL_COLUMN.search(name))
    return f"The columns that could hold cell types are: {format_names(candidates, 10)}."
