"""Compare torch, scikit-learn and R results between a parent and its forked workers."""

from multiprocessing import get_context

import numpy as np

import stbridge

adata = stbridge.simulate(300, 40, n_domains=3)


def compute_results() -> dict[str, np.ndarray]:
    model = stbridge.StaR(n_hidden=32, n_latent=6, n_epochs=3)
    model.fit(adata.copy())
    results = {"StaR": model.embed(adata)}
    for cluster in ("bayesian", "leiden"):
        labeled = stbridge.find_domains(adata, 3, cluster=cluster, copy=True)
        results[cluster] = labeled.obs["domain"].to_numpy()
    results["scores"] = stbridge.score_domains(labeled, "annotation").iloc[:, 1:].to_numpy()
    return results


expected = compute_results()
with get_context("fork").Pool(1) as pool:
    np.testing.assert_equal(pool.apply(compute_results), expected)
