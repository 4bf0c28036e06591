"""Attraction and avoidance between cell types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...core.dataset import MIN_SPOTS, SpatialDataset
from ...core.limits import MAX_CELL_TYPES, check_dense_size, check_limit
from ...core.neighbors import N_NEIGHBORS, get_group_indices
from ...core.notes import log_note
from ...core.thread_pool import get_thread_count, map_threads, use_serial_blas
from ...core.validation import InputError, check_positive, format_names
from ...stats.multiple_testing import adjust_pvalues
from .pair_counts import Stratum, compute_expected_counts, compute_log2_enrichment
from .pair_null import compute_pair_moments, compute_pair_pvalues, list_contrasts

_CONTACT_FACTOR = 1.2  # times the distance to the sixth neighbor: between two rings of a lattice
_RADIUS_MULTIPLES = np.array([1, 2, 4, 8])
_MIN_SPOTS_PER_SQUARED_MULTIPLE = 100  # so that a disc covers at most about a tenth of a section
_MAX_RADII = 20
_MIN_TYPES = 3
_MIN_TYPE_SIZE = 5


@dataclass(frozen=True)
class _TypedSpots:
    """The cell types of a dataset, and the spots that can be analyzed."""

    names: pd.Index
    values: np.ndarray
    """Each spot's type code, or its row of fractions."""
    coords: np.ndarray
    strata: list[np.ndarray]
    """The spot indices of each stratum."""
    exclusions: dict[str, int]

    def get_fractions(self, spots: np.ndarray) -> np.ndarray:
        values = self.values[spots]
        return values if values.ndim == 2 else np.eye(len(self.names)).take(values, axis=0)

    def build_stratum(self, spots: np.ndarray) -> Stratum:
        return Stratum.from_fractions(self.coords[spots], self.get_fractions(spots))


def find_colocalization(
    dataset: SpatialDataset,
    groupby: str,
    radii: float | Sequence[float] | None = None,
    within: str | None = None,
) -> pd.DataFrame:
    """Test each unordered pair of the types in `groupby`, a label column or table of fractions."""
    typed = _read_types(dataset, groupby, within)
    if len(typed.names) < _MIN_TYPES:
        raise InputError(
            f"groupby={groupby!r} has only the types {format_names(typed.names)}; at least "
            f"{_MIN_TYPES} are needed, since with two, avoidance is the same as each type's own "
            "clustering. If other cells have no label, give them one, such as 'other'."
        )
    distances = _compute_default_radii(dataset) if radii is None else _parse_radii(radii)
    contrasts = list_contrasts(distances)
    # Threads share the strata, or the work within one if it has most of the spots.
    is_dominated = 2 * max(map(len, typed.strata)) > sum(map(len, typed.strata))
    with use_serial_blas():
        moments = reduce(
            add,
            (map if is_dominated else map_threads)(
                lambda spots: compute_pair_moments(typed.build_stratum(spots), contrasts),
                typed.strata,
            ),
        )
    # The last contrasts are the global ones, which define the effect at each radius.
    observed, expected = moments.observed[-len(distances) :], moments.expected[-len(distances) :]
    if radii is not None:
        _check_neighbor_counts(dataset, typed, distances, observed)
    radius_indices = np.searchsorted(distances, [contrast.radius for contrast in contrasts])
    enrichment = compute_log2_enrichment(observed, expected)
    pvalues, best = compute_pair_pvalues(
        moments, np.sign(np.nan_to_num(enrichment))[radius_indices]
    )
    source, target = np.triu_indices(len(typed.names), 1)
    selection = (radius_indices[best[source, target]], source, target)
    effects = enrichment[selection]
    sizes = sum(np.einsum("ia->a", typed.get_fractions(spots)) for spots in typed.strata)
    is_rare = np.asarray(sizes) < _MIN_TYPE_SIZE
    variances = np.minimum(moments.variance, moments.variance.swapaxes(1, 2)).max(axis=0)
    is_tested = ~is_rare[source] & ~is_rare[target] & (variances[source, target] > 1e-9)
    is_tested &= ~np.isnan(effects)
    if not is_tested.all():
        log_note(
            f"{np.sum(~is_tested):,} of {len(source):,} pairs are not tested, since a type has "
            f"under {_MIN_TYPE_SIZE} spots ({format_names(typed.names[is_rare])}), or no section "
            "or domain has both types and a third."
        )
    pvalues = np.where(is_tested, pvalues[source, target], np.nan)
    table = pd.DataFrame(
        {
            "source": typed.names[source],
            "target": typed.names[target],
            "log2_enrichment": np.where(is_tested, effects, np.nan),
            "radius": np.where(is_tested, distances[selection[0]], np.nan),
            "pvalue": pvalues,
            "qvalue": adjust_pvalues(pvalues),
        }
    ).sort_values("pvalue", kind="stable", ignore_index=True)
    table.attrs = {
        "groupby": groupby,
        "within": within,
        "sample_key": dataset.sample_key,
        "radii": distances.tolist(),
        "n_untested": int(np.sum(~is_tested)),
        **typed.exclusions,
    }
    return table


