"""Writes the report of an analyzed object to a file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from ..core.atomic_write import write_atomically
from ..core.dataset import SpatialDataset
from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from . import render_report
from .collection import collect_results
from .given_tables import parse_tables

_REPORT_PATTERN = re.compile(
    r"\s*<!DOCTYPE html>.*?<title>[^<]* · stbridge report</title>".encode(), re.DOTALL
)
_HEAD_BYTES = 2**16


def write_report(
    adata: AnnData,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    genes: str | Sequence[str] | None = None,
    key: str | None = None,
    truth: str | None = None,
    cell_type_key: str | None = None,
    colocalization: pd.DataFrame | None = None,
    comparison: Mapping[str, pd.DataFrame] | None = None,
    interactions: pd.DataFrame | Sequence[pd.DataFrame] | None = None,
    enrichment: pd.DataFrame | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
) -> Path:
    """Write the report of ``stbridge run`` for the results in `adata`, as one HTML file.

    It has a section for each result that `adata` stores, and for each table that is passed.
    Markers are computed unless current ones are stored. `adata` is not modified.

    Parameters
    ----------
    adata
        Raw counts and coordinates, with any results.
    path
        The file, which is written atomically. An existing file is replaced only if it is a
        stbridge report.
    title
        The heading. The default is that of the run that wrote `adata`, or "Results".
    genes
        Names, symbols or ids of genes for the map, besides the markers and variable genes.
    key
        The column of ``obs`` with the domains. The default is the result of `find_domains`.
    truth
        A column of ``obs`` to score the domains against.
    cell_type_key
        The column of ``obs`` with your own cell types. The default is ``cell_type``, if present.
    colocalization
        The result of `find_colocalization`.
    comparison
        The result of `compare_conditions`.
    interactions
        The result of `find_interactions` with or without ``cell_type_key``, or a list of both.
    enrichment
        The result of `enrich`.
    sample_key, layer, spatial_key, allow_fractional
        As for `find_domains`. The defaults are those recorded with the domains.

    Returns
    -------
    pathlib.Path
        The absolute path of the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_domains(adata, 3)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     stbridge.write_report(adata, pathlib.Path(directory, "report.html")).name
    'report.html'
    """
    dataset = to_recorded_dataset(
        adata,
        key or "domain",
        sample_key=sample_key,
        layer=layer,
        spatial_key=spatial_key,
        allow_fractional=allow_fractional,
    )
    tables = {
        "colocalization": colocalization,
        "comparison": comparison,
        "interactions": interactions,
        "enrichment": enrichment,
    }
    return write_dataset_report(
        adata, dataset, path, tables, title, genes, key, truth, cell_type_key
    )


def write_dataset_report(
    adata: AnnData,
    dataset: SpatialDataset,
    path: object,
    tables: Mapping[str, object],
    title: str | None = None,
    genes: str | Sequence[str] | None = None,
    key: str | None = None,
    truth: str | None = None,
    cell_type_key: str | None = None,
) -> Path:
    """As `write_report`, for the `dataset` of `adata`. `tables` has its table arguments."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {path!r}.")
    if not isinstance(title, str | None):
        raise InputError(f"title must be text, not {title!r}.")
    for name, column in (("key", key), ("truth", truth), ("cell_type_key", cell_type_key)):
        if column is not None:
            dataset.get_column(name, column)
    file = Path(path).expanduser().resolve()
    _check_replaceable(file)
    fields = parse_tables(tables)
    results = collect_results(
        adata,
        title,
        key=key,
        truth=truth,
        cell_type_key=cell_type_key,
        genes=genes,
        dataset=dataset,
    )
    if truth is not None and results.key is None:
        raise InputError(f"truth={truth!r} needs domains to score: run find_domains, or set key.")
    for name, value in fields.items():
        setattr(results, name, value)
    results.has_output_files = False
    page = render_report(results)
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(page, "utf-8", "replace")
        _check_replaceable(file)
    return file


def _check_replaceable(file: Path) -> None:
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK | os.X_OK):
        raise InputError(f"path is in {str(file.parent)!r}, which is not a writable directory.")
    if file.exists() and not _is_report(file):
        raise InputError(
            f"{str(file)!r} exists and is not a stbridge report: move it, or set path to another "
            "file name."
        )


def _is_report(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return _REPORT_PATTERN.match(stream.read(_HEAD_BYTES)) is not None
