"""The components of the variable-gene test, against dense formulas."""

import numpy as np
import pytest
from scipy import sparse, stats

from stbridge.core.counts import Counts
from stbridge.stats import multiple_testing
from stbridge.stats.null_model import sample_counts
from stbridge.stats.null_model.kernels import GridPyramid
from stbridge.stats.null_model.null_moments import ModelBases, compute_null_moments
from stbridge.stats.null_model.residual_sums import ResidualSums
from stbridge.stats.null_model.residuals import NullModel
from stbridge.stats.null_model.scaled_tile import ScaledTile


def make_pyramid_and_model(n_spots, n_axes=2, make_model=NullModel.from_regression):
    rng = np.random.default_rng(0)
    depth = rng.lognormal(5, 0.6, n_spots)
    pyramid = GridPyramid.from_coords(rng.random((n_spots, n_axes)), depth)
    return pyramid, make_model(depth, rng.normal(size=(n_spots, 1)))


def compute_dense_kernel(pyramid, level):
    phi = pyramid.build_grid(level).build_features().toarray()
    return phi @ phi.T


def test_qvalues_match_scipy_and_skip_missing():
    pvalues = np.r_[np.random.default_rng(0).random(50) ** 3, 0.2, 0.2, 1, 0]
    actual = multiple_testing.adjust_pvalues(np.r_[np.nan, pvalues])
    assert np.isnan(actual[0])
    np.testing.assert_allclose(actual[1:], stats.false_discovery_control(pvalues))


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_null_moments_match_dense_matrices(n_axes):
    pyramid, model = make_pyramid_and_model(150, n_axes)
    v = model.variance_basis
    bases = [ModelBases(NullModel.from_offset(model.depth, np.empty((150, 0)))), ModelBases(model)]
    projection = np.eye(150) - model.mean_basis @ model.mean_basis.T
    for level in range(len(pyramid.scales)):
        k, actual = (
            compute_dense_kernel(pyramid, level),
            compute_null_moments(pyramid.build_grid(level), bases)[1],
        )
        a = projection @ (k - np.diag(actual.diagonal)) @ projection
        assert np.trace(a) == pytest.approx(0, abs=1e-8)
        assert actual.squares == pytest.approx(np.sum(a**2))
        assert actual.triangles == pytest.approx(np.trace(a @ a @ a))
        np.testing.assert_allclose(actual.pairs, v.T @ a**2 @ v, atol=1e-8)
        np.testing.assert_allclose(
            pyramid.build_grid(level).compute_power_sums(3, v), v.T @ k**3 @ v, atol=1e-8
        )


@pytest.mark.parametrize("densities", [(0.5, 0.01), (0.001, 0.0005)])
@pytest.mark.parametrize("make_model", [NullModel.from_regression, NullModel.from_offset])
def test_sums_of_common_and_rare_genes_match_explicit_residuals(densities, make_model):
    pyramid, model = make_pyramid_and_model(12_000, make_model=make_model)
    rng = np.random.default_rng(1)
    counts = rng.poisson(np.array(densities)[:, None], (2, 12_000)).astype(np.float32)
    scaled, w = model.scale_counts(sparse.csr_array(counts)), rng.random(12_000)
    u = scaled.toarray().T.astype(float)
    r = u - model.mean_basis @ (model.fit_basis.T @ u)
    np.testing.assert_allclose(model.fit_basis.T @ r, 0, atol=1e-9)
    tile_depth = model.depth * rng.uniform(0.3, 1, 12_000)
    tile = ScaledTile(
        sparse.csr_array((u.T * np.sqrt(model.depth / tile_depth)).astype(np.float32))
    )
    membership = sparse.csr_array(rng.integers(3, size=12_000) == np.c_[:3], dtype=np.float32)
    group_sums = ResidualSums([membership], model, tile_depth, [w], [w]).sum_groups(tile).pooled
    np.testing.assert_allclose(group_sums, membership @ r, atol=1e-3)
    quadratic_forms, squares, fourths, cubes, sixths, _ = ResidualSums(
        pyramid.build_pooling_steps(), model, tile_depth, [w], [w]
    ).sum_kernels(tile)
    for level, actual in enumerate(quadratic_forms):
        expected = np.square(pyramid.build_grid(level).build_features().T @ r).sum(axis=0)
        np.testing.assert_allclose(actual, expected, rtol=1e-4)
    np.testing.assert_allclose(squares[0], w @ r**2, rtol=1e-4)
    np.testing.assert_allclose(
        [cubes, fourths[0], sixths], [(r**3).sum(0), w @ r**4, (r**6).sum(0)], rtol=1e-3
    )


def test_cap_is_the_larger_of_fourth_count_and_fourth_rate():
    depth = np.array([1, 1, 1, 1, 1, 16.0])
    counts = np.array([[500, 4, 3, 2, 1, 30], [0, 9, 0, 2, 0, 0], [0] * 6], np.float32)
    scaled = NullModel.from_regression(depth, np.empty((6, 0))).scale_counts(
        sparse.csr_array(counts)
    )
    expected = [[3, 3, 3, 2, 1, 30], [0, 2, 0, 2, 0, 0], [0] * 6]
    np.testing.assert_allclose(scaled.toarray() * np.sqrt(depth), expected)


def test_tiles_contain_selected_spots_in_order_across_panels(monkeypatch):
    monkeypatch.setattr(sample_counts, "_MAX_PANEL_ENTRIES", 9000)
    rng = np.random.default_rng(0)
    counts, spots = rng.poisson(0.4, (2100, 50)), rng.permutation(1500)[:1200]
    tiles = list(sample_counts.SampleCounts(Counts(counts), spots).map_genes(lambda tile: tile))
    assert len(tiles) > 1
    np.testing.assert_array_equal(sparse.vstack(tiles).toarray(), counts[spots].T)
    genes = np.arange(1, 50, 2)
    tiles = sample_counts.SampleCounts(Counts(counts), spots).map_genes(lambda x: x, genes=genes)
    np.testing.assert_array_equal(sparse.vstack(list(tiles)).toarray(), counts[spots].T[genes])


def test_caps_of_short_rows_are_the_fourth_highest_or_the_lowest():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, (400, 40)) * (rng.random((400, 40)) < rng.random((400, 1)) ** 2)
    model = NullModel.from_offset(np.ones(40), np.empty((40, 0)))
    expected = [np.sort(row[row > 0])[-4:][0] if row.any() else 0 for row in counts]
    caps = model.compute_caps(sparse.csr_array(counts, dtype=np.float32))
    np.testing.assert_array_equal(caps, [expected, expected])


def test_caps_of_long_rows_are_the_fourth_highest():
    rng = np.random.default_rng(0)
    counts = rng.poisson([[0], [0.0002], [0.5], [3], [50]], (5, 9000)).astype(np.float32)
    model = NullModel.from_regression(rng.uniform(1, 9, 9000), np.empty((9000, 0)))
    expected = [
        [np.sort(row[row > 0])[-4:][0] if row.any() else 0 for row in values]
        for values in (counts, counts / model.depth)
    ]
    np.testing.assert_array_equal(model.compute_caps(sparse.csr_array(counts)), expected)
