"""The report's table of the spots, genes, pairs and gene sets that the analyses excluded."""

from collections.abc import Iterator

from ..analyses.conditions.expression import MIN_SPOTS
from ..analyses.interactions.analysis import UNTESTED_PAIR_REASONS
from ..analyses.interactions.typed_analysis import UNTESTED_COMBINATION_REASONS
from ..stats.null_model.exclusions import UNTESTED_REASONS
from .comparison_coverage import count_expression_coverage, count_unpaired_replicates
from .components import Column, ReportSection, Table
from .gene_groups import get_set_size_limits
from .run_results import RunResults

type Exclusion = tuple[str, int, int, str]
"""A description, the count, the total of which it is a part, and the consequence."""


def build_exclusions_section(results: RunResults) -> ReportSection | None:
    rows = [
        (description, count, total, consequence)
        for list_rows in (
            _list_input,
            _list_spots,
            _list_cell_types,
            _list_genes,
            _list_pairs,
            _list_gene_sets,
            _list_neighborhoods,
            _list_comparison,
        )
        for description, count, total, consequence in list_rows(results)
        if count
    ]
    if not rows:
        return None
    descriptions, counts, totals, consequences = zip(*rows, strict=True)
    columns = [
        Column("Input", descriptions, style="prose"),
        Column("Number", counts, "{:,}"),
        Column("Of", totals, "{:,}"),
        Column("Treatment", consequences),
    ]
    return ReportSection("Left out", [Table(columns)])


def _list_input(results: RunResults) -> Iterator[Exclusion]:
    for description, selection in (
        ("Spots outside the tissue", results.dataset.spot_selection),
        ("Features that are not genes", results.dataset.gene_selection),
    ):
        consequence = "Only in result.h5ad" if results.has_output_files else "Not analyzed"
        yield description, selection.excluded_count, len(selection.names), consequence


def _list_spots(results: RunResults) -> Iterator[Exclusion]:
    for description, count, consequence in (
        ("Spots without counts", results.svg_record.get("n_empty_spots", 0), "In no test"),
        (
            "Isolated spots, without a neighbor",
            results.domain_record.get("n_isolated_spots", 0),
            "Not smoothed with neighbors",
        ),
        (
            "Spots without a label in a covariate",
            results.svg_record.get("n_unlabeled_spots", 0),
            "Adjusted as one more group",
        ),
    ):
        yield description, count, results.dataset.n_spots, consequence


def _list_cell_types(results: RunResults) -> Iterator[Exclusion]:
    stored = results.cell_types
    total = results.dataset.n_spots
    for key, missing_count in stored.missing_counts.items():
        yield f"Spots without a value in “{key}”", missing_count, total, "Not in its composition"
    for key in filter(None, (stored.annotation_key, stored.fraction_key)):
        record = results.adata.uns[key]
        if count := record.get("n_excluded_reference_cells"):
            description = "Reference cells without a type, without counts, or of a rare type"
            yield description, count, count + record["n_reference_cells"], "Not used"


def _list_genes(results: RunResults) -> Iterator[Exclusion]:
    for consequence, record in (
        ("Not tested for spatial variation", results.svg_record),
        ("Not tested as markers", results.markers.attrs),  # empty if the step was skipped
    ):
        for reason, count in record.get("untested_reasons", {}).items():
            yield f"Genes {UNTESTED_REASONS[reason]}", count, len(results.dataset.var), consequence


def _list_pairs(results: RunResults) -> Iterator[Exclusion]:
    if results.pairs is None:
        return
    record = results.pairs.attrs
    total = record["n_listed"]
    yield (
        "Pairs with a gene that is missing or has no counts",
        record["n_missing"],
        total,
        "Not in interactions.csv" if results.has_output_files else "Not tested",
    )
    yield "Pairs that repeat an earlier row", record["n_repeated"], total, "Tested once"
    for reason, count in record["untested_reasons"].items():
        yield f"Pairs {UNTESTED_PAIR_REASONS[reason]}", count, total, "Listed without a p-value"


def _list_neighborhoods(results: RunResults) -> Iterator[Exclusion]:
    spot_count = results.dataset.n_spots
    if (table := results.colocalization) is not None:
        consequence = "Not tested for colocalization"
        yield (
            "Pairs of types with too few spots",
            table.attrs["n_untested"],
            len(table),
            consequence,
        )
        for description, key in (
            ("Spots without a type", "n_unlabeled_spots"),
            ("Spots in a section with too few labels", "n_isolated_spots"),
        ):
            yield description, table.attrs[key], spot_count, consequence
    if results.typed_pairs is not None:
        counts = results.typed_pairs.attrs["combinations"]
        for reason, description in UNTESTED_COMBINATION_REASONS.items():
            yield (
                f"Combinations of a pair and two types {description}",
                counts[reason],
                sum(counts.values()),
                "Not in typed_interactions.csv" if results.has_output_files else "Not tested",
            )
    if results.gradient_key:
        record = results.get_record(results.gradient_key)
        option = "--min-distance" if results.has_output_files else "min_distance"
        for description, key, total in (
            ("Spots in a section without the boundary", "n_spots_without_distance", spot_count),
            (f"Spots next to the boundary ({option})", "n_boundary_spots", spot_count),
            ("Spots on a side with too few spots or distances", "n_skipped_spots", spot_count),
            ("Genes that are constant or rarely detected", "n_untested", len(results.dataset.var)),
        ):
            yield description, record[key], total, "Not tested for gradients"


def _list_comparison(results: RunResults) -> Iterator[Exclusion]:
    if not results.comparison:
        return
    unpaired_count, total = count_unpaired_replicates(results)
    yield "Replicates in only one condition of a paired design", unpaired_count, total, "Not tested"
    for coverage in count_expression_coverage(results):
        yield (
            f"Profiles of “{coverage.key}” (by group and replicate) with under {MIN_SPOTS} spots",
            coverage.small_profile_count,
            coverage.profile_count,
            "Not used to compare expression",
        )
        yield (
            f"Groups of “{coverage.key}” with too few replicates or counts",
            len(coverage.untested_groups),
            coverage.group_count,
            "Expression is not compared",
        )
    for name, table in results.comparison.items():
        if "pvalue" in table:
            description = f"Comparisons of {name} with too few replicates or no variation"
            yield description, table["pvalue"].isna().sum(), len(table), "Listed without a p-value"


def _list_gene_sets(results: RunResults) -> Iterator[Exclusion]:
    if results.enrichment is None or "n_sets" not in (record := results.enrichment.attrs):
        return
    for description, key in (
        ("Gene-set members that are missing from the data", "n_missing_genes"),
        ("Gene-set members that were not tested", "n_untested_genes"),
    ):
        yield description, record[key], record["n_set_genes"], "Removed from their sets"
    min_size, max_size = get_set_size_limits(results.enrichment)
    n_listed = record["n_sets"] + record["n_small_sets"] + record["n_large_sets"]
    for description, key in (
        (f"Gene sets with under {min_size} tested genes", "n_small_sets"),
        (f"Gene sets with over {max_size} tested genes", "n_large_sets"),
    ):
        yield description, record[key], n_listed, "Not tested"
