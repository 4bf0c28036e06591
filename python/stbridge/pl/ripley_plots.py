"""Plots of the spots with high expression of a gene, and of their spatial clustering."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..analyses.ripley.analysis import MAX_RADIUS, MIN_PEAK, HighExpression, compute_ripley
from ..core.dataset import SpatialDataset
from ..core.denoised import DENOISED_DEPTH
from ..core.palette import get_color
from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import ACCENT_COLOR, FONT_SIZE, TEXT_STYLE, Canvas, estimate_text_width, truncate_label
from .spatial import create_map_plotter

_MAX_GENES = 20
_PANEL_WIDTH, _PANEL_HEIGHT = 3.3, 2.5  # inches, including the labels


def ripley(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    max_radius: int = MAX_RADIUS,
    min_peak: float = MIN_PEAK,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Plot Ripley's K and L functions of the spots with high expression of each gene.

    A dashed line shows the expectation for randomly selected spots.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    genes
        Up to 20 gene names, symbols or ids.
    denoised
        The result of a model's `denoise`. Its curves are solid, and those of the counts dotted.
    max_radius, min_peak
        As in `stbridge.ripley`.
    layer, allow_fractional, sample_key, spatial_key
        As in `stbridge.find_svgs`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One row per sample, with one line per gene.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.ripley(adata, list(adata.var_names[:2]))
    """
    dataset = _create_dataset(adata, layer, allow_fractional, sample_key, spatial_key)
    high_expression = _find_high_expression(dataset, genes, denoised, min_peak)
    styles = {"-": denoised} if denoised is None else {"-": denoised, ":": None}
    legend_entries: list[tuple[str, dict[str, Any]]]
    legend_entries = [
        (name, {"color": get_color(index)}) for index, name in enumerate(high_expression.symbols)
    ]
    if denoised is not None:
        legend_entries += [
            ("denoised", {"color": "black"}),
            ("counts", {"color": "black", "ls": ":"}),
        ]
    null_style: dict[str, Any] = {"color": "grey", "ls": "--"}
    legend_entries.append(("at random", null_style))

    right_margin = 0.7 + estimate_text_width(name for name, _ in legend_entries)
    figure, panels = _create_panels(
        2 * len(high_expression.spots), 2, right_margin, 0.5 + 0.2 * len(legend_entries)
    )
    shape = (len(high_expression.genes), len(high_expression.spots), -1)
    for style, values in styles.items():
        curves = compute_ripley(
            dataset, genes, denoised=values, max_radius=max_radius, min_peak=min_peak
        ).curves
        radii = curves["radius"].unique()
        for index, axes in enumerate(panels):
            sample, name = index // 2, "KL"[index % 2]
            for gene, curve in enumerate(curves[name].to_numpy().reshape(shape)[:, sample]):
                axes.plot(radii, curve, style, color=get_color(gene), marker=".", markersize=4)
            if style == "-":
                axes.plot(
                    radii,
                    curves[f"{name}_random"].to_numpy().reshape(shape)[0, sample],
                    **null_style,
                )
                title = list(high_expression.spots)[sample] if dataset.sample_key else ""
                _set_labels(axes, title, "Radius, in spacings between spots", f"Ripley's {name}")
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    lines = [Line2D([], [], **line) for _, line in legend_entries]
    figure.add_legend(
        lines, [name for name, _ in legend_entries], loc="upper right", fontsize=FONT_SIZE
    )
    return figure


