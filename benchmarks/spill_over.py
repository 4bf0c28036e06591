"""Single cells with planted markers, and planted spill-over from their neighbours."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import expit

ROLES = np.repeat(["stroma", "tumour", "immune", "marker", "flat"], [20, 20, 20, 20, 70])


def simulate_spill_over(n_cells: int = 4000, seed: int = 0, spill: float = 0.2) -> anndata.AnnData:
    """Simulate stroma among tumor cells on the left, and among immune cells on the right.

    The "marker" genes are upregulated 3-fold in the left stroma only. The fraction `spill` of each
    cell's molecules comes from its 6 nearest neighbors, so the left stroma also appears to express
    the "tumour" genes.
    """
    rng = np.random.default_rng(seed)
    coords = rng.uniform(size=(n_cells, 2))
    is_left = coords[:, 0] < 0.5
    types = np.where(rng.random(n_cells) < 0.4, "stroma", np.where(is_left, "tumour", "immune"))
    rates = _make_type_rates(types)
    rates[np.ix_(is_left & (types == "stroma"), ROLES == "marker")] *= 3
    obs = pd.DataFrame({"cell_type": types, "side": np.where(is_left, "left", "right")})
    return _draw_cells(rates, 250, spill, coords, obs, rng)


def simulate_compact_tumor(
    n_cells: int = 4000, seed: int = 0, spill: float = 0.2
) -> anndata.AnnData:
    """Simulate a disk of tumor cells in a mixture of stroma and immune cells.

    85% of the cells in the disk are tumor cells, which have 10 times as many molecules. The
    spill-over fraction varies between cells, with mean `spill`, so some have mostly tumor
    molecules. "location" is "adjacent" for cells with a tumor cell among their 6 nearest neighbors.
    """
    rng = np.random.default_rng(seed)
    coords = rng.uniform(size=(n_cells, 2))
    tumor_probability = 0.85 * expit((0.25 - np.linalg.norm(coords - 0.5, axis=1)) / 0.015)
    is_tumor = rng.random(n_cells) < tumor_probability
    types = np.where(is_tumor, "tumour", np.where(rng.random(n_cells) < 0.7, "stroma", "immune"))
    is_adjacent = is_tumor[_find_neighbors(coords)].any(axis=1)
    obs = pd.DataFrame(
        {"cell_type": types, "location": np.where(is_adjacent, "adjacent", "distant")}
    )
    spill_fractions = rng.beta(2 * spill, 2 * (1 - spill), (n_cells, 1))
    depths = np.where(is_tumor, 1000, 100)[:, None]
    return _draw_cells(_make_type_rates(types), depths, spill_fractions, coords, obs, rng)


def _make_type_rates(types: np.ndarray) -> np.ndarray:
    return np.where(types[:, None] == ROLES, 3.0, np.where(np.isin(ROLES, types), 0.05, 1.0))


def _find_neighbors(coords: np.ndarray) -> np.ndarray:
    return KDTree(coords).query(coords, range(2, 8))[1]


def _draw_cells(
    rates: np.ndarray,
    median_depth: float | np.ndarray,
    spill: float | np.ndarray,
    coords: np.ndarray,
    obs: pd.DataFrame,
    rng: np.random.Generator,
) -> anndata.AnnData:
    """Draw counts from each cell's `rates`, mixed with its neighbors' by the fraction `spill`."""
    rates = rates * (rng.lognormal(0, 0.5, len(ROLES)) * rng.gamma(20, 1 / 20, rates.shape))
    depths = rng.lognormal(np.log(median_depth), 0.3, (len(rates), 1))
    rates *= depths / rates.sum(axis=1, keepdims=True)
    neighbor_rates = rates[_find_neighbors(coords)].mean(axis=1)
    counts = sparse.csr_array(
        rng.poisson((1 - spill) * rates + spill * neighbor_rates), dtype=np.float32
    )
    var = pd.DataFrame({"role": ROLES}, [f"{role}{index}" for index, role in enumerate(ROLES)])
    return anndata.AnnData(counts, obs.rename(index=str), var, obsm={"spatial": coords})


def count_marker_calls(table: pd.DataFrame) -> list[int]:
    """Count the markers kept (of 20), the spill-over genes that DE calls, and those rejected."""
    roles = ROLES[table["gene_index"]]
    is_false_call = (roles == "tumour") & table["is_de"] & (table["lfc_median"] > 0)
    is_marker = table["is_marker"]
    return [
        int(mask.sum())
        for mask in ((roles == "marker") & is_marker, is_false_call, is_false_call & ~is_marker)
    ]
