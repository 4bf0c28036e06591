"""The dot plot of marker genes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import sparse

from ..analyses.markers.analysis import find_markers
from ..core.dataset import SpatialDataset
from ..core.denoised import DenoisedValues
from ..core.gene_names import get_gene_labels
from ..core.label_provenance import check_labels_comparable
from ..core.validation import InputError, check_integer
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import FONT_SIZE, TEXT_STYLE, Canvas, estimate_text_width, truncate_label
from .gene_plots import compute_log_expression
from .labels import get_colorable_groups, resolve_colors

_MAX_DOT_AREA = 150  # square points


def markers(
    adata: AnnData,
    groupby: str = "domain",
    *,
    table: pd.DataFrame | None = None,
    n_genes: int = 3,
    denoised: pd.DataFrame | None = None,
    palette: Mapping[str, str] | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
) -> Figure:
    """Draw a dot plot of each group's top markers.

    A dot's area is the fraction of the group's spots in which the gene is detected. Its color is
    the mean log-normalized count, min-max scaled across the groups.

    Parameters
    ----------
    adata
        Raw counts.
    groupby
        The `obs` column with the groups.
    table
        The result of `stbridge.find_markers` for these genes. By default it is computed.
    n_genes
        The number of markers per group.
    denoised
        The result of a model's `denoise`, used to rank the genes and color the dots.
    palette
        Colors by label, which override those of `domain_colors`.
    layer, allow_fractional
        As in `stbridge.find_markers`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One row per group and one column per gene.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.markers(adata, "annotation", n_genes=2)
    """
    n_genes = check_integer("n_genes", n_genes, 1)
    dataset = to_recorded_dataset(adata, groupby, layer=layer, allow_fractional=allow_fractional)
    groups = get_colorable_groups(dataset, groupby)
    check_labels_comparable(dataset, groupby)
    if table is None:
        table = find_markers(dataset, groupby, n_genes=n_genes, denoised=denoised)
    gene_indices = select_top_markers(dataset, table, n_genes)
    if not len(gene_indices):
        raise InputError("The table of markers is empty.")
    denoised_values = (
        None
        if denoised is None
        else DenoisedValues.from_table(dataset, denoised).get_columns(gene_indices)
    )
    return draw_dot_plot(
        dataset,
        groups,
        gene_indices,
        resolve_colors(adata, groupby, palette),
        groupby,
        denoised_values,
    )


def select_top_markers(dataset: SpatialDataset, table: pd.DataFrame, n_genes: int) -> np.ndarray:
    """Return the unique `dataset.var` indices of the first `n_genes` markers of each group."""
    top_markers = table.groupby("group", observed=True).head(n_genes)
    return dataset.gene_selection.locate(top_markers["gene_index"].unique())


def draw_dot_plot(
    dataset: SpatialDataset,
    groups: pd.Categorical,
    gene_indices: np.ndarray,
    colors: Mapping[str, str],
    title: str,
    denoised: np.ndarray | None = None,
) -> Canvas:
    """Draw the detection fraction and mean expression of each gene (column) in each group (row).

    If given, `denoised` (spots by `gene_indices`) replaces the counts in the colors.
    """
    names = [truncate_label(name) for name in groups.categories]
    symbols = [truncate_label(name) for name in get_gene_labels(dataset.var)[gene_indices]]
    spot_indices = np.flatnonzero(groups.codes >= 0)
    codes = groups.codes[spot_indices]
    averaging_matrix = sparse.csr_array(
        (1 / np.bincount(codes)[codes], (codes, spot_indices)), shape=(len(names), len(groups))
    )
    values = compute_log_expression(dataset, gene_indices)
    means = (
        (averaging_matrix @ values).toarray() if denoised is None else averaging_matrix @ denoised
    )
    detection_fractions = (averaging_matrix @ (values > 0)).toarray()
    means -= means.min(axis=0)
    means /= np.maximum(means.max(axis=0), 1e-12)

    left, width, height = (
        0.65 + estimate_text_width(names),
        0.25 * len(gene_indices),
        0.27 * len(names),
    )
    figure = Canvas(left + width + 2.0, max(height + 0.4 + estimate_text_width(symbols), 1.9))
    axes = figure.add_panel(left, 0.15, width, height)
    rows, columns = np.indices(means.shape).reshape(2, -1)
    dots = axes.scatter(
        columns,
        rows,
        s=_MAX_DOT_AREA * detection_fractions.ravel(),
        c=means.ravel(),
        cmap="Reds",
        vmin=0,
        vmax=1,
        edgecolors="#555555",
        linewidths=0.3,
    )
    swatches = [colors[str(name)] for name in groups.categories]
    axes.scatter([-1] * len(names), range(len(names)), s=90, c=swatches, marker="s", clip_on=False)
    axes.set(xlim=(-1.5, len(gene_indices) - 0.4), ylim=(len(names) - 0.5, -0.5))
    axes.set_xticks(range(len(gene_indices)), symbols, rotation=90, style="italic", **TEXT_STYLE)
    axes.set_yticks(range(len(names)), names, **TEXT_STYLE)
    axes.set_ylabel(truncate_label(title), **TEXT_STYLE)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    label = "Relative mean" if denoised is None else "Relative mean,\ndenoised"
    figure.add_colorbar(dots, label, left + width + 0.15, 0.25, 1.2)
    legend_fractions = (0.25, 0.5, 0.75, 1.0)
    figure.legend(
        [
            Line2D([], [], marker="o", ls="", color="grey", ms=(_MAX_DOT_AREA * fraction) ** 0.5)
            for fraction in legend_fractions
        ],
        [f"{fraction:.0%}" for fraction in legend_fractions],
        title="Detected in",
        loc="upper right",
        frameon=False,
        fontsize=FONT_SIZE - 1,
        title_fontsize=FONT_SIZE,
        labelspacing=1.0,
    )
    return figure
