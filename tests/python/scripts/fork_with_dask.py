"""Use a local Dask cluster from a worker forked after the parent has used it."""

from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import offload

import stbridge

adata = stbridge.simulate(300, 40, n_domains=3)


def compute_labels(scheduler: object) -> np.ndarray:
    return stbridge.find_domains(adata, 3, scheduler=scheduler, copy=True).obs["domain"].to_numpy()


def run_worker() -> np.ndarray:
    with pytest.raises(stbridge.InputError, match="client is closed"):
        compute_labels(client)
    with Client(address, set_as_default=False) as worker_client:
        assert worker_client.sync(offload, int, "7") == 7  # as for a large message
    return compute_labels(address)


with (
    LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster,
    Client(cluster, set_as_default=False) as client,
):
    address, expected = cluster.scheduler_address, compute_labels(client)
    client.sync(offload, int, "7")
    with get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply(run_worker), expected)
