"""Histograms of sequencing depth and of cell sizes."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..core.counts import Totals
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import ACCENT_COLOR, TEXT_STYLE, Canvas, truncate_label

_BIN_COUNT = 50


def quality(
    adata: AnnData, *, layer: str | None = None, allow_fractional: bool | None = None
) -> Figure:
    """Draw histograms of the total count and the number of detected genes per spot.

    Parameters
    ----------
    adata
        Raw counts.
    layer, allow_fractional
        As in `stbridge.find_markers`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        Two histograms, with dashed lines at the medians.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.quality(adata)
    """
    dataset = to_recorded_dataset(adata, "domain", layer=layer, allow_fractional=allow_fractional)
    return draw_depth_histograms(dataset.counts.totals)


def draw_depth_histograms(totals: Totals, noun: str = "spot") -> Canvas:
    """`noun` is "spot" or "cell"."""
    figure = Canvas(4.6, 4.0)
    panels = {"Counts": totals.spot_counts, "Genes detected": totals.spot_genes}
    for index, (name, values) in enumerate(panels.items()):
        # An integer bin width avoids aliasing.
        bin_width = max(np.ceil(np.quantile(values, 0.999) / _BIN_COUNT), 1)
        label = f"{name} in a {noun} (median {np.median(values):,.0f})"
        axes = _add_histogram(figure, index, values, bin_width, label, noun)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def draw_size_histograms(sizes: pd.DataFrame) -> Canvas:
    """Draw the positive values of each column of cell areas or volumes."""
    figure = Canvas(4.6, 0.1 + 1.95 * sizes.shape[1])
    for index, (name, column) in enumerate(sizes.items()):
        values = column[np.isfinite(column) & (column > 0)].to_numpy()
        bin_width = np.quantile(values, 0.999) / _BIN_COUNT
        _add_histogram(figure, index, values, bin_width, truncate_label(str(name)), "cell")
    return figure


def _add_histogram(
    figure: Canvas, index: int, values: np.ndarray, bin_width: float, label: str, noun: str
) -> Axes:
    """Draw the panel `index`. Its last bin collects the upper tail."""
    axes = figure.add_panel(0.7, 0.15 + 1.95 * index, 3.7, 1.35)
    heights = np.bincount(np.minimum(values // bin_width, _BIN_COUNT).astype(int))
    axes.stairs(heights, bin_width * np.arange(len(heights) + 1), fill=True, color=ACCENT_COLOR)
    axes.axvline(float(np.median(values)), color="#222222", linestyle="--", linewidth=0.8)
    axes.set_xlabel(label, **TEXT_STYLE)
    axes.set_ylabel(f"{noun.capitalize()}s", **TEXT_STYLE)
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return axes
