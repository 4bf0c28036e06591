"""Spatial kernels K = Φ·Φᵀ, where Φ interpolates spots onto a grid of inducing points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import comb

import numpy as np
from scipy import sparse

from ...core.neighbors import compute_spacing

_MIN_GRID_SPACING = 1.5  # in nearest-neighbor distances
_MAX_GRID_SPACING = 3.0  # in tissue radii
_MAX_KEYS_PER_ROW = 32  # up to this, a lookup table is faster than a sort


@dataclass(frozen=True)
class GridPyramid:
    """One sample's grids, with a spacing that doubles from each level to the next.

    Each has a node at the tissue's center, except the coarsest, which has one cell around the
    center and therefore detects linear gradients.
    """

    points: np.ndarray
    """The spots in the canonical frame, in units of the finest spacing."""
    scales: np.ndarray
    """Each grid's spacing, in the unit of the coordinates."""

    @classmethod
    def from_coords(cls, coords: np.ndarray, weights: np.ndarray) -> GridPyramid:
        """Align the grids with the tissue, so that they are invariant to translation and rotation.

        A square or round tissue has no principal axes, so spots are weighted by `weights`, which
        must be positive and should vary.
        """
        finest_spacing = _MIN_GRID_SPACING * compute_spacing(coords)
        points = _transform_to_canonical_frame(
            (coords - np.median(coords, axis=0)) / finest_spacing, weights
        )
        radius = np.quantile(np.linalg.norm(points, axis=1), 0.9)
        # Among scattered cells, a grid with more nodes than spots is costly and pools little.
        while radius > 4 and len(Grid(points).nodes) > len(points):
            points, finest_spacing, radius = points / 2, finest_spacing * 2, radius / 2
        n_levels = 1 + int(np.log2(max(_MAX_GRID_SPACING * radius, 2)))
        return cls(points, finest_spacing * 2.0 ** np.arange(n_levels))

    def get_locality_order(self) -> np.ndarray:
        """A permutation of the spots that puts spatial neighbors close together in memory."""
        return np.argsort(_label_unique_rows(np.floor(self.points))[0], kind="stable")

    def select_spots(self, spots: np.ndarray) -> GridPyramid:
        return GridPyramid(self.points.take(spots, axis=0), self.scales)

    def build_grid(self, level: int) -> Grid:
        return Grid(self.points / 2**level + self._get_offset(level))

    def build_pooling_steps(self) -> list[sparse.csr_array]:
        """Matrices that sum spots onto the finest grid, and then each grid onto the next.

        The product of the first few is a Φᵀ, so all scales cost little more than the finest.
        """
        steps, points = [], self.points
        for level in range(len(self.scales)):
            grid = Grid(points + self._get_offset(level))
            steps.append(grid.build_features().astype(np.float32).T.tocsr())
            points = grid.nodes / 2
        return steps

    def assign_pools(self, max_pools: int) -> np.ndarray:
        """Label spots by their nearest node, on the finest grid that gives at most `max_pools`."""
        for level in range(len(self.scales)):
            labels, nodes = _label_unique_rows(np.rint(self.points / 2**level))
            if len(nodes) <= max_pools:
                break
        return labels

    def _get_offset(self, level: int) -> float:
        return 0.5 if level == len(self.scales) - 1 else 0.0


