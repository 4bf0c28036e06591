"""Read metadata from 64-bit little-endian ELF shared libraries."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
_PT_TLS = 7
_GLOBAL_FUNCTION = 0x12  # st_info of a symbol with STB_GLOBAL and STT_FUNC


class PltEntry(NamedTuple):
    """A function called through the procedure linkage table. Offsets are from the load address."""

    name: str
    function_offset: int
    slot_offset: int


def read_tls_image(path: str) -> bytes:
    """Return the initial content of the library's thread-local storage; empty if it has none."""
    with _map_file(path) as data:
        table_offset, entry_size, entry_count = struct.unpack_from("<32xQ14xHH", data)
        for index in range(entry_count):
            kind, offset, file_size, memory_size = struct.unpack_from(
                "<I4xQ16xQQ", data, table_offset + index * entry_size
            )
            if kind == _PT_TLS:
                return data[offset : offset + file_size].ljust(memory_size, b"\0")
    return b""


def read_internal_plt_entries(path: str) -> Iterator[PltEntry]:
    """Yield the global functions that the library both defines and calls through its PLT."""
    with _map_file(path) as data:
        table_offset, entry_size, entry_count, names_index = struct.unpack_from("<40xQ10xHHH", data)
        sections = [  # name, offset, size and index of the linked section
            struct.unpack_from("<I20xQQI", data, table_offset + index * entry_size)
            for index in range(entry_count)
        ]

        def read_string(section_index: int, offset: int) -> str:
            start = sections[section_index][1] + offset
            return data[start : data.find(b"\0", start)].decode()

        for section_name, offset, size, symbols_index in sections:
            if read_string(names_index, section_name) != ".rela.plt":
                continue
            _, symbols_offset, _, strings_index = sections[symbols_index]
            for slot_offset, index in struct.iter_unpack("<Q4xI8x", data[offset : offset + size]):
                name, info, defining_section, function_offset = struct.unpack_from(
                    "<IBxHQ", data, symbols_offset + 24 * index
                )
                if info == _GLOBAL_FUNCTION and defining_section:
                    yield PltEntry(read_string(strings_index, name), function_offset, slot_offset)


@contextmanager
def _map_file(path: str) -> Iterator[mmap.mmap]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[: len(_MAGIC)] != _MAGIC:
            raise OSError(f"{path!r} is not a 64-bit little-endian ELF file.")
        yield data
