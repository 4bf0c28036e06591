"""Gaussian mixtures by R's mclust."""

from typing import Literal, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from ..core.result import Result
from ..core.validation import InputError, check_integer, check_unused_options
from ..io.anndata_adapter import to_dataset, write_result
from ..r_runtime import functions
from .base_model import omit_defaults

type CovarianceModel = Literal[
    "EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"
]


@overload
def mclust(
    data: AnnData,
    n_clusters: int,
    model: CovarianceModel = ...,
    *,
    use_rep: str = ...,
    key_added: str = ...,
    random_state: int = ...,
    copy: Literal[False] = ...,
) -> None: ...
@overload
def mclust(
    data: AnnData,
    n_clusters: int,
    model: CovarianceModel = ...,
    *,
    use_rep: str = ...,
    key_added: str = ...,
    random_state: int = ...,
    copy: Literal[True],
) -> AnnData: ...
@overload
def mclust(
    data: AnnData,
    n_clusters: int,
    model: CovarianceModel = ...,
    *,
    use_rep: str = ...,
    key_added: str = ...,
    random_state: int = ...,
    copy: bool,
) -> AnnData | None: ...
@overload
def mclust(
    data: ArrayLike,
    n_clusters: int,
    model: CovarianceModel = ...,
    *,
    random_state: int = ...,
) -> NDArray[np.intp]: ...
@omit_defaults
def mclust(
    data: AnnData | ArrayLike,
    n_clusters: int,
    model: CovarianceModel = "EEE",
    *,
    use_rep: str = "X_domain",
    key_added: str = "mclust",
    random_state: int = 0,
    copy: bool = False,
) -> NDArray[np.intp] | AnnData | None:
    """Cluster an embedding with R's mclust, as the R package's ``runMclust`` does.

    Directions in which the embedding does not vary are dropped. If the model still cannot be
    fitted, that is an error: no other model is tried. Above 2,000 spots, the initializations use
    2,000 of them, and EM runs on all spots by matrix products, with mclust's stopping rule.

    Parameters
    ----------
    data
        An array or data frame with a row for each spot, or an AnnData.
    n_clusters
        The number of clusters.
    model
        One of mclust's covariance models. ``"EEE"`` is one covariance shared by all clusters.
    use_rep, key_added, copy
        With an AnnData: the entry of ``obsm`` to cluster, the column of ``obs`` to write, and
        whether to return an annotated copy.
    random_state
        The seed of the 2,000 spots from which mclust starts on larger inputs.

    Returns
    -------
    Labels from 1; with an AnnData, ``None`` or the copy.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(200, 30)
    >>> stbridge.mclust(adata.obsm["spatial"], 3).shape
    (200,)
    """
    cluster_count = check_integer("n_clusters", n_clusters, 1)
    seed = check_integer("random_state", 0 if random_state is None else random_state)

    def fit_labels(points: np.ndarray) -> np.ndarray:
        return functions.run_mclust(points, cluster_count, model, seed, np.arange(len(points)))

    if not isinstance(data, AnnData):
        check_unused_options("an array", use_rep=use_rep, key_added=key_added, copy=copy or None)
        try:
            points = pd.DataFrame(data).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"The embedding must be a dense table of numbers: {error}") from None
        return fit_labels(points) + 1
    key, use_rep = key_added or "mclust", use_rep or "X_domain"
    dataset = to_dataset(data, in_place=not copy, defaults_from=str(use_rep).removeprefix("X_"))
    dataset.check_output_keys(key, obs=[key])
    codes = fit_labels(dataset.get_embedding("use_rep", use_rep))
    labels = pd.Categorical.from_codes(codes, [str(index + 1) for index in range(cluster_count)])
    options = {
        "n_clusters": cluster_count,
        "model": model,
        "use_rep": use_rep,
        "random_state": seed,
    }
    return write_result(data, dataset, Result(key, options, obs={key: labels}), copy)
