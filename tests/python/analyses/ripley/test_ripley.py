import io

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat
from scipy import stats
from scipy.signal import find_peaks
from scipy.spatial.distance import pdist

import stbridge as sb
from stbridge.analyses.ripley.threshold import find_threshold


def make_square_grid(side):
    return np.indices((side, side)).reshape(2, -1).T.astype(float)


def make_hexagonal_grid(side):
    column, row = make_square_grid(side).T
    return np.c_[column + row % 2 / 2, row * np.sqrt(3) / 2]


def make_random_points(side):
    return np.random.default_rng(1).uniform(0, side, (side**2, 2))


def make_adata(coords, high):
    """The gene `a` is detected in the `high` spots, `flat` in all and `none` in none."""
    counts = np.c_[5 * high, 5 - 5 * high, np.full(len(high), 5), 0 * high]
    var = pd.DataFrame(index=["a", "rest", "flat", "none"])
    return AnnData(counts, var=var, obsm={"spatial": coords})


def make_disc_mask(coords, radius=5):
    return np.hypot(*(coords - coords.mean(axis=0)).T) < radius


def test_block_of_four_spots_matches_closed_form():
    coords = make_square_grid(10)
    result = sb.ripley(
        make_adata(55 * coords, np.isin(coords, [4, 5]).all(axis=1)), "a", max_radius=3
    )
    # Of the 12 ordered pairs, 8 are sides and 4 are diagonals. The area is 100.
    k = 100 * np.array([8, 12, 12]) / 12
    np.testing.assert_allclose(result.curves["K"], k)
    np.testing.assert_allclose(result.curves["L"], np.sqrt(k / np.pi) - [1, 2, 3])
    # The whole grid has 2 * 9 * 10 sides.
    assert result.curves["K_random"][0] == pytest.approx(100 * 360 / (100 * 99))
    score = result.scores.iloc[0]
    assert list(score[["K", "L", "n_high", "spacing", "area"]]) == pytest.approx(
        [100, np.sqrt(100 / np.pi) - 2, 4, 55, 100]
    )


@pytest.mark.parametrize("layout", [make_square_grid, make_hexagonal_grid, make_random_points])
@pytest.mark.slow
def test_random_spots_give_l_near_zero_and_a_disc_does_not(layout):
    coords = layout(100)
    adata = make_adata(coords, np.random.default_rng(0).random(len(coords)) < 0.3)
    result = sb.ripley(adata, "a")
    curves, score = result.curves, result.scores.iloc[0]
    per_spot = score["area"] * score["spacing"] ** 2 / len(coords)
    expected = np.sqrt(3) / 2 if layout is make_hexagonal_grid else 1
    assert per_spot == pytest.approx(expected, rel=0.01 if layout is make_random_points else 1e-9)
    # In a square of side s, edge effects remove a fraction 8r / (3 pi s) of the pairs within r.
    radius = curves["radius"]
    edges = radius * (np.sqrt(1 - 8 * radius / (3 * np.pi * np.sqrt(score["area"]))) - 1)
    assert np.abs(curves["L"] - edges).max() < (0.15 if layout is make_random_points else 0.3)
    np.testing.assert_allclose(curves["L"], curves["L_random"], atol=0.12)  # 4 SD among cells
    assert sb.ripley(make_adata(coords, make_disc_mask(coords, 10)), "a").scores["L"][0] > 20


def test_k_of_cells_equals_a_count_of_all_pairs():
    coords = make_random_points(25)
    coords[1] = coords[0]
    high = make_disc_mask(coords, 8) | (np.arange(len(coords)) < 2)
    result = sb.ripley(make_adata(coords, high), "a")
    distance = pdist(coords[high]) / result.scores["spacing"][0]
    fractions = [(distance <= radius + 0.04).mean() for radius in range(1, 11)]
    np.testing.assert_allclose(result.curves["K"], result.scores["area"][0] * np.array(fractions))


def test_area_excludes_holes_gaps_and_outliers():
    ring = make_hexagonal_grid(40)[~make_disc_mask(make_hexagonal_grid(40), 10)]
    coords = np.r_[ring, make_hexagonal_grid(20) + 100, [[1e8, 1e8]]]
    area = sb.ripley(make_adata(coords, np.arange(len(coords)) < 9), "a").scores["area"][0]
    assert area / len(coords) == pytest.approx(np.sqrt(3) / 2, rel=0.01)


@pytest.mark.parametrize("layout", [make_square_grid, make_hexagonal_grid, make_random_points])
def test_curves_are_invariant_to_unit_rotation_order_and_constant_z(layout):
    coords = layout(20)
    adata = make_adata(coords, make_disc_mask(coords))
    transformed = adata[np.random.default_rng(0).permutation(400), ::-1].copy()
    rotated = 1e-3 * transformed.obsm["spatial"] @ np.array([[0.6, 0.8], [-0.8, 0.6]]) + 40
    transformed.obsm["spatial"] = np.c_[rotated, np.ones(400)]
    pd.testing.assert_frame_equal(sb.ripley(transformed, "a").curves, sb.ripley(adata, "a").curves)


def test_coordinates_rounded_to_pixels_keep_all_six_neighbors():
    exact = make_hexagonal_grid(20)
    k = [
        sb.ripley(make_adata(coords, make_disc_mask(exact)), "a").curves["K"]
        for coords in (exact, np.rint(137.3 * exact))
    ]
    np.testing.assert_allclose(*k, rtol=0.01)


