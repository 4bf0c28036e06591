"""Domains in shallow bins and cells, with and without pooling."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import stbridge
from stbridge.core.neighbors import compute_spacing

from .sections import count_regions, load_section, print_table, tile_section

N_BINS = 16


def split_into_bins(name: str) -> AnnData:
    """Split each spot into `N_BINS` bins, and assign each count to one of them at random."""
    spots, rng = load_section(name), np.random.default_rng(1)
    entries, coords = sparse.coo_array(spots.X), np.asarray(spots.obsm["spatial"], float)
    rows, genes = (axis.repeat(entries.data.astype(int)) for axis in entries.coords)
    rows = N_BINS * rows + rng.integers(N_BINS, size=len(rows))
    shape = (N_BINS * spots.n_obs, spots.n_vars)
    counts = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, genes)), shape)
    bin_indices = np.arange(N_BINS)  # Vogel's spiral covers a disc uniformly
    offsets = (
        0.52
        * compute_spacing(coords)
        * np.sqrt((bin_indices + 0.5) / N_BINS)
        * np.exp(2.4j * bin_indices)
    )
    spatial = (coords[:, None] + np.c_[offsets.real, offsets.imag]).reshape(-1, 2)
    obs = {"annotation": spots.obs["annotation"].array.repeat(N_BINS)}
    return AnnData(counts, obs, obsm={"spatial": spatial})


def _generate_datasets() -> Iterator[tuple[str, AnnData]]:
    for name in ("dlpfc_151673", "dlpfc_151674", "her2st_A1", "her2st_H1"):
        yield f"`{name}`, split", split_into_bins(name)
    for name in ("merfish_hypothalamus", "osmfish"):
        yield f"`{name}`, tiled", tile_section(name, 50_000)
    for name, n_genes, options in [
        ("18,000 genes in bins, 1% non-zero", 18_000, {"density": 0.01}),
        ("5,000 genes in cells, 4% non-zero", 5000, {"density": 0.04, "kind": "cells"}),
        ("300 genes in cells, 30 counts", 300, {"depth": 30, "kind": "cells"}),
        ("300 genes in cells, three sections", 300, {"kind": "cells", "n_sections": 3}),
    ]:
        yield name, stbridge.simulate(50_000, n_genes, 7, random_state=11, **options)


def _compare_pooling(name: str, adata: AnnData) -> list[object]:
    is_labeled, scores = adata.obs["annotation"].notna(), []
    sample_key = "sample" if "simulation" in adata.uns else None
    for pool_size in (1, None):
        stbridge.find_domains(
            adata, count_regions(adata), pool_size=pool_size, sample_key=sample_key
        )
        scores.append(
            adjusted_rand_score(*(adata.obs[k][is_labeled] for k in ("annotation", "domain")))
        )
    return [name, adata.uns["domain"]["params"]["pool_size"], *scores]


def main() -> None:
    print_table(
        ["ARI", "Pool size", "Single spots", "Default"],
        (_compare_pooling(*t) for t in _generate_datasets()),
    )
