"""The report section on the comparison of conditions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..core.validation import format_names
from ..pl.condition_plots import conditions
from ..stats.multiple_testing import FDR
from .comparison_coverage import count_expression_coverage
from .components import Block, Column, EmbeddedImage, ReportSection, Table, Text, format_pvalue
from .run_results import RunResults

_MAX_ROWS = 100
_CAPTIONS = {
    "abundance": "The share of each group in each replicate.",
    "colocalization": "The difference in log2 enrichment from the baseline.",
    "expression": "The log2 fold change from the baseline, within each group.",
}


def build_conditions_section(results: RunResults) -> ReportSection | None:
    if not (tables := results.comparison):
        return None
    record = tables["abundance"].attrs
    options = record["params"]
    sizes = ", ".join(
        f"“{name}” ({count:,})"
        for name, count in zip(record["conditions"], record["n_replicates"], strict=True)
    )
    text = (
        f"The conditions in “{options['condition_key']}”, with their numbers of replicates in "
        f"“{options['replicate_key']}”, are {sizes}. The baseline is “{options['baseline']}”."
        f"{' The tests are paired.' if record['paired'] else ''}"
    )
    if record["min_permutation_pvalue"] > FDR:
        text += (
            " With so few replicates, a permutation test could not give a p-value below "
            f"{record['min_permutation_pvalue']:.2g}: smaller ones depend on the assumed "
            "distribution, and the absence of a call is no evidence of equality."
        )
    blocks: list[Block] = [Text(text)]
    for name, caption in _CAPTIONS.items():
        if name == "expression":
            blocks += map(Text, _describe_untested_groups(results))
        if name not in tables:
            continue
        tested = tables[name].dropna(subset="pvalue")
        text = (
            f"{name.capitalize()}: {(tested['qvalue'] < FDR).sum():,} of {len(tested):,} tests are "
            f"significant at a false discovery rate of {FDR:.0%}."
        )
        blocks.append(Text(text))
        if not tested.empty:
            top = tested.head(_MAX_ROWS)
            summary = f"{name.capitalize()}: the {len(top)} smallest p-values"
            blocks += [
                EmbeddedImage(conditions(tables, name), caption),
                Table(_create_columns(name, top), summary, collapsed=True),
            ]
    return ReportSection("Conditions", blocks)


def describe_comparison_methods(results: RunResults) -> Iterator[str]:
    if not (tables := results.comparison):
        return
    record = tables["abundance"].attrs
    options = record["params"]
    covariates = [f"“{name}”" for name in np.atleast_1d(options.get("covariates", []))]
    methods = {
        "abundance": "abundance by linear models of arcsine square root fractions",
        "colocalization": "colocalization by linear models of each replicate's log2 enrichment",
        "expression": "expression by quasi-likelihood F-tests of negative binomial models, which "
        "PyDESeq2 fitted to the counts summed by replicate and group",
    }
    yield (
        f"Conditions were compared with “{options['baseline']}”, with "
        f"“{options['replicate_key']}” as the {'paired ' if record['paired'] else ''}replicates"
        f"{f', adjusted for {" and ".join(covariates)}' if covariates else ''}: "
        f"{'; '.join(method for name, method in methods.items() if name in tables)}. "
        "Each table and grouping had its own Benjamini-Hochberg correction."
    )


def _describe_untested_groups(results: RunResults) -> Iterator[str]:
    for coverage in count_expression_coverage(results):
        if groups := coverage.untested_groups:
            yield (
                f"Expression is not tested in {len(groups):,} of {coverage.group_count:,} groups "
                f"of “{coverage.key}”, which have too few replicates or counts: "
                f"{format_names(groups)}."
            )


def _create_columns(name: str, top: pd.DataFrame) -> list[Column]:
    columns = [Column("Condition", top["condition"]), Column("Grouping", top["groupby"])]
    if name == "colocalization":
        columns += [Column("Group", top["source"]), Column("Neighboring group", top["target"])]
    else:
        columns.append(Column("Group", top["group"]))
    if name == "expression":
        columns += [
            Column("Gene", top["symbol"], style="gene"),
            Column("log2 fold change", top["log2_fold_change"], "{:+.2f}"),
        ]
    else:
        number_format = "{:.1%}" if name == "abundance" else "{:+.2f}"
        columns += [
            Column("Mean", top["mean"], number_format),
            Column("Baseline mean", top["baseline_mean"], number_format),
        ]
    return [*columns, Column("q-value", top["qvalue"], format_pvalue)]