def compute_pair_effects(
    dataset: SpatialDataset,
    groupby: str,
    groups: pd.Categorical | None = None,
    radius: float | None = None,
) -> pd.DataFrame:
    """Each pair's log2 enrichment in each of `groups`, which has a value for each spot.

    The rows are the categories of `groups`, by default the sections, and the columns are indexed
    by (source, target). A value is NaN if the group lacks one of the types. `radius` defaults to
    twice the contact radius, and is recorded in `attrs`.
    """
    groups = dataset.samples if groups is None else groups
    typed = _read_types(dataset, groupby, None, groups)
    distance = (
        float(_compute_default_radii(dataset)[:2].max())
        if radius is None
        else check_positive("radius", radius)
    )

    def count_pairs(spots: np.ndarray) -> np.ndarray:
        stratum = typed.build_stratum(spots)
        observed = np.maximum(stratum.fractions.T @ stratum.sum_neighbors(distance), 0)
        return np.array([observed, compute_expected_counts(observed)])

    counts = np.zeros((2, len(groups.categories), len(typed.names), len(typed.names)))
    for spots, pair_counts in zip(
        typed.strata, map_threads(count_pairs, typed.strata), strict=True
    ):
        counts[:, groups.codes[spots[0]]] += pair_counts
    source, target = np.triu_indices(len(typed.names), 1)
    columns = pd.MultiIndex.from_arrays(
        [typed.names[source], typed.names[target]], names=["source", "target"]
    )
    effects = compute_log2_enrichment(counts[0], counts[1])[:, source, target]
    table = pd.DataFrame(effects, groups.categories, columns)
    table.attrs = {"radius": distance}
    return table


def _read_types(
    dataset: SpatialDataset, groupby: str, within: str | None, groups: pd.Categorical | None = None
) -> _TypedSpots:
    """Split the spots that have a type by section, and by the column `within` or by `groups`."""
    if dataset.is_table_key(groupby):
        fractions = dataset.get_fractions("groupby", groupby)
        names, values = fractions.columns, fractions.to_numpy()
        is_labeled = ~np.isnan(values[:, 0])
    else:
        labels = dataset.get_groups("groupby", groupby, allow_missing=True)
        names, values = labels.categories.astype(str), labels.codes
        is_labeled = values >= 0
    check_limit(len(names), MAX_CELL_TYPES, "cell types", f"check groupby={groupby!r}")
    if within is not None:
        if within == groupby:
            raise InputError(f"within and groupby must differ, but both are {within!r}.")
        groups = dataset.get_groups("within", within, allow_missing=True)
    codes = dataset.samples.codes.astype(np.int64)
    if groups is not None:
        is_labeled &= groups.codes >= 0
        codes = codes * len(groups.categories) + groups.codes
    coords, labeled = dataset.coords, np.flatnonzero(is_labeled)
    strata = [
        labeled[indices]
        for indices in get_group_indices(np.unique(codes[labeled], return_inverse=True)[1])
        if len(indices) >= MIN_SPOTS and np.ptp(coords[labeled[indices]], axis=0).any()
    ]
    unit = "section" if within is None else f"domain of within={within!r} in a section"
    if not strata:
        raise InputError(f"No {unit} has {MIN_SPOTS} spots with a value of groupby={groupby!r}.")
    check_dense_size(max(map(len, strata)), len(names), "fewer cell types")
    unlabeled_count = dataset.n_spots - len(labeled)
    isolated_count = len(labeled) - sum(map(len, strata))
    if unlabeled_count:
        keys = repr(groupby) if within is None else f"{groupby!r} or {within!r}"
        log_note(f"{unlabeled_count:,} spots are not analyzed, since they lack a value of {keys}.")
    if isolated_count:
        log_note(
            f"{isolated_count:,} spots are not analyzed, since their {unit} has under "
            f"{MIN_SPOTS} labeled spots or only one position."
        )
    exclusions = {"n_unlabeled_spots": unlabeled_count, "n_isolated_spots": isolated_count}
    return _TypedSpots(names, values, coords, strata, exclusions)


def _compute_default_radii(dataset: SpatialDataset) -> np.ndarray:
    """Multiples of the contact radius, which is common to all sections."""
    distances, sizes = [], []
    for spots in get_group_indices(dataset.samples.codes):
        if len(spots) >= MIN_SPOTS:
            tree = KDTree(dataset.coords[spots], balanced_tree=False)
            points, ranks = tree.data[tree.indices], [N_NEIGHBORS + 1]
            distances.append(tree.query(points, ranks, workers=get_thread_count())[0][:, 0])
            sizes.append(len(spots))
    median = np.median(np.concatenate(distances))
    if not median:
        raise InputError(
            f"Most spots have the same coordinates as {N_NEIGHBORS} others. Check the coordinates "
            "and sample_key."
        )
    is_used = max(sizes) >= _MIN_SPOTS_PER_SQUARED_MULTIPLE * _RADIUS_MULTIPLES**2
    return _CONTACT_FACTOR * median * _RADIUS_MULTIPLES[: max(is_used.sum(), 1)]


def _parse_radii(radii: object) -> np.ndarray:
    values = radii if isinstance(radii, Iterable) and not isinstance(radii, str) else [radii]
    distances = np.unique([check_positive("radii", value) for value in values])
    if not 1 <= len(distances) <= _MAX_RADII:
        raise InputError(f"radii must have 1 to {_MAX_RADII} values, not {len(distances):,}.")
    return distances


def _check_neighbor_counts(
    dataset: SpatialDataset, typed: _TypedSpots, radii: np.ndarray, observed: np.ndarray
) -> None:
    """Raise if a radius includes almost no pairs of spots or almost all, as in a wrong unit."""
    sizes = np.array([len(spots) for spots in typed.strata], np.float64)
    for radius, pair_count in zip(radii, observed.sum(axis=(1, 2)), strict=True):
        if not 0.01 * sizes.sum() <= pair_count <= 0.9 * sizes @ (sizes - 1):
            raise InputError(
                f"radii has {radius:g}, which gives a spot {pair_count / sizes.sum():,.2f} "
                "neighbors on average. It must be in the unit of the coordinates, in which the "
                f"contact radius is {_compute_default_radii(dataset)[0]:.4g}."
            )
