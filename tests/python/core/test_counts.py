import anndata
import numpy as np
import pytest
from scipy import sparse

from stbridge.core.counts import Counts
from stbridge.io.anndata_adapter import to_dataset

TRUTH = np.random.default_rng(0).poisson(0.6, (1300, 12))
TRUTH[:, 0] *= 9000  # the column's sum overflows 16 bits
TRUTH[5] = 0


def make_noncanonical(values):
    """CSR with every count split in two entries, stored zeros and falling indices."""
    n_spots, n_genes = values.shape
    data = np.hstack([values // 2, values - values // 2])[:, ::-1].ravel()
    indices = np.tile(np.arange(n_genes)[::-1], 2 * n_spots)
    return sparse.csr_matrix((data, indices, np.arange(n_spots + 1) * 2 * n_genes), values.shape)


STORAGES = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "csr": sparse.csr_matrix,
    "csr array": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "untidy": make_noncanonical,
}


def assert_equals_expected(counts):
    reference = Counts(sparse.csr_array(TRUTH))
    assert counts.slices == reference.slices
    assert len(counts.slices) > 1
    for rows in counts.slices:
        block, expected = counts.get_block(rows), sparse.csr_array(TRUTH[rows])
        assert block.dtype == np.float32
        for part in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(getattr(block, part), getattr(expected, part))
    np.testing.assert_array_equal(counts.totals.spot_counts, TRUTH.sum(axis=1))
    np.testing.assert_array_equal(counts.totals.gene_counts, TRUTH.sum(axis=0))
    np.testing.assert_array_equal(counts.totals.spot_genes, (TRUTH > 0).sum(axis=1))
    np.testing.assert_array_equal(counts.totals.gene_spots, (TRUTH > 0).sum(axis=0))


def copy_arrays(matrix):
    return [matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else [matrix]


@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_blocks_and_is_untouched(storage, dtype):
    matrix = STORAGES[storage](TRUTH.astype(dtype))
    before = [array.copy() for array in copy_arrays(matrix)]
    assert_equals_expected(Counts(matrix))
    for now, then in zip(copy_arrays(matrix), before, strict=True):
        np.testing.assert_array_equal(now, then)


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("view", [False, True])
@pytest.mark.parametrize("storage", ["dense", "csr", "csc", "untidy"])
def test_views_and_backed_files(tmp_path, storage, view, backed):
    values = np.pad(TRUTH, ((3, 0), (0, 2)), constant_values=4) if view else TRUTH
    adata = anndata.AnnData(STORAGES[storage](values))
    if backed:
        adata.write_h5ad(tmp_path / "counts.h5ad")
        adata = anndata.read_h5ad(tmp_path / "counts.h5ad", backed="r")
    if view:
        adata = adata[np.arange(adata.n_obs) >= 3, :-2]
    assert_equals_expected(to_dataset(adata).counts)
    assert (adata.is_view, adata.isbacked) == (view, backed)


def test_rows_and_columns_cross_blocks():
    counts, spots, genes = Counts(TRUTH), np.array([0, 511, 512, 1299]), np.array([7, 2])
    np.testing.assert_array_equal(counts.get_rows(spots).toarray(), TRUTH[spots])
    np.testing.assert_array_equal(counts.get_columns(genes).toarray(), TRUTH[:, genes])
    np.testing.assert_array_equal(counts.get_columns(slice(3, 9)).toarray(), TRUTH[:, 3:9])
