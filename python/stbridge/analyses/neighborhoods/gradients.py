"""Genes and cell types that change with the distance to a group of spots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dask_executor import add_scheduler_option
from ...core.data_checksum import compute_spot_checksum
from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_labels
from ...core.groups import find_group, format_group_name
from ...core.neighbors import get_group_indices
from ...core.notes import log_note
from ...core.result import Result
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError, format_names
from ...stats.multiple_testing import FDR, adjust_pvalues
from ...stats.null_model.adjusted_sample import AdjustedSample
from ...stats.null_model.covariates import (
    build_design_matrix,
    get_covariate_values,
    parse_covariate_names,
)
from ...stats.null_model.exclusions import count_incomplete_spots
from ...stats.null_model.kernels import GridPyramid
from ...stats.null_model.residuals import NullModel
from ...stats.null_model.sample_counts import SampleCounts
from .gradient_parameters import GradientParameters
from .gradient_profiles import compute_profiles, transform_distances
from .signed_distance import (
    compute_signed_distances,
    estimate_contact_distance,
    flag_spots_in_range,
)
from .trend_effects import MIN_COVARIATE_RANGE, MIN_DETECTED_SPOTS, estimate_effects
from .trend_test import STATISTIC_COUNT, TrendTest, compute_trend_pvalues

type Labels = str | float | Iterable[str | float]
type StratumScorer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray | None]
"""Maps the spots of one side of one section, their design matrix and their distance covariate to
the statistics of each feature."""

MIN_STRATUM_SPOTS = 30
PROFILED_GENE_COUNT = 20
_MAX_TYPES = 1000
_PROFILE_TOTAL_COUNTS = 10_000


@add_scheduler_option
def find_gradients(
    dataset: SpatialDataset,
    groupby: str,
    group: Labels,
    *,
    cell_type_key: str | None = None,
    cell_type: Labels | None = None,
    min_distance: float | None = GradientParameters.min_distance,
    max_distance: float | None = GradientParameters.max_distance,
    covariates: str | Sequence[str] | None = None,
    key_added: str = GradientParameters.key_added,
) -> Result:
    """Measure each spot's signed distance to `group`, and test genes and cell types against it."""
    parameters = GradientParameters(min_distance=min_distance, max_distance=max_distance)
    min_distance, max_distance = parameters.min_distance, parameters.max_distance
    dataset.check_output_keys(key_added, obs=[key_added])
    labels = dataset.get_groups("groupby", groupby, allow_missing=True)
    is_member, group_names = _select_labels("group", group, labels)
    type_key = groupby if cell_type_key is None else cell_type_key
    type_values, type_names = _get_cell_types(dataset, type_key)
    is_selected, selected_types = _select_cell_type(dataset, type_key, cell_type)
    covariate_names = parse_covariate_names(covariates)
    covariate_values = {name: get_covariate_values(dataset, name) for name in covariate_names}

    distances = compute_signed_distances(
        dataset.coords, dataset.samples.codes, is_member, labels.codes >= 0
    )
    details = _count_unmeasured_spots(dataset, distances, labels, group_names)
    details |= count_incomplete_spots(dataset, covariate_names)
    if min_distance is None:
        min_distance = estimate_contact_distance(dataset.coords, dataset.samples.codes, distances)
    is_in_range = flag_spots_in_range(distances, 0, max_distance)
    is_tested = flag_spots_in_range(distances, min_distance, max_distance)
    details |= {
        "min_distance": min_distance,
        "n_boundary_spots": int((is_in_range & ~is_tested).sum()),
    }
    if parameters.min_distance is None and details["n_boundary_spots"]:
        log_note(
            f"{details['n_boundary_spots']:,} spots within {min_distance:.4g} of the other side "
            "are not tested, since they may contain its transcripts. Set min_distance to 0 to "
            "test them."
        )
    totals = dataset.counts.totals.spot_counts
    gene_distances = np.where(is_in_range & is_selected & (totals > 0), distances, np.nan)
    type_distances = np.where(is_in_range & (np.diff(type_values.indptr) > 0), distances, np.nan)

    tested_distances = np.where(is_tested, gene_distances, np.nan)
    gene_tests = _test_sides(
        dataset, tested_distances, covariate_values, totals, partial(_score_genes, dataset)
    )
    if gene_tests.table.empty:
        raise InputError(
            f"No gene can be tested: no side of the boundary has {MIN_STRATUM_SPOTS} spots with "
            "counts in one section, whose distances vary given the covariates, and a gene that is "
            f"detected in {MIN_DETECTED_SPOTS} of them. Check group, cell_type, "
            f"min_distance ({min_distance:.4g}) and max_distance. In the unit of the coordinates, "
            f"the largest absolute distance is {np.nanmax(np.abs(distances)):.4g}."
        )
    covariate_values.pop(type_key, None)
    cell_counts = np.ones(dataset.n_spots)
    score_types = partial(_score_cell_types, dataset, type_values)
    type_tests = _test_sides(
        dataset,
        np.where(is_tested, type_distances, np.nan),
        covariate_values,
        cell_counts,
        score_types,
    )

    gene_names = dataset.var.index.astype(str)
    symbols = pd.Index(get_gene_labels(dataset.var)).astype(str)
    genes = _label_features(gene_tests.table, gene=gene_names, symbol=symbols)
    top_genes = gene_tests.table.loc[genes.index, "feature"].unique()[:PROFILED_GENE_COUNT]
    details |= _count_untested_features(gene_tests, tested_distances, len(gene_names))
    return Result(
        key=key_added,
        options={
            "groupby": groupby,
            "group": group_names,
            "cell_type_key": type_key,
            "cell_type": selected_types,
            "min_distance": parameters.min_distance,
            "max_distance": max_distance,
            "covariates": covariate_names or None,
        },
        obs={key_added: distances},
        details=details
        | {
            "fdr": FDR,
            "checksum": compute_spot_checksum(dataset, [groupby, type_key, *covariate_names]),
            "genes": genes.reset_index(drop=True),
            "cell_types": _label_features(type_tests.table, cell_type=type_names).reset_index(
                drop=True
            ),
            "gene_profiles": compute_profiles(
                dataset.counts.get_columns(top_genes),
                totals / _PROFILE_TOTAL_COUNTS,
                gene_distances,
                gene_names[top_genes],
            ).rename(columns={"name": "gene"}),
            "cell_type_profiles": compute_profiles(
                type_values, cell_counts, type_distances, type_names
            ).rename(columns={"name": "cell_type"}),
        },
    )


