"""The spots that the command line's filters dropped, restored from their stored table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.dataset import SpatialDataset
from ..pl.spatial import MapPlotter
from .stored_tables import TableStore


@dataclass
class FilterResults:
    spots: pd.DataFrame
    """One row per input spot. Dropped spots have a `reason`."""
    plotter: MapPlotter
    sentences: list[str]


def tabulate_spots(dataset: SpatialDataset) -> pd.DataFrame:
    """The name, section and coordinates of each spot."""
    return pd.DataFrame(
        {
            "spot": dataset.obs.index,
            **({"sample": dataset.samples} if dataset.sample_key else {}),
            **dict(zip("xyz", dataset.coords.T, strict=False)),
        }
    )


def load_filter_results(store: TableStore) -> FilterResults | None:
    if (dropped := store.load_table("dropped")) is None:
        return None
    spots = pd.concat([dropped, tabulate_spots(store.dataset)], ignore_index=True)
    spots = spots.astype({"reason": dropped["reason"].dtype, "genes": "Int64"})
    coords = spots.filter(list("xyz"))
    sample_key = "sample" if "sample" in spots else None
    dataset = SpatialDataset(None, coords, spots, pd.DataFrame(), sample_key)
    dataset.coords = dataset.unchecked_coords  # they were validated before filtering
    sentences = np.atleast_1d(dropped.attrs["sentences"]).tolist()
    plotter = MapPlotter.from_dataset(dataset, {})
    return FilterResults(spots.drop(columns=coords.columns), plotter, sentences)
