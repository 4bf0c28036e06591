"""Parsing of ligand-receptor tables, in the layouts of the common databases."""

import os
import re
from collections.abc import Callable, Mapping

import pandas as pd

from ...core.spreadsheet import Sheet, parse_sheet_rows, read_sheet
from ...core.validation import InputError, format_names

type Pairs = pd.DataFrame | str | os.PathLike[str]
type NamePredicate = Callable[[str], object]
"""Whether the name of a gene or complex matches the data."""

_SIDES = ("ligand", "receptor")
_CELLCHAT = ("ligand_symbol", "receptor_symbol")
_CELLPHONEDB = ("interactors",)
# In order of precedence. LIANA and CellChat also have `ligand` and `receptor`, which name one
# subunit only or are not gene symbols.
_LAYOUTS = (
    ("ligand_complex", "receptor_complex"),
    _CELLCHAT,
    _SIDES,
    ("ligand_gene_symbol", "receptor_gene_symbol"),
    ("source_genesymbol", "target_genesymbol"),
    _CELLPHONEDB,
)
_EXPECTED_COLUMNS = (
    f"columns named {', or '.join(' and '.join(map(repr, names)) for names in _LAYOUTS)}"
)
_MISSING_VALUES = ("", "NA")


def read_pairs(pairs: Pairs, is_match: NamePredicate = lambda _: False) -> list[tuple[str, str]]:
    """The names of each row's ligand and receptor, with a complex written as `A_B`.

    `is_match` selects the name where a row has several, or can be split in several ways.
    """
    if isinstance(pairs, pd.DataFrame):
        cells = pairs.astype(object).where(pairs.notna(), "").to_numpy()
        sheet = parse_sheet_rows([list(pairs.columns), *cells], _detect_layout, first_row=0)
        if sheet is None:
            raise InputError(
                f"pairs needs {_EXPECTED_COLUMNS}; it has {format_names(pairs.columns, 10)}."
            )
        return _parse_pairs(sheet, "pairs", is_match)
    if not isinstance(pairs, str | os.PathLike):
        raise InputError(f"pairs must be a data frame or a CSV file, not {type(pairs).__name__}.")
    return _parse_pairs(read_sheet(pairs, _detect_layout, _EXPECTED_COLUMNS), str(pairs), is_match)


def _detect_layout(header: list[str]) -> tuple[str, ...]:
    return next((names for names in _LAYOUTS if set(names) <= set(header)), ())


def _parse_pairs(sheet: Sheet, source: str, is_match: NamePredicate) -> list[tuple[str, str]]:
    header = sheet.keys
    layout = _detect_layout(header)
    if sum(map(header.count, layout)) > len(layout):
        raise InputError(f"{source} needs exactly one column each for {format_names(layout)}.")
    pairs = []
    for row_number, cells in sheet.rows.items():
        row = dict(zip(header, cells, strict=False))
        location = f"Row {row_number} of {source}"
        if layout == _CELLPHONEDB:
            ligand, receptor = _split_interactors(row, location, is_match)
        else:
            ligand, receptor = (
                _select_name(_list_names(row, layout, index), is_match) for index in range(2)
            )
        if ligand and receptor:
            pairs.append((ligand, receptor))
        elif ligand or receptor:
            raise InputError(
                f"{location} has {ligand or receptor!r} but no "
                f"{'receptor' if ligand else 'ligand'}: complete or remove it."
            )
    if not pairs:
        raise InputError(f"{source} lists no pairs.")
    return pairs


def _list_names(row: Mapping[str, str], layout: tuple[str, ...], side_index: int) -> list[str]:
    """The alternative names of the ligand (`side_index` 0) or receptor (1), by precedence."""
    name = row.get(layout[side_index], "")
    if layout == _CELLCHAT and name not in _MISSING_VALUES:
        # The other column may hold an id. It must not replace a complex by one of its subunits.
        return [name] if "," in name else [name, row.get(_SIDES[side_index], "")]
    if layout == _CELLCHAT:
        name = row.get(_SIDES[side_index], "")
    # CellChat 1 has the subunits only in labels such as "TGFB1 - (TGFBR1+TGFBR2)".
    label_sides = re.split(r"\s+-\s+", row.get("interaction_name_2", ""))
    return [name, label_sides[side_index]] if len(label_sides) == 2 else [name]


def _select_name(names: list[str], is_match: NamePredicate) -> str:
    """The first of `names` that matches, as written or as a complex; by default the first."""
    spellings = (spelling for name in names for spelling in (name, _join_subunits(name)))
    return next(filter(is_match, filter(None, spellings)), _join_subunits(names[0]))


def _join_subunits(name: str) -> str:
    """Convert "A, B", "A&B" or "(A+B)" to "A_B"."""
    subunits = re.split(r"[,+&]", name.removeprefix("(").removesuffix(")"))
    return "_".join(filter(None, map(str.strip, subunits))) if len(subunits) > 1 else name


def _split_interactors(
    row: Mapping[str, str], location: str, is_match: NamePredicate
) -> tuple[str, str]:
    """Split CellPhoneDB's "A-B+C". A symbol may contain a hyphen too, as in "HLA-E-KLRC1"."""
    text = row.get("interactors", "")
    if text in _MISSING_VALUES:
        return row.get("partner_a", ""), row.get("partner_b", "")
    splits = [
        (_join_subunits(text[:index].strip()), _join_subunits(text[index + 1 :].strip()))
        for index, character in enumerate(text)
        if character == "-"
    ]
    if not splits:
        raise InputError(f"{location} has interactors {text!r}; expected 'ligand-receptor'.")
    if len(matches := [names for names in splits if all(map(is_match, names))]) > 1:
        raise InputError(
            f"{location} has interactors {text!r}, which is ambiguous: the ligand may be "
            f"{format_names([ligand for ligand, _ in matches])}. Use the columns ligand and "
            "receptor instead."
        )
    return max(reversed(splits), key=lambda names: sum(bool(is_match(name)) for name in names))
