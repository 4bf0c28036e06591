"""Summaries of an AnnData by domain and sample."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..analyses.aggregation.composition import compute_composition
from ..analyses.aggregation.pseudobulk import compute_pseudobulk
from ..core.dataset import SpatialDataset
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset, to_recorded_dataset


def composition(adata: AnnData, key: str = "cell_type", groupby: str = "domain") -> pd.DataFrame:
    """Count the labels in each group of spots: by default, the cell types of each domain.

    ``composition(adata, "domain", "sample")`` gives the domains of each sample. There are no
    p-values, because spots are not replicates.

    Parameters
    ----------
    adata
        Spots with labels. Those without a value in either column are left out, with a warning.
    key
        The column of ``obs`` with the labels to count, or the table in ``obsm`` with the fractions
        to sum, such as ``"cell_fractions"``.
    groupby
        The column of ``obs`` with the groups to count them in.

    Returns
    -------
    pandas.DataFrame
        A row for each ``group`` and ``label``, zeros included. ``attrs`` has the options.

        ``n_spots``, ``fraction``
            The group's spots with that label, and their fraction of the group. For a table, the
            sum and the mean of the spots' fractions.
        ``fold_enrichment``
            That fraction divided by the label's fraction of all spots.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3, n_sections=2)
    >>> table = stbridge.composition(adata, "annotation", "sample")
    >>> table.groupby("group", observed=True)["n_spots"].sum().tolist()
    [300, 300]
    """
    return compute_composition(to_dataset(adata, detect_samples=False), key, groupby)


def pseudobulk(
    adata: AnnData,
    groupby: str = "domain",
    *,
    sample_key: str | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
) -> AnnData:
    """Sum the counts by sample and domain, as the input of PyDESeq2, DESeq2 or edgeR.

    `compare_conditions` sums and tests them in one call.

    Parameters
    ----------
    adata
        Raw counts.
    groupby
        The column of ``obs`` with the groups. Spots without one are left out, with a warning. To
        sum whole samples, name the same column as `sample_key`.
    sample_key
        The column that names the replicates. The default is the sections that the domains were
        found with. Where a donor has several sections, name the donors' column.
    layer
        The layer with the counts, or ``"X"``. The default is the one recorded with `groupby`.
    allow_fractional
        Accept counts that are not integers. Their sums are rounded.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.

    Returns
    -------
    anndata.AnnData
        An AnnData with a row for each sample and group that have spots in common, and

        ``X``
            The sums, as dense 64-bit integers.
        ``obs``
            The sample, the group, every column that is constant within each sample (such as donor
            or condition), and ``n_spots``.
        ``var``, ``uns["pseudobulk"]``
            The input's genes; the options and the version.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3, n_sections=2)
    >>> stbridge.pseudobulk(adata, "annotation", sample_key="sample").shape
    (6, 100)
    """
    dataset = to_recorded_dataset(
        adata,
        groupby,
        sample_key=sample_key,
        layer=layer,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )
    return create_pseudobulk_anndata(dataset, groupby)


def create_pseudobulk_anndata(dataset: SpatialDataset, groupby: str) -> AnnData:
    sums = compute_pseudobulk(dataset, groupby)
    obs = (
        dataset.obs[sums.columns]
        .iloc[dataset.spot_selection.locate(sums.spots)]
        .set_axis(sums.names)
    )
    obs = obs.assign(n_spots=sums.n_spots)
    for name in obs.select_dtypes("category"):  # an empty level makes a design singular
        obs[name] = obs[name].cat.remove_unused_categories()
    counts = sums.counts.astype(np.int64)
    return AnnData(counts, obs=obs, var=dataset.var.copy(), uns={"pseudobulk": sums.record})
