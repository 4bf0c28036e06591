"""Input over a limit raises an error before memory is allocated."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import stbridge as sb
from stbridge.core import limits
from stbridge.core.dataset import SpatialDataset
from stbridge.stats.pca import compute_principal_axes

ROOT = Path(__file__).parents[3]


def create_dataset(n_spots, n_genes=1, **options):
    """A section of any size that takes no memory."""
    obs, var = (pd.DataFrame(index=pd.RangeIndex(n)) for n in (n_spots, n_genes))
    matrix, coords = (np.broadcast_to(1.0, (n_spots, n)) for n in (n_genes, 2))
    return SpatialDataset(matrix, coords, obs, var, **options)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    adata = AnnData(sparse.eye(30_000, format="csr"), obsm={"spatial": rng.random((30_000, 2))})
    adata.obs["pair"] = np.arange(30_000) // 2
    adata.obs["other"] = np.arange(30_000) % 15_000
    return adata


def call_with_dense_distances(_):
    labels = np.zeros(50_001, np.int8)
    sb.spari(labels, labels, dist_mat=np.broadcast_to(np.float32(1), (50_001, 50_001)))


OVER_LIMIT = {
    "1,000,000,001 spots": lambda _: create_dataset(10**9 + 1).counts,
    "2,000,000,000 spots": lambda _: create_dataset(2 * 10**9).coords,
    "1,000,001 genes": lambda _: create_dataset(10**6, 10**6 + 1).counts,
    "15,000 sections": lambda adata: sb.find_markers(adata, "pair", group=0, sample_key="pair"),
    "at most 100, not 101": lambda adata: sb.find_domains(adata, 101),
    "at most 50, not 51": lambda adata: sb.find_patterns(adata, 51),
    "fewer groups": lambda adata: sb.find_markers(adata, "pair"),
    "225,000,000 combinations": lambda adata: sb.composition(adata, "pair", "other"),
    "30,001 genes for principal": lambda _: compute_principal_axes([np.ones((2, 30_001))], 2),
    "50,001 spots with dense distances": call_with_dense_distances,
    "n_spots must be at most": lambda _: sb.simulate(10**12),
    "n_genes must be at most": lambda _: sb.simulate(100, 10**10),
    "n_domains must be at most": lambda _: sb.simulate(10**6, 10**5, 10**4),
    "n_sections must be at most": lambda _: sb.simulate(10**7, n_sections=10**5),
    "50,000,000,000 possible": lambda _: sb.simulate(10**7, 10**4, density=0.5),
    "10,000,000,000 possible": lambda _: sb.simulate(10**7, 10**4),
    "fewer sections, domains or genes": lambda _: sb.simulate(10**5, 10**6, n_sections=1000),
}


@pytest.mark.parametrize("message", OVER_LIMIT)
def test_the_error_comes_before_the_memory_is_allocated(message, wide):
    for name in ("composition", "find_domains", "find_patterns", "simulate", "spari"):
        getattr(sb, name)  # imports take memory too
    tracemalloc.start()
    try:
        with pytest.raises(sb.InputError, match=message):
            OVER_LIMIT[message](wide)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_dozens_of_sections_of_five_million_cells_are_within_the_limits():
    study = create_dataset(96 * 5_000_000, 60_000)
    study.positions = "read only once the size has passed"
    with pytest.raises(sb.InputError, match="dense table of numbers"):
        _ = study.unchecked_coords
    assert min(limits.MAX_SAMPLES // 96, limits.MAX_GENES // 60_000) >= 1


def test_the_manual_states_every_limit_of_both_languages():
    stated = (ROOT / "docs" / "limits.md").read_text("utf-8")
    in_r = re.findall(r"\.max(\w+) <- (\d+)L", (ROOT / "R" / "spari-pairs.R").read_text("utf-8"))
    assert int(dict(in_r)["DenseSpots"]) == limits.MAX_DENSE_DISTANCES
    numbers = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    for number in [*numbers, *(int(value) for _, value in in_r)]:
        assert f"| {number:,} |" in stated
