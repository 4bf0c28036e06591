"""spARI, its permutation test and mclust, which are implemented in R, for NumPy arrays."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
from scipy import sparse

from ..core.validation import InputError
from .session import call_r_function, get_robjects, use_r

type WeightFunction = Callable[[np.ndarray], Any]

r_callbacks: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar(
    "r_callbacks", default=None
)
"""The R functions that the R package passes when it is the caller; rpy2 is then not needed."""


def require_r(mclust: bool = False) -> None:
    """Raise `InputError` if R, or with `mclust` that R package, is unavailable."""
    if r_callbacks.get() is None:
        get_robjects()
        if mclust:
            call_r_function(".requireMclust")


def compute_spari(
    classes: np.ndarray, clusters: np.ndarray, coords: np.ndarray, samples: np.ndarray
) -> float:
    return float(_call_with_arrays(".computeSpariFromCodes", classes, clusters, coords, samples)[0])


def run_mclust(
    points: np.ndarray, n_clusters: int, model: str, seed: int, fit_rows: np.ndarray
) -> np.ndarray:
    """Fit `n_clusters` components to the rows `fit_rows`; return 0-based labels of all rows."""
    return (
        _call_with_arrays(
            ".fitMclust", points, n_clusters, model, seed % 2**31, fit_rows + 1
        ).astype(np.intp)
        - 1
    )


@use_r()
def call_spari_function(function: str, **arguments: Any) -> tuple[float, float]:
    """R's `spARI` or `perm_test`. Labels are codes, with -1 for a missing one."""
    failures: list[BaseException] = []
    options = {
        name: _wrap_weight_function(value, failures) if callable(value) else _to_r(value)
        for name, value in arguments.items()
        if value is not None
    }
    try:
        first, second = call_r_function(function, **options)
    except InputError:
        if failures:
            raise failures[0] from None
        raise
    return first, second


def _call_with_arrays(function: str, *arguments: Any) -> np.ndarray:
    if (callbacks := r_callbacks.get()) is None:
        with use_r():
            return np.array(call_r_function(function, *map(_to_r, arguments)))
    float_arguments = [
        argument.astype(np.float64) if isinstance(argument, np.ndarray) else argument
        for argument in arguments
    ]
    reply = callbacks[function](*float_arguments)
    if "error" in reply:
        raise InputError(reply["error"])
    return np.array(reply["value"])


def _to_r(value: Any) -> Any:
    r = get_robjects()
    if sparse.issparse(value):
        coo = sparse.coo_array(value, dtype=np.float64, copy=True)
        coo.sum_duplicates()
        components = (coo.row + 1, coo.col + 1, coo.data, np.array(coo.shape))
        return call_r_function(".createTriplets", *map(_to_r, components))
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is int:
        return float(value)  # R's integers end at 2^31
    if not isinstance(value, np.ndarray):
        return r.NULL if value is None else value
    if value.dtype.kind == "i" and value.ndim == 1:
        codes = value.astype(np.int32)
        codes[codes < 0] = np.iinfo(np.int32).min  # R's NA
        return r.IntVector(codes)
    vector = r.FloatVector(np.ravel(value, order="F").astype(np.float64, copy=False))
    if value.ndim > 1:
        vector.do_slot_assign("dim", r.IntVector(value.shape))
    return vector


def _wrap_weight_function(function: WeightFunction, failures: list[BaseException]) -> Any:
    """An R function that calls `function`, and appends any exception to `failures`."""
    r = get_robjects()

    def compute_weights(distances: Any) -> Any:
        try:
            return _to_r(np.atleast_1d(np.asarray(function(np.array(distances)), np.float64)))
        except BaseException as error:
            failures.append(error)
            return r.FloatVector([])

    return r.rinterface.rternalize(compute_weights)
