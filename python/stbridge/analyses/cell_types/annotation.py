"""Labels each cell with a type, from a single-cell reference or from marker genes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from ...core.dask_executor import add_scheduler_option
from ...core.dataset import SpatialDataset
from ...core.neighbors import build_neighbor_graph
from ...core.notes import log_note
from ...core.result import Result
from ...core.spatial_graph import count_isolated_spots
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError, format_names
from .cell_sample import (
    MAX_MODEL_GENES,
    CellClusters,
    cluster_sample,
    normalize_rows,
    sample_cells,
    select_genes,
)
from .marker_lists import read_markers
from .marker_profiles import find_marker_genes, fit_marker_model, match_markers
from .profiles import ReferenceProfiles, compute_profiles
from .reference_match import match_reference
from .type_model import TypeModel, fit_type_model, smooth_profiles

_MIN_MATCH_PROBABILITY = 0.05


class _CellTypeResult(Result):
    def _compute_signature(self, *_: object) -> list[str]:
        """All runs share one id: a type's name means the same in separately labeled sections."""
        return ["annotate_cells"]


@dataclass(frozen=True)
class _Classifier:
    types: pd.Index
    gene_indices: np.ndarray
    model: TypeModel
    clusters: CellClusters
    cluster_matches: np.ndarray
    """For each cluster, the probability that it has one of `types`."""
    details: dict[str, Any]
    description: str


@add_scheduler_option
@use_serial_blas()
def annotate_cells(
    dataset: SpatialDataset,
    reference: SpatialDataset | None = None,
    label_key: str = "cell_type",
    markers: object = None,
    key_added: str = "cell_type",
) -> Result:
    """Label the cells from the column `label_key` of `reference`, or from `markers`."""
    if (reference is None) == (markers is None):
        raise InputError(
            "Exactly one of reference and markers is needed. With neither, cluster_cells groups "
            "the cells without naming their types."
        )
    columns = [key_added, f"{key_added}_confidence"]
    dataset.check_output_keys(key_added, obs=columns)
    classifier = (
        _fit_markers(dataset, markers)
        if reference is None
        else _fit_reference(dataset, reference, label_key)
    )
    neighbor_fractions, isolated_count = _compute_neighbor_fractions(dataset, classifier)
    codes, confidence, is_empty = _classify_cells(dataset, classifier, neighbor_fractions)
    empty_count, unassigned_count = int(is_empty.sum()), int((codes < 0).sum())
    unassigned_note = (
        f"{unassigned_count:,} of {len(codes):,} cells are unassigned: "
        f"{unassigned_count - empty_count:,} match no type, and {empty_count:,} have no counts of "
        f"the {len(classifier.gene_indices):,} genes that were used."
    )
    if unassigned_count:
        log_note(unassigned_note)
    prior = "the types' proportions" + " and the cell's spatial neighbors" * (
        neighbor_fractions is not None
    )
    details = classifier.details | {
        "n_types": len(classifier.types),
        "n_genes": len(classifier.gene_indices),
        "n_unassigned": unassigned_count,
        "n_empty_spots": empty_count,
        "n_isolated_spots": isolated_count,
        "description": (
            f"{classifier.description} A cell's counts were modeled as a multinomial mixture of "
            f"its type and spill-over from another, with a prior from {prior}. {unassigned_note}"
        ),
    }
    labels = pd.Categorical.from_codes(codes, classifier.types)
    return _CellTypeResult(
        key=key_added,
        options={"label_key": None if reference is None else label_key},
        obs=dict(zip(columns, [labels, confidence], strict=True)),
        details=details,
    )


def _fit_reference(
    dataset: SpatialDataset, reference: SpatialDataset, label_key: str
) -> _Classifier:
    profiles = compute_profiles(dataset, reference, label_key)
    profiles = _select_informative_genes(profiles, dataset.counts.totals.gene_counts)
    sample = sample_cells(dataset.counts, profiles.gene_indices)
    model, scaled_profiles = fit_type_model(sample, smooth_profiles(profiles.gene_sums))
    clusters = cluster_sample(sample, len(profiles.types))
    matches = match_reference(clusters, model.predict_types(sample), scaled_profiles, profiles)
    description = (
        f"The profiles of {len(profiles.types)} cell types were taken from "
        f"{profiles.cell_counts.sum():,} reference cells, with a platform factor for each gene."
    )
    return _Classifier(
        profiles.types,
        profiles.gene_indices,
        model,
        clusters,
        matches,
        profiles.details,
        description,
    )


