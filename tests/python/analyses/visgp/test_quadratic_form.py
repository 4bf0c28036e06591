import numpy as np
from scipy import stats

from stbridge.analyses.visgp.quadratic_form import compute_davies_pvalues


def test_davies_matches_imhofs_table_and_the_far_tail():
    below = 1 - compute_davies_pvalues(np.array([6.0, 3, 1]), np.array([1.0, 7, 20]))
    np.testing.assert_allclose(below, [0.0542, 0.4936, 0.8760], atol=1e-4)
    for degrees_of_freedom in (1, 2, 10, 250):
        tails = np.array([0.99, 0.5, 1e-3, 1e-100])
        actual = compute_davies_pvalues(
            np.ones(degrees_of_freedom), stats.chi2.isf(tails, degrees_of_freedom)
        )
        np.testing.assert_allclose(actual, tails, rtol=1e-4)
