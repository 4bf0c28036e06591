"""The options of `stbridge run` for gradients and conditions, and the files that they add."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.validation import InputError
from .flag_hints import format_flag

GRADIENT_FILES = ("gradients.csv", "gradient_cell_types.csv")
COMPARISON_FILES = (
    "comparison_abundance.csv",
    "comparison_colocalization.csv",
    "comparison_expression.csv",
    "comparison_replicates.csv",
)
NEIGHBORHOOD_FILES = (
    "colocalization.csv",
    "typed_interactions.csv",
    *GRADIENT_FILES,
    *COMPARISON_FILES,
)


@dataclass(frozen=True)
class GradientOptions:
    groupby: str
    labels: Sequence[str]
    cell_types: Sequence[str] | None
    min_distance: float | None
    max_distance: float | None


@dataclass(frozen=True)
class ComparisonOptions:
    condition_key: str
    replicate_key: str
    baseline: str | None
    covariates: Sequence[str]
    expression: bool


def add_neighborhood_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("gradients").add_argument
    add(
        "--gradient",
        nargs="+",
        action="extend",
        metavar="COLUMN=LABEL",
        help="test genes and cell types against the distance to this group, as in domain=3; "
        "several labels of one column are merged",
    )
    add(
        "--gradient-cell-type",
        nargs="+",
        action="extend",
        metavar="TYPE",
        help="test the genes only in cells of these types",
    )
    add(
        "--min-distance",
        type=float,
        metavar="DISTANCE",
        help="exclude the spots this close to the boundary (default: those that touch it)",
    )
    add(
        "--max-distance",
        type=float,
        metavar="DISTANCE",
        help="test only the spots this close to the boundary, in the unit of the coordinates",
    )

    add = parser.add_argument_group("conditions").add_argument
    add("--compare", metavar="COLUMN", help="the conditions to compare; needs --replicates")
    add("--replicates", metavar="COLUMN", help="the column that names the patients or animals")
    add("--baseline", metavar="LABEL", help="the control condition (default: the first)")
    add(
        "--replicate-covariates",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns with one value per replicate, such as sex or age, to adjust for",
    )
    add(
        "--no-expression",
        action="store_true",
        default=None,
        help="compare only abundance and colocalization, which need no PyDESeq2",
    )


def parse_gradient_options(options: Namespace) -> GradientOptions | None:
    _check_required_flag(
        options, "gradient", ["gradient_cell_type", "min_distance", "max_distance"]
    )
    if options.gradient is None:
        return None
    parts = [value.partition("=") for value in options.gradient]
    for value, (column, _, label) in zip(options.gradient, parts, strict=True):
        if not column or not label:
            raise InputError(f"--gradient expects COLUMN=LABEL, as in domain=3, not {value!r}.")
        if column != parts[0][0]:
            raise InputError(
                f"--gradient takes labels of one column, not of {parts[0][0]!r} and {column!r}."
            )
    labels = [label for _, _, label in parts]
    return GradientOptions(
        parts[0][0], labels, options.gradient_cell_type, options.min_distance, options.max_distance
    )


def parse_comparison_options(options: Namespace) -> ComparisonOptions | None:
    dependents = ["replicates", "baseline", "replicate_covariates", "no_expression"]
    _check_required_flag(options, "compare", dependents)
    if options.compare is None:
        return None
    if options.replicates is None:
        raise InputError(
            "--compare needs --replicates, the column that names the patients or animals."
        )
    return ComparisonOptions(
        options.compare,
        options.replicates,
        options.baseline,
        options.replicate_covariates or [],
        expression=not options.no_expression,
    )


def _check_required_flag(options: Namespace, required: str, dependents: Sequence[str]) -> None:
    for name in dependents:
        if getattr(options, name) is not None and getattr(options, required) is None:
            raise InputError(f"{format_flag(name)} needs {format_flag(required)}.")
