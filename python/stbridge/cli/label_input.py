"""The example labels of `--labels` and `--label-key`: from CSV files, a column or a reference."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.dataset import SpatialDataset
from ..core.neighbors import get_group_indices
from ..core.result import select_records
from ..core.validation import InputError, format_names
from ..io import read
from ..io.label_files import read_label_table
from ..io.reference_input import to_reference_dataset
from .domain_names import is_table_file
from .label_exports import create_file_stems, list_vendor_ids

_EXPORT_PREFIXES = ("", "loupe_", "xenium_explorer_")
EXAMPLE_NOTE_PATTERN = re.compile(r".+ labels [\d,]+ spots\.")
"""Matches the note on each file of examples."""


@dataclass
class ExampleLabels:
    """The arguments of `annotate_domains`."""

    label_key: str
    key_added: str
    reference: SpatialDataset | None = None
    notes: list[str] = field(default_factory=list)


def load_example_labels(
    adata: AnnData,
    dataset: SpatialDataset,
    paths: Sequence[Path],
    label_key: str | None,
    *,
    region_key: str,
    input_name: str,
    source: Mapping[str, Any],
) -> ExampleLabels:
    """Read and check `paths`. Labels from CSV files are written to a column of `adata.obs`.

    `input_name` is the section's name if `dataset` has no `sample_key`. `source` has the options
    that say where the counts, coordinates and sections are.
    """
    if not all(map(is_table_file, paths)):
        if len(paths) > 1 or label_key is None:
            raise InputError(
                "--labels takes CSV files, or one annotated dataset with --label-key COLUMN."
            )
        return ExampleLabels(label_key, region_key, _read_reference(paths[0], label_key, source))
    if not paths and label_key is not None:
        dataset.get_column("--label-key", label_key)
        return ExampleLabels(label_key, region_key)

    examples = ExampleLabels(f"{region_key}_example", region_key)
    earlier_options = select_records(adata.uns).get(region_key, {}).get("params", {})
    if examples.label_key in adata.obs and earlier_options.get("label_key") != examples.label_key:
        raise InputError(
            f"--labels would replace the column {examples.label_key!r}: set key_added to another "
            "name."
        )
    sections = list(map(str, dataset.samples.categories)) if dataset.sample_key else [input_name]
    spot_ids = _list_spot_ids(dataset, sections)
    matches = pd.concat(
        _match_file(path, label_key, spot_ids, sections, examples.notes) for path in paths
    ).drop_duplicates(["spot_index", "label"])
    conflicts = matches[matches["spot_index"].duplicated(keep=False)]
    if len(conflicts):
        first = conflicts[conflicts["spot_index"] == conflicts["spot_index"].iloc[0]]
        raise InputError(
            f"--labels gives the spot {first['id'].iloc[0]!r} several labels: "
            f"{format_names(first['label'])}."
        )
    labels = matches.set_index("spot_index")["label"].reindex(range(dataset.n_spots))
    adata.obs[examples.label_key] = dataset.spot_selection.expand(pd.Categorical(labels))
    return examples


def _read_reference(path: Path, label_key: str, source: Mapping[str, Any]) -> SpatialDataset:
    adata = read(path)
    try:
        reference = to_reference_dataset(adata, label_key, **source)
        reference.get_column("--label-key", label_key)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return reference


def _list_spot_ids(dataset: SpatialDataset, sections: list[str]) -> pd.DataFrame:
    """Each `id` of each `spot_index`: its name with and without the section, and the vendor's."""
    tables = []
    for section, rows in zip(sections, get_group_indices(dataset.samples.codes), strict=True):
        obs = dataset.obs.iloc[rows]
        names = pd.Series(obs.index.astype(str))
        local_names = names.str.removeprefix(f"{section}_")
        for ids in (local_names, f"{section}_" + local_names, *list_vendor_ids(obs)):
            tables.append(pd.DataFrame({"id": ids.array, "section": section, "spot_index": rows}))
    return pd.concat(tables).dropna().drop_duplicates(["id", "spot_index"])


def _match_file(
    path: Path, label_key: str | None, spot_ids: pd.DataFrame, sections: list[str], notes: list[str]
) -> pd.DataFrame:
    """The labeled rows of `path` that match a spot. The others are counted in `notes`."""
    table = read_label_table(path, label_key)
    labeled = table.dropna(subset="label").reset_index(names="row_number")
    if labeled.empty:
        raise InputError(f"{path} has no labels.")
    matches = labeled.merge(spot_ids, on="id")
    if "sample" in table and (len(sections) > 1 or table["sample"].nunique() > 1):
        matches = matches[matches["sample"] == matches["section"]]
    elif section := _find_section_of_file(path, sections):
        matches = matches[matches["section"] == section]
    if matches.empty:
        raise InputError(
            f"No id in {path} ({format_names(labeled['id'].head(2))}) is a spot of the input "
            f"({format_names(spot_ids['id'].head(2))}), in the sections {format_names(sections)}."
        )
    ambiguous = matches[matches["row_number"].duplicated(keep=False)]
    if len(ambiguous):
        first = ambiguous[ambiguous["row_number"] == ambiguous["row_number"].iloc[0]]
        raise InputError(
            f"The id {first['id'].iloc[0]!r} in {path} matches several spots, in the sections "
            f"{format_names(first['section'].unique())}: add a column named sample, or name the "
            f"file after its section, as in {create_file_stems(sections)[0]}.csv."
        )
    note = f"{path.name} labels {matches['spot_index'].nunique():,} spots."
    if blank_count := len(table) - len(labeled):
        note += f" {blank_count:,} rows have no label."
    unmatched = labeled["id"][~np.isin(labeled["row_number"], matches["row_number"])]
    if len(unmatched):
        note += (
            f" {len(unmatched):,} of {len(labeled):,} labeled ids match no spot in tissue, and are "
            f"ignored: {format_names(unmatched, 3)}."
        )
    notes.append(note)
    return matches


def _find_section_of_file(path: Path, sections: list[str]) -> str | None:
    """The section that `path` is named after, alone or as in the exported label files."""
    name = Path(path.name.removesuffix(".gz")).stem
    for section, stem in zip(sections, create_file_stems(sections), strict=True):
        exported_names = [prefix + stem for prefix in _EXPORT_PREFIXES]
        if name == section or name.partition(".")[0] in exported_names:
            return section
    return None
