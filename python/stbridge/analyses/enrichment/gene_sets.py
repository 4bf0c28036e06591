"""Gene sets, from a GMT file or a mapping."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...core.read_errors import translate_read_errors
from ...core.text import open_text_lines
from ...core.validation import InputError

_GMT_FORMAT_HINT = (
    "a GMT file has one line per set: its name, a description and its genes, separated by tabs"
)
# GMT has no quoting, but a spreadsheet adds it. So quotes are removed only if they enclose a whole
# cell. That cell may contain tabs or newlines but not both, or one stray quote would merge sets.
_GMT_CELL = re.compile(
    r"""(?:\ *"(?P<quoted>(?:[^"\t]|"")*+|(?:[^"\n]|"")*+)"\ *|(?P<plain>[^\t\n]*))
    (?P<delimiter>[\t\n])""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class GeneSets:
    members: dict[str, set[str]]
    descriptions: dict[str, str]

    @classmethod
    def from_source(cls, source: object) -> GeneSets:
        if isinstance(source, cls):
            return source
        if isinstance(source, str | os.PathLike):
            return _read_gmt(Path(source).expanduser())
        if not isinstance(source, Mapping) or not source:
            raise InputError("gene_sets must be the path of a GMT file, or lists of genes by name.")
        members = {
            str(term): parse_gene_names(f"The gene set {term!r}", genes)
            for term, genes in source.items()
        }
        return cls(members, dict.fromkeys(members, ""))


def parse_gene_names(description: str, names: object) -> set[str]:
    """Convert one name or a collection of names to a set, dropping missing and empty ones."""
    names = [names] if isinstance(names, str) else names
    if isinstance(names, Iterable) and not isinstance(names, pd.DataFrame | Mapping):
        non_missing = pd.Series(list(names), dtype=object).dropna()
        if all(isinstance(name, str) for name in non_missing):
            return {name.strip() for name in non_missing} - {""}
    raise InputError(f"{description} must be gene names, as text.")


def _read_gmt(path: Path) -> GeneSets:
    if not path.is_file():
        raise InputError(f"{str(path)!r} cannot be read: there is no such file.")
    with translate_read_errors(path), open_text_lines(path) as stream:
        text = "".join(stream)
    sets = GeneSets({}, {})
    for line_number, cells in enumerate(_split_gmt_rows(text), 1):
        if not any(cells) or cells[0].startswith("#"):
            continue
        location = f"Line {line_number} of {str(path)!r}"
        if len(cells) < 2 or not cells[0]:
            raise InputError(f"{location} is not a gene set: {_GMT_FORMAT_HINT}.")
        # Enrichr puts a weight after each gene, as in "TP53,1.0".
        genes = {cell.partition(",")[0] for cell in cells[2:]} - {""}
        if genes and sets.members.get(cells[0]) not in (None, set(), genes):
            raise InputError(f"{location} repeats the name {cells[0]!r} with other genes.")
        if genes or cells[0] not in sets.members:
            sets.members[cells[0]], sets.descriptions[cells[0]] = genes, cells[1]
    if not any(sets.members.values()):
        raise InputError(f"{str(path)!r} has no gene sets: {_GMT_FORMAT_HINT}.")
    return sets


def _split_gmt_rows(text: str) -> Iterator[list[str]]:
    cells = []
    for match in _GMT_CELL.finditer(text + "\n"):
        cell = match["plain"] if match["quoted"] is None else match["quoted"].replace('""', '"')
        cells.append(cell.strip())
        if match["delimiter"] == "\n":
            yield cells
            cells = []
