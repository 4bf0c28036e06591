"""Property-based tests: invariances, spARI's formula and round trips."""

import pickle
import random
from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat
from every_analysis import ANALYSES, STRATIFIED_ANALYSES, parametrize_analyses, simulate_two_domains
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import stbridge as sb
from stbridge.core.neighbors import build_neighbor_graph, build_similarity_graph
from stbridge.r_runtime import session

seeds = st.integers(0, 2**32 - 1)


def limit_examples(n):
    """Generate `n` examples without shrinking, for tests that fit a model to each example."""
    return settings(max_examples=n, phases=[Phase.generate])


def serialize_global_random_state():
    states = [random.getstate(), np.random.get_state()]  # noqa: NPY002
    if find_spec("torch"):
        import torch

        states.append(torch.get_rng_state().numpy())
    return pickle.dumps(states)


def shift_global_random_state():
    np.random.rand(), random.random()  # noqa: NPY002
    if find_spec("torch"):
        import torch

        torch.rand(1)


@cache
def compute_baseline(name):
    return ANALYSES[name](simulate_two_domains())


@pytest.mark.slow
@parametrize_analyses
@limit_examples(3)
@given(seeds, st.floats(0, 2 * np.pi), st.floats(-6, 6), st.floats(-1e4, 1e4))
def test_results_are_invariant_to_permutation_and_similarity_transforms(
    name, seed, angle, log_unit, shift
):
    rng = np.random.default_rng(seed)
    adata = simulate_two_domains()[rng.permutation(120), rng.permutation(40)].copy()
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    adata.obsm["spatial"] = (adata.obsm["spatial"] @ rotation + shift) * 10**log_unit
    actual, expected = ANALYSES[name](adata), compute_baseline(name)
    assert sorted(actual.index) == sorted(expected.index)
    np.testing.assert_allclose(actual.loc[expected.index], expected, rtol=0.02, atol=1e-3)


@parametrize_analyses
def test_the_input_and_the_global_random_state_are_not_modified(name):
    adata, expected = simulate_two_domains(), compute_baseline(name)
    shift_global_random_state()
    before = serialize_global_random_state()
    pd.testing.assert_frame_equal(ANALYSES[name](adata), expected, check_exact=True)
    assert serialize_global_random_state() == before
    original = simulate_two_domains()
    assert (adata.X != original.X).nnz == 0
    assert adata.obs.equals(original.obs) and adata.var.equals(original.var) and not adata.uns
    np.testing.assert_equal(dict(adata.obsm), dict(original.obsm))


@parametrize_analyses
def test_results_are_invariant_to_translating_one_sample(name):
    n_spots = 120 if name in STRATIFIED_ANALYSES else 60
    adata = concat(
        [simulate_two_domains(n_spots), simulate_two_domains(n_spots - 10, seed=1)],
        label="sample",
        index_unique="-",
    )
    stacked = ANALYSES[name](adata, sample_key="sample")
    adata.obsm["spatial"][n_spots:] += 5000
    translated = ANALYSES[name](adata, sample_key="sample")
    np.testing.assert_allclose(translated, stacked, rtol=1e-3, atol=1e-4)


@st.composite
def generate_labeled_spots(draw, n_labels):
    """Draw coordinates on a small lattice, so with ties and duplicates, and `n_labels` vectors."""
    n = draw(st.integers(4, 30))
    rng = np.random.default_rng(draw(seeds))
    coords = rng.integers(0, draw(st.integers(2, 50)), (n, draw(st.integers(1, 3))))
    labels = [rng.integers(0, draw(st.integers(1, 4)), n) for _ in range(n_labels)]
    return coords.astype(float), *(pd.factorize(vector)[0] for vector in labels)


@given(generate_labeled_spots(1), st.integers(1, 12))
def test_no_edge_connects_two_samples(labeled_spots, k):
    coords, samples = labeled_spots
    graph = build_neighbor_graph(coords, samples, k).toarray()
    is_cross_sample = samples[:, None] != samples
    assert not graph[is_cross_sample].any()
    assert not build_similarity_graph(coords, samples, k).toarray()[is_cross_sample].any()
    in_first_sample = samples == 0
    first_sample_graph = build_neighbor_graph(
        coords[in_first_sample], samples[in_first_sample], k
    ).toarray()
    np.testing.assert_array_equal(
        graph[np.ix_(in_first_sample, in_first_sample)], first_sample_graph
    )


