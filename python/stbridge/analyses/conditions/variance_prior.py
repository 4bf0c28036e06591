"""Empirical Bayes moderation of many variance estimates (Smyth 2004)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma

_MAX_TREND_DEGREE = 3
_GENES_PER_TREND_TERM = 30
_MIN_RELATIVE_VARIANCE = 1e-5


def moderate_variances(
    sums_of_squares: np.ndarray, df: np.ndarray, covariate: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior variances and their degrees of freedom, or NaN if there is no residual.

    The prior is a scaled inverse chi-squared distribution whose scale is a smooth function of
    `covariate`. It is fitted to the moments of the log variances.
    """
    is_used = (df > 0) & (sums_of_squares > 0)
    if is_used.sum() < 2:
        return np.full(len(df), np.nan), np.full(len(df), np.nan)
    variances, half_df = sums_of_squares[is_used] / df[is_used], df[is_used] / 2
    variances = np.maximum(variances, _MIN_RELATIVE_VARIANCE * np.median(variances))
    log_variances = np.log(variances) - digamma(half_df) + np.log(half_df)
    degree = min(_MAX_TREND_DEGREE, len(variances) // _GENES_PER_TREND_TERM)
    # Clipping keeps the polynomial from extrapolating to the few most extreme genes.
    clipped = np.clip(covariate, *np.quantile(covariate[is_used], [0.02, 0.98]))
    basis = np.vander(clipped - clipped.mean(), degree + 1)
    trend = basis @ np.linalg.lstsq(basis[is_used], log_variances)[0]
    spread = np.square(log_variances - trend[is_used]).sum() / (len(variances) - degree - 1)
    sampling_variance = polygamma(1, half_df).mean()
    # With few genes, the prior must not be more certain than its own estimates: its variance is at
    # least its standard error, and includes the error of the trend.
    excess = max(spread - sampling_variance, sampling_variance * np.sqrt(2 / len(variances)))
    excess += spread * (degree + 1) / len(variances)
    half_prior_df = brentq(lambda value: polygamma(1, value) - excess, 1e-3, 1 + 2 / excess)
    prior_variances = np.exp(trend + digamma(half_prior_df) - np.log(half_prior_df))
    total_df = 2 * half_prior_df + df
    return (2 * half_prior_df * prior_variances + sums_of_squares) / total_df, total_df
