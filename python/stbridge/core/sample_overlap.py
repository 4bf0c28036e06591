"""Detects sections that overlap in space but are not declared by `sample_key`."""

import re

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from .validation import InputError

_SECTION_NAME = re.compile(
    r"(^|[^a-z])(samples?|sections?|slices?|slides?|library|batch|patient|donor|subject|animal"
    r"|mouse|embryo|replicate|dataset|orig.ident|bregma|fov|imageid)([ _.-]?(id|name|key))?$",
    re.IGNORECASE,
)
_TILE_NAME = re.compile(r"(^|[^a-z])(fov|imageid)", re.IGNORECASE)
_FOV_NAME = re.compile(r"(^|[^a-z])(fovs?|field.?of.?view)($|[^a-z]|id|name)", re.IGNORECASE)
PROVENANCE_SUFFIX = "_provenance"  # of the column that stbridge writes beside a label column
_MAX_CANDIDATE_LEVELS = 1000
_MAX_QUERY_SPOTS = 20_000

type Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # spots, their nearest spots, the distances


def is_section_name(name: object) -> bool:
    """Whether a column has one of the names commonly used for sections."""
    return bool(_SECTION_NAME.search(str(name)))


def is_sample_column(name: object) -> bool:
    """As `is_section_name`, without fields of view: unless they overlap, they tile one section."""
    return is_section_name(name) and not _TILE_NAME.search(str(name))


def is_fov_name(name: object) -> bool:
    """Whether the name of a column or an element refers to fields of view."""
    return bool(_FOV_NAME.search(str(name)))


def _check_not_fov_column(name: object) -> None:
    """Raise if the overlapping groups of the column `name` are fields of view, not sections."""
    if is_fov_name(name):
        raise InputError(
            f"The fields of view in column {name!r} overlap in space, so the coordinates look "
            "local to each. Fields of view are tiles of one slide: set spatial_key to the slide's "
            "global coordinates, such as CosMx's CenterX_global_px and CenterY_global_px."
        )


def check_no_overlap(coords: np.ndarray, obs: pd.DataFrame) -> None:
    """Raise if the spots, taken as one section, look like several on top of each other."""
    pairs = _find_nearest_pairs(coords)
    name = _select_overlapping_column(pairs, obs)
    if name is not None:
        _check_not_fov_column(name)
        raise InputError(
            f"The groups in column {name!r} overlap in space, so they look like separate sections: "
            f"set sample_key to {name!r}. (If this is one section, set it to a constant column.)"
        )
    repeated = np.mean(pairs[2] == 0)
    if repeated > 0.5:
        raise InputError(
            f"{repeated:.0%} of the spots share their position with another, as if several "
            "sections overlap: set sample_key to the column that names each spot's section."
        )


def check_no_merged_samples(
    coords: np.ndarray, obs: pd.DataFrame, key: str, samples: np.ndarray
) -> None:
    """Raise if a group of `key`, such as a donor, is itself several sections on top of each other.

    Only a column that is named like sections, and that divides the groups further, can show it.
    """
    for name, column in obs.items():
        if name == key or not is_section_name(name):
            continue
        column_codes = pd.factorize(column, use_na_sentinel=False)[0]
        parent_sample = np.empty(column_codes.max() + 1, samples.dtype)
        parent_sample[column_codes] = samples
        if not np.array_equal(parent_sample[column_codes], samples):
            continue
        for code in np.flatnonzero(np.bincount(parent_sample) > 1):
            spots = np.flatnonzero(samples == code)
            if find_overlapping_column(coords[spots], column.iloc[spots].to_frame()):
                _check_not_fov_column(name)
                raise InputError(
                    f"The groups in column {name!r} overlap in space within one group of {key!r}, "
                    f"so they look like separate sections: set sample_key to {name!r}. "
                    "(If they are not, rename that column.)"
                )


def find_overlapping_column(coords: np.ndarray, obs: pd.DataFrame) -> str | None:
    """The column whose groups look like sections on top of each other, if there is one."""
    return _select_overlapping_column(_find_nearest_pairs(coords), obs)


def _find_nearest_pairs(coords: np.ndarray) -> Pairs:
    query_spots = np.arange(0, len(coords), max(len(coords) // _MAX_QUERY_SPOTS, 1))
    distance, index = KDTree(coords, balanced_tree=False).query(coords[query_spots], k=2)
    return (
        query_spots,
        np.where(index[:, 0] == query_spots, index[:, 1], index[:, 0]),
        distance[:, 1],
    )


def _select_overlapping_column(pairs: Pairs, obs: pd.DataFrame) -> str | None:
    """The column most likely to name overlapping sections.

    A column qualifies if its groups are mixed in space and either it has a section name, or
    the very closest pairs avoid sharing a group: two cells of one section cannot overlap, while
    two of one cell type are at least as likely to touch as any others.
    """
    query_spots, nearest, distance = pairs
    closest = np.argsort(distance, kind="stable")[: max(len(query_spots) // 10, 50)]
    candidates = []
    for name, column in obs.items():
        has_section_name = is_section_name(name)
        if (column.dtype.kind == "f" and not has_section_name) or str(name).endswith(
            PROVENANCE_SUFFIX
        ):
            continue
        codes, levels = pd.factorize(
            column.iloc[np.r_[query_spots, nearest]], use_na_sentinel=False
        )
        if not 2 <= len(levels) <= min(_MAX_CANDIDATE_LEVELS, len(obs) // 10):
            continue
        same = codes[: len(query_spots)] == codes[len(query_spots) :]
        chance = np.square(np.bincount(codes) / len(codes)).sum()
        # Small fields of view have many spots on their borders; overlapping ones mix completely.
        is_mixed = 1 - same.mean() > (0.7 if is_fov_name(name) else 0.15) * (1 - chance)
        is_repelled = chance * len(closest) >= 12 and same[closest].mean() < 0.2 * chance
        # A checkerboard, such as the parity of a lattice's rows, repels at every distance.
        is_stacked = is_repelled and (same.mean() > 0.2 * chance or not distance[closest].any())
        if is_stacked or (has_section_name and is_mixed):
            candidates.append((not has_section_name, len(levels), is_fov_name(name), str(name)))
    return min(candidates)[-1] if candidates else None
