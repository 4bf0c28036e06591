"""The report section on the regions that were learned from the user's labels."""

import pandas as pd

from ..pl.labels import domain_colors
from .components import Column, EmbeddedImage, ReportSection, Row, Table, Text
from .markers import create_best_markers_column, create_marker_blocks
from .run_results import RunResults


def build_regions_section(results: RunResults) -> ReportSection | None:
    if (regions := results.regions) is None:
        return None
    dataset, plotter = results.dataset, results.plotter
    labels = dataset.get_groups("key", regions.key, allow_missing=True)
    colors = domain_colors(results.adata, regions.key)
    confidence = results.spots["region_confidence"]
    images = [
        EmbeddedImage(plotter.draw_labels(labels, colors, "Region"), "Each spot's region."),
        EmbeddedImage(
            plotter.draw_values(confidence.to_numpy(), "Confidence", (0, 1)),
            "Confidence in that region. Where it is low, label more spots.",
        ),
    ]
    by_region = confidence.groupby(pd.Series(labels), observed=True)
    sizes = by_region.size()
    columns = [
        Column("Region", sizes.index),
        Column("Spots", sizes, "{:,}"),
        Column("Share", sizes / sizes.sum(), "{:.1%}"),
        Column("Mean confidence", by_region.mean(), "{:.2f}"),
        create_best_markers_column(regions.markers, sizes.index),
    ]
    if regions.example_key is not None:
        examples = dataset.get_groups("label_key", regions.example_key, allow_missing=True)
        counts = examples.rename_categories(str).value_counts()
        columns.insert(1, Column("Examples", [counts.get(name, 0) for name in sizes.index], "{:,}"))
    description = results.adata.uns[regions.key].get("description", "")
    return ReportSection(
        "Regions",
        [
            Text(f"Regions have the names of your labels. {description}"),
            Row(images),
            Table(columns, swatches=colors),
            *create_marker_blocks(dataset, regions.markers, labels, colors, "region"),
        ],
    )
