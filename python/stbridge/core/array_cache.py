"""Reuses the results of functions of arrays, between the steps of one job."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import wraps
from typing import Any

import numpy as np

_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("array_cache", default=None)


@contextmanager
def use_array_cache() -> Iterator[None]:
    """Enable `cache_by_content` on this thread. The results are freed when the block ends."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def cache_by_content[*Arrays, Value](
    function: Callable[[*Arrays], Value],
) -> Callable[[*Arrays], Value]:
    """Memoize a function of numeric arrays within `use_array_cache`. Each caller gets a copy."""

    @wraps(function)
    def call_cached(*arrays: *Arrays) -> Value:
        results = _results.get()
        if results is None:
            return function(*arrays)
        key = (function, *map(_compute_array_key, arrays))
        if key not in results:
            results[key] = function(*arrays)
        return deepcopy(results[key])

    return call_cached


def _compute_array_key(values: Any) -> Hashable:
    array = np.ascontiguousarray(values)
    return array.shape, array.dtype, hashlib.sha256(array.data).digest()
