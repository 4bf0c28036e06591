import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import stbridge
from stbridge.analyses.cell_types import landmark_leiden
from stbridge.core.validation import InputError

N_MARKERS = 10


def simulate_cells(sizes=(200, 150, 100), n_genes=120, fold_change=8):
    """Overdispersed counts without coordinates. Type i has the markers 10 i to 10 i + 9."""
    rng = np.random.default_rng(0)
    types = np.repeat(np.arange(len(sizes)), sizes)
    is_marker = np.arange(n_genes) // N_MARKERS == types[:, None]
    profiles = rng.lognormal(0, 0.4, n_genes) * np.where(is_marker, fold_change, 1)
    means = (
        profiles / profiles.mean(axis=1, keepdims=True) * rng.lognormal(0.5, 0.4, (len(types), 1))
    )
    adata = AnnData(sparse.csr_array(rng.poisson(means * rng.gamma(5, 0.2, means.shape))))
    adata.obs["truth"] = types
    return adata


def test_clusters_are_the_types_in_order_of_size():
    adata = simulate_cells()
    stbridge.cluster_cells(adata)
    assert list(adata.obs["cell_cluster"]) == [str(code + 1) for code in adata.obs["truth"]]
    assert adata.obsm["X_pca"].shape == (450, 50)
    stbridge.cluster_cells(adata, 5)
    assert adata.uns["cell_cluster"]["n_clusters"] > 3
    assert list(adata.obsm) == ["X_pca"]


@pytest.mark.parametrize("n_genes", [60, 2000])
def test_order_and_storage_change_nothing(tmp_path, n_genes):
    adata, rng = simulate_cells([500], fold_change=1), np.random.default_rng(1)
    adata[rng.permutation(500)][:, rng.permutation(120)].copy().write_h5ad(tmp_path / "cells.h5ad")
    permuted = read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for data in (adata, permuted):
        stbridge.cluster_cells(data, n_genes=n_genes)
    rows = permuted.obs_names.get_indexer(adata.obs_names)
    assert list(permuted.obs["cell_cluster"].iloc[rows]) == list(adata.obs["cell_cluster"])
    np.testing.assert_array_equal(permuted.obsm["X_pca"][rows], adata.obsm["X_pca"])


def test_rare_type_survives_the_selection_of_landmarks(monkeypatch):
    monkeypatch.setattr(landmark_leiden, "MAX_LANDMARKS", 2000)
    adata = simulate_cells([12_000, 8000, 30])  # an even subsample would have 3 of the 30 cells
    stbridge.cluster_cells(adata)
    is_rare, clusters = adata.obs["truth"] == 2, adata.obs["cell_cluster"]
    assert ((clusters == clusters[is_rare].mode()[0]) != is_rare).sum() <= 3


@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_components_from_another_source_are_kept(caplog, has_earlier_run):
    adata = simulate_cells()
    if has_earlier_run:
        stbridge.cluster_cells(adata)
    expected = np.random.default_rng(0).normal(size=(450, 50))
    adata.obsm["X_pca"] = expected.copy()
    for _ in range(2):
        stbridge.cluster_cells(adata)
        np.testing.assert_array_equal(adata.obsm["X_pca"], expected)
    assert adata.obsm["X_cell_cluster"].shape == (450, 50)
    assert "'X_pca' is unchanged" in caplog.text


def test_use_rep_needs_no_counts():
    truth = np.repeat([0, 1], 40)
    adata = AnnData(obs=pd.DataFrame(index=np.arange(80).astype(str)))
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(10 * truth[:, None], size=(80, 20))
    stbridge.cluster_cells(adata, use_rep="X_pca")
    assert adjusted_rand_score(truth, adata.obs["cell_cluster"]) == 1


def test_batch_key_removes_a_gene_wise_batch_effect():
    adata, rng = simulate_cells([400, 300, 200]), np.random.default_rng(1)
    adata.obs["slide"] = np.arange(900) % 2
    capture = np.where(adata.obs[["slide"]], rng.uniform(0.1, 1, 120), 1)
    adata.X = rng.binomial(adata.X.toarray(), capture)
    stbridge.cluster_cells(adata)
    assert adjusted_rand_score(adata.obs["truth"], adata.obs["cell_cluster"]) < 0.8
    stbridge.cluster_cells(adata, batch_key="slide")
    assert adjusted_rand_score(adata.obs["truth"], adata.obs["cell_cluster"]) > 0.95


def test_empty_cells_have_no_cluster():
    adata = simulate_cells()
    adata.X = adata.X.toarray() * (np.arange(450) >= 2)[:, None]
    stbridge.cluster_cells(adata)
    assert list(np.flatnonzero(adata.obs["cell_cluster"].isna())) == [0, 1]
    assert adata.uns["cell_cluster"]["n_empty_spots"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": 0}, "resolution"),
        ({"batch_key": "absent"}, "not a column"),
        ({"use_rep": "absent"}, "not an embedding"),
        ({"key_added": "truth"}, "would replace"),
    ],
)
def test_invalid_options_write_nothing(options, message):
    adata = simulate_cells()
    with pytest.raises(InputError, match=message):
        stbridge.cluster_cells(adata, **options)
    assert not adata.obsm
    assert not adata.uns


def test_proportional_cells_are_rejected():
    with pytest.raises(InputError, match="No gene varies"):
        stbridge.cluster_cells(AnnData(np.outer(np.arange(1, 31), [1, 2, 3])))


def test_markers_are_the_planted_genes():
    adata = simulate_cells()
    stbridge.cluster_cells(adata)
    markers = stbridge.find_markers(adata, "cell_cluster", n_genes=N_MARKERS)
    assert list(markers["gene_index"] // N_MARKERS + 1) == list(markers["group"].astype(int))
    assert markers["qvalue"].max() < 1e-6


def test_clusters_of_noise_have_no_markers():
    adata = simulate_cells([1500], fold_change=1)
    stbridge.cluster_cells(adata)
    assert (stbridge.find_markers(adata, "cell_cluster")["qvalue"] < 0.05).sum() <= 3
    # Without their provenance, the same labels show the bias that is corrected.
    uncorrected = AnnData(adata.X, adata.obs[["cell_cluster"]])
    assert (stbridge.find_markers(uncorrected, "cell_cluster")["qvalue"] < 0.05).sum() > 30


def test_halves_of_one_type_have_no_markers():
    adata = simulate_cells([900, 100])
    stbridge.cluster_cells(adata)
    first, second = adata.obs["cell_cluster"][:900].value_counts().index[:2]
    markers = stbridge.find_markers(adata, "cell_cluster", group=first, reference=second)
    assert (markers["qvalue"] < 0.05).sum() <= 1


def test_clusters_match_published_cell_types(real):
    adata = real("merfish_hypothalamus")
    stbridge.cluster_cells(adata)
    assert normalized_mutual_info_score(adata.obs["cell_type"], adata.obs["cell_cluster"]) > 0.62