def test_samples_are_measured_separately_without_empty_spots():
    samples = {
        "x": make_adata(make_square_grid(20), make_disc_mask(make_square_grid(20))),
        "y": make_adata(9 * make_random_points(15), make_disc_mask(make_random_points(15))),
    }
    empty = make_adata(make_random_points(4), np.zeros(16, bool))
    empty.X[:] = 0
    concatenated = concat([*samples.values(), empty], index_unique="-")
    concatenated.obs["sample"] = np.repeat(["x", "y", "y"], [400, 225, 16])
    curves = sb.ripley(concatenated, ["rest", "a"], sample_key="sample").curves
    for name, sample in samples.items():
        joint, separate = curves[curves["sample"] == name], sb.ripley(sample, ["rest", "a"]).curves
        assert list(joint["gene"]) == list(separate["gene"])
        np.testing.assert_allclose(joint.iloc[:, 3:], separate.iloc[:, 3:])


def test_under_two_high_spots_give_missing_scores():
    scores = sb.ripley(
        make_adata(make_square_grid(10), np.arange(100) < 1), ["a", "flat", "none"]
    ).scores
    assert list(scores["n_high"]) == [1, 0, 0]
    assert scores[["K", "L"]].isna().all(axis=None)


@pytest.mark.parametrize("min_peak", [0, 0.01])
def test_the_threshold_is_the_first_trough_of_scipys_density(min_peak):
    values = np.random.default_rng(0).normal(np.repeat([1, 3, 6], [500, 300, 400]), 0.4)
    result = find_threshold(values, min_peak)
    density = stats.gaussian_kde(values)(result.grid)
    np.testing.assert_allclose(result.density, density, atol=1e-4)
    first, second, _ = find_peaks(density)[0]
    assert result.bimodal
    assert result.value == pytest.approx(
        result.grid[first + density[first:second].argmin()], abs=0.01
    )


def test_one_peak_gives_the_median_unless_an_outlier_counts_as_another():
    values = np.r_[stats.norm.ppf(np.linspace(0.001, 0.999, 999)), 9]
    result = find_threshold(values, 0.01)
    assert (result.value, result.bimodal) == (np.median(values), False)
    assert (values > find_threshold(values, 0).value).sum() == 1


@pytest.mark.parametrize("n_zeros", [50, 200_000])
def test_a_peak_at_zero_is_found(n_zeros):
    result = find_threshold(np.r_[np.zeros(n_zeros), np.full(20, 2.0)], 0)
    assert result.bimodal
    assert result.value == pytest.approx(1, abs=0.1)


def test_denoised_values_replace_counts():
    coords = make_hexagonal_grid(20)
    clean, noisy = (
        make_adata(coords, make_disc_mask(coords)),
        make_adata(coords, np.arange(400) % 7 == 0),
    )
    values = 1 + 2 * make_disc_mask(coords) + np.random.default_rng(0).normal(0, 0.1, 400)
    denoised = pd.DataFrame({"flat": 1.0, "a": values}, noisy.obs_names)[::-1]
    result = sb.ripley(noisy, "a", denoised=denoised)
    pd.testing.assert_frame_equal(result.curves, sb.ripley(clean, "a").curves)
    assert 1.5 < result.scores["threshold"][0] < 2.5
    assert result.scores.attrs["params"]["denoised"]


@pytest.mark.parametrize(
    ("coords", "options", "message"),
    [
        (make_square_grid(10), {"genes": []}, "at least one"),
        (make_square_grid(10), {"genes": 3}, "must be names"),
        (make_square_grid(10), {"genes": "b"}, "No gene is named 'b'"),
        (make_square_grid(10), {"max_radius": 500}, "counts spacings"),
        (make_square_grid(10), {"min_peak": 5}, "min_peak must be a fraction"),
        (np.c_[0:100, 0:200:2], {}, "form a line"),
        (np.random.default_rng(0).random((100, 3)), {}, "three dimensions"),
    ],
)
def test_invalid_options_and_coordinates_raise(coords, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.ripley(make_adata(coords, np.arange(100) < 9), **{"genes": "a", **options})


def test_the_plots_show_the_results():
    coords = make_square_grid(20)
    adata = make_adata(coords, make_disc_mask(coords))
    adata.var_names = ["_$a^$", "rest", "flat", "none"]
    genes = ["_$a^$", "none"]
    denoised = pd.DataFrame({genes[0]: 1.0 + (coords[:, 0] < 4), "none": 0.0}, adata.obs_names)
    raw, result = sb.ripley(adata, genes[0]), sb.ripley(adata, genes[0], denoised=denoised)

    curves = sb.pl.ripley(adata, genes, denoised=denoised)
    for axes, name in zip(curves.axes, "KL", strict=True):
        smooth, _, random, from_counts, _ = (line.get_ydata() for line in axes.lines)
        np.testing.assert_array_equal(smooth, result.curves[name])
        np.testing.assert_array_equal(random, result.curves[f"{name}_random"])
        np.testing.assert_array_equal(from_counts, raw.curves[name])
    assert curves.legends[0].get_texts()[0].get_text() == genes[0]

    density = sb.pl.threshold(adata, genes, denoised=denoised)
    assert density.axes[0].lines[1].get_xdata()[0] == result.scores["threshold"][0]

    maps = sb.pl.high_spots(adata, genes, denoised=denoised)
    dark = [axes.collections[0].get_facecolor()[:, 0] < 0.5 for axes in maps.axes]
    np.testing.assert_array_equal(dark, [coords[:, 0] < 4, np.zeros(400, bool)])
    for figure in (curves, density, maps):
        figure.savefig(io.BytesIO(), dpi=30)
