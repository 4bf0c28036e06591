"""The distance covariate of one side of a boundary, and binned profiles along it."""

import numpy as np
import pandas as pd
from scipy import sparse

_BINS_PER_SIDE = 12
_MIN_BIN_SPOTS = 10
_MIN_RELATIVE_SCALE = 0.1  # keeps rounding errors in equal distances from being magnified


def transform_distances(distances: np.ndarray) -> np.ndarray:
    """1 - exp(-e / mean e), with the sign of `distances`, which are those of one side.

    e is the absolute distance minus the smallest one. The result resolves changes near the
    boundary, and limits the leverage of distant spots.
    """
    magnitudes = np.abs(distances)
    excess = magnitudes - magnitudes.min()
    scale = max(excess.mean(), _MIN_RELATIVE_SCALE * magnitudes.mean()) or 1.0
    return np.asarray(np.sign(distances) * -np.expm1(-excess / scale))


def compute_profiles(
    values: sparse.csr_array, totals: np.ndarray, distances: np.ndarray, names: pd.Index
) -> pd.DataFrame:
    """The sum of each column of `values` over the sum of `totals`, in bins of `distances`.

    Spots whose distance is NaN are excluded. No bin crosses the boundary.
    """
    spots = np.flatnonzero(~np.isnan(distances))
    distances, bins = distances[spots], np.zeros(len(spots), np.intp)
    is_inside = np.signbit(distances)
    for is_on_side, offset in ((is_inside, 0), (~is_inside, _BINS_PER_SIDE)):
        if is_on_side.any():
            covariate = np.abs(transform_distances(distances[is_on_side]))
            bins[is_on_side] = offset + (covariate * (_BINS_PER_SIDE - 1e-6)).astype(np.intp)
    sizes = np.bincount(bins, minlength=2 * _BINS_PER_SIDE)
    indicators = sparse.csr_array((np.ones(len(spots)), (bins, spots)), (len(sizes), len(totals)))
    mean_distances = np.bincount(bins, distances, len(sizes)) / np.maximum(sizes, 1)
    used = np.flatnonzero(sizes >= _MIN_BIN_SPOTS)
    used = used[np.argsort(mean_distances[used], kind="stable")]
    means = (indicators[used] @ values).toarray() / (indicators[used] @ totals)[:, None]
    return pd.DataFrame(
        {
            "name": np.repeat(names.to_numpy(str), len(used)),
            "side": np.tile(np.where(used < _BINS_PER_SIDE, "inside", "outside"), len(names)),
            "distance": np.tile(mean_distances[used], len(names)),
            "value": means.T.ravel(),
            "n_spots": np.tile(sizes[used], len(names)),
        }
    )
