"""Ripley's K and L of sets of spots in one sample, in units of the spacing between spots."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from ...core.neighbors import compute_spacing
from ...core.validation import InputError

# Added to each radius. Integer radii equal lattice distances, so rounded coordinates would
# otherwise put those pairs on either side at random.
_RADIUS_TOLERANCE = 0.04
# In spacings from the nearest spot. A more distant spot would reduce the triangulation's precision.
_OUTLIER_DISTANCE = 10.0
_MIN_AXIS_STD = 0.01  # spacings
# Relative to the median. A ratio of 3 would tie with triangles of square and hexagonal lattices.
_MAX_CIRCUMRADIUS_RATIO = 2.9
# The corners of a square share a circle, which Qhull is slow to resolve.
_SHEAR = np.array([[1, 3e-4], [0, 1.0001]])


@dataclass(frozen=True)
class Plane:
    """The spots of a sample. `points` and `area` are in units of `spacing`."""

    points: np.ndarray
    spacing: float
    area: float

    @classmethod
    def from_coords(cls, coords: np.ndarray, name: str) -> Plane:
        unique_coords = np.unique(coords, axis=0)
        if len(unique_coords) < 3:
            raise InputError(f"Ripley's curves need an area, but {name} has under 3 positions.")
        unit_spacing = compute_spacing(unique_coords)
        points = unique_coords / unit_spacing
        points = points[KDTree(points).query(points, k=[2])[0][:, 0] < _OUTLIER_DISTANCE]
        points -= points.mean(axis=0)
        _, axis_stds, axes = np.linalg.svd(points / np.sqrt(len(points)), full_matrices=False)
        n_axes = (axis_stds > _MIN_AXIS_STD).sum()
        if n_axes < 2:
            raise InputError(f"Ripley's curves need an area, but the spots of {name} form a line.")
        if n_axes > 2:
            raise InputError(
                f"Ripley's curves need a plane, but the spots of {name} fill three dimensions. "
                "Keep two coordinates, or set sample_key to a column that names the planes."
            )
        return cls(
            coords / unit_spacing,
            unit_spacing,
            len(unique_coords) * _estimate_area_per_spot(points @ axes[:2].T),
        )

    def compute_k(self, selected: np.ndarray | slice, radii: np.ndarray) -> np.ndarray:
        """Ripley's K: `area` times the fraction of pairs of `selected` spots within each radius."""
        points = self.points[selected]
        n_points = len(points)
        if n_points < 2:
            return np.full(len(radii), np.nan)
        tree = KDTree(points, balanced_tree=False)
        shell_counts = tree.count_neighbors(tree, radii + _RADIUS_TOLERANCE, cumulative=False)
        pairs = shell_counts.cumsum() - n_points
        return np.asarray(self.area * (pairs / (n_points * (n_points - 1.0))))


def compute_l_curve(k: np.ndarray, radii: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(k / np.pi) - radii)


def _estimate_area_per_spot(points: np.ndarray) -> float:
    """Twice the mean Delaunay triangle area, since a triangulation has two triangles per point.

    Triangles across holes and between pieces of tissue, and slivers along the edge, have large
    circumcircles and are excluded.
    """
    vertices = points[Delaunay(points @ _SHEAR).simplices]
    edges = vertices - np.roll(vertices, 1, axis=1)
    doubled_areas = np.abs(np.linalg.det(edges[:, :2]))
    with np.errstate(divide="ignore"):
        circumradius = np.linalg.norm(edges, axis=2).prod(axis=1) / (2 * doubled_areas)
    return float(
        doubled_areas[circumradius <= _MAX_CIRCUMRADIUS_RATIO * np.median(circumradius)].mean()
    )
