"""Several samples of one simulated tissue, with their counts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...core.thread_pool import map_threads
from .geometry import draw_layout
from .programs import GenePrograms, draw_programs
from .sampling import draw_counts, solve_depth_for_density, stack_row_blocks

_SAMPLE_EFFECT_SD = 0.3  # the standard deviation of a gene's log factor in a sample
_COUNTS_PER_BLOCK = 1_000_000
_PILOT_SPOTS = 1000


@dataclass(frozen=True)
class Experiment:
    counts: sparse.csr_matrix
    coords: np.ndarray
    sample: np.ndarray
    domain: np.ndarray
    cell_type: np.ndarray
    programs: GenePrograms
    depth: float


def draw_experiment(
    n_spots: int,
    n_genes: int,
    n_domains: int,
    n_sections: int,
    kind: str,
    depth: float,
    density: float | None,
    seed: int,
) -> Experiment:
    """Draw all samples. A `density` replaces `depth` by one with that fraction of non-zeros."""
    rng = np.random.default_rng(seed)
    programs = draw_programs(n_genes, n_domains, rng)
    sizes = np.diff(np.arange(n_sections + 1) * n_spots // n_sections)
    layouts = [draw_layout(size, n_domains, kind, rng) for size in sizes.tolist()]
    effects = rng.lognormal(0, _SAMPLE_EFFECT_SD * (n_sections > 1), (n_sections, n_genes))
    loadings = [programs.compute_loadings(effect) for effect in effects]

    if density is not None:
        pilot_means = []
        for layout, sample_loadings in zip(layouts, loadings, strict=True):
            # Sample at evenly spaced quantiles of depth, which determines most of the density.
            ranks = np.linspace(0, len(layout.depth), 2 * -(-_PILOT_SPOTS // n_sections) + 1)
            spots = np.argsort(layout.depth)[ranks[1::2].astype(int)]
            pilot_means.append(
                programs.draw_activities(layout, spots, kind, sample_loadings, rng)[0]
                @ sample_loadings
            )
        depth = solve_depth_for_density(np.concatenate(pilot_means), programs.baseline, density)

    block_size = int(np.clip(_COUNTS_PER_BLOCK / depth, 64, 16384))
    blocks = [
        (sample_index, slice(offset, offset + block_size))
        for sample_index, size in enumerate(sizes)
        for offset in range(0, size, block_size)
    ]
    block_rngs = rng.spawn(len(blocks))
    cell_types = [np.empty(size, np.int8) for size in sizes]

    def draw_block(index: int) -> sparse.csr_array:
        (sample_index, rows), block_rng = blocks[index], block_rngs[index]
        activity, cell_types[sample_index][rows] = programs.draw_activities(
            layouts[sample_index], rows, kind, loadings[sample_index], block_rng
        )
        return draw_counts(
            activity * depth, loadings[sample_index], programs.baseline * depth, block_rng
        )

    counts = stack_row_blocks(map_threads(draw_block, range(len(blocks)), "Simulating"), n_genes)
    return Experiment(
        counts=counts,
        coords=np.concatenate([layout.coords for layout in layouts]),
        sample=np.repeat(np.arange(n_sections), sizes),
        domain=np.concatenate([layout.domain for layout in layouts]),
        cell_type=np.concatenate(cell_types),
        programs=programs,
        depth=depth,
    )
