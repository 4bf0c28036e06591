"""The parts of differential expression that need no trained model."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import ConstantKernel, RationalQuadratic

from stbridge.analyses.scviva import gp_classifier, lvm_de


def test_lvm_de_matches_its_formulas():
    class FixedDraws:
        n_draws, mean_counts = 100, np.array([1, 0.001, 0.002])

        def __init__(self, seed):
            self.values = np.random.default_rng(seed).uniform(1e-4, 1e-3, (3, 100))

        def compute_fractions(self, genes):
            return self.values[genes]

    a, b = FixedDraws(0), FixedDraws(1)
    assert lvm_de.estimate_pseudocount(a) == pytest.approx(
        np.quantile(a.values[1:].max(axis=1), 0.9) / 100
    )
    (actual,) = lvm_de.compare_groups([a, b], [(0, 1, 0.3, 1e-3)])
    change = np.log2(a.values + 1e-3) - np.log2(b.values + 1e-3)
    probability = np.maximum((change >= 0.3).mean(axis=1), (change < -0.3).mean(axis=1))
    np.testing.assert_allclose(actual["probability"], probability)
    reported = np.log2(a.values + 1e-6) - np.log2(b.values + 1e-6)
    np.testing.assert_allclose(actual["lfc_median"], np.median(reported, axis=1))
    assert list(lvm_de.select_by_fdr(np.array([0.5, 1, 0.91, 0.99, 0.7]), 0.05)) == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("noise", [0, 1])
def test_gp_classifier_matches_scikit_learn(noise):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.exponential(size=100), 2 * rng.normal(size=100)])
    positive = features @ [1, -1] + noise * rng.normal(size=100) > 0.5
    shape = RationalQuadratic(10, 0.1, (10, 100), (1e-3, 1))
    reference_classifier = GaussianProcessClassifier(
        ConstantKernel(1, (1e-3, 1e3)) * shape, n_restarts_optimizer=3
    )
    with pytest.warns(ConvergenceWarning, match="bound"):  # the optimum lies on the bounds
        reference_classifier.set_params(random_state=0).fit(features, positive)
    expected = reference_classifier.predict_proba(features)
    np.testing.assert_allclose(
        gp_classifier.predict_probabilities(features, positive), expected[:, 1], atol=0.02
    )
