"""Builds the `SpatialGraph` of a dataset from the graph options."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .dataset import SpatialDataset
from .limits import MAX_NEIGHBORS
from .neighbors import N_NEIGHBORS, build_neighbor_graph, get_group_indices
from .spatial_graph import SpatialGraph
from .validation import InputError, check_integer, check_positive, check_unused_options

_MIN_BATCH_SIZE = 3


def resolve_graph_options(n_neighbors: int | None, radius: float | None) -> dict[str, Any]:
    if radius is None:
        number = N_NEIGHBORS if n_neighbors is None else n_neighbors
        return {"n_neighbors": check_integer("n_neighbors", number, 1, MAX_NEIGHBORS)}
    check_unused_options("radius", n_neighbors=n_neighbors)
    return {"radius": check_positive("radius", radius)}


def get_batches(dataset: SpatialDataset, batch_key: str | None) -> pd.Categorical:
    """Return each spot's batch: its value of `batch_key`, or by default its section."""
    return dataset.samples if batch_key is None else dataset.get_groups("batch_key", batch_key)


def build_spatial_graph(
    dataset: SpatialDataset,
    *,
    use_rep: str | None = None,
    batch_key: str | None = None,
    n_neighbors: int = N_NEIGHBORS,
    radius: float | None = None,
) -> SpatialGraph:
    batches = get_batches(dataset, batch_key)
    if np.median(np.bincount(batches.codes)[batches.codes]) < _MIN_BATCH_SIZE:
        option = "sample_key" if batch_key is None else "batch_key"
        raise InputError(
            f"{option} makes {len(batches.categories):,} groups of {dataset.n_spots:,} spots, "
            "which is too few spots per group. Is it the right column?"
        )
    if use_rep is None:
        fingerprint = dataset.counts.totals.spot_counts
    else:
        fingerprint = np.square(dataset.get_embedding("use_rep", use_rep)).sum(axis=1)
    graph = build_neighbor_graph(dataset.coords, dataset.samples.codes, n_neighbors, radius)
    return SpatialGraph(graph, batches.codes.astype(np.intp), fingerprint, dataset.coords)


def compute_spatial_order(dataset: SpatialDataset) -> np.ndarray:
    """An order in which consecutive spots form a compact region.

    The tree is built on sorted coordinates, so that the order of the input does not matter.
    """
    sample_orders = []
    for spots in get_group_indices(dataset.samples.codes):
        spots = spots[np.lexsort(dataset.coords[spots].T)]
        sample_orders.append(spots[KDTree(dataset.coords[spots]).indices])
    return np.concatenate(sample_orders)
