"""Maps of gene expression."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from scipy import sparse

from ..core.dataset import SpatialDataset
from ..core.denoised import DenoisedValues
from ..core.gene_names import find_genes, get_gene_ids, get_gene_labels
from ..io.anndata_adapter import to_recorded_dataset
from ..stats.normalization import compute_depth_factors, log_normalize
from .spatial import create_map_plotter


def genes(
    adata: AnnData,
    names: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map genes, as log(1 + counts) after scaling each spot to the median depth.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    names
        Gene names, symbols or ids. All samples share a gene's color scale.
    denoised
        The result of a model's `denoise`, to use instead of the counts.
    layer, allow_fractional, sample_key, spatial_key
        As in `stbridge.find_svgs`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.genes(adata, list(adata.var_names[:2]))
    """
    dataset = to_recorded_dataset(
        adata,
        "svg",
        layer=layer,
        allow_fractional=allow_fractional,
        sample_key=sample_key,
        spatial_key=spatial_key,
    )
    features = _include_named_features(dataset, names) if denoised is None else dataset
    gene_indices = find_genes(features.var, names)
    labels = list(get_gene_labels(features.var)[gene_indices])
    if denoised is None:
        depth_factors = compute_depth_factors(dataset.counts.totals.spot_counts)
        values = log_normalize(features.counts.get_columns(gene_indices), depth_factors)
        return create_map_plotter(adata, dataset).draw_genes(values.tocsc(), labels)
    denoised_values = sparse.csc_array(
        DenoisedValues.from_table(dataset, denoised).get_columns(gene_indices)
    )
    return create_map_plotter(adata, dataset).draw_genes(denoised_values, labels)


def _include_named_features(dataset: SpatialDataset, names: str | Sequence[str]) -> SpatialDataset:
    """`dataset` with the antibodies and controls in `names`, unless a gene has the same name."""
    if dataset.unselected is None:
        return dataset
    var = dataset.unselected.var
    aliases = np.column_stack([var.index, get_gene_labels(var), get_gene_ids(var)])
    other_names = set([names] if isinstance(names, str) else names)
    other_names -= set(dataset.gene_selection.select(aliases).flat)
    if not other_names:
        return dataset
    is_named = pd.DataFrame(aliases).isin(other_names).any(axis=1)
    features = dataset.unselected.apply_selection(list(var.index[is_named]))
    return replace(features, input_notes=())


def compute_log_expression(dataset: SpatialDataset, gene_indices: np.ndarray) -> sparse.csc_array:
    """Return the log-normalized counts of the genes at `gene_indices`."""
    depth_factors = compute_depth_factors(dataset.counts.totals.spot_counts)
    return log_normalize(dataset.counts.get_columns(gene_indices), depth_factors).tocsc()
