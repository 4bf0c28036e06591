"""Differences between conditions in the fraction of each domain or cell type."""

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ..aggregation.composition import tabulate_composition
from .design import Design
from .linear_test import compare_values


def compare_abundance(
    dataset: SpatialDataset, design: Design, key: str, unit_key: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tests of the groups of `key`, and each group's fraction of each unit."""
    composition, _ = tabulate_composition(dataset, key, unit_key)
    groups = composition["label"].cat.categories.map(str)
    units = composition["group"].to_numpy(np.intp)
    fractions = np.full((design.unit_count, len(groups)), np.nan)
    fractions[units, composition["label"].cat.codes] = composition["fraction"]
    features = pd.DataFrame({"groupby": key, "group": groups})
    replicates = pd.DataFrame(
        {
            "groupby": key,
            "group": composition["label"].astype(str),
            "replicate": design.replicates[units].astype(str),
            "condition": design.conditions[units].astype(str),
            "n_spots": composition["n_spots"].astype(np.float64),
            "fraction": composition["fraction"],
        }
    )
    return compare_values(design, features, fractions, _transform_fractions), replicates


def _transform_fractions(fractions: np.ndarray) -> np.ndarray:
    """The arcsine square root. The logit's pseudocount would depend on each replicate's size."""
    return np.arcsin(np.sqrt(np.clip(fractions, 0, 1)))
