"""Smooth spatial modes of the null model's residuals, and scores of correlations in their bands."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist

from .adjusted_sample import AdjustedSample
from .kernels import Grid
from .residuals import NullModel

_MAX_NODES = 400
_CHUNK_SPOTS = 1024


@dataclass(frozen=True)
class SmoothSpace:
    """The residuals that a smooth rate can cause, in an orthonormal basis Q that is never formed.

    With W = √depth·Φ, and P the projection off the null model's basis Z, P·W = Q·R.
    """

    model: NullModel
    nodes: np.ndarray
    features: sparse.csr_array
    """Φ."""
    weighted: sparse.csr_array
    """W."""
    explained: np.ndarray
    """Zᵀ·W."""
    root: np.ndarray
    """R."""
    inverse: np.ndarray
    """The pseudo-inverse of R."""

    @classmethod
    def from_sample(cls, sample: AdjustedSample) -> SmoothSpace:
        model, points = sample.model, sample.pyramid.points
        max_nodes = max(min(_MAX_NODES, 2 * model.degrees_of_freedom // 3), 3 ** points.shape[1])
        while len((grid := Grid(points)).nodes) > max_nodes:
            points = points / max((len(grid.nodes) / max_nodes) ** (1 / 3), 1.05)
        features = grid.build_features()
        relative_depth = model.depth.astype(np.float64) / model.depth.mean(dtype=np.float64)
        weighted = (sparse.diags_array(np.sqrt(relative_depth)) @ features).tocsr()
        explained = model.mean_basis.T @ weighted
        gram = (weighted.T @ weighted).toarray()
        squares, axes = np.linalg.eigh(gram - explained.T @ explained)
        is_nonzero = squares > 1e-7 * gram.max()
        lengths, axes = np.sqrt(squares[is_nonzero]), axes[:, is_nonzero]
        root = (axes * lengths).T
        return cls(model, grid.nodes, features, weighted, explained, root, axes / lengths)

    def compute_coordinates(self, scaled: sparse.csr_array) -> np.ndarray:
        """Qᵀ·r for each column of `scaled`, which is spots by genes."""
        fitted = self.explained.T @ (self.model.mean_basis.T @ scaled)
        return np.asarray(self.inverse.T @ ((self.weighted.T @ scaled).toarray() - fitted))

    def evaluate_at_spots(self, rows: slice, node_values: np.ndarray) -> np.ndarray:
        """P·W·`node_values`, for the spots `rows`."""
        fitted = self.model.mean_basis[rows] @ (self.explained @ node_values)
        return np.asarray(self.weighted[rows] @ node_values - fitted)

    def compute_kernel(self, length_scale: float) -> np.ndarray:
        """Matérn 3/2 among the nodes, for a length scale in grid spacings."""
        distances = cdist(self.nodes, self.nodes) * (np.sqrt(3) / length_scale)
        return np.asarray((1 + distances) * np.exp(-np.minimum(distances, 50)))

    def get_length_scales(self) -> np.ndarray:
        """Length scales that double from one grid spacing to the tissue's width."""
        width = 2 * np.quantile(np.linalg.norm(self.nodes, axis=1), 0.9)
        return 2.0 ** np.arange(1 + int(np.log2(max(width, 1))))

    def compute_mode_axes(self, max_fraction: float) -> np.ndarray:
        """A smooth kernel's eigenvectors in the basis Q, from coarse to fine.

        Their number is at most `max_fraction` of the model's degrees of freedom.
        """
        # Under a shorter length scale a plain gradient would spread over many bands of modes,
        # which would then not be independent.
        kernel = self.root @ self.compute_kernel(self.get_length_scales()[-1]) @ self.root.T
        max_modes = int(max_fraction * self.model.degrees_of_freedom)
        return np.asarray(np.linalg.eigh(kernel)[1][:, ::-1][:, :max_modes])

    def iter_spot_chunks(self) -> Iterator[slice]:
        """Slices of spots that are small enough to process as dense arrays."""
        return (
            slice(start, start + _CHUNK_SPOTS)
            for start in range(0, len(self.model.depth), _CHUNK_SPOTS)
        )


def compute_residual_squares(model: NullModel, scaled: sparse.csr_array) -> np.ndarray:
    """Each column's residual sum of squares; 0 if no more than rounding error is left."""
    total_squares = scaled.multiply(scaled).sum(axis=0)
    residual_squares = total_squares - np.square(model.mean_basis.T @ scaled).sum(axis=0)
    return np.where(residual_squares > 1e-9 * total_squares, residual_squares, 0)


def compute_normal_scores(
    correlations: np.ndarray, sizes: np.ndarray, max_correlation: float
) -> np.ndarray:
    """Transform `correlations`, clipped to ±`max_correlation`, to scores that are standard normal
    for the cosine of two random directions in `sizes` dimensions.
    """
    shape, magnitudes = (sizes - 1) / 2, np.minimum(np.abs(correlations), max_correlation)
    tails = special.betainc(shape, shape, (1 - magnitudes) / 2)
    return np.asarray(-np.sign(correlations) * special.ndtri(np.maximum(tails, 1e-300)))
