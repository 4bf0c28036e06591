"""Models as one safetensors file: arrays and JSON, so that loading one runs no code."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from ..core.atomic_write import write_atomically
from ..core.validation import InputError

FORMAT_VERSION = 1
_HEADER_KEY = "stbridge"


def serialize_model(
    kind: str, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> bytes:
    header = {"format_version": FORMAT_VERSION, "kind": kind, "facts": metadata}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return save(contiguous, {_HEADER_KEY: json.dumps(header)})


def deserialize_model(
    kind: str, data: bytes, source: str
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        arrays = load(data)
        header = json.loads(_parse_header_metadata(data)[_HEADER_KEY])
        version, stored_kind, metadata = (
            header[name] for name in ("format_version", "kind", "facts")
        )
    except SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{source} is not a whole stbridge model.") from None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, and this stbridge reads {FORMAT_VERSION}: "
            "upgrade stbridge."
        )
    if stored_kind != kind:
        raise InputError(f"{source} is a {stored_kind} model, not {kind}.")
    return arrays, metadata


def read_model_kind(path: Path) -> str:
    """The name of the model class that wrote `path`, from the header alone."""
    if not path.expanduser().is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with safe_open(path.expanduser(), "numpy") as file:
            return str(json.loads(file.metadata()[_HEADER_KEY])["kind"])
    except SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{str(path)!r} is not a whole stbridge model.") from None


def restore_network(build_network: Callable[[], Any], weights: Mapping[str, np.ndarray]) -> Any:
    """Create a network with `build_network`, and assign the saved `weights` to it."""
    with torch.device("meta"):  # allocates no memory and draws no random numbers
        network = build_network()
    network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, assign=True)
    return network


def write_model_file(path: Path, data: bytes) -> None:
    """Write `data` atomically. An existing `path` is replaced only if it is an stbridge model."""
    if path.exists() and not _is_model_file(path):
        raise InputError(f"{path} exists and is not an stbridge model; choose another name.")
    if not path.parent.is_dir():
        raise InputError(f"The directory {path.parent} does not exist.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def _parse_header_metadata(data: bytes) -> dict[str, str]:
    """Parse the header, a length followed by JSON. safetensors exposes it only for files."""
    return dict(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"])


def _is_model_file(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return _HEADER_KEY in (file.metadata() or {})
    except SafetensorError, OSError:
        return False
