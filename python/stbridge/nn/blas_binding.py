"""Bind torch to its own BLAS in a process that also runs R.

R's BLAS is in the global symbol scope, where it takes precedence over the one linked into torch.
torch is then slow, rounds differently, or crashes.
"""

import ctypes
import mmap
import os
import sys
from importlib import import_module
from pathlib import Path

from ..core.elf import read_internal_plt_entries
from ..core.validation import InputError


def import_torch() -> None:
    """Import torch with its own symbols first, or rebind them if it is already imported."""
    # Systems without RTLD_DEEPBIND do not share symbols between libraries.
    if not hasattr(os, "RTLD_DEEPBIND") or not hasattr(ctypes.CDLL(None), "dgemm_"):
        return
    if "torch" in sys.modules:
        library_path = Path(import_module("torch").__path__[0], "lib", "libtorch_cpu.so")
        if library_path.is_file():  # absent from builds that use the system's libraries
            _rebind_functions(str(library_path))
        return
    original_flags = sys.getdlopenflags()
    sys.setdlopenflags(original_flags | os.RTLD_DEEPBIND)
    try:
        import_module("torch")
    finally:
        sys.setdlopenflags(original_flags)


def _rebind_functions(library_path: str) -> None:
    """Point the PLT slots of the library's own C functions at them, as RTLD_DEEPBIND would."""
    library, global_scope = ctypes.CDLL(library_path), ctypes.CDLL(None)
    for name, function_offset, slot_offset in read_internal_plt_entries(library_path):
        if name.startswith("_Z") or not hasattr(global_scope, name):  # _Z prefixes C++ names
            continue
        address = ctypes.c_size_t.from_buffer(library[name]).value
        slot = address - function_offset + slot_offset
        if ctypes.c_size_t.from_address(slot).value == address:
            continue
        page = ctypes.c_void_p(slot - slot % mmap.PAGESIZE)  # read-only under full RELRO
        if global_scope.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE):
            raise InputError(
                f"torch's {name} is bound to R's BLAS and cannot be rebound. Restart the "
                "process, and fit or load a model before importing torch."
            )
        ctypes.c_size_t.from_address(slot).value = address
