"""The shared statistical methods, against formulas and reference implementations."""

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.mixture import GaussianMixture

from stbridge.core.counts import Counts
from stbridge.core.neighbors import build_neighbor_graph
from stbridge.core.spatial_graph import SpatialGraph
from stbridge.stats.gaussian_mixture import WhitenedPoints
from stbridge.stats.hvg import select_highly_variable_genes
from stbridge.stats.kmeans import compute_average_linkage_cost, compute_ward_cost, merge_clusters
from stbridge.stats.laplacian_prior import compute_scaled_expression, smooth_laplacian
from stbridge.stats.multiple_testing import adjust_pvalues
from stbridge.stats.pca import compute_principal_axes, compute_within_group_axes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_graph(coords):
    sample_codes = np.zeros(len(coords), int)
    return SpatialGraph(
        build_neighbor_graph(coords, sample_codes), sample_codes, np.arange(len(coords))
    )


@pytest.mark.parametrize("alpha", [0.5, 20])
def test_laplacian_smoothing_matches_dense_solution(rng, alpha):
    coords = np.r_[rng.random((80, 2)), [[50, 50]]]
    graph, values = build_graph(coords).graph, rng.normal(size=(81, 4)).astype(np.float32)
    adjacency = graph.toarray().astype(float)
    scale = np.r_[adjacency[:-1].sum(axis=1) ** -0.5, 0]
    laplacian = np.eye(81) - scale[:, None] * adjacency * scale
    actual = smooth_laplacian(values, graph, alpha)
    assert np.allclose(actual, np.linalg.solve(np.eye(81) + alpha * laplacian, values), atol=1e-5)
    assert np.allclose(actual[-1], values[-1] / (1 + alpha), atol=1e-5)


def test_scaled_expression_matches_formula(rng):
    counts = rng.poisson(2, (400, 30))
    counts[1:, 0], counts[0, 0] = 0, 5
    log_expression = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    expected = np.minimum(log_expression / log_expression.std(axis=0, ddof=1), 10)
    assert np.allclose(compute_scaled_expression(Counts(counts), 30).toarray(), expected, atol=1e-3)


def test_hvg_selects_overdispersed_genes_at_any_mean(rng):
    means = np.geomspace(0.3, 50, 600) * np.ones((1000, 1))
    means[:, 15::30] *= rng.gamma(0.5, 2, (1000, 20))
    selected = select_highly_variable_genes(Counts(rng.poisson(means)), 20)
    assert list(selected) == list(range(15, 600, 30))


@pytest.mark.parametrize("n_columns", [40, 700])
def test_principal_axes_are_exact(rng, n_columns):
    values = (rng.normal(size=(900, n_columns)) / np.sqrt(1 + np.arange(n_columns))).astype("f4")
    values -= values.mean(axis=0)
    axes = compute_principal_axes(np.array_split(values, 3), 5)
    expected = PCA(5, svd_solver="full").fit(values).components_
    assert np.allclose(np.abs(expected @ axes), np.eye(5), atol=1e-3)


@pytest.mark.parametrize("density", [0.01, 0.2])  # by sparse products, and by a Gram matrix
def test_axes_within_groups_are_exact(rng, density):
    groups, scales = np.arange(700) % 2, 1 + 20 / (1 + np.arange(800))
    values = ((rng.random((700, 800)) < density) * scales).astype("f4")
    values[:, -1] = 100 * groups
    axes = compute_within_group_axes(sparse.csr_array(values), groups, 3)
    for group in (0, 1):
        values[groups == group] -= values[groups == group].mean(axis=0)
    expected = PCA(3, svd_solver="full").fit(values).components_
    assert np.allclose(np.abs(expected @ axes), np.eye(3), atol=1e-3)


def test_mixture_matches_sklearn_tied_mixture(rng):
    truth = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    points = (3 * np.eye(4)[truth] + rng.normal(size=(900, 4))) @ rng.normal(size=(4, 4))
    mixture = WhitenedPoints(points.astype(np.float32)).fit(truth, n_steps=500, tolerance=1e-8)
    means = [points[truth == group].mean(axis=0) for group in range(3)]
    reference = GaussianMixture(
        3, covariance_type="tied", means_init=means, tol=1e-9, random_state=0
    )
    assert np.allclose(
        mixture.predict_probabilities(points).T,
        reference.fit(points).predict_proba(points),
        atol=0.01,
    )


@pytest.mark.parametrize(
    ("cost", "method", "metric"),
    [(compute_ward_cost, "ward", "euclidean"), (compute_average_linkage_cost, "average", "cosine")],
)
def test_merging_agrees_with_scipy(rng, cost, method, metric):
    points = rng.normal(size=(60, 5))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    expected = fcluster(linkage(points, method, metric), 6, "maxclust")
    assert ari(expected, merge_clusters(points, np.arange(60), cost, 6)) == 1


@pytest.mark.parametrize(
    ("pvalues", "expected"),
    [
        ([0.04, np.nan, 0.01, 0.03], [0.04, np.nan, 0.03, 0.04]),
        ([0.1, 1 + 1e-15], [0.2, 1]),
        ([np.nan, 0.3], [np.nan, 0.3]),
        ([np.nan], [np.nan]),
        ([], []),
    ],
)
def test_benjamini_hochberg_ignores_missing_pvalues(pvalues, expected):
    np.testing.assert_allclose(adjust_pvalues(np.array(pvalues)), expected)
