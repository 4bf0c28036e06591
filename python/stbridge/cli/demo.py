"""Run the whole analysis on a simulated tissue, whose true domains are known."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .console import show_progress
from .output_directory import OutputDirectory
from .run import OPTIONAL_FILES, OUTPUT_FILES


def configure_parser(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("demo"),
        metavar="DIR",
        help="the output directory (default: demo)",
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the random seed of the simulation (default: 0)",
    )


def execute_command(options: Namespace) -> None:
    output_directory = OutputDirectory(options.output, OUTPUT_FILES, optional_names=OPTIONAL_FILES)
    with show_progress("Simulating a tissue"):
        from ..api.simulation import simulate
        from . import pipeline

        adata = simulate(random_state=options.seed)
    domain_options = {"n_domains": adata.obs["annotation"].nunique()}
    results = pipeline.run_analyses(
        adata, "A simulated tissue", truth="annotation", domain_options=domain_options
    )
    pipeline.write_outputs(results, output_directory)
