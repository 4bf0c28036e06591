"""The sparse and dense EM for the fractions of a spot."""

import numpy as np
import pytest
from scipy import sparse

from stbridge.analyses.cell_types import spot_fractions


@pytest.mark.parametrize("sparse_cost", [1e-9, 8, 1e9], ids=["sparse", "mixed", "dense"])
def test_fractions_reach_the_posterior_mode(sparse_cost, monkeypatch):
    monkeypatch.setattr(spot_fractions, "_SPARSE_COST", sparse_cost)
    monkeypatch.setattr(spot_fractions, "_SPARSE_CHUNK_ENTRIES", 2000)
    rng = np.random.default_rng(0)
    # Each type has its own 20 genes, so the mode is proportional to its counts plus the prior.
    shares = np.kron(np.eye(3), np.full(20, 0.05)).astype(np.float32)
    counts = rng.poisson(rng.permutation(np.geomspace(1e-3, 5, 400))[:, None], (400, 60))
    start, prior = np.full((400, 3), 1 / 3, np.float32), rng.uniform(0.1, 1, (400, 3))
    actual = spot_fractions.solve_fractions(
        sparse.csr_array(counts, dtype=np.float32), shares, start, prior.astype(np.float32)
    )
    expected = counts.reshape(400, 3, 20).sum(axis=2) + prior
    np.testing.assert_allclose(actual, expected / expected.sum(axis=1, keepdims=True), rtol=1e-5)
