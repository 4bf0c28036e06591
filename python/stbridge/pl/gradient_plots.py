"""Profiles of the result of `find_gradients`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.result import select_records
from ..core.validation import InputError, check_integer
from .canvas import ACCENT_COLOR, TEXT_STYLE, Canvas, truncate_label

_COLUMN_COUNT = 4
_PANEL_WIDTH, _PANEL_HEIGHT = 2.2, 1.65  # inches, with margins
_NONSIGNIFICANT_COLOR = "#9a9a9a"


def gradients(
    adata: AnnData, key: str = "distance", *, n_genes: int = 8, n_cell_types: int = 8
) -> Figure:
    """Plot the top genes and cell types against the signed distance to a group.

    The inside of the group is shaded. A side with q < 0.05 is blue, and any other is gray. Open
    circles are nearer than `min_distance`, and were not tested.

    Parameters
    ----------
    adata
        Spots annotated by `stbridge.find_gradients`. The counts are not read.
    key
        The `key_added` of `stbridge.find_gradients`.
    n_genes, n_cell_types
        The numbers of genes and of cell types to draw, by ascending p-value. The profiles of 20
        genes are stored.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene and cell type.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> adata.obs["region"] = adata.obsm["spatial"][:, 0] > adata.obsm["spatial"][:, 0].mean()
    >>> genes = stbridge.find_gradients(adata, "region", True, cell_type_key="cell_type")
    >>> figure = stbridge.pl.gradients(adata)
    """
    record = select_records(adata.uns).get(key, {})
    if "gene_profiles" not in record:
        raise InputError(f"There are no gradients named {key!r}: run find_gradients.")
    return draw_gradients(
        record, check_integer("n_genes", n_genes, 0), check_integer("n_cell_types", n_cell_types, 0)
    )


def draw_gradients(record: Mapping[str, Any], n_genes: int = 8, n_cell_types: int = 8) -> Canvas:
    """Draw the `record` of `find_gradients`. Cell types start on a new row."""
    rows = []
    for kind, max_count in (("gene", n_genes), ("cell_type", n_cell_types)):
        names = record[f"{kind}s"][kind].drop_duplicates()
        names = names[names.isin(record[f"{kind}_profiles"][kind])].tolist()[:max_count]
        rows += [(kind, names[i : i + _COLUMN_COUNT]) for i in range(0, len(names), _COLUMN_COUNT)]
    if not rows:
        raise InputError(
            f"There is no profile to draw with n_genes={n_genes} and n_cell_types={n_cell_types}."
        )
    width = _PANEL_WIDTH * max(len(names) for _, names in rows) + 0.4
    height = _PANEL_HEIGHT * len(rows) + 0.35
    figure = Canvas(width, height)
    for row, (kind, names) in enumerate(rows):
        table, profiles = record[f"{kind}s"], record[f"{kind}_profiles"]
        for column, name in enumerate(names):
            axes = figure.add_panel(
                0.75 + column * _PANEL_WIDTH,
                0.3 + row * _PANEL_HEIGHT,
                _PANEL_WIDTH - 0.55,
                _PANEL_HEIGHT - 0.55,
            )
            tests = table[table[kind] == name]
            _draw_profile(axes, profiles[profiles[kind] == name], tests, record)
            title = tests["symbol" if kind == "gene" else kind].iloc[0]
            axes.set_title(truncate_label(title, 24), **TEXT_STYLE)
            if not column:
                axes.set_ylabel("Counts per 10,000" if kind == "gene" else "Fraction", **TEXT_STYLE)
    group = truncate_label(", ".join(pd.Series(record["params"]["group"])))
    figure.text(0.5, 0.12 / height, f"Signed distance to {group}", ha="center", **TEXT_STYLE)
    return figure


def _draw_profile(
    axes: Axes, profile: pd.DataFrame, tests: pd.DataFrame, record: Mapping[str, Any]
) -> None:
    significant_sides = set(tests.loc[tests["qvalue"] < record["fdr"], "side"])
    for side, bins in profile.groupby("side", observed=True):
        color = ACCENT_COLOR if side in significant_sides else _NONSIGNIFICANT_COLOR
        axes.plot(bins["distance"], bins["value"], "o-", color=color, markersize=2.5, linewidth=1.2)
        untested = bins[bins["distance"].abs() < record["min_distance"]]
        axes.plot(untested["distance"], untested["value"], "o", color=color, mfc="white", ms=3.5)
    left, right = axes.get_xlim()
    axes.axvspan(min(left, 0), 0, color="#eeeeee", linewidth=0, zorder=0)
    axes.set(xlim=(min(left, 0), max(right, 0)), ylim=(0, 1.08 * profile["value"].max() or 1))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(4))