def _select_labels(
    option: str, requested: Labels, labels: pd.Categorical
) -> tuple[np.ndarray, list[str]]:
    """The mask of the spots that have one of the `requested` labels, and those labels as text."""
    names = list(np.ravel(np.array(requested, object)))
    if len(names) == 1 and isinstance(names[0], Iterable) and not isinstance(names[0], str):
        names = list(names[0])
    if not names:
        raise InputError(f"{option} is empty; there are {format_names(labels.categories, 20)}.")
    codes = sorted({find_group(option, name, labels.categories) for name in names})
    return np.isin(labels.codes, codes), [format_group_name(labels.categories[i]) for i in codes]


def _select_cell_type(
    dataset: SpatialDataset, key: str, cell_type: Labels | None
) -> tuple[np.ndarray, list[str] | None]:
    if cell_type is None:
        return np.ones(dataset.n_spots, bool), None
    if dataset.is_table_key(key):
        raise InputError(
            f"cell_type selects cells by label, but cell_type_key={key!r} is a table of fractions. "
            f"To adjust for the fractions, set covariates to {key!r}."
        )
    labels = dataset.get_groups("cell_type_key", key, allow_missing=True)
    return _select_labels("cell_type", cell_type, labels)


def _get_cell_types(dataset: SpatialDataset, key: str) -> tuple[sparse.csr_array, pd.Index]:
    """Spots by types, as indicators or fractions, and the names. An untyped spot has no entry."""
    if dataset.is_table_key(key):
        fractions = dataset.get_fractions("cell_type_key", key)
        return sparse.csr_array(fractions.fillna(0).to_numpy(np.float32)), fractions.columns
    labels = dataset.get_groups("cell_type_key", key, allow_missing=True)
    if not 0 < len(labels.categories) <= _MAX_TYPES:
        raise InputError(
            f"The column {key!r} has {len(labels.categories):,} different labels; "
            f"expected 1 to {_MAX_TYPES:,}."
        )
    spots = np.flatnonzero(labels.codes >= 0)
    indicators = sparse.csr_array(
        (np.ones(len(spots), np.float32), (spots, labels.codes[spots])),
        (dataset.n_spots, len(labels.categories)),
    )
    return indicators, labels.categories.map(format_group_name)


@dataclass(frozen=True)
class _SideTests:
    table: pd.DataFrame
    """A row for each tested feature and side. The column `feature` is an index."""
    spot_count: int
    """The number of spots in the tested strata."""


def _test_sides(
    dataset: SpatialDataset,
    distances: np.ndarray,
    covariates: dict[str, Any],
    depth: np.ndarray,
    score_stratum: StratumScorer,
) -> _SideTests:
    """Test each side separately, so that a step at the boundary contributes nothing.

    Spots whose distance is NaN are excluded.
    """
    tables, spot_count = [], 0
    for side in ("inside", "outside"):
        spots = np.flatnonzero(~np.isnan(distances) & (np.signbit(distances) == (side == "inside")))
        if not len(spots):
            continue
        covariate, strata = transform_distances(distances[spots]), []
        for indices in get_group_indices(dataset.samples.codes[spots]):
            if len(indices) < MIN_STRATUM_SPOTS or np.ptp(covariate[indices]) < MIN_COVARIATE_RANGE:
                continue
            design = build_design_matrix(list(covariates.values()), spots[indices])
            if len(indices) < MIN_STRATUM_SPOTS + design.shape[1]:
                continue
            with use_serial_blas():
                statistics = score_stratum(spots[indices], design, covariate[indices])
            if statistics is not None:
                strata.append(statistics)
                spot_count += len(indices)
        if strata:
            table = _summarize_statistics(
                np.sum(strata, axis=0), covariate, distances[spots], depth[spots]
            )
            tables.append(table.assign(side=side))
    empty_table = _summarize_statistics(np.empty((STATISTIC_COUNT, 0)), *np.ones((3, 1)))
    table = pd.concat(tables or [empty_table.assign(side="")], ignore_index=True)
    return _SideTests(table.assign(qvalue=adjust_pvalues(table["pvalue"].to_numpy())), spot_count)


