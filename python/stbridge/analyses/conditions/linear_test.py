"""t-tests of the condition coefficients in a linear model of one value for each unit."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import stdtr

from .design import Design, LinearModel

_RELATIVE_TOLERANCE = 1e-9  # a smaller residual standard deviation is rounding error


def compare_values(
    design: Design,
    features: pd.DataFrame,
    values: np.ndarray,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> pd.DataFrame:
    """Test each column of `transform(values)`, of units by `features`, where it is not NaN.

    The table has a row for each feature and each condition other than the baseline. `effect` and
    `pvalue` are NaN if too few units have a value; `pvalue` also if the residuals are all zero.
    """
    shape = len(design.conditions.categories), len(features)
    effects, pvalues = np.full(shape, np.nan), np.full(shape, np.nan)
    is_used = ~np.isnan(values)
    masks, mask_indices = np.unique(is_used.T, axis=0, return_inverse=True)
    for mask_index, is_available in enumerate(masks):
        if (model := design.build_model(is_available)) is None:
            continue
        columns = np.flatnonzero(mask_indices == mask_index)
        cells = np.ix_(model.conditions, columns)
        responses = transform(values[np.ix_(model.units, columns)])
        effects[cells], pvalues[cells] = _test_coefficients(model, responses)
        is_used[:, columns] = np.isin(np.arange(design.unit_count), model.units)[:, None]

    groups = pd.DataFrame(np.where(is_used, values, np.nan)).groupby(design.conditions.codes)
    means, counts = groups.mean().to_numpy(), groups.count().to_numpy()
    baseline, *conditions = design.conditions.categories
    return pd.concat(
        features.assign(
            condition=condition,
            baseline=baseline,
            n_replicates=counts[code],
            n_baseline=counts[0],
            mean=means[code],
            baseline_mean=means[0],
            effect=effects[code],
            pvalue=pvalues[code],
        )
        for code, condition in enumerate(conditions, 1)
    )


def _test_coefficients(model: LinearModel, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the conditions, and their two-sided p-values."""
    inverse = np.linalg.pinv(model.matrix)
    coefficients = inverse @ responses
    residuals = responses - model.matrix @ coefficients
    deviations = np.sqrt(np.square(residuals).sum(axis=0) / model.residual_df)
    deviations[deviations <= _RELATIVE_TOLERANCE * np.abs(responses).max(axis=0)] = np.nan
    tested = slice(-len(model.conditions), None)
    errors = np.outer(np.linalg.norm(inverse[tested], axis=1), deviations)
    pvalues = 2 * stdtr(model.residual_df, -np.abs(coefficients[tested] / errors))
    return coefficients[tested], pvalues
