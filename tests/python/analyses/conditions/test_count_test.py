import numpy as np
import pytest

from stbridge.analyses.conditions.count_test import compare_counts, flag_testable_genes
from stbridge.analyses.conditions.design import LinearModel
from stbridge.analyses.conditions.variance_prior import moderate_variances


def test_variance_prior_recovers_its_parameters():
    rng = np.random.default_rng(0)
    covariate, df = rng.uniform(0, 2, 20_000), rng.integers(2, 7, 20_000)
    sums = np.exp(covariate) * 8 / rng.chisquare(8, len(df)) * rng.chisquare(df)
    variances, total_df = moderate_variances(sums, df, covariate)
    np.testing.assert_allclose(total_df - df, 8, rtol=0.15)
    np.testing.assert_allclose(variances, (8 * np.exp(covariate) + sums) / (8 + df), rtol=0.1)


@pytest.mark.slow
@pytest.mark.pydeseq2
def test_null_pvalues_are_uniform_when_depth_differs_by_condition():
    rng = np.random.default_rng(0)
    is_treated = np.arange(6) >= 3
    means = np.outer(np.where(is_treated, 0.2, 1), rng.lognormal(4, 1.5, 700))
    dispersions = rng.lognormal(np.log(0.1), 0.7, 700)
    counts = rng.poisson(means * rng.gamma(1 / dispersions, dispersions, means.shape)).astype(float)
    model = LinearModel(np.arange(6), np.column_stack([np.ones(6), is_treated]), np.array([1]))
    (table,) = compare_counts(counts[:, flag_testable_genes(counts, 3)], model)
    assert 0.03 < (table["pvalue"] < 0.05).mean() < 0.07
    assert (table["pvalue"] < 0.001).sum() <= 3
    assert abs(table["log2_fold_change"].median()) < 0.08
