"""Violin plots of genes in each group of spots."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..analyses.markers.analysis import find_markers
from ..core.denoised import DenoisedValues
from ..core.gene_names import find_genes, get_gene_labels
from ..core.label_provenance import check_labels_comparable
from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import TEXT_STYLE, Canvas, estimate_text_width, truncate_label
from .gene_plots import compute_log_expression
from .labels import MAX_LABELS, get_colorable_groups, resolve_colors
from .marker_plots import select_top_markers

_COLUMN_WIDTH, _PANEL_HEIGHT, _PANEL_GAP = 0.5, 0.65, 0.15  # inches


def violins(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    groupby: str = "domain",
    *,
    denoised: pd.DataFrame | None = None,
    palette: Mapping[str, str] | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
) -> Figure:
    """Draw each gene's distribution in each group, as log(1 + counts) at the median depth.

    A violin spans the range of the values, and a dot marks their mean.

    Parameters
    ----------
    adata
        Raw counts.
    genes
        Gene names, symbols or ids. By default, the top marker of each group.
    groupby
        The `obs` column with the groups. Spots without a label are excluded, and counted.
    denoised
        The result of a model's `denoise`, to use instead of the counts.
    palette
        Colors by label, which override those of `domain_colors`.
    layer, allow_fractional
        As in `stbridge.find_markers`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene, with one violin per group.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.violins(adata, groupby="annotation")
    """
    dataset = to_recorded_dataset(adata, groupby, layer=layer, allow_fractional=allow_fractional)
    groups, colors = get_colorable_groups(dataset, groupby), resolve_colors(adata, groupby, palette)
    check_labels_comparable(dataset, groupby)
    names = groups.categories
    if not len(names):
        raise InputError(f"groupby={groupby!r} has no value for any spot.")
    if genes is None:
        table = find_markers(dataset, groupby, n_genes=1, denoised=denoised)
        gene_indices = select_top_markers(dataset, table, 1)
    else:
        gene_indices = find_genes(dataset.var, genes)
    if not 0 < len(gene_indices) <= MAX_LABELS:
        raise InputError(f"Expected 1 to {MAX_LABELS} genes, not {len(gene_indices):,}: set genes.")
    if denoised is None:
        expression = compute_log_expression(dataset, gene_indices)
        columns = (expression[:, [index]].toarray().ravel() for index in range(len(gene_indices)))
    else:
        matrix = DenoisedValues.from_table(dataset, denoised).get_columns(gene_indices)
        columns = (column for column in matrix.T)

    symbols = get_gene_labels(dataset.var)[gene_indices]
    group_indices = [np.flatnonzero(groups.codes == code) for code in range(len(names))]
    width, stride = max(_COLUMN_WIDTH * len(names), 2.5), _PANEL_HEIGHT + _PANEL_GAP
    figure = Canvas(
        0.85 + width + estimate_text_width(symbols),
        0.65 + stride * len(symbols) + estimate_text_width(names),
    )
    for row, (symbol, values) in enumerate(zip(symbols, columns, strict=True)):
        axes = figure.add_panel(0.55, 0.35 + stride * row, width, _PANEL_HEIGHT)
        group_values = [values[indices].astype(np.float64) for indices in group_indices]
        axes.violinplot(
            group_values,
            range(len(names)),
            widths=0.85,
            showextrema=False,
            facecolor=[colors[str(name)] for name in names],
        )
        means = [column.mean() for column in group_values]
        axes.scatter(range(len(names)), means, s=10, c="white", edgecolors="black", linewidths=0.6)
        axes.set(xlim=(-0.6, len(names) - 0.4), xticks=[])
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_label_position("right")
        axes.set_ylabel(
            truncate_label(symbol), rotation=0, ha="left", va="center", style="italic", **TEXT_STYLE
        )
    axes.set_xticks(range(len(names)), map(truncate_label, names), rotation=90, **TEXT_STYLE)
    unlabeled_count = groups.isna().sum()
    note = f" ({unlabeled_count:,} unlabeled spots excluded)" if unlabeled_count else ""
    axes.set_xlabel(truncate_label(groupby) + note, **TEXT_STYLE)
    title = "log(1 + counts) at the median depth" if denoised is None else "Denoised expression"
    figure.axes[0].set_title(title, **TEXT_STYLE)
    return figure
