"""`cluster_cells` beside scanpy's standard recipe, and null checks of the clusters' markers."""

from collections.abc import Iterator
from functools import partial

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

import stbridge

from .calibration import score_markers
from .sections import get_section_path, load_section, print_table
from .timing import measure_process, measure_seconds

SECTION_NAMES = (
    "merfish_hypothalamus",
    "starmap_mpfc",
    "xenium_breast_crop",
    "cosmx_lung_crop",
    "seqfish_embryo2",
    "osmfish",
)
REFERENCE_NAMES = ("breast_wu", "pdac_a_indrop", "mob_tepe")
NULL_SECTION_NAMES = ("merfish_hypothalamus", "xenium_breast_crop", "cosmx_lung_crop")
N_SEEDS = 3
_N_VARIABLE_GENES = 2000


def run_scanpy(adata: AnnData, seed: int = 0) -> pd.Series:
    import scanpy

    adata = AnnData(adata.X.astype(np.float32))
    scanpy.pp.normalize_total(adata)
    scanpy.pp.log1p(adata)
    if adata.n_vars > _N_VARIABLE_GENES:
        scanpy.pp.highly_variable_genes(adata, n_top_genes=_N_VARIABLE_GENES)
    scanpy.pp.pca(adata)
    scanpy.pp.neighbors(adata)
    scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2, random_state=seed)
    return adata.obs["leiden"]


def run_stbridge(adata: AnnData, seed: int = 0) -> pd.Series:
    adata = AnnData(adata.X)
    stbridge.cluster_cells(adata, random_state=seed)
    return adata.obs["cell_cluster"]


def draw_cells(
    n_cells: int, name: str = "xenium_breast_crop", is_structured: bool = True
) -> AnnData:
    """Poisson counts at a section's depths, around its cell types' profiles or its mean profile."""
    section, rng = load_section(name), np.random.default_rng(0)
    counts = sparse.csr_array(section.X, dtype=np.float64)
    types = pd.factorize(section.obs["cell_type"], use_na_sentinel=False)[0] * is_structured
    profiles = np.array([counts[types == code].sum(axis=0) for code in range(types.max() + 1)])
    profiles /= profiles.sum(axis=1, keepdims=True)
    sources, depth = rng.integers(section.n_obs, size=n_cells), counts.sum(axis=1)
    blocks = [
        sparse.csr_array(rng.poisson(depth[rows, None] * profiles[types[rows]]).astype(np.float32))
        for rows in np.array_split(sources, -(-n_cells // 10_000))
    ]
    adata = AnnData(sparse.vstack(blocks, format="csr"))
    adata.obs["cell_type"] = pd.Categorical(types[sources])
    return adata


def compute_nmi(adata: AnnData, clusters: pd.Series) -> float:
    is_labeled = adata.obs["cell_type"].notna().to_numpy() & clusters.notna().to_numpy()
    return normalized_mutual_info_score(adata.obs["cell_type"][is_labeled], clusters[is_labeled])


def _compare_accuracy() -> Iterator[list[object]]:
    for name in (*SECTION_NAMES, *REFERENCE_NAMES):
        path = get_section_path(name)
        if name in REFERENCE_NAMES:
            path = path.parents[1] / "references" / path.name
        adata = anndata.read_h5ad(path)
        row: list[object] = [f"`{name}`", adata.obs["cell_type"].nunique()]
        for run in (run_stbridge, run_scanpy):
            runs = [run(adata, seed) for seed in range(N_SEEDS)]
            row += [np.mean([compute_nmi(adata, labels) for labels in runs]), runs[0].nunique()]
        yield row


def _check_markers(name: str) -> list[object]:
    row: list[object] = [f"`{name}`"]
    section = load_section(name)
    for adata in (draw_cells(section.n_obs, name, is_structured=False), section):
        stbridge.cluster_cells(adata)
        row += score_markers(stbridge.find_markers(adata, "cell_cluster"))
    return [*row, section.n_vars]


def main() -> None:
    header = ["Data", "Types", "NMI", "Clusters", "scanpy: NMI", "scanpy: clusters"]
    print_table(header, _compare_accuracy(), 3)
    header = ["Section", "Null: p < 0.05", "Null: genes called", "p < 0.05", "Called", "Genes"]
    print_table(header, map(_check_markers, NULL_SECTION_NAMES), 3)


def report_speed(n_cells: int = 200_000, max_cells: int = 1_000_000) -> None:
    """Time both methods after a warm-up, and then a process that also draws `max_cells` cells."""
    adata, rows = draw_cells(n_cells), []
    for name, run in (("stbridge", run_stbridge), ("scanpy", run_scanpy)):
        run(adata[:10_000].copy())
        rows.append([name, measure_seconds(partial(run, adata), 1)])
    print_table([f"{n_cells:,} cells", "Seconds"], rows, 1)
    code = f"from benchmarks.cell_clusters import *; run_stbridge(draw_cells({max_cells}))"
    print_table(["Cells", "Seconds", "Peak GB"], [[f"{max_cells:,}", *measure_process(code)]], 1)


if __name__ == "__main__":
    main()
