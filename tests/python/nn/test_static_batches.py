"""scVIVA's static-shape mini-batches, which run on any device, against the sparse ones."""

import numpy as np
import pytest
from scipy import sparse

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.torch


def test_static_batch_gives_the_same_counts_and_loss():
    from stbridge.analyses.scviva.gpu_minibatches import GpuCellLoader
    from stbridge.analyses.scviva.minibatches import CellLoader, NeighborTable
    from stbridge.analyses.scviva.module import NetworkConfig, ScvivaNetwork
    from stbridge.nn.training import use_seed

    rng, device = np.random.default_rng(0), torch.device("cpu")
    counts, types = rng.poisson(0.5, (40, 12)).astype(np.float32), rng.integers(0, 4, 40)
    table = rng.integers(-1, 40, (40, 5)).astype(np.int32)
    counts[-1], table[3] = 0, -1  # an empty last cell, and a cell without neighbors
    neighbors = NeighborTable(table, types, 4, rng.standard_normal((40, 3), np.float32))
    loader = CellLoader(sparse.csr_array(counts), types, np.zeros(40, int), neighbors, device)
    indices = rng.permutation(40)
    batches = loader(indices), GpuCellLoader(loader)(torch.from_numpy(indices))
    np.testing.assert_array_equal(batches[1].counts, counts[indices])
    losses = []
    for batch in batches:
        with use_seed(0, device):
            config = NetworkConfig(12, 4, 1, 3, 8, 2, "poisson", "standard", True, 10)
            losses.append(ScvivaNetwork(config).compute_loss(batch, 1).item())
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
