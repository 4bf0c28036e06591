"""Gradients along the distance to a group of spots of an AnnData."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from ..analyses.neighborhoods import gradients
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_recorded_dataset, write_result


def find_gradients(
    adata: AnnData,
    groupby: str,
    group: str | float | Sequence[str | float],
    *,
    cell_type_key: str | None = None,
    cell_type: str | float | Sequence[str | float] | None = None,
    min_distance: float | None = None,
    max_distance: float | None = None,
    covariates: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    key_added: str = "distance",
    scheduler: Any = None,
) -> pd.DataFrame:
    """Find the genes and cell types that change with the distance to a domain or a group of cells.

    Each side of the group's boundary is tested separately, so a marker that only differs between
    the sides has no gradient. The null is an independent gene of the same smoothness.

    Parameters
    ----------
    adata
        Raw counts with coordinates. The distances and the tables are written into it.
    groupby
        The column of ``obs`` with domains or cell types.
    group
        The label to measure the distance to, or several, which are merged.
    cell_type_key
        The column of ``obs`` with cell types, or the entry of ``obsm`` with their fractions. The
        default is `groupby`.
    cell_type
        One or several labels of `cell_type_key`. Genes are then tested in those cells only.
    min_distance, max_distance
        Test only the spots whose absolute distance is in this range, in the unit of the
        coordinates. By default, spots that are adjacent to the other side are excluded, since they
        contain some of its transcripts; ``min_distance=0`` includes them.
    covariates
        Columns of ``obs``, or tables of fractions in ``obsm``, whose effect is removed first.
    sample_key, layer, spatial_key, allow_fractional
        As in `find_svgs`. The defaults are the values recorded with `groupby`.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.
    key_added
        The column of ``obs`` for the distances, and the key in ``uns``.
    scheduler
        A Dask client or the address of a scheduler, as in `find_svgs`.

    Returns
    -------
    pandas.DataFrame
        A row for each tested gene and side, by ascending ``pvalue``.

        ``gene``, ``symbol``
            The gene's name and symbol.
        ``side``
            ``"inside"`` or ``"outside"`` the group.
        ``log2_fold_change``, ``effect_distance``
            The fitted change between the boundary and the absolute distance ``effect_distance``,
            which is the range that supports the trend most.
        ``direction``
            ``"increasing"`` or ``"decreasing"``. On both sides, an increase is outward.
        ``pvalue``, ``qvalue``
            Two-sided, and its Benjamini-Hochberg adjustment over all rows.

        ``obs["distance"]`` is the distance to the nearest spot on the other side: negative inside,
        and NaN in a section without a boundary. ``uns["distance"]`` has this table as ``genes``,
        the same for ``cell_types``, and the binned ``gene_profiles`` and ``cell_type_profiles``.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> adata.obs["region"] = adata.obsm["spatial"][:, 0] > adata.obsm["spatial"][:, 0].mean()
    >>> genes = stbridge.find_gradients(adata, "region", True, cell_type_key="cell_type")
    >>> genes.columns[2:].tolist()
    ['side', 'log2_fold_change', 'effect_distance', 'direction', 'pvalue', 'qvalue']
    """
    dataset = to_recorded_dataset(
        adata,
        groupby,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=True,
    )
    result = gradients.find_gradients(
        dataset,
        groupby,
        group,
        cell_type_key=cell_type_key,
        cell_type=cell_type,
        min_distance=min_distance,
        max_distance=max_distance,
        covariates=covariates,
        key_added=key_added,
        scheduler=scheduler,
    )
    write_result(adata, dataset, result, copy=False)
    genes: pd.DataFrame = result.details["genes"].copy()
    return genes
