"""The report's methods paragraph and settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._version import __version__
from ..stats.multiple_testing import FDR
from .citations import add_citations
from .components import Block, Column, ReportSection, Table, Text
from .conditions import describe_comparison_methods
from .gene_groups import get_set_size_limits
from .neighborhoods import describe_neighborhood_methods
from .run_results import RunResults

# Without a mark here, a browser displays the number after an Arabic or Hebrew name before it.
_RIGHT_TO_LEFT_END = re.compile(r"(?<=[\u0590-\u08ff])(?=[;.] )")


def build_methods_section(results: RunResults) -> ReportSection:
    domain_record = results.domain_record
    version = (domain_record if results.key else results.svg_record).get("stbridge_version")
    seed = domain_record["params"].get("random_state")
    sentences = [
        f"Raw counts of {len(results.dataset.var):,} genes in {results.dataset.n_spots:,} spots "
        f"were analyzed with stbridge {version or __version__}"
        f"{'' if seed is None else f' (random seed {seed})'}.",
        *(results.filtered.sentences if results.filtered else ()),
        *np.atleast_1d(domain_record.get("description", [])),
        *_describe_variable_genes(results),
    ]
    if not results.markers.empty:
        sentences.append(
            "Markers of each domain were found by score tests of depth-adjusted counts against "
            "the other spots of the same section. A gene that can have shaped the domain also had "
            "to reject the spatial test. Markers were ranked by a lower confidence bound of the "
            "fold change, weighted by the area under the ROC curve."
        )
    if results.regions:
        sentences += list(
            np.atleast_1d(results.get_record(results.regions.key).get("description", []))
        )
    sentences += [*_describe_cell_types(results), *_describe_optional_steps(results)]
    sentences += [*describe_neighborhood_methods(results), *describe_comparison_methods(results)]
    if results.scores is not None:
        sentences.append(
            f"Domains were compared with “{results.truth}” by the adjusted Rand index."
        )
    text, references = add_citations(sentences)
    blocks: list[Block] = [Text(_RIGHT_TO_LEFT_END.sub("\N{LEFT-TO-RIGHT MARK}", text))]
    if references:
        blocks.append(Table([Column("References", references, style="reference")]))
    stored = results.cell_types
    settings = [
        setting
        for analysis, key in (
            ("Domains", results.key),
            ("Variable genes", results.svg_key),
            ("Cell types", stored.annotation_key),
            ("Cell fractions", stored.fraction_key),
            ("Cell clusters", stored.cluster_key),
            ("Gradients", results.gradient_key),
        )
        for setting in _list_settings(analysis, results.get_record(key))
    ]
    if settings:
        titles = ("Analysis", "Option", "Value")
        columns = list(map(Column, titles, zip(*settings, strict=True), strict=True))
        blocks.append(Table(columns, "Settings", collapsed=True))
    return ReportSection("Methods", blocks)


def _describe_variable_genes(results: RunResults) -> Iterator[str]:
    if results.svg_key is None:
        return
    options = results.svg_record["params"]
    covariates = ["sequencing depth", *np.atleast_1d(options.get("covariates", []))]
    if len(results.dataset.samples.categories) > 1:
        covariates.append("section")
    test = options["test"]
    method = (
        "a score test for spatial covariance at several length scales"
        if test == "adjusted"
        else f"the “{test}” test"
    )
    yield (
        f"Spatially variable genes were found with {method}, adjusted for "
        f"{' and '.join(covariates)}, and called at a Benjamini-Hochberg false discovery rate of "
        f"{FDR:.0%}."
    )


def _describe_cell_types(results: RunResults) -> Iterator[str]:
    stored, uns = results.cell_types, results.adata.uns
    if key := stored.annotation_key:
        yield f"Cells were assigned to types from {_describe_source(uns[key])}."
        yield from np.atleast_1d(uns[key]["description"])
    if key := stored.fraction_key:
        yield (
            f"The fractions of cell types were estimated from {_describe_source(uns[key])}, by a "
            "Poisson mixture with a platform factor for each gene."
        )
    if key := stored.cluster_key:
        options = uns[key]["params"]
        embedding = f"“{options['use_rep']}”" if "use_rep" in options else "principal components"
        yield (
            f"Cells were grouped into {uns[key]['n_clusters']:,} clusters by the Leiden algorithm "
            f"on {embedding} (resolution {options['resolution']:g}), without their coordinates."
        )


def _describe_source(record: Mapping[str, Any]) -> str:
    file_name = f"“{record['input_file']}”" if "input_file" in record else ""
    if "n_reference_cells" not in record:
        return f"the marker genes in {file_name or 'a table'}"
    return (
        f"{record['n_reference_cells']:,} cells of {file_name or 'a single-cell reference'} "
        f"({record['n_shared_genes']:,} shared genes)"
    )


def _describe_optional_steps(results: RunResults) -> Iterator[str]:
    if results.pattern_key:
        yield (
            "Variable genes were grouped into patterns by k-means on the covariance of their "
            "adjusted counts between neighboring spots, and correlated patterns were merged."
        )
    if results.pairs is not None:
        yield (
            f"Ligand-receptor pairs{_describe_input_file(results.pairs)} were tested for "
            "spatial covariance "
            "of their adjusted counts, allowing for each gene's autocorrelation, and called at "
            "the same false discovery rate."
        )
    if results.enrichment is not None:
        # A table that was passed to write_report can have a background of the user's choice.
        is_from_run = "input_file" in results.enrichment.attrs
        background = "tested genes of similar expression" if is_from_run else "a background"
        min_size, max_size = get_set_size_limits(results.enrichment)
        yield (
            f"Gene sets{_describe_input_file(results.enrichment)} with {min_size} to {max_size} "
            "tested genes were tested for over-representation against "
            f"{background} by "
            "the hypergeometric distribution, with Benjamini-Hochberg correction within each "
            "group of genes."
        )


def _describe_input_file(table: pd.DataFrame) -> str:
    return f" from {table.attrs['input_file']}" if "input_file" in table.attrs else ""


def _list_settings(analysis: str, record: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    return [
        (analysis, name, ", ".join(map(str, np.atleast_1d(value))) or "none")
        for name, value in sorted(record["params"].items())
    ]
