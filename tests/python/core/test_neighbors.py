import numpy as np
import pytest
from scipy.spatial.distance import cdist

import stbridge as sb
from stbridge.core.neighbors import (
    MAX_SEARCH_SIZE,
    build_averaging_matrix,
    build_neighbor_graph,
    build_similarity_graph,
    compute_spacing,
)


def simulate_coords(kind):
    return sb.simulate(400, 20, kind=kind, depth=5).obsm["spatial"]


def build_graph(coords, **options):
    return build_neighbor_graph(coords, np.zeros(len(coords), int), **options).toarray()


def test_a_lattice_spot_has_its_six_neighbors():
    coords = simulate_coords("spots")
    touching = np.isclose(cdist(coords, coords), 100)
    inner = cdist(coords, [coords.mean(axis=0)])[:, 0] < 500
    np.testing.assert_array_equal(build_graph(coords)[inner], touching[inner])
    np.testing.assert_array_equal(build_graph(coords, radius=120), touching)
    assert compute_spacing(np.r_[coords, coords]) == pytest.approx(100)


@pytest.mark.parametrize("kind", ["spots", "cells", "square"])
def test_order_shift_rotation_and_scale_change_no_edge(kind):
    square = np.column_stack(np.divmod(np.arange(400.0), 20))
    coords = square if kind == "square" else simulate_coords(kind)
    order = np.random.default_rng(0).permutation(400)
    moved = coords[order] @ np.array([[0.6, 0.8], [-0.8, 0.6]]) * 1e-3 + 77
    graph = build_graph(coords)
    np.testing.assert_array_equal(build_graph(moved), graph[np.ix_(order, order)])
    np.testing.assert_array_equal(graph, graph.T)
    assert not graph.diagonal().any()


def test_no_edge_joins_sections():
    coords = simulate_coords("cells")
    graph = build_neighbor_graph(np.repeat(coords, 2, axis=0), np.arange(800) % 2).toarray()
    assert not graph[::2, 1::2].any()
    np.testing.assert_array_equal(graph[1::2, 1::2], build_graph(coords))


def test_no_edge_crosses_a_gap():
    coords = simulate_coords("cells")
    graph = build_graph(np.r_[coords, coords[:3] + 5000, [[-1e6, 0]]])
    assert not graph[:400, 400:].any()
    assert graph[400:].sum(axis=1).tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize("radius", [0.15, 1e5])
def test_a_radius_in_the_wrong_unit_quotes_the_spacing(radius):
    with pytest.raises(sb.InputError, match="typically 100 apart"):
        build_graph(simulate_coords("spots"), radius=radius)


def test_averaging_includes_the_spot_itself():
    graph = build_neighbor_graph(np.array([[0.0], [1], [2], [9]]), np.zeros(4, int), radius=1.5)
    np.testing.assert_allclose(
        build_averaging_matrix(graph) @ [0, 3, 9, 5], [1.5, 4, 6, 5], rtol=1e-6
    )


@pytest.mark.parametrize(("n_spots", "share"), [(500, 1), (2 * MAX_SEARCH_SIZE + 1, 0.9)])
def test_similar_spots_are_the_nearest_whatever_their_order(n_spots, share):
    rng = np.random.default_rng(0)
    points, one = rng.normal(size=(n_spots, 4)) * [4, 3, 2, 1], np.zeros(n_spots, int)
    graph = build_similarity_graph(points, one, 4)
    assert (graph.sum(axis=1) == 4).all()
    nearest = np.argsort(cdist(points[:100], points), axis=1)[:, 1:5]
    assert graph[np.arange(100).repeat(4), nearest.ravel()].mean() >= share
    assert (build_similarity_graph(points[::-1], one, 4)[::-1][:, ::-1] != graph).nnz == 0


@pytest.mark.parametrize("dimension_count", [5, 30])
def test_similarity_graph_has_the_exact_nearest_neighbors(dimension_count):
    points = np.random.default_rng(0).normal(3, 1, (300, dimension_count))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    expected = np.sort(distances.argsort(axis=1)[:, 1:5], axis=1)
    graph = build_similarity_graph(points, np.zeros(300, int), 4)
    np.testing.assert_array_equal(graph.toarray().nonzero()[1].reshape(300, 4), expected)
