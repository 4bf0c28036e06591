import numpy as np
from scipy.stats import false_discovery_control

from stbridge.stats.multiple_testing import adjust_pvalues


def test_qvalues_equal_those_of_scipy_and_skip_missing_values():
    pvalues = np.round(np.random.default_rng(0).random(500) ** 3, 3)
    pvalues[::7] = np.nan
    is_tested = ~np.isnan(pvalues)
    qvalues = adjust_pvalues(pvalues)
    np.testing.assert_allclose(qvalues[is_tested], false_discovery_control(pvalues[is_tested]))
    assert np.isnan(qvalues[~is_tested]).all()
    assert adjust_pvalues(np.array([])).shape == (0,)
