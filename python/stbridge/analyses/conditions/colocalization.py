"""Differences between conditions in the log2 enrichment of each pair of groups."""

import pandas as pd

from ...core.dataset import SpatialDataset
from ..neighborhoods.colocalization import compute_pair_effects
from .design import Design
from .linear_test import compare_values


def compare_colocalization(dataset: SpatialDataset, design: Design, key: str) -> pd.DataFrame:
    units = pd.Categorical.from_codes(design.spot_units, range(design.unit_count))
    effects = compute_pair_effects(dataset, key, units)
    pairs = effects.columns.to_frame(index=False).assign(
        groupby=key, radius=effects.attrs["radius"]
    )
    return compare_values(design, pairs, effects.to_numpy())
