import numpy as np

from stbridge.core.array_cache import cache_by_content, use_array_cache
from stbridge.core.neighbors import build_neighbor_graph


def test_only_equal_arrays_within_the_block_share_a_result():
    calls = []

    @cache_by_content
    def double_values(values):
        calls.append(values)
        return 2 * values

    values = np.arange(6)
    with use_array_cache():
        double_values(values)[:] = -1
        assert double_values(np.repeat(values, 2)[::2]).tolist() == [0, 2, 4, 6, 8, 10]
        assert len(calls) == 1
        assert double_values(values.reshape(2, 3)).shape == (2, 3)
        assert double_values(values.view(np.float64)).dtype == np.float64
        values[0] = 7
        assert double_values(values)[0] == 14
    double_values(values)
    assert len(calls) == 5


def test_cached_graphs_depend_on_the_samples_and_the_options():
    coords = np.random.default_rng(0).random((200, 2))
    one_sample, two_samples = np.zeros(200, np.int8), np.arange(200) % 2
    cases = [(one_sample,), (two_samples,), (one_sample, 10), (one_sample, 6, 0.2)]
    expected = [build_neighbor_graph(coords, *arguments) for arguments in cases]
    with use_array_cache():
        for arguments, graph in zip(cases * 2, expected * 2, strict=True):
            assert (build_neighbor_graph(coords, *arguments) != graph).nnz == 0
