"""The scripts and style sheets that are inlined in the report."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path


def read_assets(directory_name: str, suffix: str) -> list[str]:
    """The text of each file with `suffix` in a subdirectory of this package, in order of name."""
    paths = sorted((Path(__file__).parent / directory_name).glob(f"*{suffix}"))
    return [path.read_text("utf-8") for path in paths]


def hash_scripts(scripts: Iterable[str]) -> str:
    """The Content-Security-Policy sources that allow `scripts` and no other script."""
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
