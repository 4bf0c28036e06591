"""Dispatches each path to the reader of its format, and logs the readers' notes."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType

from anndata import AnnData

from ..core.result import READ_KEY, create_options_record
from ..core.validation import InputError, check_integer, check_unused_options
from .concatenation import NOTES_KEY, concatenate_inputs, get_notes, rename_samples
from .formats import (
    cosmx,
    count_table,
    gef,
    gem,
    h5ad,
    merscope,
    rds,
    spaceranger,
    xenium,
    zarr_store,
)
from .source import Source

# Each module defines NAME, the OPTIONS that it supports, can_read(path) and read_source(source).
# A path is read by the first one whose can_read returns true.
FORMATS = (h5ad, zarr_store, rds, xenium, cosmx, merscope, spaceranger, gef, gem, count_table)

type PathLike = str | os.PathLike[str]


def read(
    path: PathLike | Iterable[PathLike] | Mapping[str, PathLike],
    *,
    bin_size: int | None = None,
    all_spots: bool = False,
    coordinates: PathLike | Iterable[PathLike | None] | None = None,
    table: str | None = None,
    backed: bool = False,
) -> AnnData:
    """Read an instrument's output, an AnnData, a SpatialExperiment or a count table.

    The supported inputs are Space Ranger directories (Visium, Visium HD bins or cells, and
    ``spaceranger aggr``), Xenium, CosMx and MERSCOPE directories, GEO's flat Visium and Xenium
    files, Stereo-seq GEM and GEF files, .h5ad and .rds files, Zarr stores of AnnData or
    SpatialData, zipped or not, and count tables with coordinates.

    Parameters
    ----------
    path
        One path, or several, which are concatenated on their shared genes. The sample names are
        the keys of a mapping, and are otherwise derived from the paths.
    bin_size
        The Visium HD bin size in microns. The default is 8, or the only available size.
        For a GEM or GEF file, the side length of a bin in chip positions. The default is the
        file's own cells or bins, and otherwise 50.
    all_spots
        Also keep the Visium spots outside the tissue, from the raw matrix.
    coordinates
        The coordinate table of each count table, in order; or a file or `None` for each path.
    table
        The name of the table to read from a SpatialData store that has several.
    backed
        Leave the counts of a single .h5ad file or Zarr store on disk.

    Returns
    -------
    AnnData
        A single .h5ad file or Zarr store is returned unchanged, and a single .rds file as by
        `from_spe`. Other inputs have the counts in ``X``, and these fields:

        ``obsm["spatial"]``
            Coordinates. From Space Ranger, they are (x, y) in full-resolution pixels.
        ``obs["sample"]``
            Each spot's sample. With several paths, spot names are prefixed with the input's name.
        ``uns["spatial"][sample]``
            ``"images"`` and ``"scalefactors"``, in scanpy's layout.
        ``uns["stbridge_notes"]``
            Messages about selected defaults and dropped data, if there are any. They are also
            logged as warnings.

    Raises
    ------
    InputError
        If a file is missing, corrupt or ambiguous, or an option applies to none of the inputs.

    See Also
    --------
    read_samples : Read the inputs that a sample sheet lists.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import stbridge
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "cortex.h5ad")
    ...     stbridge.simulate(200, 30).write_h5ad(path)
    ...     adata = stbridge.read(path)
    >>> adata.shape
    (200, 30)
    """
    has_user_names = isinstance(path, Mapping)
    paths = _parse_paths(path.values() if isinstance(path, Mapping) else path)
    if not paths:
        raise InputError("No input was given.")
    if bin_size is not None:
        bin_size = check_integer("bin_size", bin_size, 1)
    if backed and len(paths) > 1:
        raise InputError("backed cannot be used with several inputs: they are joined in memory.")
    formats = list(map(_detect_format, paths))
    coordinate_paths = _assign_coordinate_paths(coordinates, formats)
    options = dict(
        bin_size=bin_size, table=table, all_spots=all_spots or None, backed=backed or None
    )
    supported_options = {name for file_format in formats for name in file_format.OPTIONS}
    unused_options = {name: options[name] for name in options if name not in supported_options}
    check_unused_options(formats[0].NAME, **unused_options)

    names = infer_sample_names(paths)
    if isinstance(path, Mapping):
        names = _check_sample_names(path)
    has_bins = [
        file_format in (gef, gem) or spaceranger.is_hd(input_path)
        for file_format, input_path in zip(formats, paths, strict=True)
    ]
    bin_sizes = _broadcast_option(bin_size, has_bins)
    tables = _broadcast_option(table, list(map(bool, map(zarr_store.find_tables, paths))))
    sources = [
        Source(input_path, name, input_bin_size, all_spots, coordinate_path, table_name, backed)
        for input_path, name, input_bin_size, coordinate_path, table_name in zip(
            paths, names, bin_sizes, coordinate_paths, tables, strict=True
        )
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")  # all genes are kept
        adatas = [
            file_format.read_source(source)
            for file_format, source in zip(formats, sources, strict=True)
        ]
    stored_notes = [note for adata in adatas for note in get_notes(adata)]
    adata = adatas[0] if len(adatas) == 1 else concatenate_inputs(adatas, sources, has_user_names)
    if len(adatas) == 1 and has_user_names:
        rename_samples(adata, sources[0])
    notes = [note for source in sources for note in source.notes]
    for note in notes:
        logging.getLogger("stbridge").warning("%s", note)
    if all_spots:
        adata.uns[READ_KEY] = create_options_record({"all_spots": True})
    if stored_notes or notes:
        adata.uns[NOTES_KEY] = stored_notes + notes
    return adata


def can_be_backed(path: PathLike) -> bool:
    return "backed" in _detect_format(Path(path).expanduser()).OPTIONS


def _parse_paths(value: PathLike | Iterable[PathLike]) -> list[Path]:
    try:
        paths = [value] if isinstance(value, str | os.PathLike) else value
        return [Path(path).expanduser() for path in paths]
    except TypeError:
        raise InputError(
            f"Expected a path or a list of paths, not {type(value).__name__}."
        ) from None


def _broadcast_option[Option](value: Option, is_applicable: list[bool]) -> list[Option | None]:
    """`value` for each input to which it applies, and `None` for the others.

    If it applies to no input, all receive it, so that the format's reader reports the reason.
    """
    return [value if applies or not any(is_applicable) else None for applies in is_applicable]


def _assign_coordinate_paths(
    coordinates: PathLike | Iterable[PathLike | None] | None, formats: list[ModuleType]
) -> list[Path | None]:
    """The coordinate table of each input, from one entry per input or one per count table."""
    if coordinates is None:
        return [None] * len(formats)
    if isinstance(coordinates, Iterable) and not isinstance(coordinates, str):
        files = list(coordinates)
    else:
        files = [coordinates]
    if len(files) != len(formats):
        if len(files) != (table_count := formats.count(count_table)):
            raise InputError(
                f"coordinates needs one file for each of {table_count} count tables, "
                f"not {len(files)}."
            )
        queue = iter(files)
        files = [next(queue) if file_format is count_table else None for file_format in formats]
    for file, file_format in zip(files, formats, strict=True):
        if "coordinates" not in file_format.OPTIONS:
            check_unused_options(file_format.NAME, coordinates=file)
    return [None if file is None else _parse_paths([file])[0] for file in files]


def _check_sample_names(names: Iterable[object]) -> list[str]:
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A sample's name must be text, not {name!r}.")
    return list(map(str, names))


def _detect_format(path: Path) -> ModuleType:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    for file_format in FORMATS:
        if file_format.can_read(path):
            return file_format
    descriptions = ", ".join(file_format.NAME for file_format in FORMATS)
    raise InputError(f"{path} is none of: {descriptions}.")


def infer_sample_names(paths: list[Path]) -> list[str]:
    """Each path's stem, prefixed with as many parent directories as make the names unique."""
    for index, path in enumerate(paths):
        if any(path.samefile(other) for other in paths[:index]):
            raise InputError(f"{path} was given twice.")
    path_components = list(map(_get_name_components, paths))
    for depth in range(1, max(map(len, path_components)) + 1):
        names = ["_".join(components[-depth:]) for components in path_components]
        if len(set(names)) == len(names):
            return names
    return [f"{components[-1]}_{number}" for number, components in enumerate(path_components, 1)]


def _get_name_components(path: Path) -> list[str]:
    """The components of `path`, without its extension or Space Ranger's fixed directory names."""
    path = Path(os.path.abspath(path))  # not resolved: a symlink keeps the user's name for it
    if path.is_file() or path.suffix == ".zarr":
        path = path.with_name(
            re.sub(r"(?i)(?<=.)\.gz$|(?<=\.zarr)\.zip$", "", path.name)
        ).with_suffix("")
    components = [name for name in path.parts[1:] if not spaceranger.is_standard_directory(name)]
    return components or ["run"]
