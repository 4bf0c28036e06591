"""Rasterization of spots, in time linear in their number."""

import numpy as np

from .viewport import Viewport


class Raster:
    """The spot index of each pixel of a viewport, computed once and reused for every map."""

    def __init__(self, viewport: Viewport, longest_side: int) -> None:
        pixel_size = viewport.size.max() / longest_side
        width, height = np.ceil(viewport.size / pixel_size).astype(int)
        (left, top), (right, bottom) = (
            viewport.lower_bounds,
            viewport.lower_bounds + pixel_size * np.array([width, height]),
        )
        self.extent = (left, right, bottom, top)
        x, y = ((viewport.points - viewport.lower_bounds) / pixel_size).T
        column, row = x.astype(np.intp), y.astype(np.intp)
        center_spots = np.full((height, width), -1, np.int32)
        center_spots[row, column] = np.arange(len(x))
        self._representatives = center_spots[row, column]
        visible = center_spots[center_spots >= 0]

        self._pixel_spots = np.full_like(center_spots, -1)
        # Spots overlap slightly, or a fine lattice would show moiré.
        radius = viewport.radius / pixel_size + 0.35
        max_offset = int(np.ceil(radius))
        offsets = np.mgrid[-max_offset : max_offset + 1, -max_offset : max_offset + 1].reshape(
            2, -1
        )
        # The smallest offsets are written last, so they take precedence where spots overlap.
        offsets = offsets[:, np.argsort(-np.hypot(*offsets)), None]
        for row_offsets, column_offsets in np.array_split(
            offsets, min(offsets.shape[1], 32), axis=1
        ):
            rows, columns = row[visible] + row_offsets, column[visible] + column_offsets
            is_covered = (rows + 0.5 - y[visible]) ** 2 + (
                columns + 0.5 - x[visible]
            ) ** 2 <= radius**2
            is_covered &= (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            self._pixel_spots[rows[is_covered], columns[is_covered]] = np.broadcast_to(
                visible, is_covered.shape
            )[is_covered]
        self._pixel_spots[center_spots >= 0] = visible

    def average_by_pixel(self, values: np.ndarray) -> np.ndarray:
        """Return each pixel's mean of `values` at its visible spot, and NaN at hidden spots."""
        is_finite = np.isfinite(values)
        sums = np.bincount(self._representatives[is_finite], values[is_finite], len(values))
        sizes = np.bincount(self._representatives[is_finite], minlength=len(values))
        return np.divide(sums, sizes, out=np.full(len(values), np.nan), where=sizes > 0)

    def render_image(self, colors: np.ndarray) -> np.ndarray:
        """Render `colors`, one row of RGBA bytes per spot. Empty pixels are transparent."""
        return np.vstack([colors, np.array([255, 255, 255, 0], np.uint8)])[self._pixel_spots]
