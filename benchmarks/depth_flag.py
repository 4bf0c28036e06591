"""How often the report's depth flag is raised, for real regions and for thinned patches.

python benchmarks/depth_flag.py SECTION.h5ad...

Each file needs obs["annotation"].
"""

import sys

import numpy as np
from anndata import AnnData
from scipy import sparse

import stbridge
from stbridge.analyses.domains.depth_check import compute_depth_aucs
from stbridge.io.anndata_adapter import to_dataset

N_PATCH_SPOTS = 250
N_PATCHES = 40


def compute_depth_flags(adata: AnnData, column: str) -> np.ndarray:
    dataset = to_dataset(adata, sample_key="sample" if "sample" in adata.obs else None)
    table = compute_depth_aucs(dataset, dataset.get_groups("key", column, allow_missing=True))
    return table.dropna()["depth_only"].to_numpy()


def thin_random_patch(adata: AnnData, fraction: float, rng: np.random.Generator) -> AnnData:
    coords, counts = np.asarray(adata.obsm["spatial"], float), sparse.csr_matrix(adata.X, dtype=int)
    distance = np.linalg.norm(coords - rng.choice(coords), axis=1)
    patch = distance <= np.sort(distance)[N_PATCH_SPOTS - 1]
    keep_probability = np.repeat(np.where(patch, fraction, 1), np.diff(counts.indptr))
    counts = sparse.csr_matrix(
        (rng.binomial(counts.data, keep_probability), counts.indices, counts.indptr), counts.shape
    )
    obs = adata.obs.assign(patch=np.where(patch, "patch", None))
    return AnnData(counts, obs, obsm={"spatial": coords})


if __name__ == "__main__":
    for path in sys.argv[1:]:
        adata, rng = stbridge.read(path), np.random.default_rng(0)
        region_flags = compute_depth_flags(adata, "annotation")
        print(f"{path}: {region_flags.sum()} of {len(region_flags)} annotated regions")
        for fraction in (0.1, 0.25) if adata.n_obs >= 10 * N_PATCH_SPOTS else ():
            n_flagged = sum(
                compute_depth_flags(thin_random_patch(adata, fraction, rng), "patch").sum()
                for _ in range(N_PATCHES)
            )
            print(f"  {n_flagged} of {N_PATCHES} patches thinned to {fraction:.0%}")
