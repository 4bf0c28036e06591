"""The report's negative control rates and cell sizes."""

import pandas as pd

from ..core.cell_measurements import compute_control_counts, list_size_columns
from ..pl.quality_plots import draw_size_histograms
from .components import Block, Column, EmbeddedImage, Row, Table, Text, format_three_digits
from .run_results import RunResults

_CONTROL_TITLES = {
    "control_probe_counts": "Control probes",
    "control_codeword_counts": "Control codewords",
}
_MAX_HISTOGRAMS = 2


def build_control_blocks(results: RunResults) -> list[Block]:
    dataset = results.dataset
    controls = compute_control_counts(dataset)
    if controls.empty:
        return []
    totals = controls.sum(axis=1) + dataset.counts.totals.spot_counts
    section_totals = totals.groupby(dataset.samples, observed=True).sum()
    columns = _create_section_columns(results)
    for name, values in controls.items():
        by_section, title = (
            values.groupby(dataset.samples, observed=True),
            _CONTROL_TITLES[str(name)],
        )
        columns += [
            Column(
                f"{title}, of all counts", by_section.sum(min_count=1) / section_totals, "{:.3%}"
            ),
            Column(f"{title} per spot", by_section.mean(), format_three_digits),
        ]
    text = (
        "Negative controls target no transcript. Control probes measure nonspecific binding, and "
        "control codewords (blanks) measure decoding errors. Their rates depend on how many "
        "controls the panel has, so compare only sections with the same panel."
    )
    return [Text(text), Table(columns)]


def build_size_blocks(results: RunResults) -> list[Block]:
    dataset = results.dataset
    if not results.unit.is_cell or not (names := list_size_columns(dataset.obs)):
        return []
    sizes = pd.DataFrame(dataset.obs[names].to_numpy(float, na_value=float("nan")), columns=names)
    columns = _create_section_columns(results)
    for name in names:
        by_section = sizes[name].groupby(dataset.samples, observed=True)
        columns += [
            Column(f"“{name}”, {title}", by_section.quantile(quantile), format_three_digits)
            for title, quantile in (("5%", 0.05), ("median", 0.5), ("95%", 0.95))
        ]
    images = [
        EmbeddedImage(
            results.plotter.draw_values(sizes[names[0]].to_numpy(), names[0]),
            f"The “{names[0]}” of each cell, in the input's unit.",
        ),
        EmbeddedImage(
            draw_size_histograms(sizes.iloc[:, :_MAX_HISTOGRAMS]), "Dashed lines mark the medians."
        ),
    ]
    text = "Very small cells may be fragments, and very large ones may be several merged cells."
    return [Text(text), Row(images), Table(columns)]


def _create_section_columns(results: RunResults) -> list[Column]:
    dataset = results.dataset
    return [Column("Section", dataset.samples.categories)] if dataset.sample_key else []
