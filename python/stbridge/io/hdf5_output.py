"""Writes an HDF5 file such that a failed write is an exception, not a crash.

After a write fails, HDF5 cannot close the file's objects, and segfaults when it frees them. So
HDF5 writes through a stream that never fails, and the error is raised from Python.
"""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


@contextmanager
def write_hdf5_in_background(
    path: Path, write: Callable[[h5py.File, Callable[[], None]], None]
) -> Iterator[None]:
    """Call `write(file, check_error)` on another thread, and wait for it when the block ends.

    `write` must call `check_error()` between large writes. An exception in the block cancels it.
    """

    def write_file() -> None:
        with h5py.File(stream, "w") as file:
            write(file, stream.check_error)
        stream.check_error()
        os.fsync(stream)

    # In the main thread, KeyboardInterrupt could be raised inside the stream and fail a write.
    with _DeferredErrorFile(path) as stream, ThreadPoolExecutor(1) as executor:
        try:
            future = executor.submit(write_file)
            yield
            future.result()
        except BaseException:
            stream.error = stream.error or CancelledError()
            raise


class _DeferredErrorFile(io.FileIO):
    """Once `error` is set, writes are buffered in memory, from where HDF5 can read them back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: BaseException | None = None
        self._buffered_writes: list[tuple[int, bytes]] = []

    def check_error(self) -> None:
        if self.error is not None:
            raise self.error

    def write(self, buffer: Any) -> int:
        data = memoryview(buffer).cast("B")
        offset, written_size = self.tell(), 0
        while self.error is None and written_size < len(data):
            try:
                written_size += super().write(data[written_size:])
            except OSError as error:
                self.error = error.with_traceback(None)  # the frame refers to HDF5's buffer
        if written_size < len(data):
            self._buffered_writes.append((offset, bytes(data)))
            self.seek(offset + len(data))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        output, offset = memoryview(buffer).cast("B"), self.tell()
        output[:] = self.read(len(output)).ljust(len(output), b"\0")
        for start, data in self._buffered_writes:
            first, last = max(start, offset), min(start + len(data), offset + len(output))
            if first < last:
                output[first - offset : last - offset] = data[first - start : last - start]
        self.seek(offset + len(output))
        return len(output)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return os.fstat(self.fileno()).st_size
