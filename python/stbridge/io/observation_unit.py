"""Determines whether the observations are single cells, or spots that mix several cells."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.cell_measurements import list_size_columns
from ..core.dataset import SpatialDataset
from ..core.neighbors import compute_nearest_distances, get_group_indices
from ..core.result import create_options_record, select_records
from .formats.tenx_files import VISIUM_ID_COLUMN, XENIUM_ID_COLUMN

OBSERVATIONS_KEY = "stbridge_observations"

# On a lattice, nearly all nearest-neighbor distances are close to their median.
_LATTICE_TOLERANCE, _MIN_LATTICE_FRACTION = 0.15, 0.9
# Beads of one diameter, and lattices with missing positions, have a sharp minimum distance: the
# ratio of the 5th to the 25th percentile is at least 0.86 in public data; for cells, at most 0.82.
_MIN_PERCENTILE_RATIO = 0.85


@dataclass(frozen=True)
class ObservationUnit:
    is_cell: bool
    reason: str
    """The evidence, as a clause that can follow "since"."""
    is_assumed: bool = False
    """Whether the evidence is ambiguous."""

    def describe(self, *, has_flags: bool = True) -> str:
        """With `has_flags`, an assumption is followed by the flag that overrides it."""
        name = "single cells" if self.is_cell else "mixtures of cells"
        if not self.is_assumed:
            return f"The observations are {name}, since {self.reason}."
        text = f"The observations are assumed to be {name}, since {self.reason}."
        if not has_flags:
            return text
        return (
            f"{text} If that is wrong, use --observations {'spots' if self.is_cell else 'cells'}."
        )


def record_observation_unit(uns: MutableMapping[str, Any], observations: str) -> None:
    """Store the user's choice, "cells" or "spots", which overrides the evidence."""
    uns[OBSERVATIONS_KEY] = create_options_record({"observations": observations})


def detect_observation_unit(dataset: SpatialDataset, uns: Mapping[str, Any]) -> ObservationUnit:
    """The choice that is recorded in `uns`, or else the unit that all sections agree on."""
    if record := select_records(uns).get(OBSERVATIONS_KEY):
        observations = record["params"]["observations"]
        return ObservationUnit(
            observations == "cells", f"{observations!r} was specified for the run"
        )
    size_columns = list_size_columns(dataset.obs)
    obs = dataset.obs.filter([VISIUM_ID_COLUMN, XENIUM_ID_COLUMN, *size_columns])
    units = [
        _detect_from_reader(obs.iloc[spots])
        or _detect_from_geometry(dataset.coords[spots], obs[size_columns].iloc[spots])
        for spots in get_group_indices(dataset.samples.codes)
    ]
    if len({unit.is_cell for unit in units}) == 1:
        return min(units, key=lambda unit: (unit.is_assumed, unit.reason))
    # Direct evidence outweighs an assumption. Otherwise deconvolution is valid for both units.
    certain_units = [unit for unit in units if not unit.is_assumed]
    if len({unit.is_cell for unit in certain_units}) == 1:
        is_cell = certain_units[0].is_cell
        reason = min(unit.reason for unit in certain_units)
        return ObservationUnit(is_cell, f"{reason} in some of the sections", is_assumed=True)
    return ObservationUnit(False, "only some sections look like single cells", is_assumed=True)


def _detect_from_reader(obs: pd.DataFrame) -> ObservationUnit | None:
    if XENIUM_ID_COLUMN in obs and obs[XENIUM_ID_COLUMN].notna().all():
        return ObservationUnit(True, "they were read from Xenium's cell segmentation")
    if VISIUM_ID_COLUMN in obs and obs[VISIUM_ID_COLUMN].notna().all():
        if obs[VISIUM_ID_COLUMN].astype(str).str.startswith("cellid_").all():
            return ObservationUnit(True, "they were read from Space Ranger's cell segmentation")
        return ObservationUnit(False, "they were read from Space Ranger's barcode positions")
    return None


def _detect_from_geometry(coords: np.ndarray, sizes: pd.DataFrame) -> ObservationUnit:
    distances = compute_nearest_distances(coords)
    if len(distances) < 2:
        return ObservationUnit(False, "they have only one position", is_assumed=True)
    low, quartile, median = np.quantile(distances, [0.05, 0.25, 0.5])
    if np.mean(np.abs(distances / median - 1) < _LATTICE_TOLERANCE) >= _MIN_LATTICE_FRACTION:
        return ObservationUnit(False, "they lie on a regular lattice")
    if names := [name for name, values in sizes.items() if values.nunique() > 1]:
        return ObservationUnit(True, f"they have the segmentation column {names[0]!r}")
    if low >= _MIN_PERCENTILE_RATIO * quartile:
        reason = "they have a fixed minimum spacing, as beads and bins do"
        return ObservationUnit(False, reason, is_assumed=True)
    reason = "their spacing is irregular, unlike that of a lattice or of beads"
    return ObservationUnit(True, reason, is_assumed=True)
