"""The heatmap of attraction and avoidance between cell types."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from ..core.validation import InputError
from ..stats.multiple_testing import FDR
from .canvas import TEXT_STYLE, Canvas, estimate_text_width, truncate_label

_CELL_SIZE, _MIN_PANEL_SIZE, _MAX_PANEL_SIZE = 0.26, 2.4, 28.0  # inches
_MAX_COLOR_LIMIT = 3.0


def colocalization(table: pd.DataFrame) -> Figure:
    """Draw each pair's log2 enrichment as a heatmap, with a dot where the q-value is below 0.05.

    Types with similar neighbors are adjacent. The diagonal and untested pairs are gray.

    Parameters
    ----------
    table
        The result of `stbridge.find_colocalization`, or some of its rows.

    Returns
    -------
    matplotlib.figure.Figure
        One symmetric heatmap.

    Examples
    --------
    >>> import stbridge
    >>> table = stbridge.find_colocalization(stbridge.simulate(600, 60, 4), "cell_type")
    >>> figure = stbridge.pl.colocalization(table)
    """
    columns = {"source", "target", "log2_enrichment", "qvalue"}
    if not isinstance(table, pd.DataFrame) or not columns <= set(table):
        raise InputError("Expected the table that find_colocalization returned.")
    if table.empty:
        raise InputError("The table has no pair to draw.")
    names, codes = np.unique(table[["source", "target"]].to_numpy(str), return_inverse=True)
    source, target = codes.reshape(-1, 2).T
    effects, qvalues = np.full((2, len(names), len(names)), np.nan)
    for matrix, column in ((effects, "log2_enrichment"), (qvalues, "qvalue")):
        matrix[source, target] = matrix[target, source] = table[column].to_numpy(float)
    limit = float(np.clip(np.abs(np.nan_to_num(effects)).max(), 1, _MAX_COLOR_LIMIT))
    profiles = np.clip(np.nan_to_num(effects), -limit, limit) + limit * np.eye(len(names))
    order = hierarchy.leaves_list(
        hierarchy.linkage(pdist(profiles), "average", optimal_ordering=True)
    )
    names, effects, qvalues = names[order], effects[order][:, order], qvalues[order][:, order]

    size = float(np.clip(_CELL_SIZE * len(names), _MIN_PANEL_SIZE, _MAX_PANEL_SIZE))
    margin = estimate_text_width(names) + 0.3
    canvas = Canvas(margin + size + 1.0, size + margin + 0.4)
    axes = canvas.add_panel(margin, 0.4, size, size)
    colormap = colormaps["RdBu_r"].with_extremes(bad="#d0d0d0")
    image = axes.imshow(effects, colormap, Normalize(-limit, limit), interpolation="nearest")
    rows, column_indices = np.nonzero(qvalues < FDR)
    axes.scatter(column_indices, rows, s=14, color="black", edgecolors="white", linewidths=0.5)
    labels = [truncate_label(name) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=90, **TEXT_STYLE)
    axes.set_yticks(range(len(names)), labels, **TEXT_STYLE)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set_title(f"Colocalization (dots: q < {FDR:g})", **TEXT_STYLE)
    canvas.add_colorbar(image, "log2 enrichment", margin + size + 0.15, 0.4, min(size, 2.0))
    return canvas
