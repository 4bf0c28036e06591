"""Spot and gene filters, applied to an AnnData."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from ..analyses.filtering import apply_filters
from ..core.dataset import SpatialDataset
from ..io.concatenation import NOTES_KEY, get_notes
from ..report.filter_results import tabulate_spots


def filter_anndata(
    adata: AnnData, dataset: SpatialDataset, options: Mapping[str, Any]
) -> tuple[AnnData, pd.DataFrame]:
    """Return a filtered copy of `adata` with notes on what was dropped, and the dropped spots."""
    dropped = apply_filters(dataset, **options)
    totals = dataset.counts.totals
    spots = tabulate_spots(dataset).assign(
        reason=dropped.reasons, counts=totals.spot_counts, genes=totals.spot_genes
    )
    spots.attrs["sentences"] = dropped.messages
    is_spot_kept = dataset.spot_selection.expand(dropped.reasons).isna()
    filtered_adata = adata[is_spot_kept, ~dropped.genes].copy()
    filtered_adata.uns[NOTES_KEY] = [*get_notes(adata), *dropped.messages]
    return filtered_adata, spots.dropna(subset="reason")
