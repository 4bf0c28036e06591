"""Label files for import into Loupe Browser and Xenium Explorer, one per section."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import pandas as pd

from ..core.neighbors import get_group_indices
from ..core.validation import format_names
from ..io.formats.tenx_files import VISIUM_ID_COLUMN, XENIUM_ID_COLUMN
from ..report.run_results import RunResults

FILE_PATTERNS = ("loupe*.csv", "xenium_explorer*.csv")
# For objects that other programs read: the vendor's id in a spot name, with an optional sample
# prefix or Seurat's numeric suffix.
_ID_PATTERNS = {
    VISIUM_ID_COLUMN: r"[ACGT]{16}-\d+|s_\d{3}um_\d{5}_\d{5}-\d+|cellid_\d{9}-\d+",
    XENIUM_ID_COLUMN: r"[a-p]{8}-\d+",
}
_MAX_NAME_BYTES = 100


class _ExportFile(NamedTuple):
    name: str
    ids: pd.Series
    """The vendor's ids, indexed by row number in `obs`."""
    id_header: str
    label_keys: dict[str, str]
    """The `obs` column for each header after `id_header`."""


def list_label_keys(results: RunResults) -> list[str]:
    """The `obs` columns that are exported."""
    return list(filter(None, [results.key, results.regions.key if results.regions else None]))


def list_export_names(
    obs: pd.DataFrame, samples: pd.Categorical, label_keys: Sequence[str]
) -> list[str]:
    """The file names, which are known before the labels are computed."""
    return [file.name for file in _iter_files(obs, samples, label_keys, [])]


def create_export_tables(results: RunResults) -> dict[str, pd.DataFrame]:
    """The tables by file name. Omissions and changed names are added to `results.notes`."""
    obs, tables = results.dataset.obs, {}
    for file in _iter_files(obs, results.dataset.samples, list_label_keys(results), results.notes):
        labels = pd.DataFrame(
            {header: obs[key].array[file.ids.index] for header, key in file.label_keys.items()}
        )
        has_label = labels.notna().any(axis=1)
        if missing_count := (~has_label).sum():
            results.notes.append(f"{file.name} omits {missing_count:,} spots without a label.")
        labels.insert(0, file.id_header, file.ids.array, allow_duplicates=True)
        tables[file.name] = labels[has_label]
    return tables


def _iter_files(
    obs: pd.DataFrame, samples: pd.Categorical, label_keys: Sequence[str], notes: list[str]
) -> Iterator[_ExportFile]:
    sections = list(map(str, samples.categories))
    section_stems = create_file_stems(sections)
    # Xenium Explorer takes one labeling per file; the first has no suffix.
    key_suffixes = ["", *(f".{stem}" for stem in create_file_stems(label_keys[1:]))]
    id_table = obs.filter(list(_ID_PATTERNS))
    for code, rows in enumerate(get_group_indices(samples.codes)):
        section, stem = sections[code], section_stems[code]
        suffix = f"_{stem}" if len(sections) > 1 else ""
        for id_column in _ID_PATTERNS:
            ids = _get_vendor_ids(id_table.iloc[rows], id_column)
            if ids is None:
                continue
            ids = ids.set_axis(rows).dropna()
            if not ids.is_unique:
                duplicates = format_names(ids[ids.duplicated()], 3)
                notes.append(f"Labels of {section!r} are not exported: it repeats {duplicates}.")
                continue
            if suffix and stem != section:
                notes.append(f"In the names of label files, section {section!r} is {stem!r}.")
            if id_column == VISIUM_ID_COLUMN:
                headers = {key: key for key in label_keys}
                yield _ExportFile(f"loupe{suffix}.csv", ids, "Barcode", headers)
                continue
            for key, key_suffix in zip(label_keys, key_suffixes, strict=True):
                name = f"xenium_explorer{suffix}{key_suffix}.csv"
                yield _ExportFile(name, ids, "cell_id", {"group": key})


def list_vendor_ids(obs: pd.DataFrame) -> list[pd.Series]:
    """The ids of one section's spots, for each viewer that has them."""
    return [ids for name in _ID_PATTERNS if (ids := _get_vendor_ids(obs, name)) is not None]


def _get_vendor_ids(obs: pd.DataFrame, id_column: str) -> pd.Series | None:
    """`id_column`, or else the ids in the spot names if every name contains one."""
    if id_column in obs and obs[id_column].notna().any():
        return obs[id_column].astype(str)
    pattern = rf"^(?:.*[_:])?({_ID_PATTERNS[id_column]})(?:_\d+)?$"
    names = pd.Series(obs.index.astype(str))
    if names.empty or not names.str.match(pattern).all():
        return None
    return names.str.replace(pattern, r"\1", regex=True)


def create_file_stems(names: Iterable[str]) -> list[str]:
    """Portable file name components, which differ even on a case-insensitive file system."""
    stems: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFKC", name))
        base = base.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        candidates = chain([base], (f"{base}_{number}" for number in count(2)))
        stem = next(stem for stem in candidates if stem.casefold() not in stems)
        stems[stem.casefold()] = stem
    return list(stems.values())
