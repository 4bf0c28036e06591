"""Work on a real local Dask cluster, with worker processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from every_analysis import ANALYSES, get_marks, simulate_two_domains

import stbridge
from stbridge import InputError
from stbridge.cli import main
from stbridge.core.counts import Counts
from stbridge.core.dask_executor import use_scheduler

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402

pytestmark = [pytest.mark.dask, pytest.mark.slow]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "local_directory": str(tmp_path_factory.mktemp("workers")),
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def tissue():
    adata = stbridge.simulate(1200, 60, n_domains=3, n_sections=2)
    adata.X.data[: adata.X.indptr[1]] = 0  # domains are then found on a subset of the rows
    return adata


@pytest.fixture(scope="module")
def directory(tissue, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stores")
    with anndata.settings.override(allow_write_nullable_strings=True):
        tissue.write_h5ad(directory / "tissue.h5ad")
        tissue.write_zarr(directory / "tissue.zarr")
    return directory


@pytest.fixture(scope="module")
def expected(tissue):
    adata = stbridge.find_svgs(tissue, sample_key="sample", copy=True)
    return stbridge.find_domains(adata, 3, sample_key="sample", copy=True)


def count_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def assert_same(actual, expected):
    pd.testing.assert_frame_equal(
        actual.var, expected.var, check_exact=True, check_index_type=False
    )
    for name in ("domain", "domain_confidence"):
        np.testing.assert_array_equal(actual.obs[name], expected.obs[name])
    np.testing.assert_array_equal(actual.obsm["X_domain"], expected.obsm["X_domain"])


def test_workers_give_the_same_genes_and_domains(client, tissue, expected):
    adata = tissue.copy()
    for find in (stbridge.find_svgs, lambda *a, **k: stbridge.find_domains(*a, 3, **k)):
        before = count_tasks(client)
        find(adata, sample_key="sample", scheduler=client)
        assert count_tasks(client) > before + 5
    assert_same(adata, expected)
    assert client.status == "running"


def test_workers_pool_a_file_as_memory_is_pooled(client, tissue, directory):
    options = {"n_domains": 3, "sample_key": "sample", "pool_size": 4}
    there = stbridge.find_domains(directory / "tissue.h5ad", scheduler=client, **options)
    assert_same(there, stbridge.find_domains(tissue, copy=True, **options))


def test_workers_read_a_zarr_store_for_themselves(client, tissue, directory):
    counts = Counts(stbridge.read(directory / "tissue.zarr", backed=True).X)
    with use_scheduler(client):
        assert (counts.get_columns(slice(None)) != tissue.X).nnz == 0
    assert counts.on_disk


@pytest.mark.parametrize("name", ["annotate_cells", "deconvolve_spots"])
def test_workers_give_the_same_cell_types(name, client, tissue, directory):
    analyze, before = getattr(stbridge, name), count_tasks(client)
    options = {"sample_key": "sample", "key_added": "result"}
    paths = directory / "tissue.h5ad", directory / "tissue.zarr"
    actual = analyze(*paths, scheduler=client, **options)
    assert count_tasks(client) > before + 10
    expected = analyze(tissue, tissue, copy=True, **options)
    np.testing.assert_equal(
        *(
            {key: np.asarray(value) for key, value in data.obsm.items()}
            for data in (actual, expected)
        )
    )
    pd.testing.assert_frame_equal(
        *(data.obs.filter(like="result") for data in (actual, expected)),
        check_exact=True,
        check_index_type=False,
    )


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=get_marks(name))
        for name in ("interactions", "typed_interactions", "gradients", "conditions")
    ],
)
def test_workers_give_the_same_table_from_a_file(name, client, tmp_path):
    adata, before = simulate_two_domains(), count_tasks(client)
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "tissue.h5ad")
    actual = ANALYSES[name](stbridge.read(tmp_path / "tissue.h5ad", backed=True), scheduler=client)
    assert count_tasks(client) > before
    pd.testing.assert_frame_equal(actual, ANALYSES[name](adata), check_exact=True)


def test_the_command_uses_the_workers(client, directory, expected, tmp_path):
    before = count_tasks(client)
    options = ["--domains", "3", "--sample-key", "sample", "--scheduler", client.scheduler.address]
    assert main(["run", str(directory / "tissue.h5ad"), "-o", str(tmp_path), *options]) == 0
    assert count_tasks(client) > before + 10
    actual = anndata.read_h5ad(tmp_path / "result.h5ad")
    actual.var = actual.var[expected.var.columns]
    assert_same(actual, expected)


@pytest.mark.torch
def test_gaussian_processes_are_the_same(client, tissue):
    pytest.importorskip("gpytorch")
    options = {"genes": list(tissue.var_names[:3]), "sample_key": "sample"}
    here = stbridge.VISGP(n_steps=3, device="cpu").fit(tissue, **options)
    there = stbridge.VISGP(n_steps=3, device="cpu").fit(tissue, scheduler=client, **options)
    pd.testing.assert_frame_equal(there.table, here.table, check_exact=True)
    assert here.table["fitted"].all()
    assert any(client.run(lambda: "gpytorch" in sys.modules).values())


def test_sweeps_are_the_same(client, tissue, directory, tmp_path):
    def change_directory(section, seed, home=os.getpid()):  # noqa: B008
        return np.arange(section.n_obs) % 2 * (os.getpid() != home)

    options = {"n_domains": 3, "sample_key": "sample"}
    here = stbridge.seed_sweep(tissue, "prior", 2, **options).runs
    there = stbridge.seed_sweep(
        tissue, ["prior", change_directory], 2, scheduler=client, **options
    ).runs
    pd.testing.assert_frame_equal(there[:4], here, check_exact=True)
    assert list(there["n_domains"][4:]) == [2] * 4

    before = count_tasks(client)
    flags = ["--method", "prior", "--seeds", "2", "--domains", "3", "--sample-key", "sample"]
    flags += ["-o", str(tmp_path), "--scheduler", client.scheduler.address]
    assert main(["sweep", str(directory / "tissue.h5ad"), *flags]) == 0
    assert count_tasks(client) >= before + 4
    np.testing.assert_allclose(pd.read_csv(tmp_path / "runs.csv")["agreement"], here["agreement"])


def test_a_file_that_workers_cannot_see_is_named(client, directory, tmp_path):
    path = Path(shutil.copy(directory / "tissue.h5ad", tmp_path))
    adata = stbridge.read(path, backed=True)
    path.rename(tmp_path / "moved.h5ad")  # this process still has it open
    with pytest.raises(InputError, match=r"^A Dask worker.*tissue\.h5ad.*No such file.*\.$"):
        stbridge.find_svgs(adata, sample_key="sample", scheduler=client)
    assert "svg" not in adata.uns


def test_other_counts_at_the_same_path_are_rejected(client, tissue, directory, tmp_path):
    path = Path(shutil.copy(directory / "tissue.h5ad", tmp_path))
    adata = stbridge.read(path, backed=True)
    anndata.AnnData(tissue.X[::-1]).write_h5ad(tmp_path / "new.h5ad")
    path.rename(tmp_path / "moved.h5ad")
    (tmp_path / "new.h5ad").replace(path)
    with pytest.raises(InputError, match=r"finds other counts in .*tissue\.h5ad"):
        stbridge.find_svgs(adata, sample_key="sample", scheduler=client)


def test_an_overwritten_input_keeps_its_results(client, directory, tmp_path):
    path = Path(shutil.copy(directory / "tissue.h5ad", tmp_path))
    expected_pvalues = stbridge.find_svgs(path, sample_key="sample").var["svg_pvalue"]
    adata = stbridge.read(path, backed=True)
    adata[:100].write_h5ad(path)
    stbridge.find_svgs(adata, sample_key="sample", scheduler=client)
    np.testing.assert_array_equal(adata.var["svg_pvalue"], expected_pvalues)


def test_a_slow_run_does_not_keep_later_ones_from_being_saved(client, tissue, tmp_path):
    def wait_for_other_runs(section, seed):
        """Seed 0 gives two domains only if it sees seed 1 saved."""
        later, deadline = tmp_path / "runs" / "0-0-1.npz", time.monotonic() + 20
        while seed == 0 and not later.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return np.arange(section.n_obs) % 2 * later.exists()

    section = tissue[tissue.obs["sample"] == "section_1"].copy()
    runs = stbridge.seed_sweep(
        section, wait_for_other_runs, 2, folder=tmp_path, scheduler=client
    ).runs
    assert list(runs["n_domains"]) == [2, 1]


def test_a_dask_array_is_read_in_blocks(tissue, expected):
    import dask.array

    adata = tissue.copy()
    adata.X = dask.array.from_array(tissue.X, chunks=(500, -1), asarray=False)
    stbridge.find_svgs(adata, sample_key="sample")
    np.testing.assert_array_equal(adata.var["svg_pvalue"], expected.var["svg_pvalue"])


def test_an_unreachable_scheduler_is_one_line(directory, tmp_path, capsys):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        flags = ["-o", str(tmp_path / "out"), "--scheduler", address]
        assert main(["run", str(directory / "tissue.h5ad"), *flags]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(f"stbridge: No Dask scheduler answers at '{address}'")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("scheduler", ["", 8786, "nonsense://127.0.0.1"])
def test_what_is_no_scheduler_is_rejected(tissue, scheduler):
    with pytest.raises(InputError, match=r"must be a Dask Client or an address|unknown address"):
        stbridge.find_svgs(tissue, scheduler=scheduler)


def test_workers_load_the_sources_that_r_loaded(client, directory, tmp_path):
    sources = shutil.copytree(Path(stbridge.__file__).parent, tmp_path / "stbridge")
    script = f"""
