"""The cell sizes and negative control counts that imaging platforms report."""

import re

import numpy as np
import pandas as pd

from .counts import Counts, select_submatrix
from .dataset import SpatialDataset
from .feature_types import flag_negative_controls
from .gene_names import get_gene_labels
from .text import normalize_column_name

# Matched against whole names in snake case, as the vendors, SpatialData and Seurat write them.
_SIZE_PATTERN = re.compile(r"((cell|nucleus|nuclear|nuc)_?)?(area|volume)(_(um[23]?|px))?")
_CONTROL_COLUMN_PATTERNS = {
    "control_probe_counts": r"control_probe_counts|ncount_(negprobes|negative|controlprobe)",
    "control_codeword_counts": r"control_codeword_counts|ncount_(falsecode|controlcodeword)",
}


def list_size_columns(obs: pd.DataFrame) -> list[str]:
    """The numeric columns with the area or volume of a segmented cell or nucleus."""
    return [
        name for name in _list_numeric_columns(obs, _SIZE_PATTERN) if (obs[name].dropna() > 0).any()
    ]


def compute_control_counts(dataset: SpatialDataset) -> pd.DataFrame:
    """Each spot's counts of control probes and codewords, from `obs` or from excluded features.

    There is a column for each kind of control that the input has. Values may be NaN.
    """
    source = dataset.unselected or dataset
    spots = dataset.spot_selection.indices if dataset.spot_selection.excluded_count else None
    masks = flag_negative_controls(pd.Index(get_gene_labels(source.var)))
    columns = {}
    for name, pattern in _CONTROL_COLUMN_PATTERNS.items():
        if matches := _list_numeric_columns(dataset.obs, re.compile(pattern)):
            columns[name] = dataset.obs[matches[0]].to_numpy(float, na_value=np.nan)
        elif masks[name].any():
            controls = select_submatrix(source.matrix, spots, np.flatnonzero(masks[name]))
            columns[name] = Counts(controls).totals.spot_counts
    return pd.DataFrame(columns)


def _list_numeric_columns(obs: pd.DataFrame, pattern: re.Pattern[str]) -> list[str]:
    return [
        name
        for name, dtype in obs.dtypes[~obs.columns.duplicated(keep=False)].items()
        if isinstance(name, str)
        and dtype.kind in "iuf"
        and pattern.fullmatch(normalize_column_name(name))
    ]
