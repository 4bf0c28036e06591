"""`compare_conditions`: abundance, colocalization and expression, tested between replicates."""

from collections.abc import Sequence
from copy import copy

import pandas as pd

from ...core.dask_executor import add_scheduler_option
from ...core.dataset import SpatialDataset
from ...core.label_provenance import check_labels_comparable
from ...core.notes import log_note
from ...core.result import create_record
from ...core.validation import InputError, check_flag, format_names
from ...stats.multiple_testing import FDR, adjust_pvalues
from .abundance import compare_abundance
from .colocalization import compare_colocalization
from .count_test import check_pydeseq2_installed
from .design import Design, build_design
from .expression import compare_expression
from .result import ConditionComparison

DEFAULT_KEYS = ("domain", "cell_type", "cell_fractions")
_UNIT_KEY = "replicate in condition"
_CONTRAST_COLUMNS = ["condition", "baseline", "n_replicates", "n_baseline"]
_VALUE_COLUMNS = [*_CONTRAST_COLUMNS, "mean", "baseline_mean", "effect", "pvalue"]
_COLUMNS = {
    "abundance": ["groupby", "group", *_VALUE_COLUMNS],
    "colocalization": ["groupby", "source", "target", "radius", *_VALUE_COLUMNS],
    "expression": [
        *["groupby", "group", "gene", "symbol", "gene_index", *_CONTRAST_COLUMNS],
        *["mean_count", "log2_fold_change", "pvalue"],
    ],
}


@add_scheduler_option
def compare_conditions(
    dataset: SpatialDataset,
    condition_key: str,
    replicate_key: str,
    *,
    groupby: str | Sequence[str] | None = None,
    baseline: object = None,
    covariates: str | Sequence[str] | None = None,
    colocalization: bool = True,
    expression: bool = True,
) -> ConditionComparison:
    colocalization = check_flag("colocalization", colocalization)
    if expression := check_flag("expression", expression):
        check_pydeseq2_installed()
    covariates = _parse_names("covariates", covariates)
    design = build_design(dataset, condition_key, replicate_key, baseline, covariates)
    keys = _resolve_keys(dataset, groupby, [condition_key, replicate_key])
    if expression:
        dataset.counts  # noqa: B018  (validates them before any test runs)
    labeled = copy(dataset)  # shares the validated fields
    labeled.obs = dataset.obs.assign(**{_UNIT_KEY: design.spot_units})

    abundances = [compare_abundance(labeled, design, key, _UNIT_KEY) for key in keys]
    parts = {
        "abundance": [tests for tests, _ in abundances],
        "colocalization": [],
        "expression": [],
    }
    if colocalization:
        parts["colocalization"] = [compare_colocalization(dataset, design, key) for key in keys]
    if expression:
        label_keys: list[str | None] = [key for key in keys if not dataset.is_table_key(key)]
        for key in label_keys or [None]:
            parts["expression"] += compare_expression(labeled, design, key, _UNIT_KEY)

    result = ConditionComparison({name: _combine_tests(name, parts[name]) for name in parts})
    result["replicates"] = pd.concat([values for _, values in abundances], ignore_index=True)
    options = {
        "condition_key": condition_key,
        "replicate_key": replicate_key,
        "groupby": keys,
        "baseline": design.conditions.categories[0],
        "covariates": covariates or None,
        "colocalization": colocalization,
        "expression": expression,
    }
    result.attrs = create_record(dataset, options) | _describe_design(design)
    for table in result.values():
        table.attrs = result.attrs
    return result


def _parse_names(option: str, names: object) -> list[str]:
    if names is None:
        return []
    items = list(names) if pd.api.types.is_list_like(names) else [names]  # type: ignore[call-overload]
    if not all(isinstance(name, str) for name in items):
        raise InputError(f"{option} must be a name or a list of names, not {names!r}.")
    return list(dict.fromkeys(map(str, items)))


def _resolve_keys(dataset: SpatialDataset, groupby: object, design_keys: list[str]) -> list[str]:
    keys = _parse_names("groupby", groupby)
    if groupby is None:
        keys = [key for key in DEFAULT_KEYS if key in dataset.obs or dataset.is_table_key(key)]
    if not keys:
        raise InputError(
            "There are no groups to compare: run find_domains, annotate_cells or deconvolve_spots "
            f"first, which write {format_names(DEFAULT_KEYS)}, or set groupby."
        )
    for key in keys:
        if key in design_keys:
            raise InputError(f"groupby={key!r} is also condition_key or replicate_key.")
        if dataset.is_table_key(key):
            dataset.get_fractions("groupby", key)
        else:
            dataset.get_column("groupby", key)
            check_labels_comparable(dataset, key)
    return keys


def _combine_tests(name: str, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """One table by ascending p-value, with q-values within each `groupby`."""
    if not parts:
        return pd.DataFrame(columns=_COLUMNS[name]).assign(pvalue=0.0, qvalue=0.0)
    table = pd.concat(parts, ignore_index=True)[_COLUMNS[name]]
    table["qvalue"] = table.groupby("groupby")["pvalue"].transform(adjust_pvalues)
    if untested_count := table["pvalue"].isna().sum():
        log_note(
            f"{untested_count:,} of {len(table):,} rows of the {name} table have no p-value, since "
            "too few replicates have a value, or the values do not vary between replicates."
        )
    return table.sort_values("pvalue", kind="stable", ignore_index=True)


def _describe_design(design: Design) -> dict[str, object]:
    min_pvalue = design.compute_min_permutation_pvalue()
    if min_pvalue > FDR:
        log_note(
            f"With so few replicates, a permutation test could not give p below {min_pvalue:.2g}. "
            "Smaller p-values depend on the assumed distribution of the replicates."
        )
    return {
        "paired": design.is_paired,
        "covariate_types": design.covariate_types,
        "conditions": list(design.conditions.categories),
        "n_replicates": design.conditions.value_counts().tolist(),
        "min_permutation_pvalue": min_pvalue,
    }
