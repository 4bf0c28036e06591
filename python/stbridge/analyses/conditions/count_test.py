"""Quasi-likelihood F-tests on PyDESeq2's negative binomial fits.

The Wald test treats the dispersion as known, so its small p-values are too small with few
replicates. Here each gene's residual deviance scales its variance, and the F distribution accounts
for the uncertainty of that estimate (Lund et al. 2012).
"""

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import fdtrc, xlogy

from ...core.thread_pool import limit_blas
from ...core.validation import InputError, format_install_hint
from .design import LinearModel
from .variance_prior import moderate_variances

_MIN_COUNT = 10
_MIN_TOTAL_COUNT = 15
_MAX_DISPERSION_GENES = 1000  # they estimate one shared value, and are the slowest step
_MIN_CONTROL_GENES = 50
_PRIOR_COUNT = 0.125  # keeps the fold change finite if one condition has no counts
_MIN_MEAN = 1e-4
_ZERO_MEAN = 0.01  # a zero count with a smaller fitted mean is fitted exactly


def check_pydeseq2_installed() -> None:
    if find_spec("pydeseq2") is None:
        raise InputError(
            "Comparing expression needs PyDESeq2: skip it with the option expression, or "
            + format_install_hint("conditions")
        )


def flag_testable_genes(counts: np.ndarray, min_profile_count: int) -> np.ndarray:
    """Flag genes with 10 counts, at the median depth, in `min_profile_count` rows of `counts`."""
    depths = counts.sum(axis=1, keepdims=True)
    is_expressed = counts * np.median(depths) >= _MIN_COUNT * depths
    return (is_expressed.sum(axis=0) >= min_profile_count) & (counts.sum(0) >= _MIN_TOTAL_COUNT)


def compare_counts(counts: np.ndarray, model: LinearModel) -> list[pd.DataFrame]:
    """A table of the genes for each condition of `model`. `counts` is profiles by genes."""
    with limit_blas(), warnings.catch_warnings(), np.errstate(all="ignore"):
        # They concern steps that are not used here, such as DESeq2's dispersion prior.
        warnings.simplefilter("ignore")
        size_factors, dispersion = _estimate_shared_parameters(counts, model.matrix)
        coefficients, means = _fit_glm(counts, size_factors, model.matrix, dispersion)
        is_informative = (counts > 0) | (means > _ZERO_MEAN)
        if (is_unbounded := ~is_informative.all(axis=0)).any():
            padded = counts[:, is_unbounded] + _PRIOR_COUNT * size_factors[:, None]
            coefficients[is_unbounded] = _fit_glm(padded, size_factors, model.matrix, dispersion)[0]
        columns = range(model.matrix.shape[1] - len(model.conditions), model.matrix.shape[1])
        null_means = [
            _fit_glm(counts, size_factors, np.delete(model.matrix, column, axis=1), dispersion)[1]
            for column in columns
        ]
    deviances = _compute_deviances(counts, means, dispersion)
    mean_counts = (counts / size_factors[:, None]).mean(axis=0)
    residual_df = _count_residual_df(model.matrix, is_informative)
    variances, total_df = moderate_variances(deviances, residual_df, np.log(mean_counts))
    tables = []
    for column, fitted in zip(columns, null_means, strict=True):
        reductions = np.maximum(_compute_deviances(counts, fitted, dispersion) - deviances, 0)
        table = {
            "mean_count": mean_counts,
            "log2_fold_change": coefficients[:, column] / np.log(2),
            "pvalue": fdtrc(1, total_df, reductions / variances),
        }
        tables.append(pd.DataFrame(table))
    return tables


def _estimate_shared_parameters(counts: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Each profile's size factor, and the mean dispersion of the genes."""
    from pydeseq2.dds import DeseqDataSet

    order = np.lexsort([*counts, -counts.sum(axis=0)])  # independent of the order of genes
    sample = counts[:, order[:: -(-len(order) // _MAX_DISPERSION_GENES)]]
    # Ratios of small counts are biased, which would confound depth with condition.
    expected_minimum = sample.sum(axis=0) * sample.sum(axis=1).min() / sample.sum()
    control_count = max((expected_minimum >= _MIN_COUNT).sum(), _MIN_CONTROL_GENES)
    names = pd.Index([str(row) for row in range(len(counts))])
    dataset = DeseqDataSet(
        counts=pd.DataFrame(sample.astype(np.int64), names).rename(columns=str),
        metadata=pd.DataFrame(index=names),
        design=pd.DataFrame(matrix, names).rename(columns=str),
        fit_type="mean",
        size_factors_fit_type="poscounts",
        control_genes=np.arange(sample.shape[1]) < control_count,
        n_cpus=1,
        quiet=True,
    )
    dataset.fit_size_factors(fit_type="poscounts")
    dataset.fit_genewise_dispersions()
    dataset.fit_dispersion_trend()
    return dataset.obs["size_factors"].to_numpy(), float(dataset.var["fitted_dispersions"].iloc[0])


def _fit_glm(
    counts: np.ndarray, size_factors: np.ndarray, matrix: np.ndarray, dispersion: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, of genes by columns of `matrix`, and the fitted means."""
    from pydeseq2.default_inference import DefaultInference

    coefficients, means, *_ = DefaultInference(n_cpus=1).irls(
        counts=counts,
        size_factors=size_factors,
        design_matrix=matrix,
        disp=np.full(counts.shape[1], dispersion),
        min_mu=_MIN_MEAN,
        beta_tol=1e-8,
    )
    return coefficients, means


def _compute_deviances(counts: np.ndarray, means: np.ndarray, dispersion: float) -> np.ndarray:
    size = 1 / dispersion
    terms = xlogy(counts, counts) - xlogy(counts, means)
    terms -= (counts + size) * np.log1p((counts - means) / (means + size))
    return np.maximum(2 * terms.sum(axis=0), 0)


def _count_residual_df(matrix: np.ndarray, is_informative: np.ndarray) -> np.ndarray:
    """Each gene's residual degrees of freedom among its informative profiles."""
    masks, mask_indices = np.unique(is_informative.T, axis=0, return_inverse=True)
    df = [mask.sum() - np.linalg.matrix_rank(matrix[mask]) for mask in masks]
    return np.array(df)[mask_indices]
