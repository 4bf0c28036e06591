"""Counts that stay on disk."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stbridge
from stbridge.cli import main
from stbridge.core.counts import Counts
from stbridge.io import h5ad_writer


def write_adata(adata, path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        (adata.write_zarr if path.suffix == ".zarr" else adata.write_h5ad)(path)
    return path


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.fixture(scope="module")
def simulated_adata():
    return stbridge.simulate(1200, 40, n_domains=3)


@pytest.mark.parametrize("name", ["sparse.h5ad", "dense.h5ad", "sparse.zarr"])
@pytest.mark.slow
def test_backed_results_equal_in_memory_results(simulated_adata, tmp_path, name):
    adata = simulated_adata.copy()
    adata.X = to_dense(adata.X) if "dense" in name else adata.X
    path = write_adata(adata, tmp_path / name)
    genes, domains = stbridge.find_svgs(path), stbridge.find_domains(str(path), 3)
    assert Counts(genes.X).on_disk and Counts(domains.X).on_disk
    stbridge.find_svgs(adata)
    stbridge.find_domains(adata, 3)
    np.testing.assert_array_equal(genes.var["svg_pvalue"], adata.var["svg_pvalue"])
    np.testing.assert_array_equal(domains.obs["domain"], adata.obs["domain"])
    np.testing.assert_array_equal(domains.obsm["X_domain"], adata.obsm["X_domain"])
    markers = [stbridge.find_markers(data, "annotation") for data in (path, stbridge.read(path))]
    pd.testing.assert_frame_equal(*markers, check_exact=True)


@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
def test_every_matrix_on_disk_is_written(simulated_adata, tmp_path, name):
    adata = simulated_adata.copy()
    adata.layers.update(dense=to_dense(adata.X) + 1, by_gene=adata.X.tocsc() * 2)
    adata.raw = adata[:, :7].copy()
    h5ad_writer.write_h5ad(
        stbridge.read(write_adata(adata, tmp_path / name), backed=True), tmp_path / "o.h5ad"
    )
    saved = anndata.read_h5ad(tmp_path / "o.h5ad")
    for get_element in (
        lambda data: data.X,
        lambda data: data.raw.X,
        lambda data: data.layers["dense"],
        lambda data: data.layers["by_gene"],
        lambda data: data.obsm["spatial"],
    ):
        np.testing.assert_array_equal(to_dense(get_element(saved)), to_dense(get_element(adata)))


@pytest.mark.slow
def test_writing_and_scattered_rows_do_not_load_the_matrix(tmp_path, monkeypatch):
    values = sparse.csr_matrix(np.ones((100_000, 100), np.float32))
    adata = stbridge.read(write_adata(anndata.AnnData(values), tmp_path / "in.h5ad"), backed=True)
    monkeypatch.setattr(h5ad_writer, "_COPY_CHUNK_SIZE", 2**16)
    subset = Counts(adata.X).subset(np.arange(0, 100_000, 500))
    tracemalloc.start()
    try:
        assert subset.get_block(slice(0, 200)).sum() == 200 * 100
        h5ad_writer.write_h5ad(adata, tmp_path / "out.h5ad")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (values.data.nbytes + values.indices.nbytes) / 2


@pytest.mark.slow
def test_the_backed_command_writes_the_same_files(simulated_adata, tmp_path, capsys):
    command = [
        "run",
        str(write_adata(simulated_adata, tmp_path / "in.h5ad")),
        "--domains",
        "3",
        "-o",
    ]
    assert main([*command, str(tmp_path / "memory")]) == 0
    assert main([*command, str(tmp_path / "disk"), "--backed"]) == 0
    for name in ("domains.csv", "svgs.csv", "markers.csv"):
        assert (tmp_path / "disk" / name).read_text() == (tmp_path / "memory" / name).read_text()
    assert (anndata.read_h5ad(tmp_path / "disk" / "result.h5ad").X != simulated_adata.X).nnz == 0

    assert main([*command, str(tmp_path / "filtered"), "--backed", "--min-counts", "5"]) == 1
    assert capsys.readouterr().err.endswith("--min-counts cannot be used with --backed.\n")
