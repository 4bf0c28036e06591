"""The cell types, fractions and clusters that an object stores, found by their records."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import pandas as pd

from ..analyses.aggregation.composition import tabulate_composition
from ..core.dataset import SpatialDataset
from ..core.label_provenance import check_labels_comparable
from ..core.limits import MAX_CELL_TYPES, check_limit
from ..core.notes import log_note
from ..core.result import select_records
from ..io.observation_unit import detect_observation_unit
from ..pl.labels import get_colorable_groups
from .notes import skip_on_input_error

TYPE_KEY, FRACTION_KEY, CLUSTER_KEY = "cell_type", "cell_fractions", "cell_cluster"


@dataclass
class CellTypeResults:
    user_key: str | None = None
    """The column with the user's own cell types."""
    annotation_key: str | None = None
    fraction_key: str | None = None
    cluster_key: str | None = None
    compositions: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The composition of the domains, if there are any, for each of those keys."""
    missing_counts: dict[str, int] = field(default_factory=dict)
    """The number of spots without a value, for each of those keys."""
    cluster_markers: pd.DataFrame | None = None

    def create_tables(self, dataset: SpatialDataset) -> dict[str, pd.DataFrame]:
        """The CSV tables of stbridge's own results, by file name."""
        spots = pd.DataFrame(
            {
                "spot": dataset.obs.index,
                **({"sample": dataset.samples} if dataset.sample_key else {}),
            }
        )
        tables = {}
        if key := self.annotation_key:
            tables["cell_types.csv"] = spots.assign(
                cell_type=dataset.obs[key].array, confidence=dataset.obs[f"{key}_confidence"].array
            )
        if key := self.fraction_key:
            fractions = dataset.get_table("key", key).reset_index(drop=True)
            tables["cell_fractions.csv"] = pd.concat([spots, fractions], axis=1)
        if key := self.cluster_key:
            tables["cell_clusters.csv"] = spots.assign(cluster=dataset.obs[key].array)
        if self.cluster_markers is not None:
            tables["cluster_markers.csv"] = self.cluster_markers.drop(columns="gene_index")
        if (key := self.annotation_key or self.fraction_key) and key in self.compositions:
            names = {"group": "domain", "label": "cell_type"}
            tables["cell_type_composition.csv"] = self.compositions[key].rename(columns=names)
        return tables


def iter_candidate_keys(default_key: str) -> Iterator[str]:
    """Yield the keys that the command line tries for a result, in order."""
    yield default_key
    yield f"predicted_{default_key}"
    yield from (f"predicted_{default_key}_{number}" for number in count(2))


def check_cell_type_column(dataset: SpatialDataset, option: str, column: str) -> None:
    labels = dataset.get_groups(option, column, allow_missing=True).categories
    check_limit(len(labels), MAX_CELL_TYPES, f"labels in {column!r}", "name a coarser column")


def collect_cell_type_results(
    dataset: SpatialDataset,
    uns: Mapping[str, Any],
    domain_key: str | None,
    user_key: str | None,
    notes: list[str],
) -> CellTypeResults:
    """Summarize one result of each kind by domain. Append to `notes` why any is omitted."""
    results = CellTypeResults()

    def add_composition(key: str | None) -> str | None:
        """Return `key`, or `None` if it has no valid composition."""
        if key is not None:
            with skip_on_input_error(f"Cell types are not shown for {key!r}.", notes):
                if key in dataset.obs:
                    check_cell_type_column(dataset, "cell_type_key", key)
                    check_labels_comparable(dataset, key)
                is_included = ~get_colorable_groups(dataset, key).isna()
                if domain_key is not None:
                    results.compositions[key], is_included = tabulate_composition(
                        dataset, key, domain_key
                    )
                results.missing_counts[key] = int((~is_included).sum())
        return key if key in results.missing_counts else None

    # Labels that were edited after stbridge wrote them are the user's own.
    columns = [key for key in dataset.obs if key not in dataset.reserved_keys["obs"]]
    with_confidence = [key for key in columns if f"{key}_confidence" in dataset.obs]
    annotation_key = _find_key(uns, TYPE_KEY, with_confidence, "n_unassigned")
    fraction_key = _find_key(uns, FRACTION_KEY, dataset.embeddings, "n_shared_genes")
    cluster_key = _find_key(uns, CLUSTER_KEY, columns, "n_clusters")
    if user_key is None and TYPE_KEY in dataset.obs and domain_key != TYPE_KEY:
        user_key = TYPE_KEY
    if user_key not in (annotation_key, cluster_key):
        results.user_key = add_composition(user_key)
    if annotation_key and fraction_key:
        is_cell = detect_observation_unit(dataset, uns).is_cell
        annotation_key, fraction_key = (annotation_key, None) if is_cell else (None, fraction_key)
    results.annotation_key = add_composition(annotation_key)
    results.fraction_key = add_composition(fraction_key)
    results.cluster_key = add_composition(cluster_key)
    # annotate_cells has already reported its unassigned cells.
    if counts := [
        f"{missing_count:,} for {key!r}"
        for key, missing_count in results.missing_counts.items()
        if key != results.annotation_key and missing_count and key in results.compositions
    ]:
        unit = "cells" if detect_observation_unit(dataset, uns).is_cell else "spots"
        log_note(f"The composition excludes {unit} without a domain or type: {', '.join(counts)}.")
    return results


def _find_key(
    uns: Mapping[str, Any],
    default_key: str,
    stored_names: Container[str],
    detail_name: str,
) -> str | None:
    """The key in `stored_names` whose record has `detail_name`. A default key has priority."""
    records = select_records(uns)
    candidates = [*islice(iter_candidate_keys(default_key), len(uns) + 2), *sorted(records)]
    return next(
        (
            key
            for key in candidates
            if key in records and key in stored_names and detail_name in records[key]
        ),
        None,
    )
