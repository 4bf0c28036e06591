"""The domain names of `--rename`, and of the files in `--labels` that the report downloads."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..core.validation import InputError

type NamePairs = Sequence[tuple[str, str]]
"""Each domain's current label, and its new name."""

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def is_table_file(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES)


def split_label_files(paths: Sequence[Path]) -> tuple[NamePairs, list[Path]]:
    """The names in the files with the columns `domain` and `name`, and the other `paths`.

    The files apply in order, so a file can list a domain by its name in an earlier file.
    """
    if not paths:
        return [], []
    from ..io.label_files import read_name_table

    names: dict[str, str] = {}
    other_paths = []
    for path in paths:
        if is_table_file(path) and (rows := read_name_table(path)):
            names = _compose_names(names, rows)
        else:
            other_paths.append(path)
    return [(old, new) for old, new in names.items() if new], other_paths


def _compose_names(names: dict[str, str], rows: NamePairs) -> dict[str, str]:
    """`names` after the renaming in `rows`. In both, an empty name keeps the current label."""
    updates: dict[str, str] = {}
    for old, new in rows:
        keys = [key for key, name in names.items() if (name or key) == old]
        for key in keys or [old]:
            first_name = updates.get(key) or ("" if keys else names.get(key))
            if new and first_name and first_name != new:
                raise InputError(
                    f"--labels gives domain {old!r} two names, {first_name!r} and {new!r}."
                )
            if new or key not in names | updates:
                updates[key] = new
    return names | updates


def list_name_files(arguments: Sequence[str]) -> list[Path]:
    """The `arguments` that are files rather than OLD=NEW pairs."""
    return [Path(argument) for argument in arguments if os.path.isfile(argument)]


def parse_domain_names(
    arguments: Sequence[str], n_domains: int | None, label_pairs: NamePairs = ()
) -> dict[str, str]:
    """The new name by domain number. Each of `arguments` is OLD=NEW or a CSV file.

    `label_pairs` apply afterward, since a report lists the domains by the names of `--rename`.
    """
    from ..io.label_files import read_domain_names

    pairs = []
    for argument in arguments:
        old, _, new = map(str.strip, argument.partition("="))
        if os.path.isfile(argument):
            pairs += read_domain_names(Path(argument))
        elif new:
            pairs.append((old, new))
        else:
            raise InputError(f"--rename {argument!r} is neither OLD=NEW nor a file.")
    mapping: dict[str, str] = {}
    for old, new in pairs:
        number = _parse_domain_number("--rename", old, n_domains)
        if (first_name := mapping.setdefault(number, new)) != new:
            raise InputError(f"--rename gives domain {old} two names, {first_name!r} and {new!r}.")
    updates: dict[str, str] = {}
    for old, new in label_pairs:
        numbers = [number for number, name in mapping.items() if name == old]
        if not numbers and not old.isdecimal():
            raise InputError(
                f"--labels: {old!r} is not a domain number, and a new run does not have the names "
                "of an earlier report. Apply the file with `stbridge report DIR --labels FILE`, or "
                f"list the file that assigned {old!r} before it in --labels."
            )
        updates |= dict.fromkeys(numbers or [_parse_domain_number("--labels", old, n_domains)], new)
    return mapping | updates


def _parse_domain_number(flag: str, text: str, n_domains: int | None) -> str:
    if not text.isdecimal() or not 1 <= int(text) <= (n_domains or int(text)):
        limit = f" to {n_domains}" if n_domains else ""
        raise InputError(f"{flag}: {text!r} is not a domain; they are numbered from 1{limit}.")
    return str(int(text))
