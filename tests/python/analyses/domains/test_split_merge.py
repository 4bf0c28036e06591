"""Split-and-merge moves on a lattice whose domains are weaker than a gradient."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import stbridge
from stbridge.analyses.domains.split_merge import (
    has_degenerate_domain,
    is_sharper,
    refine_by_split_and_merge,
)
from stbridge.core.spatial_graph import SpatialGraph
from stbridge.stats.gaussian_mixture import WhitenedPoints, encode_one_hot
from stbridge.stats.kmeans import compute_likelihood_cost

SIDE_LENGTH = 80
X, Y = np.divmod(np.arange(SIDE_LENGTH**2), SIDE_LENGTH)
TRUE_LABELS = np.where(np.hypot(X - 60, Y - 40) < 10, 2, X >= 40)
# The left half is split along the gradient, and the disc is merged with the right half.
INCORRECT_LABELS = np.where(X >= 40, 1, 2 * (Y >= 40))


@pytest.fixture(scope="module")
def lattice() -> tuple[np.ndarray, SpatialGraph]:
    rng = np.random.default_rng(0)
    components = rng.normal(size=(len(X), 6)).astype(np.float32)
    components[:, :3] += 2 * np.eye(3)[TRUE_LABELS]
    components[:, 3] += 6 * Y / SIDE_LENGTH
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(SIDE_LENGTH, SIDE_LENGTH))
    graph = sparse.csr_array(sparse.kronsum(path, path), dtype=np.float32)
    return components, SpatialGraph(graph, np.zeros(len(X), np.intp), rng.random(len(X)))


def test_merged_rare_domain_is_recovered(lattice):
    support = encode_one_hot(INCORRECT_LABELS).T
    labels, support = refine_by_split_and_merge(INCORRECT_LABELS, support, *lattice, 3)
    assert adjusted_rand_score(TRUE_LABELS, labels) > 0.95
    assert np.mean(support.argmax(axis=1) == labels) > 0.95
    np.testing.assert_allclose(support.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("labels", [TRUE_LABELS, np.zeros_like(TRUE_LABELS)])
def test_correct_labels_and_single_domain_are_kept(lattice, labels):
    assert refine_by_split_and_merge(labels, encode_one_hot(labels).T, *lattice, 3) is None


@pytest.mark.parametrize("spot_count", [1, 20])
def test_degenerate_domain_is_replaced(lattice, spot_count):
    # The disc is merged with the right half, and domains 0 and 2 share the left half's support.
    labels = (X >= 40).astype(np.intp)
    support = np.array([[0.6, 0, 0.4], [0, 1, 0]])[labels]
    labels[:spot_count] = 2
    new_labels, _ = refine_by_split_and_merge(labels, support, *lattice, 3)
    assert adjusted_rand_score(TRUE_LABELS, new_labels) > 0.95


def test_rare_domain_with_expected_size_is_not_degenerate():
    labels = np.repeat([0, 1], [9999, 1])
    assert not has_degenerate_domain(labels, encode_one_hot(labels).T)
    assert has_degenerate_domain(labels, np.tile([0.6, 0.4], (len(labels), 1)))


def test_step_is_sharper_than_gradient(lattice):
    step_labels, gradient_labels = (X >= 40).astype(int), (Y >= 40).astype(int)
    assert is_sharper(step_labels, gradient_labels, *lattice)
    assert not is_sharper(gradient_labels, step_labels, *lattice)
    assert not is_sharper(step_labels, step_labels, *lattice)


def test_merge_cost_equals_decrease_in_classification_likelihood(lattice):
    points = WhitenedPoints(lattice[0]).points.astype(np.float64)

    def compute_means(labels):
        return np.array([points[labels == code].mean(axis=0) for code in np.unique(labels)])

    def compute_log_likelihood(labels):
        covariance = np.cov((points - compute_means(labels)[labels]).T, bias=True)
        log_weights = np.log(np.bincount(labels) / len(labels))
        return log_weights[labels].mean() - 0.5 * np.linalg.slogdet(covariance)[1]

    costs = compute_likelihood_cost(compute_means(TRUE_LABELS), np.bincount(TRUE_LABELS))
    expected = compute_log_likelihood(TRUE_LABELS) - compute_log_likelihood(TRUE_LABELS.clip(0, 1))
    assert costs[1, 2] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_twenty_simulated_domains_are_recovered():
    adata = stbridge.simulate(100_000, 300, 20, kind="cells", density=0.25)
    stbridge.find_domains(adata, 20)
    assert adjusted_rand_score(adata.obs["annotation"], adata.obs["domain"]) > 0.78
    assert "Split-and-merge" in adata.uns["domain"]["description"]
