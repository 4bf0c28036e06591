"""The sections of the report, in order. A builder returns `None` to omit its section."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..analyses.domains.support import describe_unsupported
from ..core.palette import get_color
from ..pl.domain_plots import draw_evidence_curve, get_selected_count
from ..pl.gene_plots import compute_log_expression
from ..pl.labels import MAX_LABELS
from ..stats.multiple_testing import FDR
from .cell_types import build_cell_types_section, build_clusters_section
from .components import (
    Block,
    Column,
    EmbeddedImage,
    Notes,
    ReportSection,
    Row,
    Table,
    Text,
    format_pvalue,
    format_three_digits,
)
from .composition import build_composition_section
from .conditions import build_conditions_section
from .exclusions import build_exclusions_section
from .gene_groups import build_enrichment_section, build_pairs_section, build_patterns_section
from .markers import create_best_markers_column, create_marker_blocks
from .methods import build_methods_section
from .neighborhoods import (
    build_colocalization_section,
    build_gradients_section,
    build_typed_pairs_section,
)
from .quality import build_quality_section, format_depth_warnings
from .regions import build_regions_section
from .run_results import RunResults

_HIGH_CONFIDENCE = 0.8
_MAX_GENE_ROWS = 500  # about 0.2 MB of HTML


def format_summary(results: RunResults) -> list[tuple[str, str]]:
    """Return the statistics at the top of the report, as (value, label) pairs."""
    tiles = [
        (f"{results.dataset.n_spots:,}", f"{results.noun}s"),
        (f"{len(results.dataset.var):,}", "genes"),
    ]
    if (n_samples := len(results.dataset.samples.categories)) > 1:
        tiles.append((f"{n_samples:,}", "sections"))
    if results.key:
        tiles.append((f"{len(results.domains.categories):,}", "domains"))
    if results.regions:
        tiles.append((f"{results.spots['region'].nunique():,}", "regions"))
    stored = results.cell_types
    for key, label in (
        (stored.annotation_key or stored.fraction_key, "cell types"),
        (stored.cluster_key, "cell clusters"),
    ):
        if key:
            tiles.append((f"{_count_labels(results, key):,}", label))
    if results.svg_key:
        tiles.append((f"{len(results.variable_genes):,}", "spatially variable genes"))
    if results.scores is not None:
        tiles.append((f"{results.scores['ARI'].iloc[-1]:.2f}", f"ARI against {results.truth}"))
    return tiles


def build_domains_section(results: RunResults) -> ReportSection | None:
    if results.key is None:
        return None
    plotter, confidence = results.plotter, results.spots.get("confidence")
    images = [
        EmbeddedImage(
            plotter.draw_labels(results.domains, results.colors, "Domain"), "Each spot's domain."
        )
    ]
    if any(viewport.crop_image() for viewport in plotter.viewports):
        images.insert(1, EmbeddedImage(plotter.draw_images(), "The tissue image."))
    by_domain = results.spots.groupby("domain", observed=True)
    sizes = by_domain.size()
    columns = [
        Column("Domain", sizes.index),
        Column("Spots", sizes, "{:,}"),
        Column("Share", sizes / sizes.sum(), "{:.1%}"),
        create_best_markers_column(results.markers, sizes.index),
    ]
    if confidence is not None:
        caption = (
            f"Confidence in that domain. It is {_HIGH_CONFIDENCE} or more for "
            f"{np.mean(confidence >= _HIGH_CONFIDENCE):.0%} of the spots."
        )
        figure = plotter.draw_values(confidence.to_numpy(), "Confidence", (0, 1))
        images.append(EmbeddedImage(figure, caption))
        columns.insert(3, Column("Mean confidence", by_domain["confidence"].mean(), "{:.2f}"))
    if len(plotter.viewports) > 1:
        sample_counts = by_domain["sample"].nunique()
        columns.insert(3, Column("In sections", sample_counts, f"{{}} of {len(plotter.viewports)}"))
    if "evidence" in results.domain_record:
        option = "--domains" if results.has_output_files else "n_domains"
        selected_count = get_selected_count(results.domain_record)
        caption = (
            f"The number of domains, {selected_count}, was chosen from the data. Each further "
            "domain needs one more expression pattern that is coherent in space, above the gray "
            f"line. Numbers near the line are worth trying with {option}."
        )
        images.append(
            EmbeddedImage(
                draw_evidence_curve(results.domain_record["evidence"], selected_count), caption
            )
        )
    text = "A domain is a region whose spots, with their surroundings, express genes alike."
    if not results.domain_record.get("supported", True):
        text = describe_unsupported(len(sizes), "domains")
    return ReportSection(
        "Domains", [Text(text), Row(images), Table(columns, swatches=results.colors)]
    )


def build_agreement_section(results: RunResults) -> ReportSection | None:
    if results.truth is None or results.scores is None:
        return None
    scores = results.scores
    columns = [Column("Spots scored", scores["n_spots"], "{:,}")]
    for name in scores.columns.drop(["sample", "n_spots"]):
        columns.append(Column("Tiles" if name.endswith("_tiles") else name, scores[name], "{:.3f}"))
    if len(scores) > 1:
        columns.insert(0, Column("Section", scores["sample"]))
    row_blocks: list[Block] = [Table(columns)]
    annotation = results.dataset.get_groups("truth", results.truth, allow_missing=True)
    if len(annotation.categories) <= MAX_LABELS:
        figure = results.plotter.draw_labels(
            annotation, _match_annotation_colors(results, annotation), results.truth
        )
        caption = "The annotation. A label that pairs with a domain has that domain's color."
        row_blocks.insert(0, EmbeddedImage(figure, caption))
    text = (
        f"The domains are compared with the column “{results.truth}”, which was not used to find "
        "them. The adjusted Rand index (ARI) and normalized mutual information (NMI) are 1 for "
        "identical partitions and near 0 for unrelated ones; spARI also allows for distance. "
        "“Tiles” is what random contiguous regions score. Spots without a label are left out. "
    ) + scores.attrs.get("note", "")
    return ReportSection("Agreement", [Text(text), Row(row_blocks)])


def build_markers_section(results: RunResults) -> ReportSection | None:
    if results.key is None:
        return None
    blocks = create_marker_blocks(
        results.dataset, results.markers, results.domains, results.colors, "domain"
    )
    if not blocks:
        return None
    text = (
        "A marker is higher in the domain than sequencing depth or the clustering itself explains, "
        f"at a false discovery rate of {FDR:.0%}. Its score is a lower confidence bound of its "
        "fold change, weighted by its AUC: the chance that a spot of the domain has more of the "
        "gene than a spot elsewhere."
    )
    return ReportSection("Markers", [Text(text), *blocks])


def build_variable_genes_section(results: RunResults) -> ReportSection | None:
    if results.svg_key is None:
        return None
    significant = results.variable_genes
    text = (
        f"Of {results.genes['pvalue'].count():,} genes tested, {len(significant):,} vary in space "
        f"more than sequencing depth explains, at a false discovery rate of {FDR:.0%}."
    )
    if n_untested := results.svg_record["n_untested"]:
        column = f"the column “{results.svg_key}_untested_reason”"
        source = "svgs.csv" if results.has_output_files else column
        text += f" Another {n_untested:,} could not be tested; {source} gives each one's reason."
    if significant.empty:
        return ReportSection("Variable genes", [Text(text)])
    plotter, caption_suffix = results.subset_plotter
    caption = (
        "The strongest genes"
        f"{', taken in turn from those that peak in each domain' if results.key else ''}. "
        "Color is log(1 + counts) at the median depth."
    ) + caption_suffix
    mapped_genes = _sort_round_robin_by_domain(significant, results).head(
        8 if len(plotter.viewports) == 1 else 6
    )
    expression = compute_log_expression(results.dataset, mapped_genes.index.to_numpy())
    top = significant.head(_MAX_GENE_ROWS)
    columns = [
        Column("Gene", top["symbol"], style="gene"),
        Column("Effect (variance shared by neighbors)", top["effect"], "{:.2f}"),
        Column("Mean count", top["mean_count"], format_three_digits),
        Column("Detected", top["fraction_detected"], "{:.0%}"),
        Column("Length scale (unit of the coordinates)", top["length_scale"], format_three_digits),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    image = EmbeddedImage(plotter.draw_genes(expression, list(mapped_genes["symbol"])), caption)
    details = Table(columns, f"The {len(top)} largest effects", collapsed=True)
    return ReportSection("Variable genes", [Text(text), image, details])


def build_notes_section(results: RunResults) -> ReportSection | None:
    items = [*results.notes, *format_depth_warnings(results)]
    if not results.domain_record.get("supported", True):
        items.insert(0, describe_unsupported(len(results.domains.categories), "domains"))
    return ReportSection("Notes", [Notes(items)]) if items else None


SECTION_BUILDERS: tuple[Callable[[RunResults], ReportSection | None], ...] = (
    build_notes_section,
    build_regions_section,
    build_domains_section,
    build_agreement_section,
    build_composition_section,
    build_markers_section,
    build_cell_types_section,
    build_clusters_section,
    build_colocalization_section,
    build_gradients_section,
    build_conditions_section,
    build_variable_genes_section,
    build_patterns_section,
    build_pairs_section,
    build_typed_pairs_section,
    build_enrichment_section,
    build_exclusions_section,
    build_quality_section,
    build_methods_section,
)


def _count_labels(results: RunResults, key: str) -> int:
    if results.dataset.is_table_key(key):
        return results.dataset.get_table("key", key).shape[1]
    return int(results.dataset.obs[key].nunique())


def _sort_round_robin_by_domain(genes: pd.DataFrame, results: RunResults) -> pd.DataFrame:
    """Order `genes` round-robin by peak domain, since the top effects often share a pattern."""
    peaks = results.markers.sort_values("score", ascending=False).drop_duplicates("gene_index")
    domain = (
        peaks.set_index("gene_index")["group"]
        .astype(str)
        .reindex(results.dataset.gene_selection.indices[genes.index], fill_value="")
    )
    return genes.iloc[np.argsort(domain.groupby(domain).cumcount().to_numpy(), kind="stable")]


def _match_annotation_colors(results: RunResults, annotation: pd.Categorical) -> dict[str, str]:
    """Color each label like its domain in a maximum-overlap linear assignment."""
    from scipy.optimize import linear_sum_assignment

    n_labels, n_domains = len(annotation.categories), len(results.domains.categories)
    is_labeled = annotation.codes >= 0
    pair_codes = (
        annotation.codes[is_labeled].astype(int) * n_domains + results.domains.codes[is_labeled]
    )
    overlap = np.bincount(pair_codes, minlength=n_labels * n_domains).reshape(n_labels, n_domains)
    first_unused_index = (
        get_selected_count(results.domain_record)
        if "n_domains" in results.domain_record
        else n_domains
    )
    colors = {
        str(name): get_color(first_unused_index + index)
        for index, name in enumerate(annotation.categories)
    }
    for label, domain in zip(*linear_sum_assignment(-overlap), strict=True):
        if overlap[label, domain]:
            colors[str(annotation.categories[label])] = results.colors[
                str(results.domains.categories[domain])
            ]
    return colors
