"""Agreement between inferred domains and a reference annotation."""

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.dataset import SpatialDataset
from ..core.neighbors import get_group_indices
from ..core.result import create_record
from ..core.sampling import subsample_evenly
from ..core.validation import InputError
from ..r_runtime import functions

POOLED_ROW_NAME = "pooled"
_TILING_COUNT = 10
_MAX_TILING_SPOTS = 10_000


def score_domains(dataset: SpatialDataset, truth: str, *, key: str = "domain") -> pd.DataFrame:
    """Score the labels `key` against `truth`, with one row per sample and a pooled row."""
    true_codes = dataset.get_groups("truth", truth, allow_missing=True).codes
    predicted_codes = dataset.get_groups("key", key, allow_missing=True).codes
    is_labeled = (true_codes >= 0) & (predicted_codes >= 0)
    if not is_labeled.any():
        raise InputError(f"No spot has a label in both {truth!r} and {key!r}.")
    coords = None if dataset.positions is None else dataset.coords
    samples = dataset.samples
    check_sample_names(samples.categories)
    names, note = get_available_metrics(coords is not None)

    def score_spots(spots: np.ndarray, labels: np.ndarray) -> list[float]:
        spot_coords = None if coords is None or note else coords[spots]
        return compute_metrics(true_codes[spots], labels, spot_coords, samples.codes[spots])

    spots_by_row = list(
        zip(map(str, samples.categories), get_group_indices(samples.codes), strict=True)
    )
    if len(spots_by_row) > 1:
        spots_by_row.append((POOLED_ROW_NAME, np.arange(dataset.n_spots)))
    rows = []
    for name, spots in spots_by_row:
        scored = spots[is_labeled[spots]]
        row: dict[str, object] = {"sample": name, "n_spots": len(scored)}
        if len(scored) > 1:  # scikit-learn scores a single spot as perfect agreement
            row |= zip(names, score_spots(scored, predicted_codes[scored]), strict=True)
        if len(scored) > 1 and coords is not None:
            subsample = subsample_evenly(scored[np.lexsort(coords[scored].T)], _MAX_TILING_SPOTS)
            tilings = _sample_voronoi_tilings(
                coords[subsample], samples.codes[subsample], len(np.unique(predicted_codes[scored]))
            )
            baseline = np.mean([score_spots(subsample, tiles) for tiles in tilings], axis=0)
            row |= zip([f"{name}_tiles" for name in names], baseline, strict=True)
        rows.append(row)
    suffixes = [""] if coords is None else ["", "_tiles"]
    columns = ["sample", "n_spots", *(name + suffix for name in names for suffix in suffixes)]
    table = pd.DataFrame(rows, columns=columns)
    table.attrs = create_record(dataset, {"truth": truth, "key": key})
    if note:
        table.attrs["note"] = note
        logging.getLogger("stbridge").warning("%s", note)
    return table


def check_sample_names(samples: Collection[object]) -> None:
    if len(samples) > 1 and POOLED_ROW_NAME in samples:
        raise InputError(
            f"Rename the section {POOLED_ROW_NAME!r}: that names the row for all sections."
        )


def get_available_metrics(has_coords: bool) -> tuple[list[str], str | None]:
    """The names of the metrics that can be computed, and the reason if spARI cannot."""
    if not has_coords:
        return ["ARI", "NMI"], "spARI is left out. It needs coordinates."
    try:
        functions.require_r()
    except InputError as error:
        return ["ARI", "NMI"], f"spARI is left out. {error}"
    return ["ARI", "NMI", "spARI"], None


def compute_metrics(
    true_codes: np.ndarray,
    predicted_codes: np.ndarray,
    coords: np.ndarray | None,
    samples: np.ndarray,
) -> list[float]:
    """ARI and NMI of two sets of codes, and spARI if there are coordinates."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    scores = [
        adjusted_rand_score(true_codes, predicted_codes),
        normalized_mutual_info_score(true_codes, predicted_codes),
    ]
    if coords is not None:
        scores.append(functions.compute_spari(true_codes, predicted_codes, coords, samples))
    return scores


def _sample_voronoi_tilings(coords: np.ndarray, samples: np.ndarray, n_tiles: int) -> np.ndarray:
    """Baseline labelings that ignore expression: Voronoi cells of random spots in each sample."""
    rng = np.random.default_rng(0)
    tilings = np.empty((_TILING_COUNT, len(coords)), np.intp)
    for spots in filter(len, get_group_indices(samples)):
        for tiles in tilings:
            centers = rng.choice(spots, min(n_tiles, len(spots)), replace=False)
            tiles[spots] = KDTree(coords[centers]).query(coords[spots])[1]
    return tilings
