"""The report section on the composition of the samples."""

import pandas as pd

from ..analyses.domains.sharing import (
    MIN_RELATIVE_FRACTION,
    compute_domain_sharing,
    select_sharing_groups,
)
from ..pl import composition_plots
from .components import Block, Column, EmbeddedImage, ReportSection, Table, Text
from .run_results import RunResults

_MAX_COLUMNS = 8


def build_composition_section(results: RunResults) -> ReportSection | None:
    if results.key is None:
        return None
    blocks = _build_sharing_blocks(results)
    if results.sample_composition is not None and results.pseudobulk is not None:
        if results.has_output_files:
            comparison = "--compare and --replicates"
            sums = "pseudobulk_counts.csv and pseudobulk_samples.csv, which hold"
        else:
            comparison = "compare_conditions (in R, compareConditions)"
            sums = "the result of pseudobulk, which holds"
        text = (
            f"Spots are not replicates. To compare conditions, use {comparison}. For other "
            f"designs, give {sums} the counts summed by section and domain, to edgeR, DESeq2 or "
            "PyDESeq2. "
            "A domain's share also depends on where each section was cut."
        )
        figure = composition_plots.draw_stacked_bars(
            results.sample_composition, results.colors, "Domain", "Section", results.noun
        )
        blocks += [Text(text), EmbeddedImage(figure, "The domains of each section.")]
        profiles = pd.DataFrame(results.pseudobulk.obs)
        samples = profiles.drop(columns=[results.key, "n_spots"]).drop_duplicates()
        # Complete columns come first, so that the limit keeps those of the sample sheet.
        samples = samples[samples.isna().any().sort_values(kind="stable").index]
        varying_columns = samples.loc[:, samples.nunique(dropna=False) > 1].iloc[:, :_MAX_COLUMNS]
        if varying_columns.shape[1] > 1:
            columns = [Column(str(name), values) for name, values in varying_columns.items()]
            blocks.append(Table(columns, "What is known about each section"))
    return ReportSection("Composition", blocks) if blocks else None


def _build_sharing_blocks(results: RunResults) -> list[Block]:
    """Return a table of the domains that are shared, and that belong to one section or batch."""
    batch_key = results.domain_record["params"].get("batch_key")
    groups = select_sharing_groups(results.dataset, batch_key)
    if len(groups.categories) == 1:
        return []
    sharing = compute_domain_sharing(results.domains, groups)
    noun = "section" if groups is results.dataset.samples else "batch"
    is_shared = sharing["n_groups"] > 1
    columns = [
        Column("Domain", sharing["domain"]),
        Column("Extent", ("Only in " + sharing["specific_to"]).mask(is_shared, "Shared")),
        Column("Present in", sharing["n_groups"], f"{{}} of {len(groups.categories)}"),
    ]
    text = (
        f"Domains in more than one {noun}: {is_shared.sum()} of {len(sharing)}. A domain is "
        f"present in a {noun} if its share of the spots there is at least "
        f"{MIN_RELATIVE_FRACTION:.0%} of its highest share in any."
    )
    return [Text(text), Table(columns, "Shared domains", results.colors)]
