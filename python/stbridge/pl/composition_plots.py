"""The stacked bar chart of the labels in each group of spots."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..analyses.aggregation.composition import compute_composition
from ..io.anndata_adapter import to_dataset
from .canvas import FONT_SIZE, TEXT_STYLE, Canvas, estimate_text_width, truncate_label
from .labels import get_colorable_groups, resolve_colors

_PANEL_WIDTH = 4.6
_ROW_HEIGHT = 0.27
_LEGEND_ROW_HEIGHT = 0.19


def composition(
    adata: AnnData,
    key: str = "cell_type",
    groupby: str = "domain",
    *,
    palette: Mapping[str, str] | None = None,
) -> Figure:
    """Draw the fraction of each label in each group: by default, the cell types of each domain.

    ``composition(adata, "domain", "sample")`` draws the domains of each sample.

    Parameters
    ----------
    adata
        Spots with labels.
    key
        The `obs` column with the labels, or the `obsm` key of a table of fractions.
    groupby
        The `obs` column with the groups.
    palette
        Colors by label, which override those of `domain_colors`.

    Returns
    -------
    matplotlib.figure.Figure
        One stacked bar per group.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.composition(adata, "cell_type", "annotation")
    """
    dataset = to_dataset(adata, detect_samples=False)
    table = compute_composition(dataset, key, groupby)
    for column in (key, groupby):
        get_colorable_groups(dataset, column)
    return draw_stacked_bars(table, resolve_colors(adata, key, palette), key, groupby)


def draw_stacked_bars(
    table: pd.DataFrame, colors: Mapping[str, str], key: str, groupby: str, noun: str = "spot"
) -> Canvas:
    """Draw a composition table. `noun` is "spot" or "cell"."""
    size_title = f"{noun.capitalize()}s"
    is_count_table = table["n_spots"].dtype.kind != "f"
    groups, labels = table["group"].cat.categories, table["label"].cat.categories
    fractions = table["fraction"].to_numpy().reshape(len(groups), -1)
    sizes = [f"{size:,.0f}" for size in table.groupby("group", observed=True)["n_spots"].sum()]
    left, height = 0.5 + estimate_text_width(groups), _ROW_HEIGHT * len(groups)
    right = left + _PANEL_WIDTH + 0.25 + estimate_text_width([*sizes, size_title])
    n_columns = -(-len(labels) // max(int(height / _LEGEND_ROW_HEIGHT), 8))
    legend_width = max(n_columns * (0.55 + estimate_text_width(labels)), estimate_text_width([key]))
    legend_height = _LEGEND_ROW_HEIGHT * -(-len(labels) // n_columns)
    figure = Canvas(right + legend_width + 0.15, max(height + 0.85, legend_height + 0.5))

    axes = figure.add_panel(left, 0.3, _PANEL_WIDTH, height)
    fill_colors = [colors[str(label)] for label in labels]
    for row, group_fractions in enumerate(fractions):
        spans = list(zip(group_fractions.cumsum() - group_fractions, group_fractions, strict=True))
        axes.broken_barh(spans, (row - 0.4, 0.8), facecolors=fill_colors, linewidth=0)
        axes.text(1.015, row, sizes[row], va="center", color="#555555", **TEXT_STYLE)
    axes.annotate(size_title, (1.015, 1), xycoords="axes fraction", va="bottom", **TEXT_STYLE)
    axes.set(xlim=(0, 1), ylim=(len(groups) - 0.5, -0.5))
    axes.set_yticks(range(len(groups)), [truncate_label(name) for name in groups], **TEXT_STYLE)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(f"Share of {noun}s" if is_count_table else "Mean fraction", **TEXT_STYLE)
    axes.set_ylabel(truncate_label(groupby), **TEXT_STYLE)
    figure.add_legend(
        [Patch(facecolor=color) for color in fill_colors],
        labels,
        key,
        loc="upper left",
        bbox_to_anchor=(right / figure.get_figwidth(), 1),
        ncols=n_columns,
        alignment="left",
        fontsize=FONT_SIZE - 1,
        handlelength=1,
    )
    return figure
