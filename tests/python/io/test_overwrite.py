"""Writing a backed AnnData over the file or store that it reads from."""

import copy
import gc
import os
import shutil
import subprocess
import sys

import anndata
import numpy as np
import pytest
import zarr
from anndata.io import write_h5ad as unwrapped_write_h5ad
from anndata.io import write_zarr as unwrapped_write_zarr
from scipy import sparse

import stbridge
from stbridge.core.counts import Counts

COUNTS = np.random.default_rng(0).poisson(1, (60, 12)).astype(np.float32)
MASK = np.arange(60) % 3 > 0
SELECTORS = {
    "all": lambda data: data,
    "mask": lambda data: data[MASK],
    "view_of_view": lambda data: data[MASK][5:20],
    "genes": lambda data: data[:, [1, 4, 7]],
    "spots_and_genes": lambda data: data[10:30][:, 2:9],
}
both_formats = pytest.mark.parametrize("suffix", [".zarr", ".h5ad"])


def write_adata(adata, path):
    (adata.write_zarr if str(path).endswith(".zarr") else adata.write_h5ad)(path)
    return path


def create_input(path, convert=sparse.csr_matrix):
    adata = anndata.AnnData(convert(COUNTS), layers={"double": convert(2 * COUNTS)})
    adata.raw = anndata.AnnData(convert(3 * COUNTS))
    return write_adata(adata, path)


def assert_matrix_equal(matrix, expected):
    values = matrix[:]
    np.testing.assert_array_equal(values.toarray() if sparse.issparse(values) else values, expected)


def assert_counts(adata, select=SELECTORS["all"]):
    assert_matrix_equal(adata.X, select(COUNTS))
    assert_matrix_equal(adata.layers["double"], 2 * select(COUNTS))
    assert_matrix_equal(adata.raw.X, 3 * COUNTS[adata.obs_names.astype(int)])


@both_formats
@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.slow
def test_overwrite_saves_the_selection_and_keeps_the_source(tmp_path, suffix, convert, selector):
    path = create_input(tmp_path / f"t{suffix}", convert)
    backed = stbridge.read(path, backed=True)
    write_adata(SELECTORS[selector](backed), path)
    assert_counts(stbridge.read(path), SELECTORS[selector])
    assert_counts(backed)
    assert_counts(stbridge.read(write_adata(backed, path), backed=True))
    del backed
    gc.collect()
    assert list(tmp_path.iterdir()) == [path]


@both_formats
@pytest.mark.slow
def test_overwrite_with_a_subset_of_an_analysis_result(tmp_path, suffix):
    adata = stbridge.simulate(300, 40, n_domains=3)
    path = write_adata(adata, tmp_path / f"t{suffix}")
    result = stbridge.find_domains(path, 3)
    mask = (result.obs["domain"] == result.obs["domain"].iloc[0]).to_numpy()
    write_adata(result[mask], path)
    saved = stbridge.read(path)
    assert_matrix_equal(saved.X, adata.X[mask].toarray())
    assert list(saved.obs["domain"]) == list(result.obs["domain"][mask])


@both_formats
@pytest.mark.parametrize(("read_name", "write_name"), [("t", "link"), ("link", "t")])
@pytest.mark.slow
def test_overwrite_through_relative_paths_and_symlinks(
    tmp_path, monkeypatch, suffix, read_name, write_name
):
    path = create_input(tmp_path / f"t{suffix}")
    (tmp_path / f"link{suffix}").symlink_to(path.name)
    monkeypatch.chdir(tmp_path)
    backed = stbridge.read(read_name + suffix, backed=True)
    monkeypatch.chdir(tmp_path.parent)
    write_adata(backed[MASK], f"{tmp_path.name}/{write_name}{suffix}")
    assert_counts(stbridge.read(path), SELECTORS["mask"])
    assert (tmp_path / f"link{suffix}").is_symlink()