def threshold(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    min_peak: float = MIN_PEAK,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Plot the density of each gene's expression, with its threshold for high expression.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    genes
        Up to 20 gene names, symbols or ids.
    denoised
        The result of a model's `denoise`, to use instead of the counts.
    min_peak
        As in `stbridge.ripley`.
    layer, allow_fractional, sample_key, spatial_key
        As in `stbridge.find_svgs`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.threshold(adata, adata.var_names[0])
    """
    dataset = _create_dataset(adata, layer, allow_fractional, sample_key, spatial_key)
    high_expression = _find_high_expression(dataset, genes, denoised, min_peak)
    n_samples = len(high_expression.spots)
    figure, panels = _create_panels(
        len(high_expression.genes) * n_samples, min(n_samples, 4) if n_samples > 1 else 3
    )
    x_label = f"log(1 + counts per {DENOISED_DEPTH:,.0f})" + (
        "" if denoised is None else ", denoised"
    )
    for index, gene in enumerate(high_expression.symbols):
        gene_panels = panels[index * n_samples : (index + 1) * n_samples]
        for axes, sample, (estimate, is_high) in zip(
            gene_panels, high_expression.spots, high_expression.get_high_spots(index), strict=True
        ):
            axes.plot(estimate.grid, estimate.density, color="#222222", linewidth=1)
            axes.fill_between(
                estimate.grid,
                estimate.density,
                where=estimate.grid > estimate.value,
                color=ACCENT_COLOR,
                lw=0,
            )
            axes.axvline(estimate.value, color="#d55e00", linestyle="--", linewidth=1)
            axes.set_ylim(0, 1.2 * (estimate.density.max(initial=0) or 1))
            rule = "Trough" if estimate.bimodal else "Median"
            note = f"{rule} {estimate.value:.3g}; high spots: {is_high.sum():,}"
            axes.text(
                1,
                1,
                note,
                transform=axes.transAxes,
                ha="right",
                va="top",
                fontsize=FONT_SIZE - 1,
                backgroundcolor="white",
            )
            _set_labels(
                axes, f"{gene} · {sample}" if dataset.sample_key else gene, x_label, "Density"
            )
    return figure


def high_spots(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    min_peak: float = MIN_PEAK,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map the spots in which each gene exceeds its threshold for high expression.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    genes
        Up to 20 gene names, symbols or ids.
    denoised
        The result of a model's `denoise`, to use instead of the counts.
    min_peak
        As in `stbridge.ripley`.
    layer, allow_fractional, sample_key, spatial_key
        As in `stbridge.find_svgs`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.high_spots(adata, adata.var_names[0])
    """
    dataset = _create_dataset(adata, layer, allow_fractional, sample_key, spatial_key)
    high_expression = _find_high_expression(dataset, genes, denoised, min_peak)
    masks = np.zeros((len(high_expression.genes), dataset.n_spots), bool)
    for index, row in enumerate(masks):
        for spot_indices, (_, is_high) in zip(
            high_expression.spots.values(), high_expression.get_high_spots(index), strict=True
        ):
            row[spot_indices] = is_high
    return create_map_plotter(adata, dataset).draw_masks(masks, list(high_expression.symbols))


def _create_dataset(
    adata: AnnData,
    layer: str | None,
    allow_fractional: bool | None,
    sample_key: str | None,
    spatial_key: str | None,
) -> SpatialDataset:
    return to_recorded_dataset(
        adata,
        "domain",
        layer=layer,
        allow_fractional=allow_fractional,
        sample_key=sample_key,
        spatial_key=spatial_key,
    )


def _find_high_expression(
    dataset: SpatialDataset, genes: object, denoised: object, min_peak: float
) -> HighExpression:
    high_expression = HighExpression(dataset, genes, denoised, min_peak)
    if len(high_expression.genes) > _MAX_GENES:
        raise InputError(
            f"A figure holds at most {_MAX_GENES} genes, not {len(high_expression.genes):,}."
        )
    return high_expression


def _create_panels(
    n_panels: int, n_columns: int, right_margin: float = 0, min_height: float = 0
) -> tuple[Canvas, list[Axes]]:
    width, height = (
        _PANEL_WIDTH * min(n_panels, n_columns),
        _PANEL_HEIGHT * math.ceil(n_panels / n_columns),
    )
    figure = Canvas(width + right_margin, max(height, min_height))
    corners = [
        (index % n_columns * _PANEL_WIDTH, index // n_columns * _PANEL_HEIGHT)
        for index in range(n_panels)
    ]
    return figure, [
        figure.add_panel(left + 0.7, top + 0.3, _PANEL_WIDTH - 0.85, _PANEL_HEIGHT - 0.8)
        for left, top in corners
    ]


def _set_labels(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set_title(truncate_label(title, 32), y=1, **TEXT_STYLE)
    axes.set_xlabel(x_label, **TEXT_STYLE)
    axes.set_ylabel(y_label, **TEXT_STYLE)
