"""An output directory, in which only unmodified files written by stbridge are replaced."""

import errno
import hashlib
import os
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..core.atomic_write import write_atomically
from ..core.validation import InputError

_MANIFEST_NAME = ".stbridge-checksums"
_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputDirectory:
    """The output files `names` in the directory `path`. The last name marks a finished run.

    The constructor checks that the files can be written, and writes nothing. `optional_names` has
    glob patterns for every file that only some runs write. Those left by an earlier run are
    deleted, since they would be mistaken for results of this run.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        input_paths: Sequence[Path] = (),
        optional_names: Sequence[str] = (),
    ) -> None:
        self.path, self._names, self._input_paths, self._optional_names = (
            path,
            names,
            input_paths,
            optional_names,
        )
        self._check_writable()

    def add_files(self, names: Iterable[str], optional_names: Iterable[str]) -> None:
        """Extend `names`, before the existing ones, and `optional_names`."""
        self._names = list(dict.fromkeys([*names, *self._names]))
        self._optional_names = [*self._optional_names, *optional_names]
        self._check_writable()

    @contextmanager
    def write_files(self) -> Iterator[Mapping[str, Path]]:
        """Yield a temporary path for each name, and rename the files once all are written."""
        with self.handle_failure():
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as signal_stack, ExitStack() as publish_stack:
                # The stack unwinds in reverse: it renames the manifest, then `names` in order.
                staged_paths = {
                    name: publish_stack.enter_context(write_atomically(self.path / name))
                    for name in reversed([_MANIFEST_NAME, *self._names])
                }
                # The second level syncs every file before any old one is deleted, because fsync
                # can be slow, and can fail on a full disk.
                with ExitStack() as sync_stack:
                    temporary_paths = {
                        name: sync_stack.enter_context(write_atomically(staged_paths[name]))
                        for name in (_MANIFEST_NAME, *self._names)
                    }
                    manifest_path = temporary_paths.pop(_MANIFEST_NAME)
                    yield temporary_paths
                    self._write_manifest(temporary_paths, manifest_path)
                # The old result.h5ad can be the only copy of the input, as in `stbridge report`.
                signal_stack.enter_context(_defer_interrupts())
                self._remove_previous_output()

    @contextmanager
    def handle_failure(self) -> Iterator[None]:
        """On failure, remove new empty directories, and name `path` if storage ran out."""
        new_directories = [path for path in (self.path, *self.path.parents) if not path.exists()]
        try:
            yield
        except BaseException as error:
            for directory in new_directories:
                with suppress(OSError):
                    directory.rmdir()
            if isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS:
                reason = os.strerror(error.errno)
                raise OSError(
                    f"Cannot write the output in {str(self.path)!r}: {reason}."
                ) from error
            raise

    def _write_manifest(self, temporary_paths: Mapping[str, Path], manifest_path: Path) -> None:
        obsolete_names = self._list_obsolete_names()
        entries = [
            line for line in self._read_manifest() if line.partition("  ")[2] not in obsolete_names
        ]
        entries += [_format_manifest_entry(path, name) for name, path in temporary_paths.items()]
        manifest_path.write_text("".join(f"{line}\n" for line in entries), "utf-8")

    def _remove_previous_output(self) -> None:
        obsolete_names = self._list_obsolete_names()
        self._check_writable()  # the analysis may have taken hours
        # Old files are deleted last to first, before the manifest and the new files are renamed.
        # So a kill at any point leaves no mix of two runs, no last file without the others, and no
        # file that is missing from the manifest.
        for name in reversed(obsolete_names):
            (self.path / name).unlink(missing_ok=True)

    def _list_obsolete_names(self) -> list[str]:
        """List the optional files that only an earlier run wrote, followed by `names`."""
        stale_names = [
            file.name
            for pattern in self._optional_names
            for file in sorted(self.path.glob(pattern))
            if file.name not in self._names and self._is_generated_file(file.name)
        ]
        return [*stale_names, *self._names]

    def _check_writable(self) -> None:
        existing_path = next(
            path for path in (self.path, *self.path.parents) if os.path.lexists(path)
        )
        if not existing_path.is_dir():
            raise InputError(
                f"The output cannot go in {str(existing_path)!r}: it is not a directory."
            )
        if not os.access(existing_path, os.W_OK | os.X_OK):
            raise InputError(f"The output cannot go in {str(existing_path)!r}: it is not writable.")
        for name in self._names:
            file = self.path / name
            if not os.path.lexists(file):
                continue
            if self._is_input(file):
                raise InputError(
                    f"The output would replace the input {str(file)!r}: choose another directory."
                )
            if not self._is_generated_file(name):
                raise InputError(
                    f"{str(file)!r} was not written by stbridge, or has been changed since: "
                    "move it, or choose another output directory."
                )

    def _is_input(self, file: Path) -> bool:
        return file.exists() and any(
            path.exists() and path.samefile(file) for path in self._input_paths
        )

    def _is_generated_file(self, name: str) -> bool:
        file = self.path / name
        is_regular_file = file.is_file() and not file.is_symlink() and not self._is_input(file)
        return is_regular_file and _format_manifest_entry(file, name) in self._read_manifest()

    def _read_manifest(self) -> list[str]:
        file = self.path / _MANIFEST_NAME
        return file.read_text("utf-8", "replace").splitlines() if file.is_file() else []


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM only after the block."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _format_manifest_entry(file: Path, name: str) -> str:
    """Format a line for `sha256sum --check`."""
    with file.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {name}"
