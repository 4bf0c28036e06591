"""Starts R, and loads the R package's sources into it."""

import logging
import shutil
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from os import environ
from pathlib import Path
from typing import Any

from ..core.validation import InputError, collapse_whitespace, format_install_hint

_START_LOCK = threading.Lock()

# Returns R's errors, warnings and messages as values, because rpy2 would also print them.
_CONDITION_HANDLER_SOURCE = """function(fun, ...) {
    notes <- character()
    addNote <- function(note) {
        notes <<- c(notes, trimws(conditionMessage(note)))
        tryInvokeRestart("muffleMessage")
        tryInvokeRestart("muffleWarning")
    }
    reply <- tryCatch(
        list(value = withCallingHandlers(fun(...), message = addNote, warning = addNote)),
        error = function(e) list(error = conditionMessage(e))
    )
    c(reply, list(notes = notes))
}"""


def describe_missing_r() -> str | None:
    """What to install before R can be called, or `None`."""
    if not (environ.get("R_HOME") or shutil.which("R")):
        return f"R is not installed, or not on the PATH. Install R, then {format_install_hint('r')}"
    if find_spec("rpy2") is None:
        return f"Calling R needs rpy2: {format_install_hint('r')}"
    return None


def get_robjects() -> Any:
    """rpy2's `robjects`, with R running. Use it inside `use_r`."""
    with _START_LOCK:
        return _start_r()


@cache
def _start_r() -> Any:
    if reason := describe_missing_r():
        raise InputError(reason)
    is_first_import = "rpy2.robjects" not in sys.modules
    # rpy2 starts R without signal handlers, so its warning about SIGINT does not apply.
    warnings.filterwarnings("ignore", "R is not initialized by the main thread", module="rpy2")
    # With MKL, rpy2 logs its fallback from API mode to ABI mode, which is harmless.
    with _disable_logger("rpy2.rinterface_lib.openrlib"):
        try:
            from rpy2 import robjects
        except (ImportError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"rpy2 cannot start R ({error}); try `stbridge doctor`.") from error
    if is_first_import:
        # rpy2 sets a converter only in the importing context, so the user's own import, on
        # another thread, would have none.
        default = robjects.default_converter
        robjects.conversion.converter_ctx = ContextVar("converter", default=default)
    _serialize_releases()
    return robjects


def _serialize_releases() -> None:
    """Make rpy2's finalizers, which call R without its lock, defer while another thread has it."""
    from rpy2.rinterface_lib import _rinterface_capi, openrlib

    release, lock = _rinterface_capi._release, openrlib.rlock
    pending: list[Any] = []

    def release_when_idle(cdata: Any) -> None:
        pending.append(cdata)
        if lock.acquire(blocking=False):  # a finalizer that blocks can deadlock
            try:
                while pending:
                    release(pending.pop())
            finally:
                lock.release()

    _rinterface_capi._release = release_when_idle


@contextmanager
def use_r() -> Iterator[None]:
    """Hold rpy2's lock, as R is single-threaded, and replace the user's converter meanwhile."""
    r = get_robjects()
    with r.rinterface.openrlib.rlock:
        token = r.conversion.converter_ctx.set(r.default_converter)
        try:
            yield
        finally:
            r.conversion.converter_ctx.reset(token)


@use_r()
@cache
def load_r_sources() -> Any:
    """The R package's functions, in a private environment, since the user may share this R."""
    package_directory = Path(__file__).parent
    source_directory = (
        package_directory / "R"
        if (package_directory / "R").is_dir()
        else package_directory.parents[2] / "R"
    )  # in a checkout
    r = get_robjects().baseenv
    environment = r["new.env"](parent=get_robjects().r(".BaseNamespaceEnv"))
    for file in sorted(source_directory.glob("*.R")):
        r["sys.source"](str(file), envir=environment)
    return environment


@use_r()
def call_r_function(name: str, *arguments: Any, **options: Any) -> Any:
    """Call the R package's function `name`. Errors become `InputError`; messages are logged."""
    reply = _get_condition_handler()(load_r_sources()[name], *arguments, **options)
    components = dict(zip(reply.names, reply, strict=True))
    if "error" in components:
        raise InputError(collapse_whitespace(components["error"][0]))
    for note in components["notes"]:
        logging.getLogger("stbridge").warning("%s", note)
    return components["value"]


@cache
def _get_condition_handler() -> Any:
    r = get_robjects().baseenv
    return r["eval"](r["str2lang"](_CONDITION_HANDLER_SOURCE), get_robjects().baseenv)


@contextmanager
def _disable_logger(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
