"""The spatially aware Rand index and its permutation test, computed by R."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.limits import MAX_DENSE_DISTANCES, check_limit
from ..core.validation import InputError, check_unused_options
from ..io.anndata_adapter import to_dataset
from ..r_runtime import functions
from ..r_runtime.functions import WeightFunction

type Distances = ArrayLike | sparse.sparray | sparse.spmatrix


class SpatialRand(NamedTuple):
    spRI: float
    spARI: float


class PermutationTest(NamedTuple):
    spARI_obs: float
    pvalue: float


def spari(
    r_labels: ArrayLike | str | AnnData | None = None,
    c_labels: ArrayLike | str | None = None,
    coords: ArrayLike | str | None = None,
    dist_mat: Distances | None = None,
    f_func_input: WeightFunction | None = None,
    h_func_input: WeightFunction | None = None,
    alpha_val: float = 0.8,
    *,
    samples: ArrayLike | None = None,
    adata: AnnData | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> SpatialRand:
    """Compare a clustering with a reference, weighting each discordant pair by its distance.

    This calls the R package's ``spARI``. It needs R and rpy2, but no R package.

    With an AnnData, name columns of ``obs``: ``spari(adata, "annotation", "domain")``, or
    ``spari("annotation", "domain", adata=adata)``.

    Parameters
    ----------
    r_labels, c_labels
        The reference and the clustering. Spots with a missing label are left out, with a logged
        count. Pandas objects that list the same spots in different orders are matched by index.
    coords
        One to three columns. Each is scaled to [0, 1], section by section.
    dist_mat
        Distances, dense or sparse, used as they are and in preference to `coords`. Zero means
        "not recorded".
    f_func_input, h_func_input
        Functions from an array of distances to the weights of pairs that share only a cluster,
        and only a reference class. The defaults are ``alpha * exp(-t**2)`` and
        ``alpha * (1 - exp(-t**2))``.
    alpha_val
        ``alpha``, between 0 and 1.
    samples
        Each spot's section, when there are several.
    adata, sample_key, spatial_key
        An AnnData, and where its sections and coordinates are. Both default to those that the
        clustering was made with.

    Returns
    -------
    The named tuple ``(spRI, spARI)``.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(200, 30)
    >>> stbridge.spari(adata, "annotation", "annotation")
    SpatialRand(spRI=1.0, spARI=1.0)
    """
    spots = _prepare_spot_arguments(
        r_labels, c_labels, coords, dist_mat, samples, adata, sample_key, spatial_key
    )
    weights = {"f_func_input": f_func_input, "h_func_input": h_func_input, "alpha_val": alpha_val}
    return SpatialRand(*functions.call_spari_function("spARI", **spots, **weights))


def perm_test(
    r_labels: ArrayLike | str | AnnData | None = None,
    c_labels: ArrayLike | str | None = None,
    coords: ArrayLike | str | None = None,
    dist_mat: Distances | None = None,
    *,
    f_func_input: WeightFunction | None = None,
    h_func_input: WeightFunction | None = None,
    alpha_val: float = 0.8,
    use_parallel: bool = False,
    replicate_times: int = 100,
    random_seed: int = 42,
    samples: ArrayLike | None = None,
    adata: AnnData | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> PermutationTest:
    """Test whether spARI is above zero, by shuffling both sets of labels over the locations.

    This calls the R package's ``perm_test``, and gives the same result.

    Parameters
    ----------
    r_labels, c_labels, coords, dist_mat, f_func_input, h_func_input, alpha_val
        As in `spari`.
    use_parallel
        Distribute the replicates with R's BiocParallel. Unlike in R, it is off by default,
        because it forks the Python process.
    replicate_times
        The number of permutations.
    random_seed
        The seed of the permutations.
    samples, adata, sample_key, spatial_key
        As in `spari`.

    Returns
    -------
    The named tuple ``(spARI_obs, pvalue)``. The p-value counts the observed labels as one
    replicate, so it is never 0.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(200, 30)
    >>> stbridge.perm_test(adata, "annotation", "annotation", replicate_times=19)
    PermutationTest(spARI_obs=1.0, pvalue=0.05)
    """
    spots = _prepare_spot_arguments(
        r_labels, c_labels, coords, dist_mat, samples, adata, sample_key, spatial_key
    )
    options = {
        "f_func_input": f_func_input,
        "h_func_input": h_func_input,
        "alpha_val": alpha_val,
        "replicate_times": replicate_times,
        "random_seed": random_seed,
        "use_parallel": use_parallel,
    }
    return PermutationTest(*functions.call_spari_function("perm_test", **spots, **options))


def _prepare_spot_arguments(
    classes: Any,
    clusters: Any,
    coords: Any,
    distances: Any,
    samples: Any,
    adata: AnnData | None,
    sample_key: str | None,
    spatial_key: str | None,
) -> dict[str, Any]:
    """The arguments that describe the spots, as codes and arrays."""
    if isinstance(classes, AnnData):
        # The column names are shifted by one position, so a single name is ambiguous.
        if clusters is None or coords is None or np.ndim(coords):
            raise InputError(
                "After an AnnData, name two columns of obs: the reference, then the clustering."
            )
        adata, classes, clusters, coords = classes, clusters, coords, None
    if adata is None:
        check_unused_options(
            "plain labels, without adata", sample_key=sample_key, spatial_key=spatial_key
        )
    else:
        check_unused_options("an AnnData", coords=coords, samples=samples)
        clusters = "domain" if clusters is None else clusters
        dataset = to_dataset(
            adata, sample_key=sample_key, spatial_key=spatial_key, defaults_from=clusters
        )
        classes, clusters = (
            dataset.get_column("r_labels", classes),
            dataset.get_column("c_labels", clusters),
        )
        samples, coords = dataset.samples, dataset.coords if distances is None else None
    if isinstance(distances, np.ndarray | pd.DataFrame) and distances.ndim == 2:
        quantity_name = "spots with dense distances"
        check_limit(
            len(distances), MAX_DENSE_DISTANCES, quantity_name, "give coords or a sparse dist_mat"
        )
    arguments = (classes, clusters, samples, coords, distances)
    spots = next(
        (value.index for value in arguments if isinstance(value, pd.Series | pd.DataFrame)), None
    )
    distances = _align_to_index(
        _align_to_index(distances, spots, "dist_mat"), spots, "dist_mat", axis=1
    )
    return {
        "r_labels": _encode_labels(classes, "r_labels"),
        "c_labels": _encode_labels(_align_to_index(clusters, spots, "c_labels"), "c_labels"),
        "samples": _encode_labels(_align_to_index(samples, spots, "samples"), "samples"),
        "coords": _to_float_array(_align_to_index(coords, spots, "coords"), "coords"),
        "dist_mat": _to_float_array(distances, "dist_mat"),
    }


def _align_to_index(values: Any, spots: pd.Index | None, name: str, axis: int = 0) -> Any:
    """Reindex a pandas object by `spots`; if labels differ, a `RangeIndex` matches by position."""
    if spots is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    index = values.axes[axis]
    if index.equals(spots):
        return values
    if index.is_unique and spots.is_unique and len(index) == len(spots) and index.isin(spots).all():
        return values.reindex(spots, axis=axis)
    if isinstance(index, pd.RangeIndex) or isinstance(spots, pd.RangeIndex):
        return values
    raise InputError(f"{name} and the arguments before it are indexed by different spots.")


def _encode_labels(labels: Any, name: str) -> np.ndarray | None:
    if labels is None:
        return None
    if np.ndim(labels) != 1:
        raise InputError(f"{name} must have one label for each spot; a column name needs adata.")
    return pd.factorize(pd.Series(labels))[0]


def _to_float_array(table: Any, name: str) -> Any:
    if table is None or (sparse.issparse(table) and name == "dist_mat"):
        return table
    try:
        return pd.DataFrame(table).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of numbers: {error}") from None
