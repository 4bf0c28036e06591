"""Find domains, markers, variable genes and their patterns, and write tables and a report."""

import os
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..core.validation import InputError, check_unused_options
from .cell_type_options import CELL_TYPE_FILES, add_cell_type_options, check_cell_type_options
from .console import show_progress
from .domain_names import list_name_files, parse_domain_names, split_label_files
from .flag_hints import format_flag
from .neighborhood_options import (
    NEIGHBORHOOD_FILES,
    add_neighborhood_options,
    parse_comparison_options,
    parse_gradient_options,
)
from .output_directory import OutputDirectory

OUTPUT_FILES = ("result.h5ad", "domains.csv", "svgs.csv", "markers.csv", "report.html")
STUDY_FILES = ("composition.csv", "pseudobulk_counts.csv", "pseudobulk_samples.csv")
OPTIONAL_FILES = (
    "interactions.csv",
    "enrichment.csv",
    "dropped.csv",
    "region_markers.csv",
    *STUDY_FILES,
    *CELL_TYPE_FILES,
    *NEIGHBORHOOD_FILES,
)
_FILTER_OPTIONS = ("min_counts", "max_counts", "min_genes", "max_mito", "exclude_genes")
_EXTENSION_PATTERN = r"(\.(h5ad|rds|zarr|gem|csv|tsv|txt|gz))+$"


def configure_parser(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="a Visium, Visium HD, Xenium, CosMx or MERSCOPE directory, an .h5ad, .rds or "
        "Stereo-seq GEM file, a Zarr store or a count table; several are analyzed jointly",
    )
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the output directory")
    add("--truth", metavar="COLUMN", help="an annotation to score the domains against")
    add("--title", metavar="TEXT", help="the report's heading (default: the input's name)")
    add_genes_option(parser)

    add = parser.add_argument_group("input").add_argument
    add(
        "--samples",
        type=Path,
        metavar="FILE",
        help="instead of INPUT, a CSV with the columns path, sample and any others, such as donor",
    )
    add("--bin-size", type=int, metavar="N", help="for Visium HD (default: 8) and Stereo-seq")
    add(
        "--coordinates",
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="the coordinate table of each count table",
    )
    add("--table", metavar="NAME", help="the table in a SpatialData store that has several")
    add("--sample-key", metavar="COLUMN", help="the column that names each spot's section")
    add("--layer", metavar="NAME", help="the layer with raw counts (default: X)")
    add("--spatial-key", metavar="NAME", help="the coordinates in obsm (default: spatial)")
    add(
        "--allow-fractional",
        action="store_true",
        default=None,
        help="accept counts that are not integers, as decontamination tools write them",
    )

    add = parser.add_argument_group("filters", "By default nothing is dropped.").add_argument
    add("--min-counts", type=int, metavar="N", help="drop spots with fewer counts")
    add("--max-counts", type=int, metavar="N", help="drop spots with more counts")
    add("--min-genes", type=int, metavar="N", help="drop spots with fewer genes detected")
    add(
        "--max-mito",
        type=float,
        metavar="FRACTION",
        help="drop spots with a larger fraction of mitochondrial counts, such as 0.2",
    )
    add(
        "--exclude-genes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="leave out these genes; * and ? are wildcards, as in 'MT-*'",
    )

    add = parser.add_argument_group("domains").add_argument
    add(
        "--domains",
        type=int,
        metavar="N",
        help="the number of domains (default: chosen from the data)",
    )
    add("--method", metavar="NAME", help="consensus (the default), prior, star or spot2vector")
    add("--cluster", metavar="NAME", help="consensus, mixture, mclust, leiden, louvain or bayesian")
    add(
        "--no-smooth",
        action="store_true",
        help="cluster cell types, without spatial smoothing or a neighbor vote; needs --domains",
    )
    add(
        "--recipe", metavar="NAME", help="for star and spot2vector: fast (the default) or published"
    )
    add("--epochs", type=int, metavar="N", help="for star and spot2vector: the number of epochs")
    add("--device", metavar="NAME", help="cpu or cuda (default: a GPU if there is one)")
    add(
        "--pool-size", type=int, metavar="N", help="spots summed for clustering (default: by depth)"
    )
    add("--use-rep", metavar="NAME", help="cluster this embedding in obsm")
    add("--batch-key", metavar="COLUMN", help="groups whose technical differences are removed")
    add("--seed", type=int, metavar="N", help="the random seed (default: 0)")
    add(
        "--key-added",
        default="domain",
        metavar="NAME",
        help="the column for the domains in result.h5ad (default: domain)",
    )

    add(
        "--rename",
        nargs="+",
        action="extend",
        default=[],
        metavar="OLD=NEW",
        help="names for domains, as in 1=tumor 2=stroma 3=tumor, or a CSV of numbers and names; "
        "domains with one name are merged",
    )

    add = parser.add_argument_group("regions", "Label every spot from examples.").add_argument
    add(
        "--labels",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="FILE",
        help="CSV files of spot ids and labels, as Loupe or the report exports them, the report's "
        "domain names, or an annotated section",
    )
    add(
        "--label-key",
        metavar="COLUMN",
        help="the column with the labels in --labels or, without that, in the input",
    )

    add_cell_type_options(parser)
    add_neighborhood_options(parser)

    add = parser.add_argument_group("large data").add_argument
    add("--backed", action="store_true", help="leave the counts of an .h5ad or Zarr input on disk")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="find domains, cell types and variable genes on this Dask cluster",
    )

    add = parser.add_argument_group("variable genes").add_argument
    add(
        "--covariates",
        nargs="+",
        metavar="COLUMN",
        help="columns, or cell_fractions, to adjust the tests for",
    )
    add("--pairs", type=Path, metavar="FILE", help="a CSV of ligands and receptors to test")
    add("--gene-sets", type=Path, metavar="FILE", help="a GMT file of sets to test and to score")