class Grid:
    """Points on the integer lattice. Only the nodes adjacent to a point are stored."""

    def __init__(self, points: np.ndarray) -> None:
        floor = np.floor(points)
        self._cell_indices, cells = _label_unique_rows(floor)
        self._cell_offsets = np.ascontiguousarray((points - floor).T)
        offsets = np.array(list(product(range(2), repeat=cells.shape[1])))
        corner_points = np.repeat(cells, len(offsets), axis=0) + np.tile(offsets, (len(cells), 1))
        labels, self.nodes = _label_unique_rows(corner_points)
        self._corners = labels.reshape(len(cells), -1)

    def build_features(self) -> sparse.csr_array:
        """Φ, points by nodes: the weights of multilinear interpolation."""
        weights = np.stack(list(self._iter_weights(1)), axis=1)
        columns = self._corners.astype(np.int32).take(self._cell_indices, axis=0)
        indptr = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
        shape = (len(weights), len(self.nodes))
        features = sparse.csr_array((weights.ravel(), columns.ravel(), indptr), shape)
        features.eliminate_zeros()
        return features

    def compute_diagonal(self) -> np.ndarray:
        """K_ii for each point."""
        return np.asarray(np.prod(1 - 2 * self._cell_offsets * (1 - self._cell_offsets), axis=0))

    def compute_power_sums(self, power: int, columns: np.ndarray) -> np.ndarray:
        """Σ K_ij**power · u_i · v_j over all pairs of points, for each two `columns` u and v.

        By the binomial theorem, a power of the kernel is an inner product again: of Bernstein
        polynomials, on a grid that is `power` times finer.
        """
        n_axes, n_points = self._cell_offsets.shape
        corners = self._corners.T.reshape(*[2] * n_axes, -1)
        # A fine node is indexed by its offset from a node of this grid, and by that node.
        node_values = np.zeros((*[power] * n_axes, len(self.nodes), columns.shape[1]))
        cell_sum_matrix = sparse.csc_array(
            (np.ones(n_points), self._cell_indices, np.arange(n_points + 1))
        )
        offsets = product(range(power + 1), repeat=n_axes)
        for offset, weights in zip(offsets, self._iter_weights(power), strict=True):
            cell_sum_matrix.data = weights
            corner, steps = map(tuple, np.divmod(offset, power))
            values, nodes = node_values[steps], corners[corner]
            values[nodes] = values.take(nodes, axis=0) + cell_sum_matrix @ columns
        node_values = node_values.reshape(-1, columns.shape[1])
        return node_values.T @ node_values

    def _iter_weights(self, power: int) -> Iterator[np.ndarray]:
        """Yield the Bernstein weights of all points, for each fine node of a cell in turn."""
        terms = [
            [
                reduce(np.multiply, [x] * k + [complement] * (power - k), comb(power, k) ** 0.5)
                for k in range(power + 1)
            ]
            for x, complement in zip(self._cell_offsets, 1 - self._cell_offsets, strict=True)
        ]
        return (reduce(np.multiply, factors) for factors in product(*terms))


def _transform_to_canonical_frame(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Center on the geometric median (Weiszfeld's algorithm), and rotate to the principal axes of
    the directions from it.

    Both are robust to distant outliers. The signs of the axes are arbitrary, which has no effect
    because the grids are symmetric about zero.
    """
    weiszfeld_weights = weights
    for _ in range(6):
        points = points - weiszfeld_weights @ points / weiszfeld_weights.sum()
        squares = 1 + np.einsum("ij,ij->i", points, points)
        weiszfeld_weights = weights / np.sqrt(squares)
    axes = np.linalg.eigh((points.T * (weights / squares)) @ points)[1]
    points = points @ axes
    return points[:, np.abs(points).max(axis=0) > 1e-6]


def _label_unique_rows(lattice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label for each row of the integer-valued `lattice`, and the unique row of each label."""
    labels, label_count = np.zeros(len(lattice), np.int64), 1
    for axis in lattice.T[::-1]:
        codes = axis.astype(np.int64)
        codes -= codes.min()
        if label_count * (int(codes.max()) + 1) > _MAX_KEYS_PER_ROW * len(lattice):
            labels, codes = _rank_keys(labels), _rank_keys(codes)
        labels = labels * (codes.max() + 1) + codes
        label_count = int(labels.max()) + 1
    labels = _rank_keys(labels)
    representatives = np.empty(labels.max() + 1, np.int64)
    representatives[labels] = np.arange(len(labels))
    return labels, lattice.take(representatives, axis=0)


def _rank_keys(keys: np.ndarray) -> np.ndarray:
    """The zero-based dense rank of each of the non-negative `keys`."""
    if keys.max() > _MAX_KEYS_PER_ROW * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    present = np.zeros(keys.max() + 1, bool)
    present[keys] = True
    ranks, unique_keys = np.empty(len(present), np.int64), np.flatnonzero(present)
    ranks[unique_keys] = np.arange(len(unique_keys))
    return ranks.take(keys)
