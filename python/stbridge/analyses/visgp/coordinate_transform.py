"""The transform to a sample's principal axes and unit radius, in which the GPs are fitted."""

from dataclasses import dataclass

import numpy as np

from ...core.sampling import subsample_evenly


@dataclass(frozen=True)
class CoordinateTransform:
    center: np.ndarray
    axes: np.ndarray
    radius: float

    @classmethod
    def from_coords(cls, coords: np.ndarray, depth: np.ndarray) -> CoordinateTransform:
        """Fit a PCA weighted by `depth`; unweighted, a square or round sample has no axes."""
        weights = depth
        for _ in range(3):  # reweight, so that outliers set neither the center, radius nor axes
            center = np.average(coords, axis=0, weights=weights)
            offsets = coords - center
            distance = np.linalg.norm(offsets, axis=1)
            radius = float(np.median(distance[distance > 0]))
            weights = depth / np.maximum(distance / radius, 2) ** 2
        return cls(center, np.linalg.eigh((offsets.T * weights) @ offsets)[1], radius)

    def __call__(self, coords: np.ndarray) -> np.ndarray:
        return (coords - self.center) @ self.axes / self.radius


def compute_kmeans_centers(points: np.ndarray, n_centers: int) -> np.ndarray:
    """Return k-means centers, initialized deterministically from the order of `points`."""
    from sklearn.cluster import KMeans

    distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    if n_centers >= len(distinct):
        return distinct
    subsample = subsample_evenly(distinct, max(100 * n_centers, 20_000))
    # Perturb the initial centers, or rounding would break the distance ties of a lattice.
    initial_centers = (
        subsample_evenly(subsample, n_centers) * np.linspace(1, 1.001, n_centers)[:, None]
    )
    return np.asarray(
        KMeans(n_centers, init=initial_centers, n_init=1).fit(subsample).cluster_centers_
    )
