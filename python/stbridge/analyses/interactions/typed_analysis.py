"""Ligand-receptor pairs between touching cells, for each sender and receiver type."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dask_executor import map_distributed
from ...core.dataset import SpatialDataset
from ...core.limits import check_limit
from ...core.notes import log_note
from ...core.result import create_record
from ...core.validation import InputError
from ...stats.null_model.covariates import (
    build_design_matrix,
    get_covariate_values,
    get_nonempty_spots,
    parse_covariate_names,
)
from ...stats.null_model.exclusions import count_incomplete_spots
from .contact_test import (
    ContactSums,
    Score,
    Side,
    Tile,
    combine_pvalues,
    compute_contact_sums,
    compute_score_pvalues,
)
from .pair_layouts import Pairs
from .pair_table import build_subunit_matrix, match_pairs
from .reversed_pairs import adjust_distinct_pvalues, find_first_listings

MAX_TILE_CELLS = 2**15
_MAX_TYPES = 100
_MIN_TOUCHING_CELLS = 20
_MIN_DETECTED_CELLS = 10
_MIN_EXPECTED_CONTACTS = 3  # with both genes detected; the gamma tail is inaccurate below this
UNTESTED_COMBINATION_REASONS = {
    "shared_gene": "with one gene on both sides",
    "few_contacts": f"with under {_MIN_TOUCHING_CELLS} touching cells of either type",
    "few_counts": "with a gene that is detected in too few of the touching cells",
}


def find_typed_interactions(
    dataset: SpatialDataset,
    pairs: Pairs,
    covariates: str | Sequence[str] | None,
    cell_type_key: str,
) -> pd.DataFrame:
    """One row per tested combination of a pair and two types, sorted by ascending q-value."""
    types = dataset.get_groups("cell_type_key", cell_type_key, allow_missing=True)
    n_types = len(types.categories)
    check_limit(n_types, _MAX_TYPES, "cell types", "check cell_type_key")
    covariate_names, matches = parse_covariate_names(covariates), match_pairs(dataset, pairs)
    complexes, indices = matches.index_complexes()
    genes, subunits = build_subunit_matrix(complexes)
    is_disjoint = np.array([set(left).isdisjoint(right) for left, right in matches.names])
    sums = _sum_tiles(dataset, types.codes, covariate_names, genes, subunits, indices)
    tables = [
        _test_pairs(type_sums, is_disjoint).assign(sender=sender, receiver=receiver)
        for (sender, receiver), type_sums in sums.items()
        if min(side[Side.TOUCHING_CELLS, 0] for side in (type_sums.ligand, type_sums.receptor))
        >= _MIN_TOUCHING_CELLS
    ]
    n_rows, n_disjoint = sum(map(len, tables)), int(is_disjoint.sum())
    untested = {
        "shared_gene": (len(is_disjoint) - n_disjoint) * n_types**2,
        "few_contacts": n_disjoint * (n_types**2 - len(tables)),
        "few_counts": n_disjoint * len(tables) - n_rows,
    }
    n_combinations = len(is_disjoint) * n_types**2
    description = "; ".join(
        f"{count:,} {UNTESTED_COMBINATION_REASONS[reason]}"
        for reason, count in untested.items()
        if count
    )
    if not n_rows:
        raise InputError(
            f"No pair can be tested between the {n_types:,} types of "
            f"cell_type_key={cell_type_key!r}. Combinations of a pair and two types: "
            f"{description or 0}."
        )

    table = pd.concat(tables, ignore_index=True)
    pair_rows, senders, receivers = (
        table.pop(name).to_numpy() for name in ("pair", "sender", "receiver")
    )
    first_rows = find_first_listings(
        indices[0, pair_rows] * n_types + senders, indices[1, pair_rows] * n_types + receivers
    )
    table["qvalue"] = _compute_qvalues(table, first_rows, is_same_type=senders == receivers)
    del table["min_side_pvalue"]
    names = pd.DataFrame(list(matches.names.values()), columns=["ligand", "receptor"])
    names = names.iloc[pair_rows].reset_index(drop=True)
    type_names = types.categories.astype(str)
    table = names.assign(sender=type_names[senders], receiver=type_names[receivers]).join(table)
    table = table.sort_values(["qvalue", "pvalue", *table.columns[:4]], ignore_index=True)

    options = {"covariates": covariate_names or None, "cell_type_key": cell_type_key}
    table.attrs = create_record(dataset, options)
    table.attrs |= count_incomplete_spots(dataset, [*covariate_names, cell_type_key])
    table.attrs |= matches.count_rows(np.isin(np.arange(len(is_disjoint)), pair_rows), is_disjoint)
    table.attrs["combinations"] = {"tested": n_rows, **untested}
    matches.log_missing()
    if n_unlabeled := int((types.codes < 0).sum()):
        log_note(f"{n_unlabeled:,} cells without a {cell_type_key!r} are not senders or receivers.")
    if description:
        log_note(
            f"{n_combinations - n_rows:,} of {n_combinations:,} combinations of a pair and two "
            f"types are left out: {description}."
        )
    return table


def _compute_qvalues(
    table: pd.DataFrame, first_rows: np.ndarray, is_same_type: np.ndarray
) -> np.ndarray:
    """Benjamini-Hochberg q-values, with adaptive filtering of the induction tests.

    A false induction at level p needs one gene at p or below, and the other there by chance. So
    only the tests with such a gene count toward its multiplicity. That needs independent sides,
    which two genes in the same cells are not. Each row's `pvalue` is a lower bound of its q-value.
    """
    induction = table["induction_pvalue"].to_numpy()
    minima = np.sort(table["min_side_pvalue"].to_numpy()[np.unique(first_rows[~is_same_type])])
    n_candidates = np.maximum(np.searchsorted(minima, induction, side="right"), 1)
    fractions = np.where(is_same_type, 1, n_candidates / max(len(minima), 1))
    pvalues = combine_pvalues(table["correlation_pvalue"].to_numpy(), induction * fractions)
    return np.maximum(adjust_distinct_pvalues(pvalues, first_rows), table["pvalue"].to_numpy())


def _sum_tiles(
    dataset: SpatialDataset,
    types: np.ndarray,
    covariates: Sequence[str],
    genes: np.ndarray,
    subunits: sparse.csr_array,
    pairs: np.ndarray,
) -> dict[tuple[int, int], ContactSums]:
    values = [get_covariate_values(dataset, name) for name in covariates]
    coords, totals = dataset.coords, dataset.counts.totals
    tiles = [
        cells
        for section in get_nonempty_spots(dataset, values)
        for cells in _split_section(coords, section)
    ]
    counts = dataset.counts.get_columns(genes)
    # Each subunit of a complex gets the same Poisson variance.
    gene_rates = totals.gene_counts[genes] / totals.gene_counts.sum()
    weights = (sparse.diags_array(gene_rates**-0.5) @ subunits).tocsr()

    def build_tile(cells: np.ndarray) -> Tile:
        design = build_design_matrix(values, cells)
        return Tile(coords[cells], totals.spot_counts[cells], types[cells], design, counts[cells])

    sums: dict[tuple[int, int], ContactSums] = {}
    compute_sums = partial(compute_contact_sums, subunits=weights, pairs=pairs)
    for tile_sums in map_distributed(compute_sums, tiles, build_tile, None):
        for key, value in tile_sums.items():
            sums[key] = sums[key] + value if key in sums else value
    return sums


def _split_section(coords: np.ndarray, cells: np.ndarray) -> Iterator[np.ndarray]:
    """Bisect `cells` across their principal axis, down to `MAX_TILE_CELLS`, to bound memory."""
    if len(cells) > MAX_TILE_CELLS:
        centered = coords[cells] - coords[cells].mean(axis=0)
        is_above = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1] > 0
        if 0 < is_above.sum() < len(cells):
            yield from _split_section(coords, cells[is_above])
            yield from _split_section(coords, cells[~is_above])
            return
    yield cells


def _test_pairs(sums: ContactSums, is_disjoint: np.ndarray) -> pd.DataFrame:
    """The pairs that have enough counts between one sender and one receiver type."""
    sides = np.array([sums.ligand, sums.receptor])
    detected = sides[:, Side.DETECTED_CELLS]
    expected_contacts = sums.n_contacts * np.prod(detected / sides[:, Side.TOUCHING_CELLS], axis=0)
    pairs = np.flatnonzero(
        is_disjoint
        & (detected.min(axis=0) >= _MIN_DETECTED_CELLS)
        & (expected_contacts >= _MIN_EXPECTED_CONTACTS)
        & (sums.correlation[Score.VARIANCE] > 0)
    )
    sides, correlation = sides[:, :, pairs], sums.correlation[:, pairs]
    counts = sides[:, [Side.TOUCHING_COUNTS, Side.OTHER_COUNTS]]
    depth = sides[:, [Side.TOUCHING_DEPTH, Side.OTHER_DEPTH]]
    # One more cell at the type's mean rate in each group keeps the ratio finite.
    prior_depth = depth[:, :1] / sides[:, [Side.TOUCHING_CELLS]]
    prior_counts = prior_depth * (counts.sum(axis=1) / depth.sum(axis=1))[:, None]
    rates = (counts + prior_counts) / (depth + prior_depth)
    log_ratios = np.log2(rates[:, 0] / rates[:, 1])
    correlation_pvalues = compute_score_pvalues(correlation)
    # An intersection-union test: it is valid if only one of the genes is raised.
    side_pvalues = np.array([compute_score_pvalues(side) for side in sides])
    induction_pvalues = side_pvalues.max(axis=0)
    return pd.DataFrame(
        {
            "pair": pairs,
            "n_contacts": sums.n_contacts,
            "effect": correlation[Score.VALUE] / np.sqrt(sides[:, Side.SQUARES].prod(axis=0)),
            "ligand_log2_fold_change": log_ratios[0],
            "receptor_log2_fold_change": log_ratios[1],
            "correlation_pvalue": correlation_pvalues,
            "induction_pvalue": induction_pvalues,
            "pvalue": combine_pvalues(correlation_pvalues, induction_pvalues),
            "min_side_pvalue": side_pvalues.min(axis=0),
        }
    )