import importlib, runpy, numpy
name = runpy.run_path({str(sources / "r_adapter/loader.py")!r})["load"]({str(sources)!r})
counts = importlib.import_module(f"{{name}}.core.counts")
cluster = importlib.import_module(f"{{name}}.core.dask_executor")
with cluster.use_scheduler({client.scheduler.address!r}):
    print(counts.Counts(numpy.ones((2000, 3))).totals.gene_counts)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[2000. 2000. 2000.]\n", done.stderr
    assert any(client.run(lambda: "stbridge_in_r.core.counts" in sys.modules).values())


def test_a_workers_threads_wait_for_the_sources_that_r_loaded(tmp_path):
    sources = shutil.copytree(Path(stbridge.__file__).parent, tmp_path / "stbridge")
    start = sources / "__init__.py"
    start.write_text(f"__import__('time').sleep(0.2)\n{start.read_text()}")
    script = f"""
import concurrent.futures, importlib, pickle, runpy, sys
name = runpy.run_path({str(sources / "r_adapter/loader.py")!r})["load"]({str(sources)!r})
executor = importlib.import_module(f"{{name}}.core.dask_executor")
task = executor._create_task_class()(pickle.dumps(abs))
del sys.modules[name]  # as on a new worker
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    print([error_message for error_message, _ in pool.map(task.run_task, [pickle.dumps(1)] * 2)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['', '']\n", done.stderr


def test_a_worker_killed_part_way_changes_nothing(client, tmp_path):
    values = np.random.default_rng(0).poisson(1.0, (200_000, 2))
    counts, victim, home = Counts(values), tmp_path / "victim", os.getpid()
    middle = counts.slices[len(counts.slices) // 2]

    def add(block, rows):
        if rows == middle and os.getpid() != home and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block.sum(axis=0), os.getpid()

    workers = set(client.run(os.getpid).values())
    with use_scheduler(client):
        sums, processes = zip(*counts.map(add), strict=True)
    np.testing.assert_array_equal(sums, [values[rows].sum(axis=0) for rows in counts.slices])
    assert int(victim.read_text()) in workers
    assert home not in processes and set(processes) - {int(victim.read_text())}
