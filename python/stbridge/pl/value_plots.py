"""The map of a numeric column of `obs`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from ..core.dataset import SpatialDataset
from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from .spatial import create_map_plotter


def values(
    adata: AnnData,
    key: str,
    *,
    limits: tuple[float, float] | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map a numeric column of `obs`.

    Parameters
    ----------
    adata
        Spots with coordinates.
    key
        The `obs` column.
    limits
        The range of the color scale. By default, the 1st to the 99th percentile.
    sample_key, spatial_key
        The `obs` column with the samples and the `obsm` key with the coordinates. By default, those
        recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> adata.obs["x"] = adata.obsm["spatial"][:, 0]
    >>> figure = stbridge.pl.values(adata, "x")
    """
    dataset = to_recorded_dataset(adata, key, sample_key=sample_key, spatial_key=spatial_key)
    return create_map_plotter(adata, dataset).draw_values(
        get_numeric_column(dataset, key), key, limits
    )


def get_numeric_column(dataset: SpatialDataset, key: str) -> np.ndarray:
    column = dataset.get_column("key", key)
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(f"{key!r} does not hold numbers. Use pl.domains for labels.")
    return column.to_numpy(dtype=float, na_value=np.nan)
