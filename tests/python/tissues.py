"""Small simulated datasets with known domain labels."""

import anndata
import numpy as np
from scipy import sparse


def simulate_stripes(kinds=(0, 1, 2), side=24, seed=0, gene_effect=0.0, depth=1.0):
    """Simulate a `side` by `side` grid with one vertical stripe per domain label in `kinds`.

    Label k, stored in `obs["truth"]`, upregulates genes 10k to 10k + 9 by a factor of 3.
    """
    rng = np.random.default_rng(seed)
    coords = np.indices((side, side)).reshape(2, -1).T.astype(float)
    truth = np.array(kinds)[(coords[:, 0] * len(kinds) // side).astype(int)]
    means = 1.0 + 2.0 * (np.arange(80) // 10 == truth[:, None])
    means *= depth * np.exp(gene_effect * rng.normal(size=80))
    adata = anndata.AnnData(sparse.csr_matrix(rng.poisson(means)), obsm={"spatial": coords})
    adata.obs["truth"] = truth
    return adata
