"""The report sections on cell types, their fractions, and clusters of cells."""

import numpy as np
import pandas as pd

from ..analyses.aggregation.composition import compute_composition
from ..core.result import describe_renamed_columns
from ..pl.composition_plots import draw_stacked_bars
from ..pl.fraction_plots import draw_table_maps
from ..pl.labels import domain_colors, get_colorable_groups
from .components import Block, Column, EmbeddedImage, ReportSection, Row, Table, Text
from .markers import create_best_markers_column, create_marker_blocks
from .run_results import RunResults

_MAX_FRACTION_MAPS = 24


def build_cell_types_section(results: RunResults) -> ReportSection | None:
    stored, blocks = results.cell_types, []
    if stored.annotation_key:
        blocks += _build_annotation_blocks(results, stored.annotation_key)
    if stored.fraction_key:
        blocks += _build_fraction_blocks(results, stored.fraction_key)
    if stored.user_key:
        blocks += _build_user_blocks(results, stored.user_key)
    return ReportSection("Cell types", blocks) if blocks else None


def build_clusters_section(results: RunResults) -> ReportSection | None:
    key, markers = results.cell_types.cluster_key, results.cell_types.cluster_markers
    if key is None:
        return None
    labels = get_colorable_groups(results.dataset, key)
    colors, sizes = domain_colors(results.adata, key), pd.Series(labels).value_counts(sort=False)
    has_flags = results.has_output_files
    annotation = "--reference or --markers" if has_flags else "annotate_cells (in R, annotateCells)"
    text = (
        f"{_describe_unit(results)} A cluster is a group of cells with similar expression, "
        "wherever they lie. Name the clusters by their markers, or label the cells with "
        f"{annotation}. The clusters were fitted to the same counts, so the markers' "
        "q-values are no evidence that two clusters are distinct types."
    )
    columns = _create_size_columns("Cluster", sizes, len(labels))
    marker_blocks: list[Block] = []
    if markers is not None and not markers.empty:
        columns.append(create_best_markers_column(markers, sizes.index))
        marker_blocks = create_marker_blocks(results.dataset, markers, labels, colors, "cluster")
    blocks: list[Block] = [
        Text(text),
        _draw_label_map(results, key, "Cluster", "Each spot's cluster."),
        Table(columns, swatches=colors),
        *marker_blocks,
        *_draw_composition(results, key, "Cluster", "The clusters of each domain."),
    ]
    return ReportSection("Cell clusters", blocks)


def _build_annotation_blocks(results: RunResults, key: str) -> list[Block]:
    labels = get_colorable_groups(results.dataset, key)
    confidence = pd.Series(results.dataset.obs[f"{key}_confidence"].to_numpy(float))
    source = "the reference" if "n_reference_cells" in results.adata.uns[key] else "marker genes"
    unassigned_count = int(labels.isna().sum())
    text = (
        f"{_describe_unit(results)} Each was labeled with one cell type from {source}, in the "
        f"column “{key}”. {unassigned_count:,} ({unassigned_count / len(labels):.1%}) are "
        "unassigned."
    )
    images = [
        _draw_label_map(results, key, "Cell type", "Each spot's type. Unassigned spots are gray."),
        EmbeddedImage(
            results.plotter.draw_values(confidence.to_numpy(), "Confidence", (0, 1)),
            "Confidence in that type.",
        ),
    ]
    by_type = confidence.groupby(labels, observed=True)
    columns = [
        *_create_size_columns("Cell type", by_type.size(), len(labels)),
        Column("Mean confidence", by_type.mean(), "{:.2f}"),
    ]
    return [
        Text(text),
        Row(images),
        Table(columns, swatches=domain_colors(results.adata, key)),
        *_draw_composition(
            results, key, "Cell type", "The types of the assigned spots in each domain."
        ),
    ]


def _build_fraction_blocks(results: RunResults, key: str) -> list[Block]:
    fractions = results.dataset.get_fractions("key", key)
    means = fractions.mean().sort_values(ascending=False, kind="stable")
    text = (
        f"{_describe_unit(results)} Each was deconvolved into the fractions of the reference's "
        f"{len(means):,} cell types, in the table “{key}”. A type that the reference lacks is "
        "attributed to similar ones."
    )
    if len(renamed := np.atleast_1d(results.adata.uns[key].get("renamed_columns", []))):
        text += f" {describe_renamed_columns(key, renamed.tolist())}"
    plotter, caption_suffix = results.subset_plotter
    map_count = min(len(means), _MAX_FRACTION_MAPS // min(len(plotter.viewports), 3))
    if map_count < len(means):
        caption_suffix += f" The {map_count} most abundant types are shown."
    columns = [Column("Cell type", means.index), Column("Mean fraction", means, "{:.1%}")]
    if results.key:
        by_domain = fractions.groupby(results.domains, observed=True).mean()[means.index]
        columns += [
            Column("Highest in domain", by_domain.idxmax()),
            Column("Mean fraction there", by_domain.max(), "{:.1%}"),
        ]
    return [
        Text(text),
        _draw_label_map(
            results, key, "Cell type", "The type with the largest fraction in each spot."
        ),
        EmbeddedImage(
            draw_table_maps(plotter, fractions, list(means.index[:map_count])),
            f"The fraction of each type, on its own color scale.{caption_suffix}",
        ),
        *_draw_composition(results, key, "Cell type", "The mean fractions in each domain."),
        Table(columns, swatches=domain_colors(results.adata, key)),
    ]


def _build_user_blocks(results: RunResults, key: str) -> list[Block]:
    blocks: list[Block] = [
        _draw_label_map(results, key, key, f"The cell types in the input's column “{key}”."),
        *_draw_composition(
            results, key, key, f"The cell types of each domain, from the column “{key}”."
        ),
    ]
    annotation_key = results.cell_types.annotation_key
    if annotation_key and results.dataset.obs[[key, annotation_key]].notna().all(axis=1).any():
        figure = draw_stacked_bars(
            compute_composition(results.dataset, annotation_key, key),
            domain_colors(results.adata, annotation_key),
            "Cell type",
            key,
            results.noun,
        )
        blocks.append(EmbeddedImage(figure, f"The assigned types of each label in “{key}”."))
    return blocks


def _create_size_columns(title: str, sizes: pd.Series, total: int) -> list[Column]:
    return [
        Column(title, sizes.index),
        Column("Spots", sizes, "{:,}"),
        Column("Share", sizes / total, "{:.1%}"),
    ]


def _draw_label_map(results: RunResults, key: str, title: str, caption: str) -> EmbeddedImage:
    labels, colors = get_colorable_groups(results.dataset, key), domain_colors(results.adata, key)
    return EmbeddedImage(results.plotter.draw_labels(labels, colors, title), caption)


def _draw_composition(results: RunResults, key: str, title: str, caption: str) -> list[Block]:
    """Stacked bars of `key` in each domain, or no block if there are no domains."""
    if (table := results.cell_types.compositions.get(key)) is None:
        return []
    figure = draw_stacked_bars(
        table, domain_colors(results.adata, key), title, "Domain", results.noun
    )
    return [EmbeddedImage(figure, caption)]


def _describe_unit(results: RunResults) -> str:
    return results.unit.describe(has_flags=results.has_output_files)
