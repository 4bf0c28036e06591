"""Detection of pseudoreplication: spots are not replicates in a test between whole samples."""

import logging

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.neighbors import build_neighbor_graph
from ...core.sample_overlap import check_no_overlap, find_overlapping_column, is_sample_column
from ...core.validation import InputError

_MAX_SUBSAMPLE_SPOTS = 20_000
_SINGLE_SAMPLE_HINT = " (If this is one section, set sample_key to a constant column.)"


def make_pseudoreplication_error(groupby: str, evidence: str, hint: str = "") -> InputError:
    return InputError(
        f"The groups in {groupby!r} are whole samples ({evidence}), and spots are not replicates: "
        f"sum the counts per sample (pseudobulk) and test those with edgeR or DESeq2.{hint}"
    )


def check_undeclared_samples(
    dataset: SpatialDataset, groupby: str, groups: np.ndarray, sides: np.ndarray
) -> None:
    """Raise if the groups are whole samples, as inferred from `obs` and the coordinates.

    This is for a dataset without a sample_key. `groups` are the codes of `groupby`, and `sides` are
    the codes of the requested comparison, with -1 for excluded spots.
    """
    try:
        coords = dataset.unchecked_coords
    except InputError:
        coords = None  # the test itself needs none
    overlapping_column = None if coords is None else find_overlapping_column(coords, dataset.obs)
    candidate_columns = []
    for name, column in dataset.obs.items():
        if name == overlapping_column or is_sample_column(name):
            samples, levels = pd.factorize(column, use_na_sentinel=False)
            if 1 < len(levels) <= dataset.n_spots // 2:
                candidate_columns.append(name)
                pairs = pd.DataFrame({"sample": samples, "side": sides})[sides >= 0]
                if pairs.drop_duplicates()["sample"].is_unique:
                    raise make_pseudoreplication_error(
                        groupby, f"no section in {name!r} has two of them", _SINGLE_SAMPLE_HINT
                    )
    if coords is not None:
        if overlapping_column is not None:
            check_no_overlap(coords, dataset.obs)
        if _is_spatially_disconnected(coords, groups):
            raise make_pseudoreplication_error(
                groupby, "they are separate pieces of tissue", _SINGLE_SAMPLE_HINT
            )
    if candidate_columns:
        logging.getLogger("stbridge").warning(
            "The column %r seems to name sections. Set sample_key to it, or differences between "
            "sections can pass for markers.",
            candidate_columns[0],
        )


def _is_spatially_disconnected(coords: np.ndarray, groups: np.ndarray) -> bool:
    """Whether no spot of a random subsample has a neighbor in another group."""
    indices = np.random.default_rng(0).choice(
        len(coords), min(len(coords), _MAX_SUBSAMPLE_SPOTS), replace=False
    )
    sources, targets = build_neighbor_graph(coords[indices], np.zeros(len(indices), int)).nonzero()
    return bool((groups[indices[sources]] == groups[indices[targets]]).all())
