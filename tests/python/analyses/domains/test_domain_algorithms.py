"""The numerical parts of the domain methods, against their formulas."""

import numpy as np
import pytest
from scipy import sparse

from stbridge.analyses.domains.refinement import refine_by_majority_vote
from stbridge.analyses.domains.smoothing import select_smoothing_steps
from stbridge.core.neighbors import build_neighbor_graph
from stbridge.core.spatial_graph import SpatialGraph


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_graph(coords):
    sample_codes = np.zeros(len(coords), int)
    return SpatialGraph(
        build_neighbor_graph(coords, sample_codes), sample_codes, np.arange(len(coords))
    )


def test_majority_vote_keeps_ties_and_every_domain():
    path = sparse.diags_array([np.ones(7), np.ones(7)], offsets=[1, -1], format="csr")
    spatial_graph = SpatialGraph(path, np.zeros(8, int), np.arange(8))
    labels = refine_by_majority_vote(np.array([1, 0, 0, 1, 0, 0, 2, 0]), spatial_graph, 1)
    assert list(labels) == [1, 0, 0, 0, 0, 0, 2, 0]


def test_smoothing_steps_increase_with_noise(rng):
    coords = np.indices((40, 40)).reshape(2, -1).T.astype(float)
    signal, noise = np.sin(coords / 2), rng.normal(size=(1600, 2))
    assert select_smoothing_steps(signal + 0.05 * noise, build_graph(coords)) == 1
    assert select_smoothing_steps(signal + 2 * noise, build_graph(coords)) == 4
