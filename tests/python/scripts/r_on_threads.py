"""Start R from concurrent worker threads, and compare their results with the main thread's."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import stbridge

warnings.filterwarnings("error", category=UserWarning)
adata = stbridge.simulate(120, 20, n_domains=3)
coords, labels = adata.obsm["spatial"], adata.obs["annotation"].to_numpy()


def compute_results(seed: int) -> list[object]:
    shuffled = np.random.default_rng(seed).permutation(labels)
    return [
        stbridge.spari(labels, shuffled, coords, f_func_input=lambda t: 0.7 / (1 + t)),
        stbridge.perm_test(labels, shuffled, coords, replicate_times=5, random_seed=seed),
        stbridge.mclust(coords, 2 + seed % 3),
        stbridge.from_spe(stbridge.to_spe(adata[seed:].copy())).X.toarray(),
    ]


with ThreadPoolExecutor(4) as pool:
    actual = list(pool.map(compute_results, range(8)))
np.testing.assert_equal(actual, [compute_results(seed) for seed in range(8)])

from rpy2 import robjects  # noqa: E402

assert list(robjects.r("1:3")) == [1, 2, 3]
