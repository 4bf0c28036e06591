"""Spatially variable genes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...core.dask_executor import add_scheduler_option
from ...core.dataset import SpatialDataset
from ...core.result import Result
from ...core.validation import InputError, check_unused_options
from ...stats import multiple_testing
from ...stats.multiple_testing import FDR
from ...stats.null_model.adjusted_sample import AdjustedSample
from ...stats.null_model.correlogram import estimate_effects, estimate_length_scales
from ...stats.null_model.covariates import iter_adjusted_samples, parse_covariate_names
from ...stats.null_model.exclusions import (
    count_incomplete_spots,
    count_untested_genes,
    find_untested_reasons,
)
from ...stats.null_model.score_test import compute_pvalues, compute_score_statistics
from .parameters import KernelName, SvgParameters, SvgTest

_COLUMNS = (
    "pvalue",
    "qvalue",
    "effect",
    "length_scale",
    "mean_count",
    "fraction_detected",
    "untested_reason",
)


@add_scheduler_option
def find_svgs(
    dataset: SpatialDataset,
    *,
    covariates: str | Sequence[str] | None = None,
    test: SvgTest = SvgParameters.test,
    kernel: KernelName | None = SvgParameters.kernel,
    key_added: str = SvgParameters.key_added,
) -> Result:
    """Test every gene for a spatial pattern beyond depth and `covariates`."""
    parameters = SvgParameters(test=test, kernel=kernel, key_added=key_added)
    covariate_names = parse_covariate_names(covariates)
    columns, samples = check_inputs(dataset, covariate_names, key_added)
    totals = dataset.counts.totals
    n_nonempty = int(np.count_nonzero(totals.spot_counts))
    if parameters.test == "published":
        from ..visgp.model import MIN_COUNTS
        from ..visgp.published_test import run_published_test

        check_unused_options("test='published'", covariates=covariates)
        gene_statistics, n_spots = run_published_test(dataset, parameters.kernel)
        details: dict[str, Any] = {"n_spots": n_spots, "n_low_count_spots": n_nonempty - n_spots}
        used_spots, min_counts = totals.spot_counts >= MIN_COUNTS, MIN_COUNTS
    else:
        score_statistics = compute_score_statistics(samples)
        pvalues = compute_pvalues(score_statistics)
        effects = estimate_effects(score_statistics, pvalues)
        length_scales = estimate_length_scales(score_statistics)
        gene_statistics = np.array([pvalues, effects, length_scales])
        details = {"n_spots": n_nonempty, "scales": score_statistics.scales}
        used_spots, min_counts = None, 0

    tested = ~np.isnan(gene_statistics[0])
    if not tested.any():
        raise InputError("No gene can be tested: none varies over two spots or more, given depth.")
    pvalues, effects, length_scales = np.where(tested, gene_statistics, np.nan)
    qvalues = multiple_testing.adjust_pvalues(pvalues)
    details |= {"n_tested": int(tested.sum()), "n_called": int((qvalues < FDR).sum())}
    reasons = find_untested_reasons(dataset, ~tested, used_spots, min_counts)
    details |= count_untested_genes(reasons) | count_incomplete_spots(dataset, covariate_names)
    expression = totals.gene_counts / n_nonempty, totals.gene_spots / n_nonempty
    return Result(
        key=key_added,
        options={
            "covariates": covariate_names or None,
            "test": parameters.test,
            "kernel": parameters.kernel,
        },
        var=dict(
            zip(
                columns,
                [pvalues, qvalues, effects, length_scales, *expression, reasons],
                strict=True,
            )
        ),
        details=details | {"fdr": FDR, "n_sections": len(dataset.samples.categories)},
    )


def check_inputs(
    dataset: SpatialDataset, covariates: Sequence[str], key_added: str
) -> tuple[list[str], Iterable[AdjustedSample]]:
    """Validate the inputs, and return the names of the output columns and the samples to test."""
    columns = [f"{key_added}_{name}" for name in _COLUMNS]
    dataset.check_output_keys(key_added, var=columns)
    if np.count_nonzero(dataset.counts.totals.gene_counts) < 2:
        raise InputError("Only one gene has counts, so its pattern cannot be told from depth.")
    return columns, iter_adjusted_samples(dataset, covariates)


def get_svg_qvalues(dataset: SpatialDataset, svg_key: str) -> np.ndarray:
    """The q-values of the result `svg_key`, which are NaN for genes that were not tested."""
    if f"{svg_key}_qvalue" not in dataset.var:
        raise InputError(
            f"The genes have no column '{svg_key}_qvalue': test them for spatial variation first."
        )
    return dataset.var[f"{svg_key}_qvalue"].to_numpy(np.float64, na_value=np.nan)
