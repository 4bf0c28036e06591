"""Discard the state that a forked process inherits from threads that exist only in its parent.

This is done in the child, because the parent may fork from R or before stbridge is imported.
"""

import ctypes
import os
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from .elf import read_tls_image
from .progress import Progress

_PF_FORKNOEXEC = 0x40
_RTLD_DI_TLS_MODID = 9


@cache
def install_fork_handler() -> None:
    """Reset OpenMP if this process was forked, and OpenMP and Dask in every later child."""
    if _is_glibc():
        os.register_at_fork(after_in_child=_reset_openmp)
        os.register_at_fork(after_in_child=_reset_dask)
        _reset_openmp()


def initialize_r_process() -> None:
    """Compensate for R's fork, which bypasses CPython. Call it once in each R process.

    R forks without the GIL, so a child deadlocks if a background thread, such as tqdm's monitor,
    holds it. CPython's lock queues also point into the stacks of the parent's threads, so a child
    that is not reinitialized crashes once a new thread reuses such a stack.
    """
    Progress.monitor_interval = 0
    install_fork_handler()
    # A live Python thread either makes this unnecessary, or would have its state freed by it.
    thread_paths = (Path(f"/proc/self/task/{each.native_id}") for each in threading.enumerate())
    if _is_forked_thread() and not any(path.exists() for path in thread_paths):
        ctypes.pythonapi.PyOS_BeforeFork()
        ctypes.pythonapi.PyOS_AfterFork_Child()
    else:
        _reset_openmp()


def _reset_dask() -> None:
    """Replace Dask's shared executor, and mark the parent's clients as closed."""
    if distributed := sys.modules.get("distributed"):
        distributed.utils._offload_executor = ThreadPoolExecutor(1, "Dask-Offload")
        for client in distributed.Client._instances:
            client.status = "closed"


def _reset_openmp() -> None:
    """Make GNU OpenMP, which torch and scikit-learn use, start a new thread pool.

    libgomp keeps its pool in thread-local storage, and deadlocks on an inherited one. The thread
    count is preserved, because it determines floating-point rounding.
    """
    if not _is_forked_thread():
        return
    libc = ctypes.CDLL(None)
    get_tls_address = libc["__tls_get_addr"]
    get_tls_address.restype = ctypes.c_void_p
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        tls_index = (ctypes.c_size_t * 2)()  # module ID and offset
        libc.dlinfo(ctypes.c_void_p(library.dynlib._handle), _RTLD_DI_TLS_MODID, tls_index)
        if tls_index[0]:
            thread_count, image = library.get_num_threads(), read_tls_image(library.filepath)
            ctypes.memmove(get_tls_address(tls_index), image, len(image))
            library.set_num_threads(thread_count)


def _is_glibc() -> bool:
    return platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"


def _is_forked_thread() -> bool:
    """Whether this thread was created by `fork`, with no `exec` since. Needs glibc."""
    stat = Path("/proc/self/stat")
    if not _is_glibc() or threading.get_native_id() != os.getpid() or not stat.exists():
        return False
    flags = int(stat.read_bytes().rpartition(b")")[2].split()[6])
    return bool(flags & _PF_FORKNOEXEC)
