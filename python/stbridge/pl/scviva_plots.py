"""Plots of scVIVA's differential expression and niche predictions."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from ..api.scviva import ScVIVA
from ..core.groups import find_group
from ..core.validation import InputError, check_integer, format_names
from .canvas import ACCENT_COLOR, FONT_SIZE, TEXT_STYLE, Canvas, estimate_text_width, truncate_label


def niche_de(table: pd.DataFrame, group: str | float | None = None, *, n_labels: int = 6) -> Figure:
    """Plot each upregulated gene's fold change in a group against that in the group's neighbors.

    Genes above the diagonal are higher in the neighbors, and so are likely spillover. Markers are
    outlined. Genes are gray if no classifier could be fitted.

    Parameters
    ----------
    table
        The result of `stbridge.ScVIVA.niche_de`.
    group
        The group to draw. It may be omitted if `table` has only one.
    n_labels
        The number of markers to label, and also of significant genes rejected as markers.

    Returns
    -------
    matplotlib.figure.Figure
        One scatter plot.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(300, 30, 3, kind="cells")
    >>> model = stbridge.ScVIVA(n_epochs=2).fit(adata, cell_type_key="cell_type")
    >>> table = model.niche_de(adata, "cell_type", model.cell_types[0])
    >>> figure = stbridge.pl.niche_de(table)
    """
    if not isinstance(table, pd.DataFrame) or "is_marker" not in table:
        raise InputError("Expected the table that niche_de returned.")
    names = pd.Index(table["group"].unique())
    if group is None and len(names) != 1:
        raise InputError(
            f"The table has the groups {format_names(names)}: set group to the one to draw."
        )
    name = names[0 if group is None else find_group("group", group, names)]
    genes = table[(table["group"] == name) & (table["lfc_median"] > 0)]
    figure = Canvas(5.8, 4.7)
    axes = figure.add_panel(0.8, 0.35, 3.9, 3.7)
    color_scale = ScalarMappable(Normalize(0, 1), colormaps["viridis"].with_extremes(bad="0.7"))
    axes.scatter(
        genes["lfc_median"],
        genes["neighbors_lfc_median"],
        s=18,
        c=color_scale.to_rgba(genes["local_probability"].to_numpy()),
        edgecolors="black",
        linewidths=0.8 * genes["is_marker"].to_numpy(),
    )
    axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8, zorder=0)
    significant = genes[genes["is_de"] | genes["is_marker"]].sort_values(
        "lfc_median", ascending=False
    )
    axes.autoscale_view()
    label_boxes: list[Bbox] = []
    for gene in (
        significant.groupby("is_marker").head(check_integer("n_labels", n_labels)).itertuples()
    ):
        position = gene.lfc_median, gene.neighbors_lfc_median
        style = TEXT_STYLE.copy()
        style.update(fontsize=FONT_SIZE - 2, color="black" if gene.is_marker else "0.4")
        label = axes.annotate(
            truncate_label(gene.symbol), position, (4, 2), textcoords="offset points", **style
        )
        while label.get_window_extent().count_overlaps(label_boxes):
            label.set_y(label.xyann[1] - FONT_SIZE)
        label_boxes.append(label.get_window_extent())
    axes.set_xlabel("log2 fold change, group over reference", **TEXT_STYLE)
    axes.set_ylabel("log2 fold change, its neighbours over reference", **TEXT_STYLE)
    axes.set_title(truncate_label(name), loc="left", fontweight="bold", **TEXT_STYLE)
    axes.set_title(f"Ringed: {genes['is_marker'].sum()} markers", loc="right", **TEXT_STYLE)
    figure.add_colorbar(color_scale, "Probability of a local marker", 5.05, 0.5, 2)
    return figure


def composition_correlations(
    adata: AnnData, model: ScVIVA, *, cells: ArrayLike | None = None
) -> Figure:
    """Plot how well scVIVA predicts the fraction of each cell type among a cell's neighbors.

    A bar is the Pearson correlation, over cells, of the predicted and the observed fraction. It is
    undefined if either is constant.

    Parameters
    ----------
    adata
        Raw counts with coordinates and cell types.
    model
        A fitted `stbridge.ScVIVA`.
    cells
        The row indices, or a boolean mask, of the cells to score. By default all cells, including
        those trained on. For the fitted `adata`, ``model.held_out`` gives the validation cells.

    Returns
    -------
    matplotlib.figure.Figure
        One bar per cell type, from the highest correlation to the lowest.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(300, 30, 3, kind="cells")
    >>> model = stbridge.ScVIVA(n_epochs=2).fit(adata, cell_type_key="cell_type")
    >>> figure = stbridge.pl.composition_correlations(adata, model, cells=model.held_out)
    """
    if not isinstance(model, ScVIVA):
        raise InputError(f"model must be a fitted ScVIVA, not {type(model).__name__}.")
    predicted = model.niche_composition(adata)
    observed = model.niche_composition(adata, observed=True)
    is_scored = np.full(len(observed), cells is None)
    if cells is not None:
        try:
            is_scored[np.asarray(cells)] = True
        except IndexError as error:
            raise InputError(f"cells must be row indices or a boolean mask: {error}.") from None
    is_scored &= observed.notna().all(axis=1).to_numpy()
    if is_scored.sum() < 3:
        raise InputError(f"A correlation needs at least 3 cells, not {is_scored.sum()}.")
    predicted, observed = (
        table[is_scored].reset_index(drop=True).astype(np.float64)
        for table in (predicted, observed)
    )
    varying = observed.columns[(observed.nunique() > 1) & (predicted.nunique() > 1)]
    correlations = predicted[varying].corrwith(observed[varying]).reindex(observed.columns)
    correlations = correlations.sort_values(ascending=False, kind="stable")

    left, height = 0.25 + estimate_text_width(correlations.index), 0.24 * len(correlations)
    figure = Canvas(left + 4.5, height + 0.85)
    axes = figure.add_panel(left, 0.3, 3.6, height)
    bars = axes.barh(range(len(correlations)), correlations.fillna(0), color=ACCENT_COLOR)
    labels = ["undefined" if np.isnan(value) else f"{value:.2f}" for value in correlations]
    axes.bar_label(bars, labels, padding=3, **TEXT_STYLE)
    axes.set_xlim(correlations.min() - 0.25 if correlations.min() < 0 else 0, 1)
    axes.set_ylim(len(correlations) - 0.4, -0.6)
    axes.set_yticks(range(len(labels)), map(truncate_label, correlations.index), **TEXT_STYLE)
    axes.set_xlabel("Pearson r of predicted and observed neighbor fraction", **TEXT_STYLE)
    axes.set_title(f"{len(observed):,} of {len(is_scored):,} cells", **TEXT_STYLE)
    return figure
