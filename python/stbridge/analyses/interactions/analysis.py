"""Spatial colocalization tests of ligand-receptor pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.result import create_record
from ...core.validation import InputError
from ...stats.null_model.covariates import iter_adjusted_samples, parse_covariate_names
from ...stats.null_model.exclusions import count_incomplete_spots
from ...stats.null_model.score_test import is_nonconstant
from ...stats.null_model.smooth_space import SmoothSpace, compute_residual_squares
from .pair_layouts import Pairs
from .pair_table import GeneComplex, build_subunit_matrix, match_pairs
from .pair_test import PairStatistics, compute_pair_pvalues, compute_pair_statistics
from .profiles import Profiles
from .reversed_pairs import adjust_distinct_pvalues, find_first_listings
from .typed_analysis import find_typed_interactions

MIN_GENE_COUNTS = 10  # rarer genes cannot be significant, and would only add tests
UNTESTED_PAIR_REASONS = {
    "shared_gene": "with one gene on both sides",
    "rare_gene": f"with a gene that is constant, in one spot or under {MIN_GENE_COUNTS} counts",
}


def check_pairs(dataset: SpatialDataset, pairs: Pairs) -> None:
    """Raise if `pairs` cannot be read or does not match the genes, before any computation."""
    match_pairs(dataset, pairs)


def find_interactions(
    dataset: SpatialDataset,
    pairs: Pairs,
    covariates: str | Sequence[str] | None = None,
    cell_type_key: str | None = None,
) -> pd.DataFrame:
    """One row per distinct pair whose genes have counts, sorted by ascending p-value.

    With `cell_type_key`, one row per tested combination of a pair, a sender and a receiver type.
    """
    if cell_type_key is not None:
        return find_typed_interactions(dataset, pairs, covariates, cell_type_key)
    return analyze_pairs(dataset, pairs, covariates)[0]


def analyze_pairs(
    dataset: SpatialDataset, pairs: Pairs, covariates: str | Sequence[str] | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table of `find_interactions`, and the null of each row's `specificity_pvalue`.

    The null is the divergence of the row's ligand from each receptor, or NaN for a receptor that
    shares a subunit with it or does not vary.
    """
    covariate_names, matches = parse_covariate_names(covariates), match_pairs(dataset, pairs)
    matched = matches.names
    complexes, (ligand_indices, receptor_indices) = matches.index_complexes()
    ligands, row = np.unique(ligand_indices, return_inverse=True)
    receptors, column = np.unique(receptor_indices, return_inverse=True)

    sums = np.zeros((4, len(ligand_indices)))
    divergences, n_spots = np.zeros((2, len(ligands), len(receptors)))
    for fit in fit_samples(dataset, complexes, covariate_names):
        usable = fit.varies[ligand_indices] & fit.varies[receptor_indices]
        statistics = compute_pair_statistics(
            fit.profiles.space, fit.scaled, ligand_indices[usable], receptor_indices[usable]
        )
        sums[:, usable] += list(vars(statistics).values())
        weight = len(fit.spots) * np.outer(fit.varies[ligands], fit.varies[receptors])
        divergences += weight * fit.profiles.compute_divergences(fit.subunits, ligands, receptors)
        n_spots += weight
    n_spots[n_spots == 0] = np.nan
    divergences /= n_spots

    # A gene is always colocalized with itself, so a pair with a shared subunit is not tested.
    subunits = build_subunit_matrix(complexes)[1]
    is_disjoint = (subunits[:, ligands].T @ subunits[:, receptors]).toarray() == 0
    statistics = PairStatistics(*(sums * is_disjoint[row, column]))
    # The test is symmetric, so a pair that is listed in both directions is one test.
    first_rows = find_first_listings(ligand_indices, receptor_indices)
    pvalues = compute_pair_pvalues(statistics)[first_rows]
    tested = ~np.isnan(pvalues)
    if not tested.any():
        raise InputError(
            f"None of the {len(matched):,} pairs that match can be tested: each has one gene on "
            f"both sides, or a gene that is constant, in one spot or under "
            f"{MIN_GENE_COUNTS} counts."
        )
    kl = divergences[row, column]
    receptor_divergences = np.where(is_disjoint, divergences, np.nan)[row]
    n_receptors = np.where(tested, np.isfinite(receptor_divergences).sum(axis=1), np.nan)
    table = pd.DataFrame(list(matched.values()), columns=["ligand", "receptor"]).assign(
        kl=kl,
        effect=np.where(tested, statistics.effect / n_spots[row, column], np.nan),
        pvalue=pvalues,
        qvalue=adjust_distinct_pvalues(pvalues, first_rows),
        specificity_pvalue=(receptor_divergences <= kl[:, None]).sum(axis=1) / n_receptors,
    )
    table = table.sort_values(["pvalue", "ligand", "receptor"])
    null_divergences, table = receptor_divergences[table.index], table.reset_index(drop=True)
    table.attrs = create_record(dataset, {"covariates": covariate_names or None})
    table.attrs |= count_incomplete_spots(dataset, covariate_names)
    distinct = np.unique(first_rows)
    table.attrs |= matches.count_rows(tested[distinct], is_disjoint[row, column][distinct])
    matches.log_missing()
    return table, null_divergences


@dataclass(frozen=True)
class SampleFit:
    """The ligands and receptors in one sample."""

    spots: np.ndarray
    profiles: Profiles
    subunits: sparse.csr_array
    """Genes by complexes. Each column sums to one."""
    scaled: sparse.csr_array
    """Spots by complexes: the mean of the subunits, each scaled to residuals of unit norm."""
    varies: np.ndarray
    """For each complex, whether all of its subunits vary."""


def fit_samples(
    dataset: SpatialDataset, complexes: Sequence[GeneComplex], covariates: Sequence[str]
) -> Iterator[SampleFit]:
    samples = iter_adjusted_samples(dataset, covariates)
    genes, subunits = build_subunit_matrix(complexes)
    counts = dataset.counts.get_columns(genes)
    has_min_counts = dataset.counts.totals.gene_counts[genes] >= MIN_GENE_COUNTS
    for sample in samples:
        tile = counts[sample.counts.spots].T.tocsr()
        scaled = sample.model.scale_counts(tile).T.tocsr().astype(np.float64)
        residual_squares = compute_residual_squares(sample.model, scaled) * (
            has_min_counts & is_nonconstant(tile)
        )
        scaling = sparse.diags_array(
            np.where(residual_squares > 0, residual_squares, np.inf) ** -0.5
        )
        yield SampleFit(
            sample.counts.spots,
            Profiles.from_counts(SmoothSpace.from_sample(sample), scaled),
            subunits,
            scaled @ (scaling @ subunits),
            (residual_squares == 0) @ subunits == 0,
        )
