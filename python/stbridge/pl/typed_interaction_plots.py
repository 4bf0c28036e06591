"""A dot plot of ligand-receptor pairs by sender and receiver type."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..core.validation import InputError
from ..stats.multiple_testing import FDR
from .canvas import TEXT_STYLE, Canvas, truncate_label

_COLUMNS = ("ligand", "receptor", "sender", "receiver", "pvalue", "qvalue")
_CELL_INCHES = 0.22
_CHARACTER_INCHES = 0.08
_TITLE_INCHES = 0.5
_MAX_SCORE = 10  # -log10 q


def typed_interactions(table: pd.DataFrame, *, n_top: int = 30) -> Figure:
    """Plot the most significant pairs against their sender and receiver types.

    A large dot is significant at a false discovery rate of 5%, a small gray one is not, and a
    combination without a dot was not tested.

    Parameters
    ----------
    table
        The result of `stbridge.find_interactions` with ``cell_type_key``, or some of its rows.
    n_top
        The number of rows, by ascending q-value, whose pairs and types are shown.

    Returns
    -------
    matplotlib.figure.Figure
        One panel, with a row per pair and a column per sender and receiver.

    Examples
    --------
    >>> import pandas as pd
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 60, 3)
    >>> adata.obs["cell_type"] = ["A", "B"] * 300
    >>> pairs = pd.DataFrame({"ligand": adata.var_names[:10], "receptor": adata.var_names[10:20]})
    >>> table = stbridge.find_interactions(adata, pairs, cell_type_key="cell_type")
    >>> figure = stbridge.pl.typed_interactions(table)
    """
    if not isinstance(table, pd.DataFrame) or not set(_COLUMNS) <= set(table) or table.empty:
        raise InputError(
            "table must have at least one row of the result of find_interactions with "
            f"cell_type_key, with the columns {', '.join(_COLUMNS)}."
        )
    if not isinstance(n_top, int | np.integer) or n_top < 1:
        raise InputError(f"n_top must be a positive integer, not {n_top!r}.")
    table = table.sort_values(["qvalue", "pvalue"])
    pairs = pd.MultiIndex.from_frame(table[["ligand", "receptor"]])
    types = pd.MultiIndex.from_frame(table[["sender", "receiver"]])
    top_pairs, top_types = pairs[:n_top].unique(), types[:n_top].unique().sort_values()
    rows, columns = top_pairs.get_indexer(pairs), top_types.get_indexer(types)
    row_labels, column_labels = (
        [" → ".join(truncate_label(name, 20) for name in names) for names in index]
        for index in (top_pairs, top_types)
    )
    left, bottom = (
        0.5 + _CHARACTER_INCHES * max(map(len, labels)) for labels in (row_labels, column_labels)
    )
    width, height = (max(_CELL_INCHES * len(index), 1.3) for index in (top_types, top_pairs))
    figure = Canvas(left + width + 1.0, _TITLE_INCHES + height + bottom)
    axes = figure.add_panel(left, _TITLE_INCHES, width, height)
    qvalues = table["qvalue"].to_numpy()
    is_shown = (rows >= 0) & (columns >= 0)
    is_called = is_shown & (qvalues < FDR)
    axes.scatter(columns[is_shown & ~is_called], rows[is_shown & ~is_called], s=8, color="0.7")
    scores = -np.log10(np.maximum(qvalues[is_called], 10.0**-_MAX_SCORE))
    dots = axes.scatter(
        columns[is_called],
        rows[is_called],
        s=90,
        c=scores,
        cmap="viridis_r",
        vmin=0,
        vmax=_MAX_SCORE,
    )
    axes.set_xticks(range(len(top_types)), column_labels, rotation=90, **TEXT_STYLE)
    axes.set_yticks(range(len(top_pairs)), row_labels, **TEXT_STYLE)
    axes.set(xlim=(-0.6, len(top_types) - 0.4), ylim=(len(top_pairs) - 0.4, -0.6))
    axes.set_xlabel("Sender → receiver", **TEXT_STYLE)
    axes.set_ylabel("Ligand → receptor", **TEXT_STYLE)
    title = "Gray: tested, not significant"
    if is_called.any():
        figure.add_colorbar(dots, "-log10 q", left + width + 0.2, _TITLE_INCHES, 1.3)
    else:
        title = f"Nothing is significant at FDR {FDR:.0%}\n{title}"
    axes.set_title(title, **TEXT_STYLE)
    return figure
