"""find_svgs on simulated data whose spatially variable genes are known."""

import anndata
import numpy as np
import pandas as pd
import pytest
from benchmarks.pair_checks import draw_smooth_fields
from scipy import sparse, stats

from stbridge import InputError, find_svgs

COLUMNS = ["svg_pvalue", "svg_qvalue", "svg_effect", "svg_length_scale"]


def make_square_grid(side=30):
    return np.mgrid[:side, :side].reshape(2, -1).T.astype(float)


def make_hexagonal_disc():
    points = (make_square_grid(41) - 20) @ [[1, 0], [0.5, 0.75**0.5]]
    return points[np.linalg.norm(points, axis=1) < 14.2]


def simulate_counts(coords, folds=(), n_genes=200, seed=0, mean=3.0):
    """Depth rises along the last axis, and the first genes are multiplied by `folds`."""
    rng = np.random.default_rng(seed)
    slope = stats.rankdata(coords[:, -1]) / len(coords)
    means = np.outer(mean * (0.5 + slope) * rng.lognormal(0, 0.3, len(coords)), np.ones(n_genes))
    for gene, fold in enumerate(folds):
        means[:, gene] *= fold
    counts = rng.negative_binomial(5, 5 / (5 + means)).astype(np.float32)
    return anndata.AnnData(counts, obsm={"spatial": coords})


def make_step_fold(coords, fold=4):
    return np.where(coords[:, 0] < np.median(coords[:, 0]), fold, 1)


def compute_svg_table(adata, **options):
    return find_svgs(adata, copy=True, **options).var[COLUMNS]


def find_significant_genes(adata, **options):
    return np.flatnonzero(compute_svg_table(adata, **options).svg_pvalue < 1e-4).tolist()


def assert_tables_close(actual, expected):
    np.testing.assert_allclose(np.log(actual.svg_pvalue), np.log(expected.svg_pvalue), 1e-3, 1e-3)
    np.testing.assert_allclose(actual[COLUMNS[2:]], expected[COLUMNS[2:]], 1e-3, 1e-5)


@pytest.fixture
def step_adata():
    return simulate_counts(make_square_grid(), [make_step_fold(make_square_grid())])


