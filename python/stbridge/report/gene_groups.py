"""The report sections on patterns, ligand-receptor pairs and gene sets."""

import re

import numpy as np
import pandas as pd

from ..analyses.enrichment.analysis import MAX_SIZE, MIN_SIZE
from ..pl import enrichment_plots, pattern_plots
from ..pl.interaction_plots import draw_pair_maps
from ..stats.multiple_testing import FDR
from .components import Block, Column, EmbeddedImage, ReportSection, Table, Text, format_pvalue
from .run_results import RunResults

_MAX_BARS = 50
_MAX_PAIR_ROWS = 100


def build_patterns_section(results: RunResults) -> ReportSection | None:
    if results.pattern_key is None:
        return None
    genes = results.genes.dropna(subset="pattern")
    # The portion of each gene's effect size that its pattern explains.
    explained_effect = genes["effect"] * genes["pattern_correlation"] ** 2
    by_pattern = genes.iloc[np.argsort(-explained_effect.to_numpy(), kind="stable")].groupby(
        "pattern", observed=True
    )
    sizes = by_pattern.size()
    columns = [
        Column("Pattern", sizes.index),
        Column("Genes", sizes, "{:,}"),
        Column("Highest Moran's I", by_pattern["pattern_moran"].max(), "{:.2f}"),
        Column(
            "Typical genes",
            [", ".join(pattern_genes["symbol"][:8]) for _, pattern_genes in by_pattern],
            style="gene",
        ),
    ]
    text = (
        "A pattern is a group of variable genes that are high in the same places. Unlike domains, "
        "patterns may overlap."
    ) + (" svgs.csv gives each gene's pattern." if results.has_output_files else "")
    plotter, caption_suffix = results.subset_plotter
    figure = pattern_plots.draw_pattern_maps(plotter, results.dataset, results.pattern_key)
    caption = "The depth-adjusted expression of each pattern's genes, in standard deviations."
    return ReportSection(
        "Patterns", [Text(text), EmbeddedImage(figure, caption + caption_suffix), Table(columns)]
    )


def build_pairs_section(results: RunResults) -> ReportSection | None:
    if results.pairs is None:
        return None
    record = results.pairs.attrs
    significant = _drop_reversed_pairs(results.pairs[results.pairs["qvalue"] < FDR])
    text = (
        f"Of {record['n_tested']:,} ligand-receptor pairs tested, "
        f"{len(significant):,} lie together more than two independent genes of their smoothness "
        f"would, at a false discovery rate of {FDR:.0%}. Lying together is no proof of "
        "signaling: two genes of one cell type or region do so too."
    )
    if n_excluded := record["n_listed"] - record["n_tested"]:
        text += (
            f" Of the {record['n_listed']:,} pairs in the table, {n_excluded:,} were not tested, "
            f"{record['n_missing']:,} of them since a gene is missing or has no counts."
        )
    blocks: list[Block] = [Text(text)]
    blocks += [
        _draw_pair(results, results.pairs, *names)
        for names in significant[["ligand", "receptor"]].to_numpy()[:3]
    ]
    top = results.pairs.dropna(subset="pvalue").head(_MAX_PAIR_ROWS)
    columns = [
        Column("Ligand", top["ligand"], style="gene"),
        Column("Receptor", top["receptor"], style="gene"),
        Column("KL divergence", top["kl"], "{:.3f}"),
        Column("p-value", top["pvalue"], format_pvalue),
        Column("q-value", top["qvalue"], format_pvalue),
        Column("Specificity p-value", top["specificity_pvalue"], format_pvalue),
    ]
    blocks.append(Table(columns, f"The {len(top)} smallest p-values", collapsed=significant.empty))
    return ReportSection("Pairs", blocks)


def _drop_reversed_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    """One row per test: a pair and its reverse have the same subunits and the same p-value."""
    keys = [
        (pvalue, frozenset(re.findall(r"[^\W_]+", f"{ligand} {receptor}".casefold())))
        for ligand, receptor, pvalue in pairs[["ligand", "receptor", "pvalue"]].to_numpy()
    ]
    return pairs.loc[~pd.Series(keys, dtype=object).duplicated().to_numpy()]


def _draw_pair(
    results: RunResults, pairs: pd.DataFrame, ligand: str, receptor: str
) -> EmbeddedImage:
    covariates = np.atleast_1d(pairs.attrs["params"].get("covariates", [])).tolist()
    plotter, caption_suffix = results.subset_plotter
    caption = (
        f"{ligand} and {receptor}: smoothed, depth-adjusted expression over its mean, and the "
        "geometric mean of the two."
    )
    figure = draw_pair_maps(plotter, results.dataset, ligand, receptor, covariates)
    return EmbeddedImage(figure, caption + caption_suffix)


def get_set_size_limits(enrichment: pd.DataFrame) -> tuple[int, int]:
    """The `min_size` and `max_size` that `enrichment` was computed with."""
    options = enrichment.attrs.get("params", {})
    return int(options.get("min_size", MIN_SIZE)), int(options.get("max_size", MAX_SIZE))


def build_enrichment_section(results: RunResults) -> ReportSection | None:
    table = results.enrichment
    if table is None:
        return None
    top = enrichment_plots.select_top_terms(table, 10)
    if top.empty:
        text = f"No gene set is over-represented at a false discovery rate of {FDR:.0%}."
        return ReportSection("Gene sets", [Text(text)])
    text = (
        f"These sets hold more of a group's genes than chance would give, at a false discovery "
        f"rate of {FDR:.0%}. Variable genes and patterns are compared with tested genes of similar "
        "expression"
        f"{'' if results.pairs is None else ', and called pairs with all tested pairs'}."
    )
    terms_per_group = int(np.clip(_MAX_BARS // top["group"].nunique(), 2, 10))
    image = EmbeddedImage(
        enrichment_plots.enrichment(top, n_terms=terms_per_group), "Each group's best sets."
    )
    columns = [
        Column("Group", top["group"]),
        Column("Set", enrichment_plots.format_term_labels(top)),
        Column("Overlap", top["overlap"], "{:,}"),
        Column("Set size", top["set_size"], "{:,}"),
        Column("Fold enrichment", top["fold_enrichment"], "{:.1f}"),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    details = Table(columns, "Up to ten sets for each group", collapsed=True)
    return ReportSection("Gene sets", [Text(text), image, details])
