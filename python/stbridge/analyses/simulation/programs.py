"""Expected expression, as a sum of gene programs that are active in different regions.

Program 0 holds the flat genes, and program 1 the baseline level of all others. Then come one
program for each domain, each cell type and each planted pattern.
"""

from dataclasses import dataclass

import numpy as np

from .geometry import SampleLayout, angle_to_vector

SHAPES = ("hotspot", "streak", "gradient")
ROLES = ("flat", "domain", "cell_type", *SHAPES)
N_CELL_TYPES = 6
_N_PATTERNS = 3 * len(SHAPES)
_CELLS_PER_SPOT = 6


@dataclass(frozen=True)
class GenePrograms:
    baseline: np.ndarray
    """Each gene's baseline fraction of a spot's counts."""
    fold_change: np.ndarray
    """Each gene's fold change where its program is fully active."""
    role: np.ndarray
    """Each gene's index in ROLES."""
    target: np.ndarray
    """The index of the domain, cell type or pattern that upregulates each gene; -1 if flat."""
    composition: np.ndarray
    """Cell type proportions, of shape (domains, cell types)."""
    patterns: np.ndarray
    """The center (x, y) and the angle of each pattern."""

    def compute_loadings(self, gene_effects: np.ndarray) -> np.ndarray:
        """Return loadings of shape (programs, genes), for a sample with these `gene_effects`."""
        level = self.baseline * gene_effects / (self.baseline @ gene_effects)
        first_type = 2 + len(self.composition)
        first_pattern = first_type + N_CELL_TYPES
        role_offsets = np.array([0, 2, first_type, *[first_pattern] * len(SHAPES)])
        loadings = np.zeros((first_pattern + _N_PATTERNS, len(level)))
        upregulated = np.flatnonzero(self.role > 0)
        loadings[0] = np.where(self.role == 0, level, 0)
        loadings[1, upregulated] = level[upregulated]
        program_indices = (role_offsets[self.role] + self.target)[upregulated]
        loadings[program_indices, upregulated] = (level * (self.fold_change - 1))[upregulated]
        return loadings

    def draw_activities(
        self,
        layout: SampleLayout,
        spots: slice | np.ndarray,
        kind: str,
        loadings: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return activities of shape (spots, programs), and each spot's most frequent cell type."""
        domain, unit_coords = layout.domain[spots], layout.unit_coords[spots]
        n_cells = _CELLS_PER_SPOT if kind == "spots" else 1
        cells = rng.multinomial(n_cells, self.composition[domain]) / n_cells
        in_domain = np.eye(len(self.composition))[domain] * rng.gamma(4, 1 / 4, (len(domain), 1))
        shapes = [
            _evaluate_pattern(unit_coords, index, *placement)
            for index, placement in enumerate(self.patterns)
        ]
        activity = np.column_stack([np.ones((len(domain), 2)), in_domain, cells, *shapes])
        # With a fixed total for the other genes, a flat gene's fraction is the same in every spot.
        program_totals = loadings[1:].sum(axis=1)
        activity[:, 1:] *= program_totals[0] / (activity[:, 1:] @ program_totals)[:, None]
        return activity * layout.depth[spots, None], cells.argmax(axis=1)


def draw_programs(n_genes: int, n_domains: int, rng: np.random.Generator) -> GenePrograms:
    role, target = np.zeros(n_genes, np.int8), np.full(n_genes, -1)
    n_markers, n_type_markers, n_planted = max(n_genes // 5, n_domains), n_genes // 8, n_genes // 10
    markers, type_markers, planted, _ = np.split(
        rng.permutation(n_genes), np.cumsum([n_markers, n_type_markers, n_planted])
    )
    role[markers], target[markers] = 1, np.arange(len(markers)) % n_domains
    role[type_markers], target[type_markers] = 2, np.arange(len(type_markers)) % N_CELL_TYPES
    target[planted] = np.arange(len(planted)) % _N_PATTERNS
    role[planted] = 3 + target[planted] % len(SHAPES)
    min_fold, max_fold = np.array([(1, 1), (1.5, 3), (3, 7), (2.5, 4), (2.5, 4), (2, 3)])[role].T
    baseline = rng.lognormal(0, np.where(role == 0, 1.2, 0.8))
    return GenePrograms(
        baseline=baseline / baseline.sum(),
        fold_change=rng.uniform(min_fold, max_fold, n_genes),
        role=role,
        target=target,
        composition=rng.dirichlet(np.full(N_CELL_TYPES, 2.0), n_domains),
        patterns=rng.uniform([-0.3, -0.3, 0], [0.3, 0.3, 2 * np.pi], (_N_PATTERNS, 3)),
    )


def _evaluate_pattern(
    unit_coords: np.ndarray, index: int, x: float, y: float, angle: float
) -> np.ndarray:
    shape, offset = SHAPES[index % len(SHAPES)], unit_coords - (x, y)
    if shape == "hotspot":
        return np.exp(-np.square(offset / 0.14).sum(axis=1))
    if shape == "streak":
        return np.exp(-np.square(offset @ angle_to_vector(angle) / 0.06))
    return np.clip(0.5 + unit_coords @ angle_to_vector(angle), 0, 1)
