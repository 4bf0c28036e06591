"""Over-representation of gene sets, against the genes that were tested."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.result import create_options_record
from ...core.validation import InputError, check_unused_options, format_names
from ...stats import multiple_testing
from ...stats.multiple_testing import FDR
from ..svgs.analysis import get_svg_qvalues
from ..svgs.parameters import SvgParameters
from .gene_sets import GeneSets, parse_gene_names
from .matching import check_gene_overlap, select_gene_names
from .parameters import EnrichmentParameters

MIN_SIZE, MAX_SIZE = EnrichmentParameters.min_size, EnrichmentParameters.max_size
SVG_GROUP = "variable genes"
_MAX_STRATA = 20
_MIN_STRATUM_SIZE = 100

type Groups = dict[str, set[str]]


def compute_enrichment(
    dataset: SpatialDataset | None = None,
    *,
    gene_sets: object,
    genes: object = None,
    background: object = None,
    min_size: int = MIN_SIZE,
    max_size: int = MAX_SIZE,
    svg_key: str | None = None,
    pattern_key: str | None = None,
) -> pd.DataFrame:
    """Test the results stored in `dataset`, or else `genes`: names, a mapping of groups of names,
    or a table of ligand-receptor pairs.
    """
    parameters = EnrichmentParameters(min_size=min_size, max_size=max_size)
    sets = GeneSets.from_source(gene_sets)
    if dataset is not None:
        check_unused_options("results, whose background is the tested genes", background=background)
        groups, strata = _get_result_groups(
            dataset, sets, svg_key or SvgParameters.key_added, pattern_key
        )
        tested, measured = set(strata), set(select_gene_names(dataset, sets))
    else:
        check_unused_options("genes that are given", svg_key=svg_key, pattern_key=pattern_key)
        groups, tested = (
            _get_pair_groups(genes)
            if isinstance(genes, pd.DataFrame)
            else _parse_gene_groups(genes)
        )
        tested = tested if background is None else parse_gene_names("background", background)
        strata, measured = dict.fromkeys(tested, 0), tested
    if not tested:
        raise InputError("background must name the genes that were tested.")
    if untested := set().union(*groups.values()) - tested:
        raise InputError(f"The genes {format_names(sorted(untested))} are not in the background.")
    testable_sets = _select_testable_sets(sets, tested, parameters)
    table = pd.concat(_test_groups(groups, testable_sets, strata), ignore_index=True)
    table.insert(2, "description", [sets.descriptions[term] for term in table["term"]])
    table.attrs = create_options_record(vars(parameters))
    set_genes = set().union(*sets.members.values())
    n_small_sets = sum(
        len(members & tested) < parameters.min_size for members in sets.members.values()
    )
    table.attrs |= {
        "n_sets": len(testable_sets),
        "n_small_sets": n_small_sets,
        "n_large_sets": len(sets.members) - len(testable_sets) - n_small_sets,
        "n_set_genes": len(set_genes),
        "n_missing_genes": len(set_genes - measured),
        "n_untested_genes": len(set_genes & measured - tested),
    }
    return table


def check_gene_sets(dataset: SpatialDataset, sets: GeneSets) -> None:
    """Raise if `sets` do not match the genes of `dataset`, before any gene is tested."""
    _select_testable_sets(sets, set(select_gene_names(dataset, sets)), EnrichmentParameters())


def _get_result_groups(
    dataset: SpatialDataset, sets: GeneSets, svg_key: str, pattern_key: str | None
) -> tuple[Groups, dict[str, int]]:
    """The groups, and each tested gene's stratum of expression."""
    names, qvalues = select_gene_names(dataset, sets), get_svg_qvalues(dataset, svg_key)
    groups = {SVG_GROUP: set(names[qvalues < FDR])}
    key = pattern_key or "pattern"
    if f"{key}_moran" in dataset.var and key in dataset.var:
        patterns = pd.Categorical(dataset.var[key])
        groups |= {
            f"pattern {label}": set(names[patterns == label]) for label in patterns.categories
        }
    elif pattern_key:
        raise InputError(f"pattern_key={pattern_key!r} does not name a result of the genes.")
    tested = ~np.isnan(qvalues)
    expression = dataset.var.get(f"{svg_key}_mean_count")
    if expression is None:  # results of version 0.99.0 have no such column
        expression = dataset.counts.totals.gene_counts
    expression = np.asarray(expression)[tested]
    n_strata = np.clip(len(expression) // _MIN_STRATUM_SIZE, 1, _MAX_STRATA)
    edges = np.quantile(expression, np.arange(1, n_strata) / n_strata)
    return groups, dict(zip(names[tested], np.searchsorted(edges, expression), strict=True))


def _get_pair_groups(pairs: pd.DataFrame) -> tuple[Groups, set[str]]:
    """The genes of significant pairs, and those of all tested pairs as the background.

    Against a background of all genes, any ligands and receptors are enriched in signaling terms.
    """
    if not {"ligand", "receptor", "qvalue"} <= set(pairs):
        raise InputError("A table must be of tested pairs, with ligand, receptor and qvalue.")

    def get_subunits(rows: pd.Series) -> set[str]:
        names = pairs.loc[rows, ["ligand", "receptor"]].to_numpy().ravel()
        # An underscore before a digit belongs to one gene's name, as in "gene_7".
        return {subunit for name in names for subunit in re.split(r"_(?=\D)", str(name))}

    significant = get_subunits(pairs["qvalue"] < FDR)
    return {"called pairs": significant}, get_subunits(pairs["qvalue"].notna())


def _parse_gene_groups(genes: object) -> tuple[Groups, set[str]]:
    named_groups = genes if isinstance(genes, Mapping) and genes else {"genes": genes}
    groups = {str(name): parse_gene_names("genes", names) for name, names in named_groups.items()}
    return groups, set()


def _select_testable_sets(
    sets: GeneSets, tested: set[str], parameters: EnrichmentParameters
) -> Groups:
    """Intersect each set with `tested`, and keep those of `min_size` to `max_size` genes."""
    check_gene_overlap(sets, tested)
    min_size, max_size = parameters.min_size, parameters.max_size
    restricted_sets = {term: genes & tested for term, genes in sets.members.items()}
    testable_sets = {
        term: genes for term, genes in restricted_sets.items() if min_size <= len(genes) <= max_size
    }
    if not testable_sets:
        raise InputError(
            f"No gene set has from {min_size:,} to {max_size:,} of the {len(tested):,} genes in "
            f"the background; the largest has {max(map(len, restricted_sets.values())):,}."
        )
    return testable_sets


def _test_groups(groups: Groups, sets: Groups, strata: Mapping[str, int]) -> Iterator[pd.DataFrame]:
    """Test each group. Expected overlaps are stratified by expression, since the variable-gene test
    has more power for highly expressed genes.
    """
    stratum_sizes = np.bincount(list(strata.values()))

    def count_by_stratum(genes: set[str]) -> np.ndarray:
        codes = np.array([strata[gene] for gene in genes], np.intp)
        return np.bincount(codes, minlength=len(stratum_sizes))

    set_counts = np.array([count_by_stratum(members) for members in sets.values()])
    for name, genes in groups.items():
        expected = set_counts @ (count_by_stratum(genes) / np.maximum(stratum_sizes, 1))
        yield _test_group(name, genes, sets, expected, len(strata))


def _test_group(
    name: str, genes: set[str], sets: Groups, expected: np.ndarray, n_tested: int
) -> pd.DataFrame:
    from scipy.stats import hypergeom  # slow to import, and most runs have no gene sets

    overlaps = [sorted(genes & members) for members in sets.values()]
    overlap = np.array([len(overlap_genes) for overlap_genes in overlaps])
    size = np.array([len(members) for members in sets.values()])
    # The group size at which the hypergeometric mean is the expected overlap.
    n_draws = np.maximum(np.ceil(expected * n_tested / size - 1e-6).astype(int), overlap)
    arguments, inverse = np.unique([overlap, size, n_draws], axis=1, return_inverse=True)
    pvalues = hypergeom.sf(arguments[0] - 1, n_tested, arguments[1], arguments[2])[inverse]
    table = pd.DataFrame(
        {
            "group": name,
            "term": list(sets),
            "overlap": overlap,
            "set_size": size,
            "group_size": len(genes),
            "background_size": n_tested,
            "fold_enrichment": overlap / np.maximum(expected, 1e-300),
            "pvalue": pvalues,
            "qvalue": multiple_testing.adjust_pvalues(pvalues),
            "genes": [" ".join(overlap_genes) for overlap_genes in overlaps],
        }
    )
    return table[overlap > 0].sort_values(["pvalue", "term"])
