"""The labels and values, other than genes, by which the map can be colored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from ...pl.labels import MAX_LABELS, domain_colors, get_colorable_groups
from ..run_results import RunResults
from .packing import pack_integers

_VALUE_STEPS = 4000


@dataclass
class LabelLayer:
    name: str
    labels: pd.Categorical
    colors: Mapping[str, str]
    is_domain: bool = False

    def pack(self, spots: np.ndarray) -> dict[str, Any]:
        """The code 0 is a missing label. `sizes` counts all spots, not only `spots`."""
        names, codes = list(map(str, self.labels.categories)), self.labels.codes.astype(int) + 1
        return {
            "name": self.name,
            "group": "Labels",
            "isDomain": self.is_domain,
            "labels": names,
            "colors": [self.colors[name] for name in names],
            "sizes": np.bincount(codes, minlength=len(names) + 1).tolist(),
            "codes": pack_integers(codes[spots]),
        }


@dataclass
class ValueLayer:
    name: str
    group: str
    values: np.ndarray
    colormap: str = "viridis"
    limits: tuple[float, float] | None = None
    """The ends of the color scale. By default, it excludes outliers."""

    def pack(self, spots: np.ndarray) -> dict[str, Any]:
        """The code 0 is a missing value, and any other is `offset + (code - 1) * step`."""
        values = np.asarray(self.values[spots], float)
        is_finite = np.isfinite(values)
        finite = values[is_finite] if is_finite.any() else np.zeros(1)
        offset, step = finite.min(), np.ptp(finite) / _VALUE_STEPS or 1.0
        return {
            "name": self.name,
            "group": self.group,
            "colormap": self.colormap,
            "limits": self.limits or self._compute_limits(finite),
            "offset": offset,
            "step": step,
            "codes": pack_integers(np.where(is_finite, np.rint((values - offset) / step) + 1, 0)),
        }

    def _compute_limits(self, values: np.ndarray) -> tuple[float, float]:
        if self.colormap == "coolwarm":
            limit = np.quantile(np.abs(values), 0.99) or 1.0
            return -limit, limit
        low, high = np.quantile(values, [0.01, 0.99])
        if self.colormap == "magma_r":
            return 0.0, max(high, 0.1)  # the noise of an absent cell type must not fill the scale
        return low, high if high > low else low + 1


def collect_layers(results: RunResults) -> list[LabelLayer | ValueLayer]:
    """The layers of every result that is present. The map opens with the first."""
    dataset, types = results.dataset, results.cell_types
    own_keys = [
        ("Region", results.regions.key if results.regions else None),
        ("Domain", results.key),
        ("Cell type", types.annotation_key),
        ("Main cell type", types.fraction_key),
        ("Cluster", types.cluster_key),
    ]
    names = {key: name for name, key in own_keys if key is not None}
    names |= {key: key for key in (types.user_key, results.truth) if key and key not in names}
    layers: list[LabelLayer | ValueLayer] = []
    for key, name in names.items():
        if key in dataset.obs and dataset.obs[key].nunique() > MAX_LABELS:
            continue
        colors = domain_colors(results.adata, key)
        layers.append(
            LabelLayer(name, get_colorable_groups(dataset, key), colors, key == results.key)
        )
        confidence = dataset.obs.get(f"{key}_confidence")
        if confidence is not None and pd.api.types.is_numeric_dtype(confidence):
            values = confidence.to_numpy(float, na_value=np.nan)
            layers.append(ValueLayer(f"{name} confidence", "Values", values, limits=(0, 1)))
    depths = dataset.counts.totals.spot_counts
    layers.append(ValueLayer("Total counts (log10)", "Values", np.log10(np.maximum(depths, 1))))
    if results.gradient_key:
        layers.append(ValueLayer("Distance", "Values", results.spots["distance"].to_numpy(float)))
    if types.fraction_key:
        for cell_type, column in dataset.get_fractions("key", types.fraction_key).items():
            name = f"Fraction of {cell_type}"
            layers.append(ValueLayer(name, "Fractions", column.to_numpy(), "magma_r"))
    if results.pattern_key:
        patterns = np.asarray(dataset.embeddings[f"X_{results.pattern_key}"])
        for number, values in enumerate(patterns.T, 1):
            layers.append(ValueLayer(f"Pattern {number}", "Patterns", values, "coolwarm"))
    return layers


def pack_colormaps() -> dict[str, list[str]]:
    """The 256 hexadecimal colors of each color scale."""
    return {
        name: [f"#{rgba[:3].tobytes().hex()}" for rgba in colormaps[name](range(256), bytes=True)]
        for name in ("viridis", "magma_r", "coolwarm")
    }
