"""Hints that map the Python options named in an error message to command-line flags."""

import re
from collections.abc import Collection

FLAG_DESTINATIONS = {
    "n_domains": "domains",
    "n_epochs": "epochs",
    "random_state": "seed",
    "condition_key": "compare",
    "replicate_key": "replicates",
}
"""The argparse destination of each Python option whose flag has a different name."""

_QUOTED_PATTERN = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
# A word that is not part of a flag, a path or a file name.
_WORD_PATTERN = r"(?<![\w/\\.-])(?P<set>[Ss]et )?(?P<name>\w++)(?![/\\-]|\.\w)(?P<equals>=)?"


def append_flag_hint(message: str, destinations: Collection[str]) -> str:
    """Return `message` unchanged, followed by the flag of each option that it names.

    `destinations` are the argparse destinations of the subcommand. Quoted text is ignored, since it
    is the user's. An option that is also an ordinary word, such as `layer`, counts only in the
    forms "set layer" and "layer=".
    """
    flags = {}
    for match in re.finditer(f"{_QUOTED_PATTERN}|{_WORD_PATTERN}", message):
        name = match["name"]
        if name and ("_" in name or match["set"] or match["equals"]):
            destination = FLAG_DESTINATIONS.get(name, name)
            if destination in destinations:
                flags[name] = format_flag(destination)
    hint = "; ".join(f"{name} is {flag}" for name, flag in flags.items())
    return f"{message} ({hint}.)" if hint else message


def format_flag(destination: str) -> str:
    return "--" + destination.replace("_", "-")