@pytest.mark.parametrize(
    "write",
    [
        lambda path, adata: anndata.io.write_zarr(store=path, adata=adata),
        lambda path, adata: adata.write_zarr(zarr.storage.LocalStore(path)),
        lambda path, adata: (shutil.rmtree(path), adata.write_zarr(path)),
        lambda path, adata: anndata.io.write_elem(zarr.open_group(path, mode="w"), "/", adata),
        unwrapped_write_zarr,
    ],
)
@pytest.mark.slow
def test_every_zarr_writer_keeps_the_counts(tmp_path, write):
    path = create_input(tmp_path / "t.zarr")
    backed = stbridge.read(path, backed=True)
    write(path, backed[MASK])
    assert_counts(stbridge.read(path), SELECTORS["mask"])
    assert_counts(backed)


@both_formats
def test_overwrite_with_a_copy_of_a_view(tmp_path, suffix):
    path = create_input(tmp_path / f"t{suffix}")
    write_adata(stbridge.read(path, backed=True)[MASK].copy(), path)
    assert_counts(stbridge.read(path), SELECTORS["mask"])


def test_a_deep_copy_keeps_its_counts(tmp_path):
    path = create_input(tmp_path / "t.zarr")
    duplicate = copy.deepcopy(stbridge.read(path, backed=True))
    duplicate[MASK].write_zarr(path)
    assert_counts(stbridge.read(path), SELECTORS["mask"])
    assert_counts(duplicate)


def test_updating_one_element_keeps_the_counts(tmp_path):
    path = create_input(tmp_path / "t.zarr")
    stbridge.read(path, backed=True).write_zarr(path, use=anndata.acc.A.X)
    assert_counts(stbridge.read(path))


def test_hdf5_rejects_a_writer_that_was_imported_before_the_read(tmp_path):
    path = create_input(tmp_path / "t.h5ad")
    with pytest.raises(OSError, match="already open"):
        unwrapped_write_h5ad(path, stbridge.read(path, backed=True))
    assert_counts(stbridge.read(path))


@both_formats
def test_a_failed_overwrite_leaves_the_input_unchanged(tmp_path, suffix):
    path = create_input(tmp_path / f"t{suffix}")
    backed = stbridge.read(path, backed=True)
    backed.uns["unserializable"] = object()
    with pytest.raises(Exception, match="No method registered"):
        write_adata(backed[MASK], path)
    assert_counts(stbridge.read(path))
    assert list(tmp_path.iterdir()) == [path]


def test_writing_over_a_parent_directory_is_an_error(tmp_path):
    path = create_input(tmp_path / "parent.zarr" / "tables" / "t.zarr")
    with pytest.raises(stbridge.InputError, match="contains the open store"):
        stbridge.read(path, backed=True).write_zarr(tmp_path / "parent.zarr")
    assert_counts(stbridge.read(path))


@both_formats
def test_workers_read_the_original_counts_after_an_overwrite(tmp_path, suffix):
    path = create_input(tmp_path / f"t{suffix}")
    backed = stbridge.read(path, backed=True)
    write_adata(backed[MASK], path)
    counts = Counts(backed.X)
    worker_counts = copy.copy(counts) if counts.on_disk else counts
    assert_matrix_equal(worker_counts.get_block(slice(0, 60)), COUNTS)


@pytest.mark.slow
def test_snapshots_are_deleted_at_exit(tmp_path):
    path = create_input(tmp_path / "t.zarr")
    script = (
        "import sys, stbridge; backed = stbridge.read(sys.argv[1], backed=True)\n"
        "backed[10:30, 2:9].write_zarr(sys.argv[1])"
    )
    source_directory = os.path.dirname(stbridge.__path__[0])
    subprocess.run([sys.executable, "-c", script, path], cwd=source_directory, check=True)
    assert_counts(stbridge.read(path), SELECTORS["spots_and_genes"])
    assert list(tmp_path.iterdir()) == [path]
