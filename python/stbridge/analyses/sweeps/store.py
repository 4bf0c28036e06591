"""A sweep's directory: a manifest of its settings, and one file per finished run."""

import hashlib
import io
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from ...core.atomic_write import TEMPORARY_PREFIX, write_atomically
from ...core.validation import InputError, format_names

_FORMAT_VERSION = 1
_KIND = "stbridge sweep"
_VERSION_KEY = "stbridge version"


class RunKey(NamedTuple):
    """Identifies a run. The indices refer to the methods and samples in the manifest."""

    method_index: int
    sample_index: int
    seed: int


class RunOutcome(NamedTuple):
    labels: np.ndarray
    error: str
    """Empty unless the run failed."""


class SweepStore:
    """Creates a sweep in an empty directory, or opens one that has the same `settings`.

    A sweep of another `algorithm_version` can be read, but not extended.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any], algorithm_version: str) -> None:
        self._path = path
        settings = json.loads(
            json.dumps({**settings, _VERSION_KEY: algorithm_version}, sort_keys=True)
        )
        manifest_path = path / "sweep.json"
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"The sweep cannot go in {str(path)!r}: it is not a directory.")
        if os.path.lexists(manifest_path):
            settings = self._read_settings(manifest_path, settings)
        elif foreign_names := sorted(
            entry.name for entry in path.glob("*") if not entry.name.startswith(TEMPORARY_PREFIX)
        ):
            raise InputError(
                f"{str(path)!r} is not a sweep's directory, and holds "
                f"{format_names(foreign_names)}: choose a new or empty one."
            )
        else:
            path.mkdir(parents=True, exist_ok=True)
            manifest = {"kind": _KIND, "format": _FORMAT_VERSION, "settings": settings}
            with write_atomically(manifest_path) as temporary_path:
                temporary_path.write_bytes(json.dumps(manifest, indent=1).encode())
        self._checksum = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        self._is_outdated = settings.get(_VERSION_KEY) != algorithm_version
        (path / "runs").mkdir(exist_ok=True)

    def read_outcomes(self, runs: Sequence[RunKey]) -> dict[RunKey, RunOutcome]:
        """Return the outcomes of those `runs` that are finished."""
        finished = {
            run: self._read_outcome(run) for run in runs if os.path.lexists(self._get_run_path(run))
        }
        if self._is_outdated and len(finished) < len(runs):
            raise InputError(
                f"{str(self._path)!r} holds runs of another stbridge version, whose algorithm "
                "differs, so no runs can be added: choose another directory."
            )
        return finished

    def write_outcome(self, run: RunKey, outcome: RunOutcome) -> None:
        run_id = self._format_run_id(run)
        with write_atomically(self._get_run_path(run)) as temporary_path:
            np.savez_compressed(
                temporary_path, labels=outcome.labels, error=outcome.error, run=run_id
            )

    def _read_outcome(self, run: RunKey) -> RunOutcome:
        run_path = self._get_run_path(run)
        try:
            with np.load(io.BytesIO(run_path.read_bytes()), allow_pickle=False) as saved:
                if str(saved["run"]) == self._format_run_id(run):
                    return RunOutcome(saved["labels"], str(saved["error"]))
        except ValueError, TypeError, KeyError, EOFError, BadZipFile, zlib.error:
            pass
        raise InputError(
            f"{str(run_path)!r} is damaged, or not of this sweep: "
            "remove it, and the run is repeated."
        )

    def _read_settings(self, manifest_path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the stored settings, which must equal `settings` except in the version."""
        try:
            manifest = json.loads(manifest_path.read_bytes())
        except ValueError:
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("kind") != _KIND:
            raise InputError(
                f"{str(manifest_path)!r} is not a sweep's manifest: "
                "choose a new or empty directory."
            )
        if manifest.get("format") != _FORMAT_VERSION:
            raise InputError(
                f"{str(self._path)!r} has format {manifest.get('format')!r}, and this version of "
                f"stbridge reads format {_FORMAT_VERSION}."
            )
        stored_settings = manifest.get("settings", {})
        names = (name for name in settings if name != _VERSION_KEY)
        if changed := [name for name in names if stored_settings.get(name) != settings[name]]:
            raise InputError(
                f"{str(self._path)!r} holds a sweep that differs in {' and '.join(changed)}. "
                "Only the seeds may change: choose another directory."
            )
        return dict(stored_settings)

    def _get_run_path(self, run: RunKey) -> Path:
        return self._path / "runs" / f"{run.method_index}-{run.sample_index}-{run.seed}.npz"

    def _format_run_id(self, run: RunKey) -> str:
        return f"{self._checksum} {self._get_run_path(run).stem}"