@pytest.mark.r
@given(generate_labeled_spots(3), st.floats(0.05, 0.95))
def test_spari_is_the_sum_over_all_pairs(labeled_spots, alpha):
    coords, classes, clusters, samples = labeled_spots
    scaled_coords = pd.DataFrame(coords).groupby(samples).transform(lambda x: x / (np.ptp(x) or 1))
    same_class, same_cluster, same_sample = (
        pdist(labels[:, None]) == 0 for labels in (classes, clusters, samples)
    )
    t = pdist(scaled_coords) * same_sample
    f, h = alpha * np.exp(-(t**2)) * (t > 0), alpha * (1 - np.exp(-(t**2)))
    index = np.where(same_class == same_cluster, 1, np.where(same_cluster, f, h)).mean()
    p, q = same_class.mean(), same_cluster.mean()
    expected_index = p * q + (1 - p) * (1 - q) + (1 - p) * q * f.mean() + p * (1 - q) * h.mean()
    assume(expected_index < 1)
    for geometry in (
        {"coords": coords},
        {"coords": coords, "f_func_input": lambda t: alpha * np.exp(-(t**2))},
        {"dist_mat": squareform(t)},
        {"dist_mat": sparse.csr_array(squareform(t))},
    ):
        actual = sb.spari(classes, clusters, alpha_val=alpha, samples=samples, **geometry)
        assert actual == pytest.approx(
            (index, (index - expected_index) / (1 - expected_index)), abs=1e-9
        )


strings = st.sampled_from(["NA", "", "nan", "TRUE", "1"]) | st.text(
    st.characters(codec="utf-8", min_codepoint=1), max_size=4
)


@st.composite
def generate_columns(draw, n):
    def draw_column(values, dtype):
        return pd.array(draw(st.lists(st.none() | values, min_size=n, max_size=n)), dtype)

    levels = draw(st.lists(strings, min_size=1, unique=True))
    numbers = draw(st.lists(st.integers(-9, 99), min_size=1, unique=True))
    return {
        "factor": draw_column(
            st.sampled_from(levels), pd.CategoricalDtype(levels, draw(st.booleans()))
        ),
        "numbered": draw_column(st.sampled_from(numbers), pd.CategoricalDtype(numbers)),
        "flag": draw_column(st.booleans(), "boolean"),
        "count": draw_column(st.integers(1 - 2**31, 2**31 - 1), "Int32"),
        "text": draw_column(strings, "string"),
        "size": draw(arrays(float, n)),
    }


@st.composite
def generate_adata(draw):
    shape = draw(st.tuples(st.integers(1, 5), st.integers(1, 4)))
    counts = draw(arrays(np.int32, shape, elements=st.integers(0, 2**31 - 1)))
    names = strings.filter(bool)
    obs, var = (
        pd.DataFrame(
            draw(generate_columns(n)), draw(st.lists(names, min_size=n, max_size=n, unique=True))
        )
        for n in shape
    )
    matrix_type = draw(st.sampled_from([np.asarray, sparse.csr_matrix, sparse.csc_matrix]))
    coords = draw(arrays(float, (shape[0], 2), elements=st.floats(-1e9, 1e9)))
    return AnnData(matrix_type(counts), obs, var, obsm={"spatial": coords})


@pytest.mark.slow
@pytest.mark.r
@limit_examples(8)
@given(generate_adata())
def test_a_round_trip_through_r_is_lossless(adata):
    pytest.importorskip("anndata2ri")
    if not session.get_robjects().r("(suppressMessages(require(SpatialExperiment)))")[0]:
        pytest.skip("needs SpatialExperiment")
    restored = sb.from_spe(sb.to_spe(adata))
    assert (sparse.csr_array(restored.X) != sparse.csr_array(adata.X)).nnz == 0
    np.testing.assert_array_equal(restored.obsm["spatial"], adata.obsm["spatial"])
    for actual, table in ((restored.obs, adata.obs), (restored.var, adata.var)):
        assert list(actual.index) == list(table.index)
        for name, column in table.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                assert list(actual[name].cat.categories) == list(column.cat.categories)
                assert actual[name].cat.ordered == column.cat.ordered
            assert list(actual[name].isna()) == list(column.isna())
            assert list(actual[name].dropna()) == list(column.dropna())
