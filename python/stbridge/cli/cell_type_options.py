"""The options of `stbridge run` for cell types, and the files that they add."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..core.validation import InputError, check_unused_options

CELL_TYPE_FILES = (
    "cell_types.csv",
    "cell_fractions.csv",
    "cell_type_composition.csv",
    "cell_clusters.csv",
    "cluster_markers.csv",
)


def add_cell_type_options(parser: ArgumentParser) -> None:
    description = "Single cells without cell types, --reference or --markers are clustered."
    add = parser.add_argument_group("cell types", description).add_argument
    add(
        "--reference",
        type=Path,
        metavar="FILE",
        help="single-cell counts with cell types (.h5ad, .rds or Zarr), to label the cells or to "
        "deconvolve the spots",
    )
    add(
        "--reference-key",
        metavar="COLUMN",
        help="the column with the reference's cell types (default: cell_type)",
    )
    add("--markers", type=Path, metavar="FILE", help="a CSV of marker genes, to label the cells")
    add(
        "--observations",
        choices=("cells", "spots"),
        help="whether the input has single cells or mixtures (default: detected from the data)",
    )
    add("--cell-types", metavar="COLUMN", help="your own labels to show (default: cell_type)")


def check_cell_type_options(options: Namespace) -> None:
    if options.reference:
        check_unused_options("--reference", **{"--markers": options.markers})
    elif options.reference_key is not None:
        raise InputError("--reference-key needs --reference.")
