"""Start scikit-learn's OpenMP threads, then import stbridge only in a forked worker."""

from multiprocessing import get_context

import numpy as np
from sklearn.cluster import KMeans


def compute_labels() -> np.ndarray:
    import stbridge

    adata = stbridge.simulate(600, 40, n_domains=3)
    stbridge.find_domains(adata, 3, cluster="bayesian")
    return adata.obs["domain"].to_numpy()


KMeans(3, random_state=0).fit(np.random.default_rng(0).random((2000, 2)))
with get_context("fork").Pool(1) as pool:
    np.testing.assert_equal(pool.apply(compute_labels), compute_labels())