def _select_informative_genes(profiles: ReferenceProfiles, totals: np.ndarray) -> ReferenceProfiles:
    """Keep the genes whose counts in the data, `totals`, carry most information about the type."""
    shares = normalize_rows(smooth_profiles(profiles.gene_sums).T)
    information = np.log(shares.shape[1]) - special.entr(shares).sum(axis=1)
    scores = totals[profiles.gene_indices] * (information + 0.01)
    order = np.argsort(-scores, kind="stable")[:MAX_MODEL_GENES]
    genes = np.sort(order[scores[order] > 0])
    has_counts = profiles.gene_sums[:, genes].any(axis=1)
    if not has_counts.all():
        raise InputError(
            f"The reference types {format_names(profiles.types[~has_counts])} express none of the "
            f"{len(genes):,} shared genes that have counts in the data."
        )
    return replace(
        profiles,
        gene_indices=profiles.gene_indices[genes],
        gene_sums=profiles.gene_sums[:, genes],
        squared_sums=profiles.squared_sums[:, genes],
    )


def _fit_markers(dataset: SpatialDataset, source: object) -> _Classifier:
    markers = find_marker_genes(dataset, read_markers(source))
    if missing := markers.missing_genes:
        log_note(f"{len(missing):,} markers have no counts in the data: {format_names(missing)}.")
    if excluded := markers.excluded_types:
        log_note(
            f"{len(excluded)} types are not used, since none of their markers has counts: "
            f"{format_names(excluded, 20)}."
        )
    sample = sample_cells(dataset.counts, markers.gene_indices)
    clusters = cluster_sample(sample, len(markers.types))
    matches = match_markers(clusters, markers.is_marker)
    model = fit_marker_model(sample, clusters, markers.is_marker)
    marker_count = int(markers.is_marker.any(axis=0).sum())
    details = {
        "n_markers": marker_count,
        "n_missing_markers": len(missing),
        "n_excluded_types": len(excluded),
    }
    description = (
        f"The profiles of {len(markers.types)} cell types were learned from the cells that express "
        f"their {marker_count:,} marker genes."
    )
    return _Classifier(
        markers.types, markers.gene_indices, model, clusters, matches, details, description
    )


def _compute_neighbor_fractions(
    dataset: SpatialDataset, classifier: _Classifier
) -> tuple[np.ndarray | None, int]:
    """Return the mean type probabilities of each cell's neighbors, and the cells without any."""
    if dataset.positions is None:
        log_note(
            "There are no coordinates, so each cell is labeled from its own counts and the "
            "proportions of the types."
        )
        return None, dataset.n_spots
    graph = build_neighbor_graph(dataset.coords, dataset.samples.codes)
    model, genes = classifier.model, classifier.gene_indices
    fractions = graph @ dataset.counts.stack(
        lambda block, _: model.predict_types(select_genes(block, genes)), "Cell types"
    )
    fractions /= np.maximum(graph.sum(axis=1), 1)[:, None]
    return fractions, count_isolated_spots(graph)


def _classify_cells(
    dataset: SpatialDataset, classifier: _Classifier, neighbor_fractions: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's type code or -1, its confidence, and whether it has no counts."""
    model, genes, matches = classifier.model, classifier.gene_indices, classifier.cluster_matches
    smoothed = normalize_rows(classifier.clusters.gene_sums + len(genes) * model.background)
    log_profiles = np.log(smoothed).T.astype(np.float32, order="C")
    log_sizes = np.log(np.bincount(classifier.clusters.labels))

    def classify_block(
        block: sparse.csr_array, fractions: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block = select_genes(block, genes)
        probabilities = model.predict_types(block, fractions)
        scores = block @ log_profiles / model.compute_temperatures(block) + log_sizes
        is_empty = np.diff(block.indptr) == 0
        match = np.where(is_empty, 0, special.softmax(scores, axis=1) @ matches)
        codes = np.where(match < _MIN_MATCH_PROBABILITY, -1, probabilities.argmax(axis=1))
        return codes, np.minimum(match * probabilities.max(axis=1), 1), is_empty

    tasks = [
        (rows, None if neighbor_fractions is None else neighbor_fractions[rows])
        for rows in dataset.counts.slices
    ]
    blocks = dataset.counts.map_slices(classify_block, tasks, "Labeling cells")
    codes, confidence, is_empty = map(np.concatenate, zip(*blocks, strict=True))
    return codes, confidence, is_empty
