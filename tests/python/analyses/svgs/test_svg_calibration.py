"""One replicate of the benchmark's checks, on the depths and coordinates of a real section."""

import numpy as np
import pytest
from benchmarks import svg_checks as checks


@pytest.fixture(scope="module")
def breast_sample(data_dir):
    return checks.load_filtered_section("st_breast_layer2")


@pytest.mark.parametrize("name", checks.NULLS)
def test_null_genes_are_calibrated(breast_sample, name):
    scores = checks.score_svgs(*checks.NULLS[name](breast_sample, np.random.default_rng(0)))
    assert 0.03 < scores["small_pvalue_fraction"] < 0.07
    assert scores["n_false_calls_among_nulls"] <= 3


def test_planted_genes_are_detected(breast_sample):
    scores = checks.score_svgs(
        *checks.draw_planted_genes(breast_sample, np.random.default_rng(0), fold=3)
    )
    assert (
        scores["sensitivity"] > 0.5
        and scores["auprc"] > 0.78
        and scores["false_discovery_proportion"] < 0.07
    )
