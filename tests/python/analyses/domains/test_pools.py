"""Low-depth spots are summed with their neighbors before clustering."""

import anndata
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score as ari
from tissues import simulate_stripes

import stbridge
from stbridge import find_domains
from stbridge.analyses.domains import components, pools
from stbridge.core.graph_builder import build_spatial_graph
from stbridge.io.anndata_adapter import to_dataset


def build_pools(adata, size, **options):
    dataset = to_dataset(adata, **options)
    depth, samples = dataset.counts.totals.spot_counts, dataset.samples.codes
    return dataset, pools.Pools.from_graph(build_spatial_graph(dataset), depth, samples, size)


def test_pools_are_connected_and_within_one_sample():
    adatas = {"large": simulate_stripes(side=40), "tiny": simulate_stripes(side=4)}
    study = anndata.concat(adatas, label="sample", index_unique="-")
    study.obsm["spatial"][:8] = 1000 + np.indices((2, 4)).reshape(2, -1).T  # an island
    dataset, spot_pools = build_pools(study, 20, sample_key="sample")
    adjacency = spot_pools.spot_graph.graph.tocoo()
    adjacency.data[spot_pools.codes[adjacency.row] != spot_pools.codes[adjacency.col]] = 0
    adjacency.eliminate_zeros()
    assert ari(connected_components(adjacency)[1], spot_pools.codes) == 1
    assert len(spot_pools.depth) in (80 + 16, 81 + 16)
    heads, tails = spot_pools.pool_graph.graph.nonzero()
    assert (spot_pools.pool_graph.batches[heads] == spot_pools.pool_graph.batches[tails]).all()
    assert (spot_pools.pool_graph.batches[spot_pools.codes] == dataset.samples.codes).all()


def test_sums_do_not_depend_on_buffer_size(monkeypatch):
    adata = simulate_stripes(side=50)
    dataset, spot_pools = build_pools(adata, 7)
    unchunked = components.compute_pooled_components(dataset.counts, spot_pools, 50)[0]
    monkeypatch.setattr(pools, "_MAX_BUFFERED_NONZEROS", 100)
    monkeypatch.setattr(components, "_MAX_CHUNK_NONZEROS", 5000)
    pool_indices, genes = np.array([3, 50, 200]), np.array([1, 70])
    expected = (spot_pools.codes == pool_indices[:, None]) @ adata.X[:, genes].toarray()
    np.testing.assert_array_equal(
        spot_pools.sum_counts(dataset.counts, pool_indices, genes).toarray(), expected
    )
    chunked = components.compute_pooled_components(dataset.counts, spot_pools, 50)[0]
    np.testing.assert_allclose(chunked, unchunked, atol=1e-3)


@pytest.mark.parametrize(
    ("side", "depth", "size"),
    [(77, 0.1, 1), (110, 0.1, 4), (110, 2.5, 2), (110, 10, 1)],  # 100 counts at a depth of 1
)
def test_default_pool_size_depends_on_depth_and_spot_count(side, depth, size):
    dataset = to_dataset(simulate_stripes(side=side, depth=depth))
    assert pools.choose_pool_size(dataset.counts.totals, dataset.samples.codes) == size


@pytest.mark.slow
def test_pooling_improves_low_depth_bins():
    bins = stbridge.simulate(12_000, 4000, 5, depth=40)
    scores = {}
    for size in (None, 1):
        find_domains(bins, 5, pool_size=size)
        scores[bins.uns["domain"]["params"]["pool_size"]] = ari(
            bins.obs["annotation"], bins.obs["domain"]
        )
    assert scores[4] > 0.6 and scores[4] > scores[1] + 0.2


@pytest.mark.parametrize("cluster", ["consensus", "mixture"])
def test_borders_are_finer_than_pools(cluster):
    adata = simulate_stripes(side=60, depth=0.5)
    find_domains(adata, 3, pool_size=12, cluster=cluster)
    assert ari(adata.obs["truth"], adata.obs["domain"]) > 0.98
    assert "300 pools" in adata.uns["domain"]["description"]
    assert len(adata.obsm["X_domain"]) == adata.n_obs


@pytest.mark.parametrize(("n_spots", "depth"), [(3000, 100), (12_000, 30), (12_000, 5)])
@pytest.mark.slow
def test_pools_are_invariant_to_order_and_rotation(n_spots, depth):
    adata = stbridge.simulate(n_spots, 100, depth=depth)
    order = np.random.default_rng(0).permutation(adata.n_obs)
    other = adata[order].copy()
    other.obsm["spatial"] = other.obsm["spatial"] @ np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert (build_pools(other, 6)[1].codes == build_pools(adata, 6)[1].codes[order]).all()
    original, transformed = (
        find_domains(a, 5, pool_size=6, copy=True).obs["domain"] for a in (adata, other)
    )
    assert (transformed == original[transformed.index]).mean() > 0.995


def test_too_few_pools_raise():
    with pytest.raises(stbridge.InputError, match="at least 33 pools, and there are 30"):
        find_domains(stbridge.simulate(600, 100), 11, pool_size=20)


@pytest.mark.slow
def test_fine_detail_is_not_pooled():
    adata = simulate_stripes([0, 1, 2, 3, 4, 5, 6, 7] * 4, side=96)
    dataset = to_dataset(adata)
    assert pools.choose_pool_size(dataset.counts.totals, dataset.samples.codes) == 3
    find_domains(adata, 8)
    assert adata.uns["domain"]["params"]["pool_size"] == 1
    assert ari(adata.obs["truth"], adata.obs["domain"]) > 0.9
