"""The plot of a comparison between conditions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..core.validation import InputError, check_choice, check_integer
from ..stats.multiple_testing import FDR
from .canvas import ACCENT_COLOR, TEXT_STYLE, Canvas, estimate_text_width, truncate_label

_TABLES = ("abundance", "colocalization", "expression")
_PANEL_WIDTH = 3.8
_ROW_HEIGHT = 0.27
_MUTED_COLOR = "#8d8d8d"
_CONDITION_COLORS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def conditions(
    result: Mapping[str, pd.DataFrame], table: str = "abundance", *, n_rows: int = 20
) -> Figure:
    """Draw the rows with the smallest p-values in one table of `compare_conditions`.

    Parameters
    ----------
    result
        The result of `compare_conditions`.
    table
        ``"abundance"`` draws each replicate's fraction of each group. ``"colocalization"`` and
        ``"expression"`` draw the differences from the baseline, in color where q < 0.05.
    n_rows
        The maximum number of rows.

    Returns
    -------
    matplotlib.figure.Figure
        One row per test, with its q-value.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(2400, 60, 3, n_sections=6)
    >>> adata.obs["treated"] = adata.obs["sample"].cat.codes >= 3
    >>> result = stbridge.compare_conditions(
    ...     adata, "treated", "sample", sample_key="sample", expression=False
    ... )
    >>> figure = stbridge.pl.conditions(result)
    """
    check_choice("table", table, _TABLES)
    n_rows = check_integer("n_rows", n_rows, 1, 200)
    if not isinstance(result, Mapping) or not {table, "replicates"} <= set(result):
        raise InputError("result must be the result of compare_conditions, with all its tables.")
    if result[table].empty:
        raise InputError(f"The {table} table has no rows: it was skipped, or had nothing to test.")
    rows = result[table].sort_values("pvalue", kind="stable").head(n_rows)
    labels = _format_row_labels(rows, table, result[table])
    names = list(
        dict.fromkeys([rows["baseline"].iloc[0], *sorted(set(result[table]["condition"]))])
    )
    left, height = 0.3 + 0.075 * max(map(len, labels)), _ROW_HEIGHT * max(len(rows), 2)
    right = left + _PANEL_WIDTH + 0.8
    legend_width = 0.7 + estimate_text_width(names) if table == "abundance" else 0
    figure = Canvas(right + legend_width, max(height + 0.9, 0.2 * len(names) + 0.3))
    axes = figure.add_panel(left, 0.3, _PANEL_WIDTH, height)
    if table == "abundance":
        palette = [_MUTED_COLOR, *np.resize(_CONDITION_COLORS, len(names) - 1)]
        _draw_fractions(axes, rows, result["replicates"], dict(zip(names, palette, strict=True)))
        handles = [Line2D([], [], color=color, marker="o", linestyle="") for color in palette]
        anchor = (right / figure.get_figwidth(), 1)
        figure.add_legend(handles, names, loc="upper left", bbox_to_anchor=anchor, handlelength=1)
    else:
        _draw_effects(axes, rows, table, names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(range(len(rows)), labels, **TEXT_STYLE)
    axes.tick_params(axis="y", length=0)
    axes.annotate("q", (1.03, 1), xycoords="axes fraction", va="bottom", **TEXT_STYLE)
    for index, qvalue in enumerate(rows["qvalue"]):
        axes.text(
            1.03,
            index,
            "untested" if np.isnan(qvalue) else f"{qvalue:.2g}",
            transform=axes.get_yaxis_transform(),
            va="center",
            fontweight="bold" if qvalue < FDR else "normal",
            **TEXT_STYLE,
        )
    return figure


def _format_row_labels(rows: pd.DataFrame, table: str, all_rows: pd.DataFrame) -> list[str]:
    template = {
        "abundance": "{groupby} {group}",
        "colocalization": "{groupby} {source} with {target}",
        "expression": "{symbol} in {groupby} {group}",
    }[table]
    if all_rows["condition"].nunique() > 1:
        template += " ({condition})"
    return [
        template.format_map({name: truncate_label(value, 24) for name, value in row.items()})
        for row in rows.to_dict("records")
    ]


def _draw_fractions(
    axes: Axes, rows: pd.DataFrame, replicates: pd.DataFrame, colors: Mapping[str, str]
) -> None:
    for index, row in enumerate(rows.to_dict("records")):
        values = replicates[
            (replicates["groupby"] == row["groupby"]) & (replicates["group"] == row["group"])
        ]
        if index % 2 == 0:
            axes.axhspan(index - 0.5, index + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        for name, offset in ((row["baseline"], -0.18), (row["condition"], 0.18)):
            fractions = values.loc[values["condition"] == name, "fraction"]
            positions = np.full(len(fractions), index + offset)
            axes.scatter(fractions, positions, 18, colors[name], alpha=0.8, lw=0, clip_on=False)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Fraction of each replicate", **TEXT_STYLE)


def _draw_effects(axes: Axes, rows: pd.DataFrame, table: str, names: list[str]) -> None:
    is_expression = table == "expression"
    effects = rows["log2_fold_change" if is_expression else "effect"].fillna(0)
    colors = np.where(rows["qvalue"] < FDR, ACCENT_COLOR, _MUTED_COLOR)
    axes.barh(range(len(rows)), effects, 0.65, color=colors.tolist())
    axes.axvline(0, color="black", linewidth=0.6)
    quantity = "log2 fold change" if is_expression else "Change in log2 enrichment"
    condition = f", {truncate_label(names[1], 16)}" if len(names) == 2 else ""
    axes.set_xlabel(f"{quantity}{condition} vs. {truncate_label(names[0], 16)}", **TEXT_STYLE)
