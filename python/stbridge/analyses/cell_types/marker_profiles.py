"""Profiles of cell types, learned from the cells that express their marker genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_ids
from ...core.limits import MAX_CELL_TYPES, check_limit
from ...core.row_operations import build_indicator_matrix
from ...core.validation import InputError, format_names
from ..enrichment.gene_sets import GeneSets
from ..enrichment.matching import check_gene_overlap, select_gene_names
from .cell_sample import MAX_MODEL_GENES, CellClusters, normalize_rows
from .type_model import TypeModel

_MIN_ENRICHMENT = 2.5
_MIN_RELATIVE_ENRICHMENT = 0.5  # of the type's highest in any cluster; spill-over gives less
_ENRICHMENT_EXPONENT = 16.0
_FLOOR_FRACTION = 0.1
_PRIOR_COUNTS = 5.0
_MIN_FOLD_CHANGE = 3.0
_ITERATION_COUNT = 15


@dataclass(frozen=True)
class MarkerGenes:
    types: pd.Index
    gene_indices: np.ndarray
    """The columns of the counts that the model uses: the markers, and the most abundant others."""
    is_marker: np.ndarray
    """Types by `gene_indices`."""
    missing_genes: list[str]
    excluded_types: list[str]
    """The types of which no marker has counts."""


def find_marker_genes(dataset: SpatialDataset, sets: GeneSets) -> MarkerGenes:
    """Locate `sets` among the genes of `dataset`. Types and genes are sorted by name."""
    check_limit(len(sets.members), MAX_CELL_TYPES, "types in markers", "keep those of the tissue")
    names, totals = select_gene_names(dataset, sets), dataset.counts.totals.gene_counts
    check_gene_overlap(sets, set(names))
    all_markers, expressed = set().union(*sets.members.values()), set(names[totals > 0])
    members = {name: genes & expressed for name, genes in sorted(sets.members.items())}
    types = pd.Index([name for name, genes in members.items() if genes])
    if len(types) < 2:
        raise InputError(
            f"markers needs 2 cell types with a gene that has counts in the data, but has "
            f"{len(types)}, among {format_names(members)}."
        )
    types_by_genes: dict[frozenset[str], str] = {}
    for name in types:
        if (other := types_by_genes.setdefault(frozenset(members[name]), name)) != name:
            raise InputError(
                f"The types {other!r} and {name!r} have the same markers in the data "
                f"({format_names(sorted(members[name]))}): merge them, or add a gene to one."
            )
    order = np.lexsort([get_gene_ids(dataset.var).astype(str), names.astype(str), -totals])
    order = order[totals[order] > 0]
    is_listed = pd.Index(names[order]).isin(all_markers)
    genes = order[is_listed | (np.arange(len(order)) < MAX_MODEL_GENES)]
    return MarkerGenes(
        types,
        genes,
        np.array([pd.Index(names[genes]).isin(members[name]) for name in types]),
        sorted(all_markers - expressed),
        [name for name in members if name not in types],
    )


def _score_clusters(clusters: CellClusters, is_marker: np.ndarray) -> np.ndarray:
    """Clusters by types: the mean log enrichment of the type's markers.

    A marker's enrichment is relative to the cluster with the least of it, and is at most about 10.
    """
    sums, background = clusters.gene_sums, clusters.background
    fractions = (sums + _PRIOR_COUNTS) / (sums.sum(axis=1)[:, None] + _PRIOR_COUNTS / background)
    fractions += _FLOOR_FRACTION * fractions.max(axis=0)
    return np.asarray(np.log(fractions / fractions.min(axis=0)) @ normalize_rows(is_marker).T)


def match_markers(clusters: CellClusters, is_marker: np.ndarray) -> np.ndarray:
    """For each cluster, the probability that it expresses the markers of some type."""
    scores = _score_clusters(clusters, is_marker)
    thresholds = np.maximum(_MIN_ENRICHMENT, _MIN_RELATIVE_ENRICHMENT * np.exp(scores.max(axis=0)))
    ratios = (thresholds / np.exp(scores)).min(axis=1)
    return np.asarray(1 / (1 + ratios**_ENRICHMENT_EXPONENT))


def fit_marker_model(
    sample: np.ndarray, clusters: CellClusters, is_marker: np.ndarray
) -> TypeModel:
    """Fit by EM to the cells of `sample` whose clusters match a type.

    At first a marker has one rate in its types and a lower one in the others, and the remaining
    genes have the same rates in every type. Only the last step frees all rates, so that a profile
    cannot drift from its markers.
    """
    background, weights = clusters.background, match_markers(clusters, is_marker)[clusters.labels]
    # Cell scores alone would give the cells of a dominant type, whose z-scores are low, to noise.
    scores = _score_cells(sample, is_marker) + _score_clusters(clusters, is_marker)[clusters.labels]
    labels = scores.argmax(axis=1)
    membership = build_indicator_matrix(labels, len(is_marker))
    proportions = normalize_rows(membership @ weights + 1)
    sums = membership @ (sample * weights[:, None])
    for _ in range(_ITERATION_COUNT):
        model = TypeModel(_constrain_profiles(sums, is_marker, background), proportions, background)
        proportions, sums = model.compute_expectations(sample, weights)
    profiles = normalize_rows(sums + len(background) * model.profiles)
    return TypeModel(profiles, proportions, background)


def _score_cells(sample: np.ndarray, is_marker: np.ndarray) -> np.ndarray:
    """Cells by types: the mean z-score of the square roots of the markers' fractions."""
    is_used = is_marker.any(axis=0)
    values = np.sqrt(sample[:, is_used] / sample.sum(axis=1, keepdims=True))
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    return np.asarray(values @ normalize_rows(is_marker[:, is_used]).T)


def _constrain_profiles(
    sums: np.ndarray, is_marker: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """The profiles closest to `sums`, types by genes, that have two rates for each marker."""
    totals = sums.sum(axis=1, keepdims=True)
    high, low = (
        ((sums * mask).sum(axis=0) + 1) / ((totals * mask).sum(axis=0) + 1 / background)
        for mask in (is_marker, ~is_marker)
    )
    rates = np.where(is_marker, np.maximum(high, _MIN_FOLD_CHANGE * low), low)
    return normalize_rows(rates)
