"""The region of one sample that a panel shows, with its spot radius and tissue image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.neighbors import compute_spacing


@dataclass(frozen=True)
class Viewport:
    name: str
    spot_indices: np.ndarray
    """The dataset rows of the spots within the bounds."""
    points: np.ndarray
    n_outside: int
    radius: float
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    library: Mapping[str, Any]
    """The sample's entry in `uns["spatial"]`."""

    @classmethod
    def from_spots(
        cls, name: str, spot_indices: np.ndarray, coords: np.ndarray, library: Mapping[str, Any]
    ) -> Viewport:
        points = np.zeros((len(spot_indices), 2))
        points[:, : coords.shape[1]] = coords[spot_indices, :2]
        is_inlier = _find_inliers(points)
        points = points[is_inlier]
        radius = _estimate_spot_radius(points)
        lower_bounds, upper_bounds = points.min(axis=0), points.max(axis=0)
        margin = radius + 0.02 * (upper_bounds - lower_bounds).max()
        n_outside = len(spot_indices) - len(points)
        return cls(
            name,
            spot_indices[is_inlier],
            points,
            n_outside,
            radius,
            lower_bounds - margin,
            upper_bounds + margin,
            library,
        )

    @property
    def size(self) -> np.ndarray:
        return self.upper_bounds - self.lower_bounds

    def crop_image(self) -> tuple[np.ndarray, tuple[float, float, float, float]] | None:
        """Return the tissue image cropped to the bounds, and its `extent` for `imshow`."""
        for resolution in ("hires", "lowres"):
            image = self.library.get("images", {}).get(resolution)
            scale = self.library.get("scalefactors", {}).get(f"tissue_{resolution}_scalef")
            if image is None or not scale:
                continue
            corners = [np.floor(self.lower_bounds * scale), np.ceil(self.upper_bounds * scale)]
            (left, top), (right, bottom) = np.clip(corners, 0, image.shape[1::-1]).astype(int)
            if right > left and bottom > top:
                extent = (left / scale, right / scale, bottom / scale, top / scale)
                return image[top:bottom, left:right], extent
        return None


def _find_inliers(points: np.ndarray) -> np.ndarray:
    """Mask the points that are within one box width of the bounding box trimmed by 0.5% a side."""
    trim_count = max(len(points) // 200, 1) if len(points) >= 10 else 0
    lower_bounds, upper_bounds = np.partition(points, [trim_count, -1 - trim_count], axis=0)[
        [trim_count, -1 - trim_count]
    ]
    max_distance = (upper_bounds - lower_bounds).max() or np.inf
    return ((points >= lower_bounds - max_distance) & (points <= upper_bounds + max_distance)).all(
        axis=1
    )


def _estimate_spot_radius(points: np.ndarray) -> float:
    """Estimate a radius at which spots cover the tissue without occluding each other.

    Subsampling preserves the spacing of a lattice and increases that of scattered cells, whose
    nearest-neighbor distance underestimates the area per cell.
    """
    if len(points) > 100:
        points = points[np.random.default_rng(0).random(len(points)) < 0.3]
    spacing = compute_spacing(points)
    return spacing / 2 if np.isfinite(spacing) else 1.0