def test_results_round_trip_through_h5ad(step_adata, tmp_path):
    original_counts = step_adata.X.copy()
    step_adata.obs["x"] = np.random.default_rng(0).random(900)
    find_svgs(step_adata)
    assert find_svgs(step_adata, covariates=["x"]) is None
    step_adata.write_h5ad(tmp_path / "a.h5ad")
    reloaded = anndata.read_h5ad(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(reloaded.X, original_counts)
    assert reloaded.var.svg_pvalue.iloc[0] < 1e-50
    record = reloaded.uns["svg"]
    assert (record["n_tested"], record["n_called"]) == (200, (reloaded.var.svg_qvalue < 0.05).sum())
    assert list(record["params"]["covariates"]) == ["x"]
    np.testing.assert_allclose(reloaded.var.svg_mean_count, original_counts.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(
        reloaded.var.svg_fraction_detected, (original_counts > 0).mean(axis=0)
    )


@pytest.mark.parametrize("mean", [0.03, 3, 300])
@pytest.mark.slow
def test_null_genes_are_calibrated_under_a_depth_gradient(mean):
    actual = compute_svg_table(simulate_counts(make_square_grid(), n_genes=2000, mean=mean))
    assert 0.03 < (actual.svg_pvalue < 0.05).mean() < 0.07
    assert (actual.svg_qvalue < 0.05).sum() <= 3


@pytest.mark.parametrize(
    "coords", [make_square_grid(), make_hexagonal_disc()], ids=["square", "round"]
)
def test_results_are_invariant_to_coordinate_frame_and_order(coords):
    adata, rng = simulate_counts(coords, [make_step_fold(coords)]), np.random.default_rng(1)
    expected = compute_svg_table(adata)
    transformed = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    mirror = np.array([[np.cos(0.7), np.sin(0.7)], [np.sin(0.7), -np.cos(0.7)]])
    transformed.obsm["spatial"] = transformed.obsm["spatial"] @ mirror * 137.0 + [1e6, -3e4]
    actual = compute_svg_table(transformed).loc[adata.var_names]
    assert_tables_close(actual.assign(svg_length_scale=actual.svg_length_scale / 137), expected)


def test_results_are_invariant_to_matrix_format(step_adata, tmp_path):
    expected = compute_svg_table(step_adata)
    for matrix in (
        sparse.csc_matrix(step_adata.X.astype(np.uint16)),
        sparse.csr_matrix(step_adata.X),
    ):
        step_adata.X = matrix
        pd.testing.assert_frame_equal(compute_svg_table(step_adata), expected)
    step_adata.write_h5ad(tmp_path / "a.h5ad")
    assert_tables_close(
        compute_svg_table(anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")), expected
    )


GEOMETRIES = {
    "far cell": np.r_[make_square_grid(), [[1e12, -1e11]]],
    "pieces": np.r_[make_square_grid(20), make_square_grid(20) + np.array([10, 5000])],
    "3-D": np.random.default_rng(0).random((900, 3)),
    "flat in 3-D": np.c_[np.full(900, 7.0), make_square_grid()][:, [1, 0, 2]],
    "line": np.arange(300.0)[:, None] * [1, 2],
    "one axis": np.arange(300)[:, None],
    "repeated": np.r_[make_square_grid(), make_square_grid()[::4]],
    "100 spots": make_square_grid(10),
}


@pytest.mark.parametrize("coords", GEOMETRIES.values(), ids=GEOMETRIES)
def test_pattern_is_detected_in_degenerate_geometry(coords):
    stripe = np.where(np.abs(stats.rankdata(coords[:, 0]) / len(coords) - 0.4) < 0.2, 6, 1)
    assert find_significant_genes(simulate_counts(coords, [stripe])) == [0]


@pytest.mark.parametrize("n_spots", [10, 30])
def test_few_spots_give_valid_pvalues(n_spots):
    actual = compute_svg_table(
        simulate_counts(np.random.default_rng(0).random((n_spots, 2)), n_genes=2000)
    )
    assert actual.notna().all().all()
    assert 0.01 < (actual.svg_pvalue < 0.05).mean() < 0.08
    assert (actual.svg_qvalue < 0.05).sum() <= 3


def test_untestable_genes_are_nan_and_excluded_from_fdr(step_adata):
    step_adata.X[:, 1:4] = [0, 2, 0]
    step_adata.X[5, 3] = 40
    actual = compute_svg_table(step_adata)
    assert actual.index[actual.isna().any(axis=1)].tolist() == ["1", "2", "3"]
    assert actual.iloc[1:4].isna().all().all()
    actual = actual.dropna()
    np.testing.assert_allclose(actual.svg_qvalue, stats.false_discovery_control(actual.svg_pvalue))


def test_empty_spots_are_ignored(step_adata):
    step_adata.X[::7] = 0
    assert_tables_close(
        compute_svg_table(step_adata), compute_svg_table(step_adata[step_adata.X.any(axis=1)])
    )


def test_outlier_count_neither_masks_nor_creates_a_pattern():
    adata = simulate_counts(make_square_grid(), [make_step_fold(make_square_grid(), 1.6)])
    adata.X[800, :2] = 50_000
    assert find_significant_genes(adata) == [0]


def test_dominant_genes_in_a_small_panel_cause_no_false_positives():
    assert find_significant_genes(
        simulate_counts(make_square_grid(), [make_step_fold(make_square_grid(), 8)] * 6, n_genes=30)
    ) == list(range(6))


def test_effect_ranks_genes_whose_pvalues_underflow():
    coords = make_square_grid(100)
    checkerboard = (coords // 10).sum(axis=1) % 2
    actual = compute_svg_table(
        simulate_counts(coords, [1 + checkerboard * fold for fold in (3, 5, 11)], n_genes=40)
    )[:3]
    assert actual.svg_pvalue.between(1e-305, 1e-290).all()
    assert (np.diff(actual.svg_effect) > 0.03).all()


@pytest.mark.parametrize("length_scale", [1.5, 4, 8])
@pytest.mark.slow
def test_length_scale_is_that_of_the_rbf_kernel_in_the_users_unit(length_scale):
    coords = make_square_grid(64)
    fields = draw_smooth_fields(coords, length_scale / 63, 10, np.random.default_rng(0))
    estimates = compute_svg_table(
        simulate_counts(coords * 100, np.exp(0.4 * fields.T))
    ).svg_length_scale[:10]
    assert estimates.median() == pytest.approx(100 * length_scale, rel=0.25)


def test_a_gene_with_a_few_adjacent_counts_ranks_below_a_broad_pattern():
    adata = simulate_counts(make_square_grid(), [make_step_fold(make_square_grid(), 2), 0])
    adata.X[[100, 101, 130, 131], 1] = 1
    results = compute_svg_table(adata)
    assert (results.svg_qvalue[:2] < 0.05).all()
    assert results.svg_effect.iloc[1] < 0.05 < results.svg_effect.iloc[0]


@pytest.mark.slow
def test_patterns_explained_by_covariates_are_not_significant():
    coords, rng = make_square_grid(40), np.random.default_rng(3)
    is_cell_type = rng.random(1600) < np.where(coords[:, 0] < 12, 0.9, 0.02)
    stain = 1 + coords[:, 0] / 10
    markers = [np.where(is_cell_type, 10, 0.1)] * 100
    adata = simulate_counts(
        coords, [make_step_fold(coords[:, ::-1] % 20), stain, *markers], n_genes=300
    )
    adata.obs["kind"], adata.obs["stain"] = np.where(is_cell_type, "a", "b"), stain * 1e6
    assert find_significant_genes(adata) == list(range(102))
    assert find_significant_genes(adata, covariates="kind") == [0, 1]
    assert find_significant_genes(adata, covariates=["kind", "stain"]) == [0]


@pytest.mark.slow
def test_scores_are_summed_over_samples_and_sample_effects_are_ignored():
    grids = [make_square_grid(20), make_square_grid(30), make_square_grid(20)]
    samples = [
        simulate_counts(c, [make_step_fold(c, 1.5), 1 + 5 * s], seed=s) for s, c in enumerate(grids)
    ]
    samples[0].X[:, 2] = 0
    concatenated = anndata.concat(samples, label="sample", index_unique="-")
    with pytest.raises(InputError, match="sample_key"):
        find_svgs(concatenated)
    actual = compute_svg_table(concatenated, sample_key="sample")
    assert find_significant_genes(concatenated, sample_key="sample") == [0]
    assert actual.notna().all().all()
    assert actual.svg_pvalue.iloc[0] < min(
        compute_svg_table(sample).svg_pvalue.iloc[0] for sample in samples
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "nothing"}, "not a column"),
        ({"covariates": 3}, "list of names"),
        ({"covariates": "gap"}, "missing or infinite for spots '0'"),
        ({"covariates": "barcode"}, "900 different values"),
        ({"sample_key": "tiny"}, "Section 'b' has 5 spots with counts; at least 8"),
        ({"key_added": "mine"}, "would replace 'mine_effect'"),
    ],
)
def test_invalid_options_raise_without_modifying_adata(step_adata, options, message):
    step_adata.obs["gap"] = np.r_[np.nan, np.ones(899)]
    step_adata.obs["barcode"] = step_adata.obs_names
    step_adata.obs["tiny"] = ["b"] * 5 + ["a"] * 895
    step_adata.var["mine_effect"] = 1
    with pytest.raises(InputError, match=message):
        find_svgs(step_adata, **options)
    assert list(step_adata.var) == ["mine_effect"] and not step_adata.uns


def test_fractional_counts_require_allow_fractional(step_adata):
    step_adata.X *= np.random.default_rng(0).uniform(0.8, 1, step_adata.shape).astype(np.float32)
    with pytest.raises(InputError, match="allow_fractional"):
        find_svgs(step_adata)
    assert find_significant_genes(step_adata, allow_fractional=True) == [0]


def test_known_layer_genes_of_the_cortex(real):
    actual = compute_svg_table(real("dlpfc_151673_allgenes"))
    assert (actual.svg_qvalue[["MBP", "PCP4", "HPCAL1", "KRT17"]] < 1e-10).all()
    assert "MBP" in actual.svg_effect.nlargest(20).index
