"""Times a peer from counts in memory to its result, in the peers' environment.

usage: python -m benchmarks.peers JOB SECTION. The last line printed is the seconds.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from time import perf_counter

import numpy as np
from anndata import AnnData
from scipy import sparse

from .sections import count_regions, load_section
from .timing import measure_added_seconds

_MCLUST_SCRIPT = """suppressMessages(library(mclust)); arguments <- commandArgs(TRUE)
x <- as.matrix(read.table(arguments[1]))
cat(system.time(Mclust(x, as.integer(arguments[2]), "EEE", verbose = FALSE))[["elapsed"]])"""


def _time_mclust(embedding: np.ndarray, n_domains: int) -> float:
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, embedding)
        return float(
            subprocess.check_output(["Rscript", "-e", _MCLUST_SCRIPT, file.name, str(n_domains)])
        )


def preprocess_counts(adata: AnnData, n_genes: int, depth: float | None = 1e4) -> AnnData:
    """Return `n_genes` variable genes, scaled to `depth` (None: the median) and logged."""
    import scanpy

    scanpy.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=n_genes)
    scanpy.pp.normalize_total(adata, target_sum=depth)
    scanpy.pp.log1p(adata)
    return adata[:, adata.var["highly_variable"]].copy()


def compute_banksy_embeddings(adata: AnnData, weights: Sequence[float]) -> Iterator[np.ndarray]:
    """Yield 20 principal components of BANKSY's features for each neighborhood weight λ."""
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from sklearn.decomposition import PCA

    adata.obs[["x", "y"]] = adata.obsm["spatial"]
    plots = dict.fromkeys(["plt_edge_hist", "plt_nbr_weights", "plt_theta"], False)
    graphs = initialize_banksy(adata, ("x", "y", "spatial"), **plots)
    for weight in weights:
        features = generate_banksy_matrix(adata, graphs, [weight], max_m=1, verbose=False)[1]
        yield PCA(20, random_state=0).fit_transform(np.nan_to_num(features.X))


def time_banksy(adata: AnnData) -> float:
    import banksy.embed_banksy
    import banksy.initialize_banksy  # noqa: F401 (imports are not timed)

    preprocess_counts(adata.copy(), 2000)  # compiles scanpy's kernels
    start = perf_counter()
    [embedding] = compute_banksy_embeddings(preprocess_counts(adata, 2000), [0.2])
    return perf_counter() - start + _time_mclust(embedding, count_regions(adata))


def time_stagate(adata: AnnData) -> float:
    """Extrapolate the seconds of the default 1,000 epochs from 10 epochs."""
    from STAGATE_pyG import Cal_Spatial_Net, train_STAGATE

    adata = preprocess_counts(adata, 3000)
    Cal_Spatial_Net(adata, k_cutoff=6, model="KNN", verbose=False)
    return 100 * measure_added_seconds(
        lambda n: train_STAGATE(adata, n_epochs=n, verbose=False), 2, 12
    )


def time_spot2vector(adata: AnnData) -> float:
    """Return the seconds per epoch, averaged over 3 epochs."""
    import spot2vector as peer

    adata = preprocess_counts(adata, 8000)
    for graph, cutoff in (("spatial", 6), ("expression", 4)):
        peer.Build_Graph(adata, neighbors_cutoff=cutoff, cutoff_type="neighbors", graph_type=graph)
    return measure_added_seconds(lambda n: peer.Fit(adata, device="cpu", max_epochs_st=n), 1, 4) / 3


def time_flashs(adata: AnnData) -> float:
    from flashs import FlashS

    coords = np.asarray(adata.obsm["spatial"], float)
    FlashS().fit(coords).test(adata.X[:, :20])  # compiles its kernels
    start = perf_counter()
    FlashS().fit(coords).test(adata.X)
    return perf_counter() - start


def time_scbsp(adata: AnnData) -> float:
    from scbsp import granp

    coords, counts = (
        np.asarray(adata.obsm["spatial"], float),
        sparse.csr_matrix(adata.X, dtype=float),
    )
    start = perf_counter()
    granp(coords, counts)
    return perf_counter() - start


def estimate_flashs_seconds(adata: AnnData) -> float:
    """Extrapolate the seconds for all genes from the time that 30 additional genes take."""
    from flashs import FlashS

    model = FlashS().fit(np.asarray(adata.obsm["spatial"], float))
    return measure_added_seconds(lambda n: model.test(adata.X[:, :n]), 2, 32) * adata.n_vars / 30


JOBS = {
    "banksy": time_banksy,
    "stagate": time_stagate,
    "spot2vector": time_spot2vector,
    "flashs": time_flashs,
    "flashs_extrapolated": estimate_flashs_seconds,
    "scbsp": time_scbsp,
}

if __name__ == "__main__":
    print(f"\n{JOBS[sys.argv[1]](load_section(sys.argv[2]))}")
