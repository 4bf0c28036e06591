"""The pipeline step that compares conditions between replicates."""

from collections.abc import Sequence

from ..analyses.conditions.analysis import compare_conditions
from ..analyses.conditions.count_test import check_pydeseq2_installed
from ..analyses.conditions.design import build_design
from ..core.dataset import SpatialDataset
from ..core.validation import InputError
from ..report.notes import capture_notes
from ..report.stored_tables import TableStore
from .console import show_progress
from .neighborhood_options import ComparisonOptions


def check_comparison_options(
    dataset: SpatialDataset, options: ComparisonOptions, group_keys: Sequence[str]
) -> None:
    """Raise the errors of the design, which does not depend on the columns `group_keys`."""
    for flag, columns in (
        ("--compare", [options.condition_key]),
        ("--replicates", [options.replicate_key]),
        ("--replicate-covariates", options.covariates),
    ):
        for column in columns:
            if column in group_keys:
                raise InputError(
                    f"{flag}={column!r} is the column of the domains or cell types, whose "
                    "abundance is compared; expected a column that describes the replicates."
                )
            dataset.get_groups(flag, column)
    build_design(
        dataset, options.condition_key, options.replicate_key, options.baseline, options.covariates
    )
    if options.expression:
        try:
            check_pydeseq2_installed()
        except InputError as error:
            raise InputError(f"{error} To compare without it, add --no-expression.") from None


def add_comparison(
    store: TableStore, options: ComparisonOptions, group_keys: Sequence[str]
) -> None:
    with show_progress("Comparing conditions"), capture_notes(store.notes):
        tables = compare_conditions(
            store.dataset,
            options.condition_key,
            options.replicate_key,
            groupby=group_keys,
            baseline=options.baseline,
            covariates=options.covariates,
            expression=options.expression,
        )
    spot_keys = [options.condition_key, options.replicate_key, *options.covariates, *group_keys]
    for name, table in tables.items():
        if not table.empty:
            store.save_table(f"comparison_{name}", table, spot_keys)
