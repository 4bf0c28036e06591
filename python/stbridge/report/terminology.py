"""Replaces the generic term "spot" by "cell" in the report of single-cell data."""

import re

_PATTERN = re.compile(
    # The user's names are quoted, or are the sample that prefixes a reader's note.
    r"""(?<!\w)'[^']*'|"[^"]*"|“[^”]*”|^\S+: |--observations spots"""
    # A word that is not part of an identifier, a path or a file name.
    r"|(?<![\w/\\.-])(?P<initial>[Ss])pot(?=s?(?![\w/\\-]|\.\w))"
)


def replace_spot_with_cell(text: str) -> str:
    replacements = {"S": "Cell", "s": "cell"}
    return _PATTERN.sub(lambda match: replacements.get(match["initial"], match[0]), text)
