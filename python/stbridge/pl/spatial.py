"""Spatial maps of labels and values, with one panel per sample."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize, to_rgba_array
from scipy import sparse

from ..core.dataset import SpatialDataset
from ..core.neighbors import get_group_indices
from ..core.palette import MISSING_COLOR
from .canvas import ACCENT_COLOR, TEXT_STYLE, Canvas, truncate_label
from .label_legend import LabelLegend
from .raster import Raster
from .viewport import Viewport

_MAX_VECTOR_SPOTS = 50_000  # per figure; more are slow to draw and make a large PDF
_ROW_WIDTH = 10.0  # inches
_TITLE_HEIGHT, _GAP, _COLORBAR_WIDTH = 0.28, 0.1, 0.75
_PANEL_COLORBAR_WIDTH = 0.65  # inches; fits a tick label such as "-0.0075"


class MapPlotter:
    """Draws maps of a fixed list of samples, and caches their geometry."""

    def __init__(self, viewports: Sequence[Viewport]) -> None:
        self.viewports = list(viewports)
        self._rasters: dict[tuple[str, int], Raster] = {}

    @classmethod
    def from_dataset(cls, dataset: SpatialDataset, libraries: Mapping[str, Any]) -> MapPlotter:
        names = [str(name) for name in dataset.samples.categories]
        # CELLxGENE stores the flag `is_single` beside the libraries.
        libraries = {name: entry for name, entry in libraries.items() if isinstance(entry, Mapping)}
        if len(names) == len(libraries) == 1:
            libraries = dict(zip(names, libraries.values(), strict=True))
        viewports = []
        for name, spot_indices in zip(names, get_group_indices(dataset.samples.codes), strict=True):
            library = libraries.get(name, {})
            title = name if dataset.sample_key else ""
            viewports.append(Viewport.from_spots(title, spot_indices, dataset.coords, library))
        return cls(viewports)

    def draw_images(self) -> Canvas:
        """Draw the tissue images without spots."""
        grid = _PanelGrid(self.viewports, right_margin=0)
        for viewport, axes in zip(self.viewports, grid.panels, strict=True):
            _draw_image(axes, viewport)
        return grid.figure

    def draw_labels(
        self, groups: pd.Categorical, colors: Mapping[str, str], title: str, image: bool = True
    ) -> Canvas:
        return self.draw_labelings([groups], [""], colors, title, image)

    def draw_labelings(
        self,
        labelings: Sequence[pd.Categorical],
        names: Sequence[str],
        colors: Mapping[str, str],
        title: str,
        image: bool = False,
    ) -> Canvas:
        """Map each of `labelings`, which share their categories and one legend."""
        legend = LabelLegend(labelings, colors, title)
        color_table = _to_rgba_bytes([*legend.colors, MISSING_COLOR])
        has_row_per_labeling = len(labelings) > 1 and len(self.viewports) > 1
        grid = _PanelGrid(
            self.viewports * len(labelings),
            legend.width,
            legend.height,
            len(self.viewports) if has_row_per_labeling else None,
            self._format_titles(names),
        )
        panels = zip(product(labelings, self.viewports), grid.panels, strict=True)
        for (groups, viewport), axes in panels:
            rgba = color_table[groups.codes[viewport.spot_indices]]
            if image and _draw_image(axes, viewport):
                rgba[:, 3] = 215
            _draw_spots(axes, viewport, rgba, self._get_raster(viewport, grid))
        legend.draw(grid.figure, grid.right, grid.top)
        return grid.figure

    def draw_values(
        self, values: np.ndarray, label: str, limits: tuple[float, float] | None = None
    ) -> Canvas:
        """Map one value per spot, on a color scale shared by all samples."""
        grid = _PanelGrid(self.viewports, right_margin=_COLORBAR_WIDTH + 0.15)
        values = self._get_displayed_values(values, grid)
        color_scale = _create_color_scale("viridis", limits or _compute_robust_range(values))
        for viewport, axes in zip(self.viewports, grid.panels, strict=True):
            self._draw_colored_spots(axes, viewport, grid, values, color_scale)
        grid.figure.add_colorbar(
            color_scale, truncate_label(label), grid.right, grid.top + 0.1, 1.5
        )
        return grid.figure

    def draw_genes(self, expression: sparse.csc_array, names: Sequence[str]) -> Canvas:
        """Map each column of `expression`. All samples share a gene's color scale."""

        def create_scale(values: np.ndarray) -> ScalarMappable:
            # Most values of a rare gene are zero, so the upper limit ignores zeros.
            return _create_color_scale("magma_r", (0, _compute_robust_range(values[values > 0])[1]))

        return self._draw_columns(
            lambda index: expression[:, [index]].toarray().ravel(), names, create_scale
        )

    def draw_signed_values(self, matrix: np.ndarray, names: Sequence[str]) -> Canvas:
        """Map each column of `matrix`, on a diverging color scale centered on zero."""

        def create_scale(values: np.ndarray) -> ScalarMappable:
            limit = _compute_robust_range(np.abs(values))[1]
            return _create_color_scale("coolwarm", (-limit, limit))

        return self._draw_columns(lambda index: matrix[:, index], names, create_scale)

    def draw_nonnegative_values(self, matrix: np.ndarray, names: Sequence[str]) -> Canvas:
        """Map each column of `matrix`, on a color scale that starts at zero."""
        # A lower bound on the limit keeps the noise of an absent cell type from filling the scale.
        min_limit = min(0.1, np.nanmax(matrix, initial=0)) or 1

        def create_scale(values: np.ndarray) -> ScalarMappable:
            limit = max(_compute_robust_range(values)[1], min_limit)
            return _create_color_scale("magma_r", (0, limit))

        return self._draw_columns(lambda index: matrix[:, index], names, create_scale)

    def _draw_columns(
        self,
        get_column: Callable[[int], np.ndarray],
        names: Sequence[str],
        create_scale: Callable[[np.ndarray], ScalarMappable],
    ) -> Canvas:
        n_samples = len(self.viewports)
        grid = self._create_gene_grid(names, panels_per_colorbar=n_samples)
        for index in range(len(names)):
            values = self._get_displayed_values(get_column(index), grid)
            color_scale = create_scale(values)
            panels = grid.panels[index * n_samples : (index + 1) * n_samples]
            for viewport, axes in zip(self.viewports, panels, strict=True):
                self._draw_colored_spots(axes, viewport, grid, values, color_scale)
            left, top = grid.corners[(index + 1) * n_samples - 1]
            grid.figure.add_colorbar(
                color_scale, "", left + grid.width + 0.04, top + 0.05, 0.6 * grid.height
            )
        return grid.figure

    def draw_masks(self, masks: np.ndarray, names: Sequence[str]) -> Canvas:
        """Map each row of the boolean `masks`, with the false spots in gray."""
        grid, color_table = (
            self._create_gene_grid(names),
            _to_rgba_bytes([MISSING_COLOR, ACCENT_COLOR]),
        )
        for (mask, viewport), axes in zip(product(masks, self.viewports), grid.panels, strict=True):
            _draw_spots(
                axes,
                viewport,
                color_table[mask[viewport.spot_indices].astype(int)],
                self._get_raster(viewport, grid),
            )
        return grid.figure

    def _create_gene_grid(
        self, names: Sequence[str], panels_per_colorbar: int | None = None
    ) -> _PanelGrid:
        viewports = self.viewports * len(names)
        n_samples = len(self.viewports)
        if n_samples == 1:
            n_columns = min(len(names), 4)
        else:
            n_columns = n_samples * min(max(6 // n_samples, 1), 2, len(names))
        titles = self._format_titles(names)
        return _PanelGrid(viewports, 0, 0, n_columns, titles, panels_per_colorbar)

    def _format_titles(self, names: Sequence[str]) -> list[str]:
        return [
            " · ".join(filter(None, (name, viewport.name)))
            for name, viewport in product(names, self.viewports)
        ]

    def _get_displayed_values(self, values: np.ndarray, grid: _PanelGrid) -> np.ndarray:
        """Return the values as drawn, which the color scale must cover. Hidden spots are NaN."""
        displayed = np.full(len(values), np.nan)
        for viewport in self.viewports:
            raster, sample_values = self._get_raster(viewport, grid), values[viewport.spot_indices]
            displayed[viewport.spot_indices] = (
                raster.average_by_pixel(sample_values) if raster else sample_values
            )
        return displayed

    def _draw_colored_spots(
        self,
        axes: Axes,
        viewport: Viewport,
        grid: _PanelGrid,
        values: np.ndarray,
        color_scale: ScalarMappable,
    ) -> None:
        rgba = np.asarray(color_scale.to_rgba(values[viewport.spot_indices], bytes=True))
        _draw_spots(axes, viewport, rgba, self._get_raster(viewport, grid))

    def _get_raster(self, viewport: Viewport, grid: _PanelGrid) -> Raster | None:
        if grid.n_spots <= _MAX_VECTOR_SPOTS:
            return None
        key = (viewport.name, int(240 * max(grid.width, grid.height)))
        if key not in self._rasters:
            self._rasters[key] = Raster(viewport, key[1])
        return self._rasters[key]


def create_map_plotter(adata: AnnData, dataset: SpatialDataset) -> MapPlotter:
    libraries = adata.uns.get("spatial")
    # Images are registered to obsm["spatial"] alone.
    if not isinstance(libraries, Mapping) or dataset.source["spatial_key"] != "spatial":
        libraries = {}
    return MapPlotter.from_dataset(dataset, libraries)


class _PanelGrid:
    """A figure of equally sized panels, with `right_margin` inches free on their right."""

    def __init__(
        self,
        viewports: Sequence[Viewport],
        right_margin: float,
        min_height: float = 1.9,
        n_columns: int | None = None,
        titles: Sequence[str] | None = None,
        panels_per_colorbar: int | None = None,
    ) -> None:
        """Leave space for a colorbar after every `panels_per_colorbar` panels."""
        n_panels = len(viewports)
        n_columns = n_columns or (n_panels if n_panels <= 4 else math.ceil(math.sqrt(n_panels)))
        titles = titles or [viewport.name for viewport in viewports]
        aspect_ratio = float(
            np.clip(
                np.median([viewport.size[1] / viewport.size[0] for viewport in viewports]), 0.3, 2.5
            )
        )
        self.width = min(max(_ROW_WIDTH / n_columns - _GAP, 1.1), 4.4, 4.8 / aspect_ratio)
        self.height = aspect_ratio * self.width
        self.top = _TITLE_HEIGHT if any(titles) else _GAP
        self.n_spots = sum(len(viewport.spot_indices) for viewport in viewports)

        columns = np.arange(n_columns + 1)
        lefts = (
            _GAP
            + columns * (self.width + _GAP)
            + _PANEL_COLORBAR_WIDTH * (columns // (panels_per_colorbar or math.inf))
        )
        self.right = float(lefts[-1])
        self.corners = [
            (lefts[index % n_columns], self.top + index // n_columns * (self.height + self.top))
            for index in range(n_panels)
        ]
        bottom = self.corners[-1][1] + self.height + _GAP
        self.figure = Canvas(self.right + right_margin, max(bottom, min_height))
        self.panels = list(map(self._add_panel, viewports, titles, self.corners, strict=True))

    def _add_panel(self, viewport: Viewport, title: str, corner: tuple[float, float]) -> Axes:
        axes = self.figure.add_panel(*corner, self.width, self.height)
        axes.set_axis_off()
        axes.set_aspect("equal")
        # The y axis points down, as in an image.
        axes.set_xlim(viewport.lower_bounds[0], viewport.upper_bounds[0])
        axes.set_ylim(viewport.upper_bounds[1], viewport.lower_bounds[1])
        axes.set_title(truncate_label(title, int(self.width / 0.075)), y=1, pad=3, **TEXT_STYLE)
        if viewport.n_outside:
            note = f"{viewport.n_outside:,} far outside this view"
            axes.text(0, 0, note, transform=axes.transAxes, va="top", fontsize=6, color="#555555")
        return axes


def _draw_spots(axes: Axes, viewport: Viewport, rgba: np.ndarray, raster: Raster | None) -> None:
    if raster:
        axes.imshow(raster.render_image(rgba), extent=raster.extent, origin="upper")
        return
    diameter = 2 * max(viewport.radius, viewport.size.max() / 800)
    circles = EllipseCollection(
        diameter,
        diameter,
        0,
        units="xy",
        offsets=viewport.points,
        offset_transform=axes.transData,
        facecolors=rgba / 255,
        linewidths=0,
    )
    axes.add_collection(circles, autolim=False)


def _draw_image(axes: Axes, viewport: Viewport) -> bool:
    cropped = viewport.crop_image()
    if cropped:
        axes.imshow(cropped[0], extent=cropped[1], origin="upper", cmap="gray")
    return cropped is not None


def _to_rgba_bytes(colors: Sequence[str]) -> np.ndarray:
    return np.rint(255 * to_rgba_array(colors)).astype(np.uint8)


def _create_color_scale(colormap_name: str, limits: tuple[float, float]) -> ScalarMappable:
    return ScalarMappable(
        Normalize(*limits), colormaps[colormap_name].with_extremes(bad=MISSING_COLOR)
    )


def _compute_robust_range(values: np.ndarray) -> tuple[float, float]:
    """Return the 1st and 99th percentiles, so that outliers do not compress the color scale."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    low, high = np.quantile(values, [0.01, 0.99])
    if low == high:
        low, high = values.min(), values.max()
    return (low, high) if low < high else (low - 1, high)
