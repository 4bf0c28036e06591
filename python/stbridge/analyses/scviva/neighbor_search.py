"""The nearest neighbors of each cell within its sample."""

import numpy as np
from scipy.spatial import KDTree

from ...core.neighbors import get_group_indices
from ...core.row_operations import iter_row_chunks
from ...core.thread_pool import get_thread_count


def find_nearest_neighbors(
    coords: np.ndarray,
    samples: np.ndarray,
    n_neighbors: int,
    eligible: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Return each cell's `n_neighbors` nearest `eligible` cells, by distance and padded with -1.

    Ties are broken by `order`, so that the result does not depend on the input order.
    """
    table = np.full((len(coords), n_neighbors), -1, np.int32)
    for positions in get_group_indices(samples[order]):
        cells = order[positions]
        candidates = cells[eligible[cells]]
        if not len(candidates):
            continue
        tree, padded_candidates = (
            KDTree(coords[candidates], balanced_tree=False),
            np.append(candidates, -1),
        )
        # query in tree order, for cache locality
        cells = np.concatenate([candidates[tree.indices], cells[~eligible[cells]]])
        for rows in iter_row_chunks(len(cells), 4 * n_neighbors):
            query_cells = cells[rows]
            neighbors = padded_candidates[
                tree.query(coords[query_cells], n_neighbors + 1, workers=get_thread_count())[1]
            ]
            is_other_cell = neighbors != query_cells[:, None]
            # among duplicate coordinates, a cell may be missing from its own result
            is_other_cell[:, -1] &= ~is_other_cell.all(axis=1)
            table[query_cells] = neighbors[is_other_cell].reshape(len(query_cells), n_neighbors)
    return table
