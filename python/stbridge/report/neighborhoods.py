"""The report sections on colocalization, pairs between cell types, and gradients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..pl.colocalization_plots import colocalization
from ..pl.gradient_plots import draw_gradients
from ..pl.typed_interaction_plots import typed_interactions
from ..stats.multiple_testing import FDR
from .components import (
    Block,
    Column,
    EmbeddedImage,
    ReportSection,
    Row,
    Table,
    Text,
    format_pvalue,
    format_three_digits,
)
from .run_results import RunResults

_MAX_ROWS = 100


def build_colocalization_section(results: RunResults) -> ReportSection | None:
    if (table := results.colocalization) is None:
        return None
    effects = table.loc[table["qvalue"] < FDR, "log2_enrichment"]
    text = (
        f"Of {table['pvalue'].count():,} pairs of the types in “{table.attrs['groupby']}”, "
        f"{(effects > 0).sum():,} are neighbors more often, and {(effects < 0).sum():,} less "
        "often, than each type's own clustering explains, at a false discovery rate of "
        f"{FDR:.0%}. This describes these sections, and is no test between patients."
    )
    top = table.dropna(subset="pvalue").head(_MAX_ROWS)
    columns = [
        Column("Cell type", top["source"]),
        Column("Neighboring type", top["target"]),
        Column("log2 enrichment", top["log2_enrichment"], "{:+.2f}"),
        Column("Radius (unit of the coordinates)", top["radius"], format_three_digits),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    caption = "Red is attraction and blue is avoidance, at each pair's most significant radius."
    return ReportSection(
        "Colocalization",
        [
            Text(text),
            EmbeddedImage(colocalization(table), caption),
            Table(columns, f"The {len(top)} smallest p-values", collapsed=True),
        ],
    )


def build_typed_pairs_section(results: RunResults) -> ReportSection | None:
    if (table := results.typed_pairs) is None:
        return None
    significant_count = int((table["qvalue"] < FDR).sum())
    text = (
        f"Of {len(table):,} combinations of a pair with a sender and a receiver type in "
        f"“{table.attrs['params']['cell_type_key']}”, {significant_count:,} are associated across "
        f"cell contacts, at a false discovery rate of {FDR:.0%}. An association is no proof of "
        "signaling: transcripts that are assigned to the wrong cell can also cause one."
    )
    blocks: list[Block] = [Text(text)]
    if significant_count:
        caption = "The pairs and types with the smallest q-values. Large dots are significant."
        blocks.append(EmbeddedImage(typed_interactions(table), caption))
    top = table.head(_MAX_ROWS)
    columns = [
        Column("Ligand", top["ligand"], style="gene"),
        Column("Receptor", top["receptor"], style="gene"),
        Column("Sender", top["sender"]),
        Column("Receiver", top["receiver"]),
        Column("Contacts", top["n_contacts"], "{:,}"),
        Column("Effect", top["effect"], "{:.2f}"),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    blocks.append(Table(columns, f"The {len(top)} smallest q-values", collapsed=True))
    return ReportSection("Pairs by type", blocks)


def build_gradients_section(results: RunResults) -> ReportSection | None:
    if (key := results.gradient_key) is None:
        return None
    record = results.get_record(key)
    text = (
        f"Of {record['n_tested']:,} genes tested{_describe_selection(results)}, "
        f"{record['n_called']:,} change with the distance to {_describe_group(results)}, at a "
        f"false discovery rate of {FDR:.0%}. Each side of the boundary is tested separately, so a "
        "step at the boundary is no gradient. A positive fold change is an increase outward."
    )
    if "cell_type" not in record["params"]:
        text += " A gene can have a gradient because the cell types that express it have one."
    distances = results.dataset.obs[key].to_numpy(float)
    images = [
        EmbeddedImage(
            results.plotter.draw_values(distances, "Distance"),
            "Each spot's signed distance, in the unit of the coordinates. It is negative inside.",
        ),
        EmbeddedImage(
            draw_gradients(record),
            "The profiles with the smallest p-values. The inside is shaded, and a significant side "
            "is blue.",
        ),
    ]
    tables = [
        _create_gradient_table(record["genes"], "symbol", "Gene"),
        _create_gradient_table(record["cell_types"], "cell_type", "Label"),
    ]
    return ReportSection("Gradients", [Text(text), Row(images), *tables])


def describe_neighborhood_methods(results: RunResults) -> Iterator[str]:
    if results.colocalization is not None:
        radii = map(format_three_digits, np.atleast_1d(results.colocalization.attrs["radii"]))
        yield (
            "Each pair of cell types was tested for attraction or avoidance within radii of "
            f"{', '.join(radii)} (in the unit of the coordinates), allowing for each type's own "
            "clustering and for the choice of radius, with Benjamini-Hochberg correction."
        )
    if results.typed_pairs is not None:
        yield (
            "For each sender and receiver type, the ligand-receptor pairs were tested for "
            "correlation across cell contacts and for raised expression in touching cells, with "
            "Benjamini-Hochberg correction over all combinations."
        )
    if results.gradient_key:
        yield (
            f"Genes{_describe_selection(results)} were tested for a trend with the signed distance "
            f"to {_describe_group(results)}, on each side of the boundary, by score tests that "
            "allow for spatial autocorrelation, with Benjamini-Hochberg correction."
        )


def _describe_group(results: RunResults) -> str:
    options = results.get_record(results.gradient_key)["params"]
    return f"“{', '.join(np.atleast_1d(options['group']))}” in “{options['groupby']}”"


def _describe_selection(results: RunResults) -> str:
    options = results.get_record(results.gradient_key)["params"]
    if "cell_type" not in options:
        return ""
    return f" in the cells of type “{', '.join(np.atleast_1d(options['cell_type']))}”"


def _create_gradient_table(table: pd.DataFrame, name_column: str, title: str) -> Table:
    top = table.head(_MAX_ROWS)
    columns = [
        Column(title, top[name_column], style="gene" if name_column == "symbol" else ""),
        Column("Side", top["side"]),
        Column("log2 fold change", top["log2_fold_change"], "{:+.2f}"),
        Column("Within distance", top["effect_distance"], format_three_digits),
        Column("q-value", top["qvalue"], format_pvalue),
    ]
    return Table(columns, f"{title}s: the {len(top)} smallest p-values", collapsed=True)
