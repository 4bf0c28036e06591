"""Assigns the files in a 10x Genomics directory to samples, by name.

GEO and 10x Genomics add a sample name to each file name, and GEO also gzips the files and puts
those of all samples in one directory.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from anndata import AnnData

from ...core.validation import InputError, format_names
from ..concatenation import concatenate_inputs, record_sample_key
from ..source import Source

VISIUM_ID_COLUMN = "visium_barcode"
XENIUM_ID_COLUMN = "xenium_cell_id"
"""The `obs` columns with the vendor's ids, which concatenation does not prefix."""

MATRIX_NAME = r"feature_(?:bc|cell)_matrix|cell_feature_matrix"
# Each role, a pattern for the vendor's file name, and its extensions in order of preference.
_ROLES = (
    ("matrix", MATRIX_NAME, ("h5", "mtx")),
    ("matrix", "matrix", ("h5", "mtx")),
    ("barcodes", "barcodes", ("tsv",)),
    ("features", "features|genes", ("tsv",)),
    ("positions", "(?:aggr_)?tissue_positions(?:_list)?", ("parquet", "csv")),
    ("scalefactors", "scalefactors(?:_json)?", ("json",)),
    ("hires", "tissue_hires_image", ("png", "jpg")),
    ("lowres", "tissue_lowres_image", ("png", "jpg")),
    ("aggregation", "aggregation", ("csv",)),
    ("segmentations", "cell_segmentations", ("geojson",)),
    ("cells", "cells", ("parquet", "csv")),
)
_BIN_SIZE = r"square_\d+um|0(?:02|08|16)um"
_STANDARD_TERMS = (
    f"{MATRIX_NAME}|{_BIN_SIZE}|filtered|raw|spatial|outs|(?:binned|segmented)_outputs"
)


@dataclass(frozen=True)
class TenxFile:
    path: Path
    role: str
    sample: str
    """The name without the vendor's terms. It is empty if the file was not renamed."""
    kind: str | None
    """`filtered` or `raw`, if the name has one of them."""
    bin_size: int | None
    is_segmented: bool


def get_outs_directory(path: Path) -> Path:
    """The output directory of `path`, which is a run's directory or a matrix file."""
    if path.is_file():
        is_nested = _find_terms(MATRIX_NAME, path.parent.name) and ".mtx" in path.suffixes
        return path.parent.parent if is_nested else path.parent
    return path / "outs" if (path / "outs").is_dir() else path


def list_files(directory: Path) -> list[TenxFile]:
    """The recognized files in `directory` and its matrix and spatial subdirectories.

    Of several forms of one file, the preferred one comes first.
    """
    paths = sorted(directory.glob("[!.]*"))
    subdirectories = [path for path in paths if _find_terms(f"{MATRIX_NAME}|spatial", path.name)]
    nested_paths = [path for parent in subdirectories for path in sorted(parent.glob("[!.]*"))]
    files = [
        parsed
        for path in (*nested_paths, *paths)
        if (parsed := _parse_file_name(path, directory)) and path.is_file()
    ]
    return [file for _, file in sorted(files, key=lambda item: item[0])]


def list_input_files(path: Path) -> list[TenxFile]:
    """The files of the input `path`. A file that is not a matrix has none."""
    if path.is_file() and not {".h5", ".mtx"} & set(path.suffixes):
        return []
    return list_files(get_outs_directory(path))


def list_matrices(path: Path, files: Sequence[TenxFile]) -> list[TenxFile]:
    """The matrices among `files`, or only `path` if it is a file."""
    is_file = path.is_file()
    return [file for file in files if file.role == "matrix" and (not is_file or file.path == path)]


def find_sample_file(files: Sequence[TenxFile], role: str, sample: str) -> Path | None:
    """The file with `role` that is named after `sample`, or that can belong to no other sample.

    All Visium slides have the same barcodes, so a join would accept another sample's file.
    """
    candidates = [file for file in files if file.role == role]
    matches = [file for file in candidates if file.sample == sample]
    samples = {file.sample for file in files if file.role == "matrix"}
    matches = matches or [
        file
        for file in candidates
        if {name for name in samples if _is_compatible(file.sample, name)} == {sample}
    ]
    if len({file.sample for file in matches}) > 1:
        names = format_names(file.path.name for file in matches)
        raise InputError(f"{matches[0].path.parent} has {names}; keep one of them.")
    return matches[0].path if matches else None


