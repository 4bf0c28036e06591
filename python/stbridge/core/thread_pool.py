"""An ordered map over threads, with progress on a terminal."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .progress import Progress

_MAX_THREADS = 8  # sparse products are bound by memory, and each thread holds a block
_reserved_thread_count: ContextVar[int] = ContextVar("threads", default=0)


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)

    return ThreadpoolController().select(user_api="blas")


def get_thread_count() -> int:
    """As many threads as BLAS may use, so OMP_NUM_THREADS and CPU quotas are honoured."""
    allowed = max((pool["num_threads"] for pool in _get_blas_controller().info()), default=1)
    return _reserved_thread_count.get() or min(allowed, _MAX_THREADS)


@contextmanager
def use_thread_count(thread_count: int | None) -> Iterator[None]:
    """Run `map_threads` on `thread_count` threads, and BLAS on no more. `None` changes nothing."""
    if thread_count is None:
        yield
        return
    blas_thread_count = min(thread_count, get_thread_count())
    token = _reserved_thread_count.set(thread_count)
    try:
        with _get_blas_controller().limit(limits=blas_thread_count):
            yield
    finally:
        _reserved_thread_count.reset(token)


def limit_blas() -> Any:
    """Give BLAS one thread, until the end of the `with` block if there is one.

    Some builds of BLAS apply this to the calling thread alone, and others to the whole process.
    """
    return _get_blas_controller().limit(limits=1)


@contextmanager
def use_serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, which fixes its summation order. `map_threads` keeps all cores."""
    token = _reserved_thread_count.set(get_thread_count())
    try:
        with limit_blas():
            yield
    finally:
        _reserved_thread_count.reset(token)


def map_threads[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], label: str | None = None
) -> Iterator[Value]:
    """Yield `function(item)` in order, holding only a few results at a time.

    BLAS runs single-threaded meanwhile, so results do not depend on the number of cores.
    Nested calls therefore run serially. A `label` shows progress once the work takes a while.
    """
    workers = get_thread_count()
    with limit_blas(), ThreadPoolExecutor(workers, initializer=limit_blas) as pool:
        yield from iter_ordered_results(
            lambda index: pool.submit(function, items[index]),
            len(items),
            lambda: 2 * workers,
            label,
        )


def iter_ordered_results(
    submit: Callable[[int], Any], count: int, get_window_size: Callable[[], int], label: str | None
) -> Generator[Any]:
    """Yield the results of `submit(0)`, `submit(1)`, ..., with `get_window_size()` pending."""
    is_disabled = None if label else True
    pending: deque[Any] = deque()
    window_size = 0
    with Progress(total=count, desc=label, disable=is_disabled, delay=2, leave=False) as bar:
        try:
            for index in range(count):
                pending.append(submit(index))
                if len(pending) > window_size:  # workers may have joined
                    window_size = get_window_size()
                while len(pending) > (window_size if index < count - 1 else 0):
                    yield pending.popleft().result()
                    bar.update()
        finally:
            for future in pending:
                future.cancel()