def add_genes_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--genes",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="genes for the report's map, besides the markers and variable genes",
    )


def execute_command(options: Namespace) -> None:
    if options.samples:
        check_unused_options(
            "--samples", **{"INPUT": options.inputs or None, "--coordinates": options.coordinates}
        )
    elif not options.inputs:
        raise InputError("Give an INPUT before the options, or a sample sheet with --samples.")
    check_cell_type_options(options)
    gradient, comparison = parse_gradient_options(options), parse_comparison_options(options)
    filters = {
        name: value for name in _FILTER_OPTIONS if (value := getattr(options, name)) is not None
    }
    if options.backed:
        filter_flags = {format_flag(name): value for name, value in filters.items()}
        check_unused_options("--backed", **filter_flags, **{"--samples": options.samples})
    name_pairs, example_paths = split_label_files(options.labels)
    has_labels = bool(example_paths) or options.label_key is not None
    options_by_file = {
        "region_markers.csv": has_labels,
        "interactions.csv": options.pairs,
        "enrichment.csv": options.gene_sets,
        "dropped.csv": filters,
    }
    optional_names = [name for name, value in options_by_file.items() if value]
    files = [options.samples, options.pairs, options.gene_sets, *(options.coordinates or ())]
    files += [options.reference, options.markers]
    inputs = [
        *options.inputs,
        *filter(None, files),
        *options.labels,
        *list_name_files(options.rename),
    ]

    def check_output_directory(names: list[str]) -> OutputDirectory:
        return OutputDirectory(options.output, [*names, *OUTPUT_FILES], inputs, OPTIONAL_FILES)

    check_output_directory(optional_names)
    with show_progress("Reading"):
        from ..core.gene_names import find_genes
        from ..io import concatenation, read, sample_sheet
        from ..io.anndata_adapter import to_recorded_dataset
        from ..io.observation_unit import record_observation_unit
        from ..io.reader import can_be_backed
        from ..report.collection import RUN_KEY, derive_key
        from . import label_exports, pipeline
        from .cell_type_step import CellTypeOptions
        from .filters import filter_anndata
        from .label_input import load_example_labels

        domain_names = parse_domain_names(options.rename, options.domains, name_pairs)
        read_options = {"bin_size": options.bin_size, "table": options.table}
        if options.samples:
            inputs += list(sample_sheet.parse_sample_sheet(options.samples)["path"])
            adata = sample_sheet.read_samples(options.samples, **read_options)
        else:
            is_unmodified_input = len(options.inputs) == 1 and not filters
            backed = options.backed or (
                options.scheduler is not None
                and is_unmodified_input
                and can_be_backed(options.inputs[0])
            )
            adata = read(
                options.inputs, coordinates=options.coordinates, backed=backed, **read_options
            )
    if options.observations:
        record_observation_unit(adata.uns, options.observations)
    has_multiple_inputs = options.samples or len(options.inputs) > 1
    if has_multiple_inputs and options.sample_key:
        concatenation.check_inputs_not_merged(adata, options.sample_key)
    source = {
        "sample_key": options.sample_key or ("sample" if has_multiple_inputs else None),
        "layer": options.layer,
        "spatial_key": options.spatial_key,
        "allow_fractional": options.allow_fractional,
    }
    dataset = to_recorded_dataset(adata, options.key_added, **source)
    is_study = len(dataset.samples.categories) > 1
    input_name = _derive_title(options.inputs or [options.samples])
    label_keys, examples = [options.key_added], None
    if has_labels:
        label_keys.append(derive_key(options.key_added, "region"))
        with show_progress("Reading the labels"):
            examples = load_example_labels(
                adata,
                dataset,
                example_paths,
                options.label_key,
                region_key=label_keys[1],
                input_name=input_name,
                source=source,
            )
    export_names = label_exports.list_export_names(dataset.obs, dataset.samples, label_keys)
    check_output_directory([*optional_names, *export_names, *(STUDY_FILES if is_study else ())])
    dropped = None
    if filters:
        with show_progress("Filtering"):
            adata, dropped = filter_anndata(adata, dataset, filters)
    if options.genes:  # fails before any analysis
        filtered = to_recorded_dataset(adata, options.key_added, **source) if filters else dataset
        extra_genes = find_genes(filtered.var, options.genes).tolist()
        del filtered
    del dataset  # it would keep the unfiltered counts in memory
    results = pipeline.run_analyses(
        adata,
        options.title or input_name,
        domain_names=domain_names,
        examples=examples,
        dropped=dropped,
        gradient=gradient,
        comparison=comparison,
        truth=options.truth,
        cell_types=CellTypeOptions(
            options.reference, options.reference_key, options.markers, options.cell_types
        ),
        check_output_names=check_output_directory,
        key=options.key_added,
        covariates=options.covariates,
        pairs=options.pairs,
        gene_sets=options.gene_sets,
        source=source,
        scheduler=options.scheduler,
        domain_options={
            "n_domains": options.domains,
            "method": options.method,
            "cluster": options.cluster,
            "smooth": False if options.no_smooth else None,
            "recipe": options.recipe,
            "n_epochs": options.epochs,
            "device": options.device,
            "pool_size": options.pool_size,
            "use_rep": options.use_rep,
            "batch_key": options.batch_key,
            "random_state": options.seed,
        },
    )
    if options.genes:
        results.extra_genes = extra_genes
        adata.uns[RUN_KEY]["params"]["genes"] = options.genes
    pipeline.write_outputs(results, check_output_directory([]))


def _derive_title(inputs: list[Path]) -> str:
    names = []
    for path in inputs[:3]:
        path = Path(os.path.abspath(path))
        # These names do not identify the tissue, so use that of the parent directory.
        while path.name in ("outs", "segmented_outputs", OUTPUT_FILES[0]):
            path = path.parent
        names.append(path.name)
    title = ", ".join(re.sub(_EXTENSION_PATTERN, "", name, flags=re.IGNORECASE) for name in names)
    return title if len(inputs) <= 3 else f"{title} and {len(inputs) - 3} more"
