"""The bar chart of enriched gene sets."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.validation import InputError, check_choice, check_integer
from ..stats.multiple_testing import FDR
from .canvas import TEXT_STYLE, Canvas, truncate_label

_ROW_HEIGHT, _PANEL_GAP, _PANEL_WIDTH = 0.2, 0.6, 3.2  # inches
_MAX_TERM_LENGTH = 60
_ACCESSION_PATTERN = r"[A-Za-z:-]+\d{3,}"  # such as GO:0098984, hsa04510 or R-HSA-1474244


def enrichment(
    table: pd.DataFrame, groups: str | Sequence[str] | None = None, *, n_terms: int = 10
) -> Figure:
    """Draw a bar for each gene set with a q-value below 0.05, whose length is the overlap.

    Parameters
    ----------
    table
        The result of `stbridge.enrich`.
    groups
        The groups to draw. By default, all that have a significant gene set.
    n_terms
        The maximum number of gene sets per group.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per group.

    Examples
    --------
    >>> import stbridge
    >>> names = list(stbridge.simulate(400, 60, 3).var_names)
    >>> gene_sets = {"first": names[:15], "rest": names[15:]}
    >>> table = stbridge.enrich(names[:12], gene_sets, background=names)
    >>> figure = stbridge.pl.enrichment(table)
    """
    if not isinstance(table, pd.DataFrame) or not {"group", "term", "qvalue"} <= set(table):
        raise InputError("Expected the table that enrich returned.")
    if groups is not None:
        requested_groups = [groups] if isinstance(groups, str) else groups
        valid_groups = list(table["group"].unique())
        table = table[
            table["group"].isin(
                [check_choice("groups", name, valid_groups) for name in requested_groups]
            )
        ]
    table = select_top_terms(table, check_integer("n_terms", n_terms, 1))
    if table.empty:
        raise InputError(f"No gene set has a q-value under {FDR}, so there is nothing to draw.")
    table = table.assign(
        label=[truncate_label(label, _MAX_TERM_LENGTH) for label in format_term_labels(table)],
        log_qvalue=-np.log10(np.maximum(table["qvalue"], 1e-300)),
    )
    panels = table.groupby("group", sort=False)
    left, top = 0.3 + 0.09 * table["label"].str.len().max(), 0.3
    height = _ROW_HEIGHT * len(table) + _PANEL_GAP * len(panels) + 0.25
    figure = Canvas(left + _PANEL_WIDTH + 1.1, max(height, 1.7))
    color_scale = ScalarMappable(Normalize(-np.log10(FDR), table["log_qvalue"].max()), "viridis")
    figure.add_colorbar(color_scale, "-log10 q-value", left + _PANEL_WIDTH + 0.25, top, 1.2)
    for name, rows in panels:
        axes, positions = (
            figure.add_panel(left, top, _PANEL_WIDTH, _ROW_HEIGHT * len(rows)),
            np.arange(len(rows)),
        )
        axes.barh(
            positions,
            rows["overlap"],
            0.75,
            color=color_scale.to_rgba(rows["log_qvalue"].to_numpy()),
        )
        axes.set_yticks(positions, rows["label"], **TEXT_STYLE)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_title(
            truncate_label(name), y=1, pad=4, loc="left", fontweight="bold", **TEXT_STYLE
        )
        top += _ROW_HEIGHT * len(rows) + _PANEL_GAP
    axes.set_xlabel("Genes in the set", **TEXT_STYLE)
    return figure


def select_top_terms(table: pd.DataFrame, n_terms: int) -> pd.DataFrame:
    return table[table["qvalue"] < FDR].groupby("group", sort=False).head(n_terms)


def format_term_labels(table: pd.DataFrame) -> list[str]:
    """Return each term, preceded by its description if it is an accession and that is no URL."""
    return [
        f"{description} ({term})"
        if re.fullmatch(_ACCESSION_PATTERN, term) and description and "://" not in description
        else term
        for term, description in zip(table["term"], table["description"].fillna(""), strict=True)
    ]
