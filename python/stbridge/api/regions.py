"""Regions of an AnnData, learned from labeled spots."""

from os import PathLike
from typing import Any, Literal, TypedDict, Unpack, overload

from anndata import AnnData

from ..analyses.regions import analysis
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset, write_result
from ..io.reference_input import to_reference_dataset
from .path_input import open_input


class RegionOptions(TypedDict, total=False):
    """The keyword-only parameters of `annotate_domains` other than `copy`, for its overloads."""

    key_added: str
    sample_key: str | None
    layer: str | None
    spatial_key: str | None
    allow_fractional: bool | None
    mask_var: GeneMask
    scheduler: Any


@overload
def annotate_domains(
    adata: str | PathLike[str],
    label_key: str,
    reference: AnnData | str | PathLike[str] | None = ...,
    *,
    copy: bool = ...,
    **options: Unpack[RegionOptions],
) -> AnnData: ...
@overload
def annotate_domains(
    adata: AnnData,
    label_key: str,
    reference: AnnData | str | PathLike[str] | None = ...,
    *,
    copy: Literal[False] = ...,
    **options: Unpack[RegionOptions],
) -> None: ...
@overload
def annotate_domains(
    adata: AnnData | str | PathLike[str],
    label_key: str,
    reference: AnnData | str | PathLike[str] | None = ...,
    *,
    copy: Literal[True],
    **options: Unpack[RegionOptions],
) -> AnnData: ...
@overload
def annotate_domains(
    adata: AnnData | str | PathLike[str],
    label_key: str,
    reference: AnnData | str | PathLike[str] | None = ...,
    *,
    copy: bool = ...,
    **options: Unpack[RegionOptions],
) -> AnnData | None: ...
def annotate_domains(
    adata: AnnData | str | PathLike[str],
    label_key: str,
    reference: AnnData | str | PathLike[str] | None = None,
    *,
    key_added: str = "region",
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    scheduler: Any = None,
    copy: bool = False,
) -> AnnData | None:
    """Label every spot with your own region names, from a few examples or a reference section.

    Parameters
    ----------
    adata
        Raw counts, with coordinates in ``obsm[spatial_key]``, or a path to read them from. The
        counts of an .h5ad file or Zarr store stay on disk.
    label_key
        The column of ``obs`` with the examples of at least two regions. Missing values and blank
        strings are unlabeled spots. With `reference`, it is a column of the reference.
    reference
        Annotated sections of the same tissue, or a path to read them from. Genes are matched by
        name, symbol or id. `sample_key`, `layer` and `spatial_key` apply to the reference if it
        has an entry of that name.
    key_added
        The name of the label column, and the stem of the other names written.
    sample_key
        The column of ``obs`` that names each spot's section. A section needs no examples of its
        own.
    layer
        The layer that holds the counts, if ``X`` does not.
    spatial_key
        The entry of ``obsm`` that holds the coordinates. The default is ``"spatial"``.
    allow_fractional
        Accept non-integer counts, such as those from decontamination tools.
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

    ``obs["region"]``
        The region of each spot. Examples keep their labels.
    ``obs["region_confidence"]``
        The estimated probability that the label is correct. It is 1 for an example, low for
        tissue unlike any example, and 0 for an unlabeled spot without counts.
    ``uns["region"]``
        The options and version, ``n_regions``, ``n_examples`` and a ``description`` for a methods
        section.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, n_domains=3)
    >>> adata.obs["examples"] = adata.obs["annotation"].iloc[::20]
    >>> stbridge.annotate_domains(adata, "examples")
    >>> bool((adata.obs["region"] == adata.obs["annotation"]).mean() > 0.9)
    True
    """
    is_path = isinstance(adata, str | PathLike)
    adata = open_input(adata)
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=not copy,
    )
    reference_dataset = None
    if reference is not None:
        reference = open_input(reference)
        reference_dataset = to_reference_dataset(
            reference,
            label_key,
            layer=layer,
            spatial_key=spatial_key,
            sample_key=sample_key,
            allow_fractional=allow_fractional,
        )
    result = analysis.annotate_domains(
        dataset, label_key, reference_dataset, key_added=key_added, scheduler=scheduler
    )
    annotated_copy = write_result(adata, dataset, result, copy)
    return adata if is_path and not copy else annotated_copy
