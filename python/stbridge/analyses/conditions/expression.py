"""Differences between conditions in each group's expression, from counts summed by replicate."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_labels, to_string_index
from ...core.notes import log_note
from ...core.progress import Progress
from ...core.validation import format_names
from ..aggregation.pseudobulk import compute_pseudobulk
from .count_test import compare_counts, flag_testable_genes
from .design import Design

MIN_SPOTS = 10
"""The fewest spots of a group from which a replicate's profile is used."""
_MIN_GENES = 10  # size factors and the dispersion trend are estimated across genes


def compare_expression(
    dataset: SpatialDataset, design: Design, key: str | None, unit_key: str
) -> list[pd.DataFrame]:
    """A table for each group of `key` that can be tested. With `None`, all spots are one group."""
    sums = compute_pseudobulk(replace_samples(dataset, unit_key), key or unit_key)
    spots = dataset.spot_selection.locate(sums.spots)
    units = design.spot_units[spots]
    if key is None:
        groups = pd.Categorical(["all"] * len(spots))
    else:
        groups = dataset.get_groups("groupby", key, allow_missing=True)[spots]
    genes = pd.DataFrame(
        {
            "gene": to_string_index(dataset.var.index),
            "symbol": get_gene_labels(dataset.var),
            "gene_index": sums.genes,
        }
    )
    is_usable = (sums.n_spots >= MIN_SPOTS) & sums.counts.any(axis=1)
    tables, untested_groups = [], []
    for group in Progress(groups.categories, "Testing genes", disable=None, delay=2, leave=False):
        rows = np.flatnonzero(is_usable & (groups == group))
        table = _compare_profiles(design, units[rows], sums.counts[rows], genes)
        if table is None:
            untested_groups.append(group)
        else:
            tables.append(table.assign(groupby=key or "all", group=str(group)))
    if not is_usable.all():
        log_note(
            f"{(~is_usable).sum():,} of {len(is_usable):,} profiles of {key or 'all'!r} have "
            f"fewer than {MIN_SPOTS} spots or no counts, and are not used for expression."
        )
    if untested_groups:
        log_note(
            f"Expression is not tested in {len(untested_groups):,} groups of {key or 'all'!r}, "
            f"which have too few replicates or counts: {format_names(untested_groups)}."
        )
    return tables


def replace_samples(dataset: SpatialDataset, sample_key: str) -> SpatialDataset:
    """`dataset` with other samples, sharing its validated counts."""
    updated = replace(dataset, sample_key=sample_key)
    updated.counts = dataset.counts
    updated.spot_selection, updated.gene_selection = dataset.spot_selection, dataset.gene_selection
    return updated


def _compare_profiles(
    design: Design, units: np.ndarray, counts: np.ndarray, genes: pd.DataFrame
) -> pd.DataFrame | None:
    """Test one group. `units` is increasing, and has the unit of each row of `counts`."""
    model = design.build_model(np.isin(np.arange(design.unit_count), units))
    if model is None:
        return None
    counts = counts[np.searchsorted(units, model.units)]
    sizes = np.bincount(design.conditions.codes[model.units])
    is_tested = flag_testable_genes(counts, int(sizes[sizes > 0].min()))
    if is_tested.sum() < _MIN_GENES or not counts[:, is_tested].any(axis=1).all():
        return None
    tables = compare_counts(counts[:, is_tested], model)
    names, tested_genes = design.conditions.categories, genes[is_tested].reset_index(drop=True)
    return pd.concat(
        tested_genes.join(table).assign(
            condition=names[code], baseline=names[0], n_replicates=sizes[code], n_baseline=sizes[0]
        )
        for code, table in zip(model.conditions, tables, strict=True)
    )
