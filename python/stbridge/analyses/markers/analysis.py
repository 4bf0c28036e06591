"""Marker genes of groups of spots."""

import logging

import numpy as np
import pandas as pd
from scipy import special

from ...core.dataset import SpatialDataset
from ...core.denoised import DENOISED_DEPTH, DenoisedValues
from ...core.gene_names import get_gene_labels
from ...core.groups import find_group
from ...core.label_provenance import check_labels_comparable, is_derived_from_clustering
from ...core.limits import check_dense_size
from ...core.result import create_record
from ...core.validation import InputError, format_names
from ...stats.multiple_testing import adjust_pvalues
from ...stats.null_model.exclusions import (
    count_incomplete_spots,
    count_untested_genes,
    find_untested_reasons,
)
from .effect_sizes import Comparison, compute_count_effects, compute_denoised_effects
from .group_test import compute_group_zscores
from .parameters import MarkerParameters
from .replicates import check_undeclared_samples, make_pseudoreplication_error
from .selection_bias import correct_selection_bias

_TABLE_COLUMN_COUNT = 13  # the table has one row per group and gene
_STANDARD_ERRORS = 2


def find_markers(
    dataset: SpatialDataset,
    groupby: str = MarkerParameters.groupby,
    *,
    group: object = None,
    reference: object = None,
    n_genes: int | None = None,
    denoised: pd.DataFrame | None = None,
    spatial_pvalues: np.ndarray | None = None,
) -> pd.DataFrame:
    """Rank and test the genes of each group, with one row per group and gene.

    If every spot is compared, pass the p-values of `find_svgs` without covariates as
    `spatial_pvalues` to avoid recomputing them.
    """
    parameters = MarkerParameters(
        groupby=groupby, group=group, reference=reference, n_genes=n_genes
    )
    groups = dataset.get_groups("groupby", groupby, allow_missing=True)
    check_labels_comparable(dataset, groupby)
    if not 2 <= len(groups.categories) <= max(dataset.n_spots // 2, 2):
        raise InputError(
            f"groupby={groupby!r} has {len(groups.categories):,} different values among "
            f"{dataset.n_spots:,} spots; markers need two or more groups of several spots."
        )
    codes, names = _encode_comparison(groups, group, reference)
    check_dense_size(
        len(names) * len(dataset.var), _TABLE_COLUMN_COUNT, "fewer groups, or one group"
    )
    counts = dataset.counts
    denoised_values = None if denoised is None else DenoisedValues.from_table(dataset, denoised)
    if dataset.sample_key is None:
        check_undeclared_samples(dataset, groupby, groups.codes, codes)
    codes = np.where(counts.totals.spot_counts > 0, codes, -1)
    if len(np.unique(codes[codes >= 0])) < 2:
        raise InputError(f"Fewer than two of the groups in {groupby!r} have spots with counts.")
    comparison = Comparison.from_codes(codes, dataset.samples.codes, max(len(names), 2))
    compared = comparison.weights.any(axis=0)[: len(names)]
    if not compared.any():
        raise make_pseudoreplication_error(
            groupby, f"no section in {dataset.sample_key!r} has two of them"
        )
    if not compared.all():
        logging.getLogger("stbridge").warning(
            "No markers for %s: no section has counts both in it and in another group.",
            format_names(names[~compared]),
        )

    effects = compute_count_effects(counts, comparison)
    zscores = compute_group_zscores(counts, comparison, groups.codes)[:, : len(names)]
    genes = np.arange(len(dataset.var))
    if denoised_values:
        genes = denoised_values.genes
        effects = {name: column[genes] for name, column in effects.items()}
        effects |= compute_denoised_effects(
            lambda chunk: np.expm1(denoised_values.get_columns(genes[chunk])) / DENOISED_DEPTH,
            len(genes),
            counts,
            comparison,
        )
        # A model shares information between spots, so no test of its values is valid. Its values
        # can also follow depth, so the score keeps the z-scores of the counts, which adjust for it.
        zscores = zscores[genes]
        pvalues = np.full(zscores.shape, np.nan)
    else:
        coords = None if dataset.positions is None else dataset.unchecked_coords
        is_clustered = is_derived_from_clustering(dataset, groupby)
        zscores = correct_selection_bias(
            zscores, counts, coords, comparison, is_clustered, spatial_pvalues
        )
        pvalues = np.maximum(2 * special.ndtr(-np.abs(zscores)), 1e-300)
    symbols = get_gene_labels(dataset.var)[genes]
    tables = []
    for code in np.flatnonzero(compared):
        table = pd.DataFrame(
            {
                "group": pd.Categorical.from_codes(np.full(len(genes), code), names),
                "gene": dataset.var.index[genes],
                "symbol": symbols,
                "gene_index": dataset.gene_selection.indices[genes],
                **{name: column[:, code] for name, column in effects.items()},
                "pvalue": pvalues[:, code],
                "qvalue": adjust_pvalues(pvalues[:, code]),
            }
        )
        table.insert(4, "score", _compute_scores(table, zscores[:, code]))
        order = np.lexsort((-table["auc"], -zscores[:, code], -table["score"]))  # NaN sorts last
        tables.append(table.iloc[order[: parameters.n_genes]])
    markers = pd.concat(tables, ignore_index=True)
    markers.attrs = create_record(dataset, vars(parameters) | {"denoised": denoised is not None})
    markers.attrs |= count_incomplete_spots(dataset, [groupby])
    if not denoised_values:
        is_untested = np.isnan(pvalues[:, compared]).all(axis=1)
        is_compared = np.isin(np.arange(dataset.n_spots), comparison.spots)
        markers.attrs |= count_untested_genes(
            find_untested_reasons(dataset, is_untested, is_compared)
        )
    return markers


def _compute_scores(table: pd.DataFrame, zscores: np.ndarray) -> np.ndarray:
    """The fold change's confidence bound, weighted by how well the gene separates the spots.

    It is zero unless the test, the fold change and the AUC agree on the direction.
    """
    direction = np.sign(zscores)
    fold_change = np.maximum(direction * table["log2_fold_change"].to_numpy(), 0)
    separation = np.maximum(direction * (2 * table["auc"].to_numpy() - 1), 0)
    shrinkage = 1 - _STANDARD_ERRORS / np.maximum(np.abs(zscores), _STANDARD_ERRORS)
    return np.asarray(direction * fold_change * shrinkage * separation + 0.0)  # no negative zero


def _encode_comparison(
    groups: pd.Categorical, group: object, reference: object
) -> tuple[np.ndarray, pd.Index]:
    """Each spot's code in the comparison (-1 if excluded), and the names of the reported groups."""
    if group is None:
        return groups.codes, groups.categories
    code = find_group("group", group, groups.categories)
    is_reference = groups.codes >= 0
    if reference is not None:
        reference_code = find_group("reference", reference, groups.categories)
        if reference_code == code:
            raise InputError(f"group and reference are both {group!r}.")
        is_reference = groups.codes == reference_code
    return np.select([groups.codes == code, is_reference], [0, 1], -1), groups.categories[[code]]
