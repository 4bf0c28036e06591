"""The report's marker genes of a column of labels."""

import numpy as np
import pandas as pd

from ..core.dataset import SpatialDataset
from ..pl.marker_plots import draw_dot_plot, select_top_markers
from ..stats.multiple_testing import FDR
from .components import Block, Column, EmbeddedImage, Table, format_pvalue, format_three_digits

_MAX_DOT_PLOT_GENES = 36
_MAX_TABLE_ROWS = 700  # about 0.5 MB of HTML


def create_best_markers_column(markers: pd.DataFrame, labels: pd.Index) -> Column:
    symbols_by_group = _select_significant(markers).groupby("group", observed=True)["symbol"]
    names = {str(group): ", ".join(symbols.head(6)) for group, symbols in symbols_by_group}
    return Column("Best markers", [names.get(str(label), "") for label in labels], style="gene")


def create_marker_blocks(
    dataset: SpatialDataset,
    markers: pd.DataFrame,
    labels: pd.Categorical,
    colors: dict[str, str],
    noun: str,
) -> list[Block]:
    """A dot plot and a table, if any marker is significant. `noun` names one of the `labels`."""
    table = _select_significant(markers)
    if table.empty:
        return []
    markers_per_label = int(np.clip(_MAX_DOT_PLOT_GENES // len(labels.categories), 1, 5))
    gene_indices = select_top_markers(dataset, table, markers_per_label)
    figure = draw_dot_plot(dataset, labels, gene_indices, colors, noun.capitalize())
    rows_per_label = max(_MAX_TABLE_ROWS // len(labels.categories), 1)
    top = table.groupby("group", observed=True).head(rows_per_label)
    columns = [
        Column(noun.capitalize(), top["group"]),
        Column("Gene", top["symbol"], style="gene"),
        Column("Score", top["score"], "{:.2f}"),
        Column("AUC", top["auc"], "{:.2f}"),
        Column("log2 fold change", top["log2_fold_change"], "{:.2f}"),
        Column("Mean count inside", top["mean_in"], format_three_digits),
        Column("Mean count outside", top["mean_out"], format_three_digits),
        Column("Detected inside", top["fraction_in"], "{:.0%}"),
        Column("Detected outside", top["fraction_out"], "{:.0%}"),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    caption = (
        f"A dot's area is the share of the {noun}'s spots in which the gene is detected. Its "
        f"color is the mean expression, from the gene's lowest {noun} (0) to its highest (1)."
    )
    details = Table(
        columns, f"Up to {rows_per_label} markers of each {noun}", colors, collapsed=True
    )
    return [EmbeddedImage(figure, caption), details]


def _select_significant(markers: pd.DataFrame) -> pd.DataFrame:
    return markers[(markers["qvalue"] < FDR) & (markers["score"] > 0)]
