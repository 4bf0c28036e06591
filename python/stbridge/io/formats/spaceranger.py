"""Space Ranger output: Visium, Visium HD bins and cells, and aggregated runs."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError, format_names
from ..coordinate_join import ensure_sample_column, join_coordinates, match_spot_ids
from ..file_lookup import open_decompressed
from ..source import Source
from . import spaceranger_aggr, spaceranger_cells, spaceranger_positions
from .feature_matrix import read_gene_ids, read_matrix
from .tenx_files import (
    MATRIX_NAME,
    VISIUM_ID_COLUMN,
    TenxFile,
    find_sample_file,
    format_archive_hint,
    get_outs_directory,
    list_files,
    list_input_files,
    list_matrices,
    read_each_sample,
    require_sample_file,
)

NAME = "a Space Ranger directory"
OPTIONS = ("bin_size", "all_spots")
_BIN_DIRECTORY_PATTERN = re.compile(r"square_(\d+)um")
_CELL_DIRECTORY = "segmented_outputs"
_STANDARD_NAME_PATTERN = re.compile(
    rf"outs|binned_outputs|{_CELL_DIRECTORY}|square_\d+um|(filtered_|raw_)?({MATRIX_NAME})"
)
_DEFAULT_BIN_SIZE = 8


def can_read(path: Path) -> bool:
    outs = get_outs_directory(path)
    if path.is_file():
        return bool(list_matrices(path, list_input_files(path)))
    return bool(
        (outs / "spatial").is_dir()
        or (outs / _CELL_DIRECTORY).is_dir()
        or is_hd(path)
        or any(outs.glob("*feature_bc_matrix*"))
        or any(outs.glob("*feature_cell_matrix*"))
        or {"matrix", "positions"} <= {file.role for file in list_files(outs)}
    )


def is_hd(path: Path) -> bool:
    return bool(_find_bin_directories(path))


def is_standard_directory(name: str) -> bool:
    """Whether the vendor creates a directory with this name in every run."""
    return bool(_STANDARD_NAME_PATTERN.fullmatch(name))


def read_source(source: Source) -> AnnData:
    directory, bin_size = _select_directory(source)
    all_files = list_files(directory)
    files = [file for file in all_files if file.bin_size in (None, bin_size)]
    matrices = list_matrices(source.path, files)
    if not matrices:
        raise InputError(
            f"{directory} has no filtered_feature_bc_matrix or raw_feature_bc_matrix."
            + format_archive_hint(directory)
        )
    run_directory = _get_run_directory(directory)
    if spot_matrices := [matrix for matrix in matrices if not matrix.is_segmented]:
        matrices = spot_matrices
        cell_paths = [
            *run_directory.glob(_CELL_DIRECTORY),
            *(file.path for file in files if file.role == "matrix" and file.is_segmented),
        ]
        if cell_paths:
            source.add_note(f"segmented cells exist too: to use them, read {cell_paths[0]}.")
        files = [file for file in files if not file.is_segmented]
    all_samples = {matrix.sample for matrix in list_matrices(source.path, all_files)}
    if skipped_samples := all_samples - {matrix.sample for matrix in matrices}:
        names = format_names(sorted(skipped_samples))
        source.add_note(f"skipped {names}, with other bins or only cells: read each by path.")
    # Visium HD may keep one set of images for all bin sizes and the cells.
    shared_files = list_files(run_directory / "spatial") if run_directory != directory else []
    files += [file for file in shared_files if file.role in ("hires", "lowres")]
    return read_each_sample(matrices, source, partial(_read_sample, directory, files))


def _read_sample(
    directory: Path, files: Sequence[TenxFile], matrices: list[TenxFile], source: Source
) -> AnnData:
    matrix = _select_matrix(matrices, source)
    libraries = []
    if matrix.is_segmented:
        path = require_sample_file(files, "segmentations", matrix, "cell_segmentations.geojson")
        centroids = spaceranger_cells.read_centroids(path)
        adata = _read_genes(matrix, files, source)
        adata = join_coordinates(adata, centroids, ("x", "y"), (matrix.path, path), source)
    else:
        adata = _read_spots(directory, matrix, files, source)
        sheet_path = find_sample_file(files, "aggregation", matrix.sample)
        libraries = spaceranger_aggr.assign_libraries(adata, sheet_path, source)
    adata.obs[VISIUM_ID_COLUMN] = adata.obs_names
    adata.uns["spatial"] = {
        name: _read_images(list_files(directory / "spatial" / name), "", source, name)
        for name in libraries
    } or {source.sample: _read_images(files, matrix.sample, source)}
    return ensure_sample_column(adata, source)


def _read_spots(
    directory: Path, matrix: TenxFile, files: Sequence[TenxFile], source: Source
) -> AnnData:
    if not (directory / "spatial").is_dir() and all(file.role != "positions" for file in files):
        raise InputError(
            f"{directory / 'spatial'} is missing; it holds tissue_positions.csv, the positions of "
            f"the spots.{format_archive_hint(directory)}"
        )
    table_path = require_sample_file(files, "positions", matrix, "tissue_positions.csv")
    table = spaceranger_positions.read_positions(table_path)
    adata = _read_genes(matrix, files, source)

    rows = match_spot_ids(adata.obs_names, table.index, matrix.path, table_path, source)
    has_position = rows >= 0
    in_tissue = table["in_tissue"].to_numpy() == 1
    keep = has_position & in_tissue[rows]
    if missing_count := in_tissue.sum() - keep.sum():
        source.add_note(
            f"{missing_count:,} of {in_tissue.sum():,} positions in tissue have no counts."
        )
    if source.all_spots:
        keep = has_position
    elif not keep.any():
        raise InputError(f"{table_path} puts no spot in tissue; set all_spots to read the others.")
    elif outside_count := has_position.sum() - keep.sum():
        source.add_note(
            f"dropped {outside_count:,} of {len(rows):,} spots that lie outside the tissue."
        )

    positions = table.iloc[rows[keep]]
    adata = adata if keep.all() else adata[keep].copy()
    adata.obs = positions.drop(columns=spaceranger_positions.AXES)
    adata.obsm["spatial"] = table[spaceranger_positions.AXES].to_numpy()[rows[keep]]
    return adata


def _read_genes(matrix: TenxFile, files: Sequence[TenxFile], source: Source) -> AnnData:
    """A raw matrix also has the genes of excluded probes, which the filtered matrix omits."""
    references = [
        file
        for file in files
        if matrix.kind == "raw"
        and (file.role, file.kind) == ("matrix", "filtered")
        and (file.sample == matrix.sample or "" in (file.sample, matrix.sample))
    ]
    gene_ids = read_gene_ids(references[0], files) if references else None
    return read_matrix(matrix, files, source, gene_ids)


def _get_run_directory(directory: Path) -> Path:
    """The directory that contains both the binned and the segmented outputs."""
    resolved = directory.resolve()
    if resolved.name == _CELL_DIRECTORY:
        return resolved.parent
    if _BIN_DIRECTORY_PATTERN.fullmatch(resolved.name):
        return resolved.parents[resolved.parent.name == "binned_outputs"]
    return directory


def _find_bin_directories(path: Path) -> dict[int, Path]:
    """The Visium HD output directories, by increasing bin size."""
    outs = get_outs_directory(path)
    matrices = list_matrices(path, list_input_files(path))
    bins = {file.bin_size: outs for file in matrices if file.bin_size}
    if path.is_dir():
        for directory in (outs, *outs.glob("square_*"), *outs.glob("binned_outputs/square_*")):
            name = (outs.resolve() if directory == outs else directory).name
            if match := _BIN_DIRECTORY_PATTERN.fullmatch(name):
                bins[int(match[1])] = directory
    return dict(sorted(bins.items()))


def _select_directory(source: Source) -> tuple[Path, int | None]:
    """The directory with the matrix, and the Visium HD bin size."""
    outs = get_outs_directory(source.path)
    bins = _find_bin_directories(source.path)
    if not bins:
        if source.bin_size is not None:
            raise InputError(f"bin_size is for Visium HD, but {source.path} has no binned outputs.")
        if (outs / _CELL_DIRECTORY).is_dir() and not list_matrices(source.path, list_files(outs)):
            source.add_note("read the segmented cells, as there are no binned outputs.")
            return outs / _CELL_DIRECTORY, None
        return outs, None
    sizes = ", ".join(map(str, bins))
    size = source.bin_size or (next(iter(bins)) if len(bins) == 1 else _DEFAULT_BIN_SIZE)
    if size not in bins:
        raise InputError(f"{outs} has no {size} µm bins: set bin_size to one of {sizes}.")
    source.add_note(f"read the {size} µm bins (available: {sizes} µm).")
    return bins[size], size


def _select_matrix(matrices: Sequence[TenxFile], source: Source) -> TenxFile:
    kinds = ("raw", None, "filtered") if source.all_spots else ("filtered", None, "raw")
    matrix = min(matrices, key=lambda file: kinds.index(file.kind))
    if matrix.kind == kinds[-1] and source.path.is_dir():
        source.add_note(f"read the {matrix.kind} matrix, as there is no {kinds[0]} one.")
    return matrix


def _read_images(
    files: Sequence[TenxFile], sample: str, source: Source, library: str | None = None
) -> dict[str, Any]:
    """The images and scale factors of `sample`, in scanpy's layout."""
    from PIL import Image

    path = find_sample_file(files, "scalefactors", sample)
    if path is None:
        subject = f" of {library!r}" if library else ""
        source.add_note(f"read no image{subject}, as scalefactors_json.json is missing.")
        return {"images": {}, "scalefactors": {}}
    with translate_read_errors(path), open_decompressed(path) as stream:
        factors = dict(json.load(stream))
    images = {}
    for size in ("hires", "lowres"):
        if path := find_sample_file(files, size, sample):
            with translate_read_errors(path), open_decompressed(path) as stream:
                images[size] = np.array(Image.open(stream).convert("RGB"))
    return {"images": images, "scalefactors": factors}
