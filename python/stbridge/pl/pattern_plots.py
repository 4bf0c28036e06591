"""Maps of the result of `find_patterns`."""

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from ..core.dataset import SpatialDataset
from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import Canvas
from .spatial import MapPlotter, create_map_plotter


def patterns(adata: AnnData, key: str = "pattern") -> Figure:
    """Map each expression pattern, in standard deviations.

    Parameters
    ----------
    adata
        Spots annotated by `stbridge.find_patterns`.
    key
        The `key_added` of `stbridge.find_patterns`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per pattern and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_patterns(adata)
    >>> figure = stbridge.pl.patterns(adata)
    """
    dataset = to_recorded_dataset(adata, key)
    return draw_pattern_maps(create_map_plotter(adata, dataset), dataset, key)


def draw_pattern_maps(plotter: MapPlotter, dataset: SpatialDataset, key: str) -> Canvas:
    if key not in dataset.var or f"X_{key}" not in dataset.embeddings:
        raise InputError(f"There are no patterns named {key!r}: run find_patterns.")
    values: np.ndarray = np.asarray(dataset.embeddings[f"X_{key}"])
    return plotter.draw_signed_values(
        values, [f"Pattern {index + 1}" for index in range(values.shape[1])]
    )
