"""`stbridge run` in a process that also uses scanpy."""

import pytest
from sklearn.metrics import adjusted_rand_score

import stbridge
from stbridge.cli import main


@pytest.mark.slow
def test_run_reads_and_writes_files_that_scanpy_uses(tmp_path):
    sc = pytest.importorskip("scanpy")
    adata = stbridge.simulate(600, 100, n_domains=3)
    sc.pp.calculate_qc_metrics(adata, percent_top=[10], out=False)  # compiles with numba
    adata.write_h5ad(tmp_path / "input.h5ad")
    assert main(["run", str(tmp_path / "input.h5ad"), "--domains", "3", "-o", str(tmp_path)]) == 0

    result = sc.io.read_h5ad(tmp_path / "result.h5ad")
    assert adjusted_rand_score(result.obs["annotation"], result.obs["domain"]) > 0.7
    sums = sc.get.aggregate(result, "domain", "sum").layers["sum"]
    assert sums.sum() == adata.obs["total_counts"].sum()
