import inspect
from dataclasses import asdict

import numpy as np
import pytest
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import stbridge as sb
from stbridge.analyses.simulation.parameters import SimulationParameters
from stbridge.analyses.simulation.sampling import draw_counts
from stbridge.core.neighbors import build_averaging_matrix, build_neighbor_graph


def build_smoother(adata):
    return build_averaging_matrix(
        build_neighbor_graph(adata.obsm["spatial"], np.zeros(adata.n_obs, int))
    )


def test_counts_are_negative_binomial():
    mean = np.array([0.1, 2, 30])
    counts = draw_counts(np.ones((20_000, 1)), mean[None], mean, np.random.default_rng(0)).toarray()
    for column, m in zip(counts.T, mean, strict=True):
        values = np.arange(100)
        observed = (column[:, None] <= values).mean(axis=0)
        np.testing.assert_allclose(observed, stats.nbinom.cdf(values, 5, 5 / (5 + m)), atol=0.012)


def test_only_flat_genes_lack_autocorrelation_given_depth():
    adata = sb.simulate()
    counts = adata.X.toarray()
    depth = counts.sum(axis=1, keepdims=True)
    assert depth.mean() == pytest.approx(1000, rel=0.02)
    residuals = (counts - depth * counts.sum(axis=0) / depth.sum()) / np.sqrt(depth)
    graph = build_neighbor_graph(adata.obsm["spatial"], np.zeros(adata.n_obs, int))

    def compute_moran_z(values):
        values = stats.zscore(values)
        return (values * (graph @ values)).sum(axis=0) / np.sqrt(2 * graph.nnz)

    z, role = compute_moran_z(residuals), adata.var["role"].to_numpy()
    assert compute_moran_z(depth) > 20
    assert abs(z[role == "flat"].mean()) < 0.2
    assert z[role == "flat"].std() == pytest.approx(1, abs=0.15)
    for planted in ("hotspot", "streak", "gradient", "domain"):
        assert np.median(z[role == planted]) > 3


def test_cell_domains_require_smoothing():
    adata = sb.simulate(kind="cells")
    counts = adata.X.toarray()
    pcs = PCA(15, random_state=0).fit_transform(np.log1p(250 * counts / counts.sum(1)[:, None]))
    unsmoothed, smoothed = (
        adjusted_rand_score(adata.obs["annotation"], KMeans(5, random_state=0).fit_predict(values))
        for values in (pcs, build_smoother(adata) @ (build_smoother(adata) @ pcs))
    )
    assert unsmoothed < 0.3
    assert smoothed > 0.6
    assert adata.obs["annotation"].value_counts(normalize=True).min() < 0.05


@pytest.mark.parametrize(("n_genes", "density"), [(300, 0.25), (4000, 0.01), (30, 0.9)])
@pytest.mark.slow
def test_density_matches_request(n_genes, density):
    counts = sb.simulate(2000, n_genes, kind="cells", n_sections=2, density=density).X
    assert (counts.format, counts.dtype) == ("csr", np.int32)
    assert counts.nnz / 2000 / n_genes == pytest.approx(density, rel=0.02)


def test_signature_defaults_match_parameters():
    parameters = inspect.signature(sb.simulate).parameters
    assert {name: p.default for name, p in parameters.items()} == asdict(SimulationParameters())


def test_seed_determines_counts():
    first, repeated, other = (sb.simulate(200, 30, random_state=seed).X for seed in (1, 1, 2))
    assert (first != repeated).nnz == 0 < (first != other).nnz


@pytest.mark.parametrize("n_domains", [1, 2, 3, 8, 30])
def test_smallest_dataset_has_every_domain_in_every_sample(n_domains):
    obs = sb.simulate(2 * max(10, 3 * n_domains), 60, n_domains, n_sections=2).obs
    assert len(obs[["sample", "annotation"]].drop_duplicates()) == 2 * n_domains


@pytest.mark.parametrize(
    "options", [{"kind": "bins"}, {"n_spots": 5}, {"density": 1}, {"depth": 9, "density": 0.1}]
)
def test_error_names_invalid_option(options):
    with pytest.raises(sb.InputError, match=next(iter(options))):
        sb.simulate(**options)