def _score_genes(
    dataset: SpatialDataset, spots: np.ndarray, design: np.ndarray, covariate: np.ndarray
) -> np.ndarray | None:
    sample = AdjustedSample.from_counts(dataset.counts, dataset.coords, spots, design)
    test = TrendTest.from_sample(sample, covariate[np.searchsorted(spots, sample.counts.spots)])
    if test is None:
        return None
    return np.hstack(list(sample.counts.map_genes(test.compute_statistics, "Testing gradients")))


def _score_cell_types(
    dataset: SpatialDataset,
    type_values: sparse.csr_array,
    spots: np.ndarray,
    design: np.ndarray,
    covariate: np.ndarray,
) -> np.ndarray | None:
    weights = 2 + covariate + np.log1p(dataset.counts.totals.spot_counts[spots])
    sample = AdjustedSample(
        SampleCounts(dataset.counts, spots),
        GridPyramid.from_coords(dataset.coords[spots], weights),
        NullModel.from_regression(np.ones(len(spots)), design, [1.0]),
        design,
    )
    test = TrendTest.from_sample(sample, covariate)
    return None if test is None else test.compute_statistics(type_values[spots].T.tocsr())


def _summarize_statistics(
    statistics: np.ndarray, covariate: np.ndarray, distances: np.ndarray, depth: np.ndarray
) -> pd.DataFrame:
    features = np.flatnonzero(statistics[1] > 0)
    scores, variances = statistics[:2, features]
    fold_changes, effect_distances = estimate_effects(
        np.sign(scores), statistics[2:, features], covariate, distances, depth
    )
    return pd.DataFrame(
        {
            "feature": features,
            "log2_fold_change": fold_changes,
            "effect_distance": effect_distances,
            "direction": np.where(scores > 0, "increasing", "decreasing"),
            "pvalue": compute_trend_pvalues(scores, variances),
        }
    )


def _label_features(table: pd.DataFrame, **names: pd.Index) -> pd.DataFrame:
    """Replace the column `feature` with a column for each of `names`, and sort by p-value."""
    labels = {column: values[table["feature"]].to_numpy(str) for column, values in names.items()}
    columns = [
        *names,
        "side",
        "log2_fold_change",
        "effect_distance",
        "direction",
        "pvalue",
        "qvalue",
    ]
    return table.assign(**labels)[columns].sort_values(["pvalue", *names, "side"])


def _count_unmeasured_spots(
    dataset: SpatialDataset, distances: np.ndarray, labels: pd.Categorical, group_names: list[str]
) -> dict[str, Any]:
    """Count and log the spots without a distance or a label. Raise if no spot has a distance."""
    is_missing = np.isnan(distances)
    if is_missing.all():
        raise InputError(
            f"The group {format_names(group_names)} has no boundary: no section has both spots "
            "in it and spots with another label."
        )
    if is_missing.any():
        sections = dataset.samples[is_missing].remove_unused_categories().categories
        log_note(
            f"{is_missing.sum():,} spots have no distance, since their sections have no boundary "
            f"of the group: {format_names(sections)}."
        )
    if unlabeled_count := int((labels.isna() & ~is_missing).sum()):
        log_note(
            f"{unlabeled_count:,} spots have no label in groupby. Each is on the side of its "
            "nearest labeled spot."
        )
    return {"n_spots_without_distance": int(is_missing.sum()), "n_ungrouped_spots": unlabeled_count}


def _count_untested_features(
    tests: _SideTests, distances: np.ndarray, gene_count: int
) -> dict[str, int]:
    """Count and log the spots and the genes that the test of genes excludes."""
    if skipped_count := int((~np.isnan(distances)).sum()) - tests.spot_count:
        log_note(
            f"{skipped_count:,} spots are not used to test genes, since their side of the boundary "
            f"has under {MIN_STRATUM_SPOTS} spots in their section, or distances that do not vary."
        )
    tested_count = int(tests.table["feature"].nunique())
    if untested_count := gene_count - tested_count:
        log_note(
            f"{untested_count:,} of {gene_count:,} genes are not tested, since they are constant "
            f"or detected in under {MIN_DETECTED_SPOTS} spots on each side of each section."
        )
    return {
        "n_spots": tests.spot_count,
        "n_skipped_spots": skipped_count,
        "n_tested": tested_count,
        "n_untested": untested_count,
        "n_called": int(tests.table.loc[tests.table["qvalue"] < FDR, "feature"].nunique()),
    }
