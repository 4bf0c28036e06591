"""The geometry of each section: its points, tissue image and unit of length."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...core.neighbors import compute_spacing
from ...io.formats.tenx_files import XENIUM_ID_COLUMN
from ...pl.viewport import Viewport
from ..run_results import RunResults
from .packing import pack_integers

_COORDINATE_STEPS = 2**16 - 1
_MAX_IMAGE_SIDE, _MAX_IMAGE_PIXELS = 2000, 8_000_000  # of one image, and of all together
_VISIUM_PITCH = 100.0  # microns between spot centers
# Space Ranger gives a diameter of about 55 to 70 microns; the bins of Visium HD touch each other.
_VISIUM_DIAMETER_RANGE = (0.5, 0.8)


def sample_spots(viewports: Sequence[Viewport], max_count: int) -> np.ndarray:
    """The sorted rows of at most `max_count` spots in `viewports`, drawn with a fixed seed."""
    spots = np.concatenate([viewport.spot_indices for viewport in viewports])
    if len(spots) > max_count:
        spots = np.random.default_rng(0).choice(spots, max_count, replace=False)
    return np.sort(spots)


def pack_sections(results: RunResults, spots: np.ndarray) -> list[dict[str, Any]]:
    """Coordinates are integer multiples of `step` from the section's top left corner."""
    viewports = results.plotter.viewports
    point_indices = np.full(results.dataset.n_spots, -1)
    point_indices[spots] = np.arange(len(spots))
    max_side = min(_MAX_IMAGE_SIDE, math.isqrt(_MAX_IMAGE_PIXELS // len(viewports)))
    sections = []
    for viewport in viewports:
        indices = point_indices[viewport.spot_indices]
        is_drawn = indices >= 0
        step = viewport.size.max() / _COORDINATE_STEPS
        x, y = np.rint((viewport.points[is_drawn] - viewport.lower_bounds) / step).T
        sections.append(
            {
                "name": viewport.name,
                "spotCount": len(indices),
                "outsideCount": viewport.n_outside,
                "size": viewport.size.tolist(),
                "radius": viewport.radius * math.sqrt(len(indices) / max(len(x), 1)),
                "micronsPerUnit": _find_microns_per_unit(results, viewport),
                "image": _pack_image(viewport, max_side),
                "step": step,
                "gaps": pack_integers(np.diff(indices[is_drawn], prepend=0)),
                "x": pack_integers(x),
                "y": pack_integers(y),
            }
        )
    return sections


def _find_microns_per_unit(results: RunResults, viewport: Viewport) -> float | None:
    """The length of one unit of the coordinates, or `None` if the input does not give it."""
    if results.dataset.source["spatial_key"] != "spatial":
        return None
    factors = viewport.library.get("scalefactors", {})
    if (microns := factors.get("microns_per_pixel", 0)) > 0:
        return float(microns)
    if (diameter := factors.get("spot_diameter_fullres")) and len(viewport.points) > 1:
        spacing, (low, high) = compute_spacing(viewport.points), _VISIUM_DIAMETER_RANGE
        return _VISIUM_PITCH / spacing if low < diameter / spacing < high else None
    xenium_ids = results.dataset.obs.get(XENIUM_ID_COLUMN)
    is_xenium = xenium_ids is not None and xenium_ids.iloc[viewport.spot_indices].notna().all()
    return 1.0 if is_xenium or "simulation" in results.adata.uns else None


def _pack_image(viewport: Viewport, max_side: int) -> dict[str, Any] | None:
    if (cropped := viewport.crop_image()) is None:
        return None
    pixels, (left, right, bottom, top) = np.asarray(cropped[0]), cropped[1]
    if pixels.dtype != np.uint8:  # floats from 0 to 1, or wider integers
        pixels = np.nan_to_num(pixels).clip(0)
        pixels = (pixels * (255 / max(float(pixels.max()), 1))).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    image = Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])
    image.thumbnail((max_side, max_side))
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=80)
    return {
        "url": f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}",
        "left": left - viewport.lower_bounds[0],
        "top": top - viewport.lower_bounds[1],
        "width": right - left,
        "height": bottom - top,
    }
