"""Sample sheets: one row per input, with its path, its sample name and its metadata."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.metadata_text import create_categorical
from ..core.spreadsheet import read_sheet
from ..core.validation import InputError, format_names
from .reader import PathLike, read

_REQUIRED_COLUMNS = ("path", "sample")
_PATH_COLUMNS = ("path", "coordinates")


def read_samples(
    sheet: PathLike,
    *,
    bin_size: int | None = None,
    all_spots: bool = False,
    table: str | None = None,
) -> AnnData:
    """Read the inputs that a sample sheet lists, and concatenate them.

    Parameters
    ----------
    sheet
        A CSV file with the columns ``path`` and ``sample``, ``coordinates`` for count tables, and
        any metadata columns, such as donor or condition. Paths are relative to the sheet.
    bin_size, all_spots, table
        As in `read`. Each is passed to the inputs that support it.

    Returns
    -------
    AnnData
        The result of `read` for several inputs, with the sheet's metadata columns in ``obs``.
        These are categoricals of verbatim strings: ``007`` and ``NA`` are not converted, and only
        an empty cell is a missing value. Categories are sorted. Those of a quantity, such as age,
        are also ordered, and `compare_conditions` fits such a covariate as numeric.

    Raises
    ------
    InputError
        If the sheet is malformed or is not UTF-8 or UTF-16 text, or an input cannot be read.

    See Also
    --------
    read : Read inputs by path.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import stbridge
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     for name in ("a", "b"):
    ...         stbridge.simulate(200, 30).write_h5ad(pathlib.Path(directory, f"{name}.h5ad"))
    ...     sheet = pathlib.Path(directory, "samples.csv")
    ...     with sheet.open("w") as stream:
    ...         print("path,sample,donor", "a.h5ad,A,007", "b.h5ad,B,012", sep="\\n", file=stream)
    ...     adata = stbridge.read_samples(sheet)
    >>> adata.obs["donor"].value_counts().to_dict()
    {'007': 200, '012': 200}
    """
    inputs = parse_sample_sheet(sheet)
    adata = read(
        inputs["path"].to_dict(),
        coordinates=list(inputs["coordinates"]) if "coordinates" in inputs else None,
        bin_size=bin_size,
        all_spots=all_spots,
        table=table,
    )
    samples = pd.Categorical(adata.obs["sample"])
    names = samples.categories
    rows = np.array([_find_sheet_row(name, names, inputs.index) for name in names])[samples.codes]
    for name, values in inputs.drop(columns=list(_PATH_COLUMNS), errors="ignore").items():
        column = create_categorical(str(name), values)[rows]
        if name in adata.obs:
            has_value = adata.obs[name].notna().to_numpy()
            if list(adata.obs[name][has_value].astype(str)) != list(column[has_value]):
                raise InputError(
                    f"The inputs have a column {name!r} of their own, with other values than in "
                    f"{sheet}: rename it in the sheet."
                )
        adata.obs[name] = column
    return adata


def parse_sample_sheet(path: PathLike) -> pd.DataFrame:
    """The sheet, indexed by sample, with paths that exist. Empty cells are `None`."""
    sheet = read_sheet(path, set(_REQUIRED_COLUMNS).issubset, "columns named 'path' and 'sample'")
    columns = [
        key if key in (*_REQUIRED_COLUMNS, *_PATH_COLUMNS) else name
        for key, name in zip(sheet.keys, sheet.header, strict=True)
    ]
    for name in filter(None, columns):
        if columns.count(name) > 1 or "/" in name:
            raise InputError(f"The column {name!r} of {path} needs a name of its own, without /.")
    if not sheet.rows:
        raise InputError(f"{path} lists no samples.")
    directory = Path(path).expanduser().parent
    rows = [
        _parse_row(columns, cells, directory, f"Row {number} of {path}")
        for number, cells in sheet.rows.items()
    ]
    inputs = pd.DataFrame(rows, dtype=object).set_index("sample").dropna(axis=1, how="all")
    if len(duplicates := inputs.index[inputs.index.duplicated()].unique()):
        raise InputError(
            f"{path} has the sample {format_names(duplicates)} more than once. Give each row a "
            "unique sample name, and group the samples with another column, such as donor."
        )
    return inputs


def _parse_row(
    columns: list[str], cells: list[str], directory: Path, location: str
) -> dict[str, object]:
    row: dict[str, object] = dict.fromkeys(filter(None, columns))
    for index, cell in enumerate(cells):
        name = columns[index] if index < len(columns) else ""
        if not cell or (index == 0 and not name):  # R and pandas write row numbers first
            continue
        if not name:
            raise InputError(f"{location} has {cell!r} in a column without a name.")
        # These are valid UTF-8, but result from an earlier save in the wrong encoding.
        if {"\N{REPLACEMENT CHARACTER}", "\0"} & set(name + cell):
            raise InputError(f"{location} has {cell!r} under {name!r}: save the sheet in UTF-8.")
        row[name] = _resolve_path(directory, cell, location) if name in _PATH_COLUMNS else cell
    for name in _REQUIRED_COLUMNS:
        if row[name] is None:
            raise InputError(f"{location} has no {name}: complete or remove it.")
    return row


def _resolve_path(directory: Path, cell: str, location: str) -> Path:
    path = directory / Path(cell.replace("\\", "/")).expanduser()
    if not path.exists():
        raise InputError(f"{location} names {str(path)!r}, which does not exist.")
    return path


def _find_sheet_row(sample: str, samples: pd.Index, input_names: pd.Index) -> int:
    """The index of `sample`'s input, whose name is a prefix if it contains several samples."""
    matches = [
        name for name in input_names if sample.startswith(f"{name}_") and name not in samples
    ]
    if sample in input_names:
        matches = [sample]
    if len(matches) != 1:
        raise InputError(
            f"The section {sample!r} could belong to the inputs {format_names(matches)}: "
            "rename one."
        )
    return list(input_names).index(matches[0])