def require_sample_file(
    files: Sequence[TenxFile], role: str, matrix: TenxFile, description: str
) -> Path:
    if path := find_sample_file(files, role, matrix.sample):
        return path
    message = f"{matrix.path} has no {description} of its own."
    if names := [file.path.name for file in files if file.role == role]:
        message += (
            f" Found {format_names(names, 3)}: give all files of a sample the same prefix, or move "
            "each sample to a separate directory."
        )
    raise InputError(message + format_archive_hint(get_outs_directory(matrix.path)))


def format_archive_hint(directory: Path) -> str:
    names = [
        path.name
        for path in sorted(directory.glob("[!.]*"))
        if re.search(r"(spatial|matrix|outputs|outs)\.(tar|tar\.gz|tgz|zip)$", path.name)
    ]
    return f" Extract {format_names(names, 3)} first." if names else ""


def read_each_sample(
    matrices: Sequence[TenxFile],
    source: Source,
    read_sample: Callable[[list[TenxFile], Source], AnnData],
) -> AnnData:
    """Call `read_sample` with the matrices of each sample, and concatenate the results."""
    samples: dict[str, list[TenxFile]] = {}
    for matrix in matrices:
        samples.setdefault(matrix.sample, []).append(matrix)
    if "" in samples:  # in an original run, renamed matrices are copies
        kinds = {matrix.kind for matrix in samples[""]}
        renamed = [matrix for matrix in matrices if matrix.sample]
        alternatives = [file for file in renamed if len(samples) == 2 and file.kind not in kinds]
        if names := [file.path.name for file in renamed if file not in alternatives]:
            source.add_note(f"skipped {format_names(names)} for the matrix without a prefix.")
        samples = {"": samples[""] + alternatives}
    if len(samples) == 1:
        return read_sample(samples.popitem()[1], source)
    sources = [replace(source, sample=name) for name in sorted(samples)]
    adatas = [read_sample(samples[each.sample], each) for each in sources]
    source.add_note(f"read {len(samples):,} samples as sections ({format_names(sorted(samples))}).")
    adata = concatenate_inputs(adatas, sources, False)
    record_sample_key(adata, "sample")
    return adata


def _parse_file_name(path: Path, directory: Path) -> tuple[tuple[int, bool], TenxFile] | None:
    """The sort key and the description of `path`, if its name has one of `_ROLES`."""
    stem, _, extension = path.name.removesuffix(".gz").rpartition(".")
    if _find_terms("probe_bc_matrix", stem):  # its features are probes
        return None
    for role, pattern, extensions in _ROLES:
        if extension in extensions and _find_terms(pattern, stem):
            name = "_".join([*path.relative_to(directory).parts[:-1], stem])
            terms = _compile_terms(f"{_STANDARD_TERMS}|{pattern}")
            sample = "_".join(filter(None, (text.strip("_.- ") for text in terms.split(name))))
            kinds = _find_terms("filtered|raw", name)
            sizes = [int(re.sub(r"\D", "", term)) for term in _find_terms(_BIN_SIZE, name)]
            is_segmented = bool(_find_terms("feature_cell_matrix|segmented_outputs", name))
            kind, size = kinds[-1] if kinds else None, sizes[-1] if sizes else None
            file = TenxFile(path, role, sample, kind, size, is_segmented)
            return (extensions.index(extension), path.suffix == ".gz"), file
    return None


def _compile_terms(pattern: str) -> re.Pattern[str]:
    """`pattern` between separators, in either case."""
    return re.compile(rf"(?<![^_.\- ])(?:{pattern})(?![^_.\- ])", re.IGNORECASE)


def _find_terms(pattern: str, name: str) -> list[str]:
    return [term.lower() for term in _compile_terms(pattern).findall(name)]


def _is_compatible(file_sample: str, sample: str) -> bool:
    """Whether either name is empty, or `file_sample` is a prefix of `sample`, such as `GSM1`."""
    return not file_sample or not sample or f"{sample}_".startswith(f"{file_sample}_")
