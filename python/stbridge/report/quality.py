"""The report's quality checks."""

import numpy as np
import pandas as pd

from ..analyses.domains.depth_check import MIN_DEPTH_AUC, MIN_GENES_AUC
from ..analyses.filtering import sum_mitochondrial_counts
from ..core.palette import MISSING_COLOR, get_color
from ..pl.quality_plots import draw_depth_histograms
from .cell_quality import build_control_blocks, build_size_blocks
from .components import Block, Column, EmbeddedImage, Notes, ReportSection, Row, Table, Text
from .filter_results import FilterResults
from .run_results import RunResults

_LOW_SPOT_DEPTH_RATIO = 0.1  # of the median depth
_LOW_DOMAIN_DEPTH_RATIO = 0.25


def build_quality_section(results: RunResults) -> ReportSection:
    dataset = results.dataset
    totals = dataset.counts.totals
    spots = pd.DataFrame({"counts": totals.spot_counts, "genes": totals.spot_genes})
    spots["is_low_depth"] = spots["counts"] < _LOW_SPOT_DEPTH_RATIO * spots["counts"].median()
    by_sample = spots.groupby(dataset.samples, observed=True)
    columns = [
        Column("Spots", by_sample.size(), "{:,}"),
        Column("Median counts", by_sample["counts"].median(), "{:,.0f}"),
        Column("Median genes", by_sample["genes"].median(), "{:,.0f}"),
        Column(
            "Spots with under a tenth of the median count",
            by_sample["is_low_depth"].mean(),
            "{:.1%}",
        ),
    ]
    if dataset.sample_key:
        columns.insert(0, Column("Section", dataset.samples.categories))
    if (counts := sum_mitochondrial_counts(dataset)) is not None:
        mito_fraction = np.bincount(dataset.samples.codes, counts) / by_sample["counts"].sum()
        columns.append(Column("Mitochondrial counts", mito_fraction, "{:.1%}"))
    images = [
        EmbeddedImage(
            results.plotter.draw_values(totals.spot_counts, "Counts"),
            "The total count of each spot.",
        ),
        EmbeddedImage(
            draw_depth_histograms(totals, results.noun), "Dashed lines mark the medians."
        ),
    ]
    text = (
        "Counts often follow anatomy, since regions differ in how many cells they hold. A patch of "
        "low counts that follows none may be a fold, a tear or poor permeabilization."
    )
    if results.unit.is_cell:
        text = (
            "Counts often follow anatomy, since cell types differ in size and in the panel's "
            "coverage. A patch of low counts that follows none may be a fold, a tear or poor focus."
        )
    blocks: list[Block] = [Text(text), Row(images), Table(columns)]
    blocks += [*build_control_blocks(results), *build_size_blocks(results)]
    if results.key and (warnings := _list_warnings(results, spots["counts"])):
        blocks.insert(1, Notes(warnings))
    if results.filtered:
        blocks += _build_filter_blocks(results.filtered, results.noun)
    return ReportSection("Quality", [*blocks, *_build_depth_blocks(results)])


def format_depth_warnings(results: RunResults) -> list[str]:
    if results.key is None:
        return []
    return [
        f"Domain {name} may be explained by depth alone: its spots have {ratio:.2g} times the "
        "counts of those around it, but much the same mix of genes. Compare it with the tissue "
        "image and the map of counts under Quality."
        for name, ratio in results.depth_aucs["depth_ratio"][
            results.depth_aucs["depth_only"]
        ].items()
    ]


def _build_depth_blocks(results: RunResults) -> list[Block]:
    if results.key is None or (table := results.depth_aucs.dropna()).empty:
        return []
    text = (
        "Each domain is compared with as many of the nearest spots outside it. An AUC of 1 tells "
        "the two apart perfectly, and 0.5 is chance. A domain is flagged if the total count does "
        f"so (AUC of {MIN_DEPTH_AUC} or more) and the mix of genes does not "
        f"(under {MIN_GENES_AUC})."
    )
    columns = [
        Column("Domain", table.index),
        Column("Counts, relative to the spots around", table["depth_ratio"], "{:.2f}"),
        Column("AUC of the total count", table["depth_auc"], "{:.2f}"),
        Column("AUC of the mix of genes", table["genes_auc"], "{:.2f}"),
        Column("Depth alone", np.where(table["depth_only"], "flagged", "no")),
    ]
    return [Text(text), Table(columns, swatches=results.colors)]


def _build_filter_blocks(filtered: FilterResults, noun: str) -> list[Block]:
    spots, reasons = filtered.spots, filtered.spots["reason"]
    if reasons.isna().all():
        return []
    names = list(reasons.cat.categories)
    colors = {name: get_color(index) for index, name in enumerate(names)} | {"kept": MISSING_COLOR}
    outcomes = pd.Categorical(reasons.cat.add_categories("kept").fillna("kept"))
    figure = filtered.plotter.draw_labels(
        outcomes.remove_unused_categories(), colors, f"{noun.capitalize()}s", image=False
    )
    caption = "The spots that were dropped, by the first filter they fail."
    caption += " The run's dropped.csv lists them."
    samples = spots["sample"] if "sample" in spots else np.zeros(len(spots))
    outcome_counts = pd.crosstab(np.asarray(samples), outcomes, dropna=False)
    columns = [Column(name.capitalize(), outcome_counts[name], "{:,}") for name in colors]
    if len(outcome_counts) > 1:
        columns.insert(0, Column("Section", outcome_counts.index))
    return [EmbeddedImage(figure, caption), Table(columns)]


def _list_warnings(results: RunResults, depth: pd.Series) -> list[str]:
    warnings = []
    for name, median in depth.groupby(results.domains, observed=True).median().items():
        if median < _LOW_DOMAIN_DEPTH_RATIO * depth.median():
            warnings.append(
                f"Domain {name} has a median of {median:,.0f} counts a spot, against "
                f"{depth.median():,.0f} overall. Check that it is not damaged tissue or background."
            )
    return warnings
