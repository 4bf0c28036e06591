"""An ordered map over the workers of a Dask cluster, or over threads if there is none."""

import logging
import pickle
import runpy
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from .._version import __version__
from .thread_pool import iter_ordered_results, limit_blas, map_threads
from .validation import InputError, collapse_whitespace, format_install_hint

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connect_client(scheduler: Any) -> Iterator[Any]:
    """The client for an address, or the one given, which is left open. `None` stays `None`."""
    if scheduler is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise InputError(f"A scheduler needs Dask: {format_install_hint('dask')}")
    from distributed import Client
    from distributed.comm import get_address_host

    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise InputError(
                f"The Dask client is {scheduler.status}. "
                "In a forked worker, pass the scheduler's address."
            )
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"scheduler must be a Dask Client or an address, not {scheduler!r}.")
    try:
        get_address_host(scheduler)  # a client with a malformed address hangs when it is freed
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}: {collapse_whitespace(error)}"
        ) from None
    try:
        yield client
    finally:
        # A client that is trying to reconnect logs a traceback when it is closed.
        (log := logging.getLogger("distributed.client")).addFilter(reject_all := lambda _: False)
        try:
            client.close()
        finally:
            log.removeFilter(reject_all)


@contextmanager
def use_scheduler(scheduler: Any) -> Iterator[None]:
    """Within this context, `map_distributed` uses the workers of `scheduler`, if one is given."""
    with connect_client(scheduler) as client:
        token = _client.set(client or _client.get())
        try:
            yield
        finally:
            _client.reset(token)


def add_scheduler_option[Value](analysis: Callable[..., Value]) -> Callable[..., Value]:
    """Add the keyword `scheduler` to `analysis`."""

    @wraps(analysis)
    def run_with_scheduler(*arguments: Any, scheduler: Any = None, **options: Any) -> Value:
        with use_scheduler(scheduler):
            return analysis(*arguments, **options)

    return run_with_scheduler


def map_distributed[Value, Item](
    function: Callable[[Any], Value],
    items: Sequence[Item],
    fetch_input: Callable[[Item], Any],
    label: str | None = None,
) -> Iterator[Value]:
    """Yield `function(fetch(item))` in order. `fetch_input` runs in this process.

    `function` is pickled with its closure, so only `fetch_input` may refer to counts in memory.
    """
    if (client := _client.get()) is None:
        return map_threads(lambda item: function(fetch_input(item)), items, label)
    return map_on_cluster(client, function, items, fetch_input, label)


def map_on_cluster[Value, Item](
    client: Any,
    function: Callable[[Any], Value],
    items: Sequence[Item],
    fetch_input: Callable[[Item], Any],
    label: str | None = None,
    *,
    ordered: bool = True,
) -> Iterator[Value]:
    """`map_distributed` on the workers of `client`.

    If `ordered` is false, values are yielded as they complete.
    """
    import dask
    from cloudpickle import dumps
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    name, task_class = f"stbridge-{uuid4().hex}", _create_task_class()

    def submit_task(*task: Any, key: Any) -> Any:
        # Dask advises scattering large arguments, but scattered data is lost with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return client.submit(*task, key=key)

    def submit_item(index: int) -> Any:
        return submit_task(
            task_class.run_task, shared_task, dumps(fetch_input(items[index])), key=(name, index)
        )

    try:
        shared_task = submit_task(task_class, dumps(function), key=f"function-{name}")
        if ordered:
            replies = iter_ordered_results(
                submit_item, len(items), lambda: _get_window_size(client), label
            )
        else:
            replies = _iter_completed(client, map(submit_item, range(len(items))))
        # As in `map_threads`, for what the caller computes between results.
        with limit_blas(), closing(replies):
            for error_message, value in replies:
                if error_message:
                    raise InputError(error_message)
                yield pickle.loads(value)
    except KilledWorker:
        raise InputError(
            "Dask's workers died repeatedly on one task: they may need more memory."
        ) from None
    except (CancelledError, CommClosedError) as error:
        raise InputError(
            f"The Dask scheduler was lost or cancelled: {collapse_whitespace(error)}"
        ) from None


def _get_window_size(client: Any) -> int:
    """The number of pending tasks that keeps all workers busy."""
    return 2 * int(sum(client.nthreads().values())) + 2


def _iter_completed(client: Any, futures: Iterator[Any]) -> Generator[Any]:
    """Yield the results of `futures`, submitting more of them as workers join."""
    from distributed import as_completed

    completed, pending = as_completed(loop=client.loop), set[Any]()
    try:
        while True:
            for future in islice(futures, max(_get_window_size(client) - len(pending), 0)):
                pending.add(future)
                completed.add(future)
            if not pending:
                return
            pending.remove(future := next(completed))
            yield future.result()
    finally:
        for future in pending:
            future.cancel()


def _create_task_class() -> Any:
    """The class that wraps a pickled function for the workers.

    As a local class it is pickled by value, so neither the scheduler nor a worker has to import
    this package to receive it. Under R they could not, as it has another name.
    """
    package, package_directory = __name__.partition(".")[0], Path(__file__).parents[1]
    loader = (
        None if package == package_directory.name else package_directory / "r_adapter" / "loader.py"
    )

    class SerializedTask:
        def __init__(self, pickled: bytes) -> None:
            self.pickled, self.load_lock = pickled, Lock()

        def __reduce__(self) -> tuple[Any, ...]:
            return type(self), (self.pickled,)

        @property
        def function(self) -> Any:
            if "loaded" not in vars(self):
                self.loaded = pickle.loads(self.pickled)
            return self.loaded

        def run_task(self, argument: bytes) -> tuple[str, bytes]:
            """An error message (empty on success), and the pickled return value."""
            try:
                with self.load_lock:  # or another thread could find the package half loaded
                    if loader:
                        runpy.run_path(str(loader))["load"](str(package_directory))
                    if (version := import_module(package).__version__) != __version__:
                        return f"A Dask worker has stbridge {version}, not {__version__}.", b""
                    function, value = self.function, pickle.loads(argument)
            except Exception as error:
                reason = " ".join(str(error).split())
                return f"A Dask worker cannot load its task. {reason}", b""
            # The limit is not restored, since a worker's threads would restore it out of order.
            import_module(f"{package}.core.thread_pool").limit_blas()
            return "", pickle.dumps(function(value))

    return SerializedTask
