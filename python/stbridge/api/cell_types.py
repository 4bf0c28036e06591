"""Cell types of an AnnData: a label for each cell, or fractions for each spot."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any, Literal, TypedDict, Unpack, overload

import pandas as pd
from anndata import AnnData

from ..analyses.cell_types import annotation, deconvolution
from ..core.dask_executor import use_scheduler
from ..core.result import Result
from ..core.selection import GeneMask
from ..core.validation import InputError, check_unused_options
from ..io.anndata_adapter import to_dataset, write_result
from ..io.reference_input import Reference, load_reference
from .path_input import open_input

type Markers = Mapping[str, Iterable[str]] | pd.DataFrame | str | PathLike[str]


class CellTypeOptions(TypedDict, total=False):
    """The keyword-only parameters other than `copy`, for the overloads."""

    key_added: str
    sample_key: str | None
    layer: str | None
    reference_layer: str | None
    spatial_key: str | None
    allow_fractional: bool | None
    mask_var: GeneMask
    scheduler: Any


@overload
def annotate_cells(
    adata: str | PathLike[str],
    reference: Reference | None = ...,
    label_key: str = ...,
    markers: Markers | None = ...,
    *,
    copy: bool = ...,
    **options: Unpack[CellTypeOptions],
) -> AnnData: ...
@overload
def annotate_cells(
    adata: AnnData,
    reference: Reference | None = ...,
    label_key: str = ...,
    markers: Markers | None = ...,
    *,
    copy: Literal[False] = ...,
    **options: Unpack[CellTypeOptions],
) -> None: ...
@overload
def annotate_cells(
    adata: AnnData | str | PathLike[str],
    reference: Reference | None = ...,
    label_key: str = ...,
    markers: Markers | None = ...,
    *,
    copy: Literal[True],
    **options: Unpack[CellTypeOptions],
) -> AnnData: ...
@overload
def annotate_cells(
    adata: AnnData | str | PathLike[str],
    reference: Reference | None = ...,
    label_key: str = ...,
    markers: Markers | None = ...,
    *,
    copy: bool = ...,
    **options: Unpack[CellTypeOptions],
) -> AnnData | None: ...
def annotate_cells(
    adata: AnnData | str | PathLike[str],
    reference: Reference | None = None,
    label_key: str = "cell_type",
    markers: Markers | None = None,
    *,
    key_added: str = "cell_type",
    sample_key: str | None = None,
    layer: str | None = None,
    reference_layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    scheduler: Any = None,
    copy: bool = False,
) -> AnnData | None:
    """Label each cell with a type, from a single-cell reference or from marker genes.

    The model allows for the differences between platforms, and for counts that spill over from
    neighboring cells. A cell that matches no type is left unassigned.

    Parameters
    ----------
    adata
        Raw counts, or a path to read them from. The counts of an .h5ad file or Zarr store stay on
        disk. Without coordinates, each cell is labeled from its own counts alone.
    reference
        Single cells with raw counts and cell types, of the same species: an AnnData, or the path
        of an .h5ad file, a Zarr store or an .rds file. It needs no coordinates. Genes are matched
        by name, symbol or id.
    label_key
        The column of the reference with the cell types. Unlabeled cells, and types with fewer
        than 3 cells, are not used.
    markers
        Instead of `reference`, the marker genes of each type: lists of genes by type, a table with
        the columns ``cell_type`` and ``gene``, a table from `find_markers`, or the path of a CSV
        or GMT file.
    key_added
        The name of the label column, and the stem of the other names written.
    sample_key
        The column of ``obs`` that names each cell's section.
    layer
        The layer of `adata` that holds the counts, if ``X`` does not.
    reference_layer
        The layer of the reference that holds its counts. The default is the first of ``X``, a
        layer and ``.raw`` that holds counts.
    spatial_key
        The entry of ``obsm`` that holds the coordinates. The default is ``"spatial"``.
    allow_fractional
        Accept non-integer counts, such as those from decontamination tools, also in the reference.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names.
    scheduler
        A Dask ``Client``, or the address of its scheduler, to distribute the work.
    copy
        Return an annotated copy instead of writing into `adata`.

    Returns
    -------
    The annotated AnnData if `copy` is true or `adata` is a path, and otherwise ``None``. These
    fields are written:

    ``obs["cell_type"]``
        The type of each cell. It is missing for an unassigned cell.
    ``obs["cell_type_confidence"]``
        The estimated probability that the label is correct.
    ``uns["cell_type"]``
        The options and version, and how much of the reference was used.

    Raises
    ------
    InputError
        If the reference has no raw counts, is of another species, or shares too few genes.

    See Also
    --------
    deconvolve_spots : For spots and bins, which hold several cells.
    cluster_cells : For cells without a reference or markers.

    Examples
    --------
    >>> import stbridge
    >>> tissue = stbridge.simulate(1000, 200, kind="cells")
    >>> reference, adata = tissue[::2], tissue[1::2].copy()
    >>> truth = adata.obs.pop("cell_type")
    >>> stbridge.annotate_cells(adata, reference)
    >>> bool((adata.obs["cell_type"].astype(str) == truth.astype(str)).mean() > 0.8)
    True
    """
    return _run_with_reference(
        partial(annotation.annotate_cells, markers=markers, key_added=key_added),
        adata,
        reference,
        label_key,
        reference_layer,
        scheduler,
        copy,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )


@overload
def deconvolve_spots(
    adata: str | PathLike[str],
    reference: Reference,
    label_key: str = ...,
    *,
    copy: bool = ...,
    **options: Unpack[CellTypeOptions],
) -> AnnData: ...
@overload
def deconvolve_spots(
    adata: AnnData,
    reference: Reference,
    label_key: str = ...,
    *,
    copy: Literal[False] = ...,
    **options: Unpack[CellTypeOptions],
) -> None: ...
@overload
def deconvolve_spots(
    adata: AnnData | str | PathLike[str],
    reference: Reference,
    label_key: str = ...,
    *,
    copy: Literal[True],
    **options: Unpack[CellTypeOptions],
) -> AnnData: ...
@overload
def deconvolve_spots(
    adata: AnnData | str | PathLike[str],
    reference: Reference,
    label_key: str = ...,
    *,
    copy: bool = ...,
    **options: Unpack[CellTypeOptions],
) -> AnnData | None: ...
def deconvolve_spots(
    adata: AnnData | str | PathLike[str],
    reference: Reference,
    label_key: str = "cell_type",
    *,
    key_added: str = "cell_fractions",
    sample_key: str | None = None,
    layer: str | None = None,
    reference_layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    scheduler: Any = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate the fraction of each cell type in each spot or bin, from a single-cell reference.

    The fractions are of cells, not of RNA. `composition` and the option ``covariates`` accept
    their name.

    Parameters
    ----------
    adata
        Raw counts, with coordinates in ``obsm[spatial_key]``, or a path to read them from. The
        counts of an .h5ad file or Zarr store stay on disk.
    reference
        Single cells with raw counts and cell types, of the same species: an AnnData, or the path
        of an .h5ad file, a Zarr store or an .rds file. It needs no coordinates. Genes are matched
        by name, symbol or id.
    label_key
        The column of the reference with the cell types. Unlabeled cells, and types with fewer
        than 3 cells, are not used.
    key_added
        The name of the fractions in ``obsm``, and of the record in ``uns``.
    sample_key
        The column of ``obs`` that names each spot's section.
    layer
        The layer of `adata` that holds the counts, if ``X`` does not.
    reference_layer
        The layer of the reference that holds its counts. The default is the first of ``X``, a
        layer and ``.raw`` that holds counts.
    spatial_key
        The entry of ``obsm`` that holds the coordinates. The default is ``"spatial"``.
    allow_fractional
        Accept non-integer counts, such as those from decontamination tools, also in the reference.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names.
    scheduler
        A Dask ``Client``, or the address of its scheduler, to distribute the work.
    copy
        Return an annotated copy instead of writing into `adata`.

    Returns
    -------
    The annotated AnnData if `copy` is true or `adata` is a path, and otherwise ``None``. These
    fields are written:

    ``obsm["cell_fractions"]``
        A data frame of spots by types, whose rows sum to 1.
    ``uns["cell_fractions"]``
        The options and version, and how much of the reference was used.

    Raises
    ------
    InputError
        If the reference has no raw counts, is of another species, or shares too few genes.

    See Also
    --------
    annotate_cells : For segmented cells.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 200)
    >>> reference = stbridge.simulate(600, 200, kind="cells")
    >>> stbridge.deconvolve_spots(adata, reference)
    >>> adata.obsm["cell_fractions"].shape
    (600, 6)
    >>> table = stbridge.composition(adata, "cell_fractions", "annotation")
    """
    if reference is None:
        raise InputError("reference must be given.")
    return _run_with_reference(
        partial(deconvolution.deconvolve_spots, key_added=key_added),
        adata,
        reference,
        label_key,
        reference_layer,
        scheduler,
        copy,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )


def _run_with_reference(
    analysis: Callable[..., Result],
    adata: AnnData | str | PathLike[str],
    reference: Reference | None,
    label_key: str,
    reference_layer: str | None,
    scheduler: Any,
    copy: bool,
    **input_options: Any,
) -> AnnData | None:
    is_path = isinstance(adata, str | PathLike)
    adata = open_input(adata)
    dataset = to_dataset(adata, in_place=not copy, **input_options)
    reference_dataset = None
    if reference is None:
        check_unused_options("markers", reference_layer=reference_layer)
    else:
        reference_dataset = load_reference(
            reference, label_key, layer=reference_layer, allow_fractional=dataset.allow_fractional
        )
    with use_scheduler(scheduler):
        result = analysis(dataset, reference_dataset, label_key)
    result.options["reference_layer"] = reference_layer
    annotated_copy = write_result(adata, dataset, result, copy)
    return adata if is_path and not copy else annotated_copy
