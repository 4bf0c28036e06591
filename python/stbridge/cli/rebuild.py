"""Rebuild the report of a run, optionally with the labels that were downloaded from it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..core.validation import InputError
from .console import show_progress
from .domain_names import split_label_files
from .output_directory import OutputDirectory
from .run import OPTIONAL_FILES, OUTPUT_FILES, add_genes_option


def configure_parser(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR", help="the output directory of stbridge run")
    add(
        "--labels",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FILE",
        help="CSV files of domain names or example spots; result.h5ad and the tables are updated",
    )
    add("--label-key", metavar="COLUMN", help="the column with the labels of example spots")
    add_genes_option(parser)
    add("--title", metavar="TEXT", help="the report's heading (default: that of the run)")
    add("--backed", action="store_true", help="leave the counts of result.h5ad on disk")


def execute_command(options: Namespace) -> None:
    result_path = options.directory / "result.h5ad"
    if not result_path.is_file():
        raise InputError(
            f"{str(options.directory)!r} has no result.h5ad: DIR must be the output directory of "
            "stbridge run."
        )
    name_pairs, example_paths = split_label_files(options.labels)
    has_labels = bool(options.labels) or options.label_key is not None
    output_directory = (
        OutputDirectory(options.directory, OUTPUT_FILES, options.labels, OPTIONAL_FILES)
        if has_labels
        else OutputDirectory(options.directory, ["report.html"])
    )
    with show_progress("Reading"):
        from .. import report
        from ..io import read
        from . import label_exports, pipeline, relabeling

        adata = read(result_path, backed=options.backed)
    if has_labels:
        relabeling.apply_labels(adata, name_pairs, example_paths, options.label_key)
    with show_progress("Summarizing the results"):
        results = report.collect_results(adata, options.title, genes=options.genes)
    if has_labels:
        relabeling.save_markers(results)
        pipeline.write_outputs(results, output_directory)
        return
    label_exports.create_export_tables(results)  # adds the notes on the exported files
    with show_progress("Writing the report"), output_directory.write_files() as paths:
        paths["report.html"].write_text(report.render_report(results), "utf-8", "replace")
    print(f"Open {options.directory / 'report.html'}")
