"""Conversion between AnnData and Bioconductor's SpatialExperiment."""

import warnings
from typing import Any

from anndata import AnnData

from ..analyses import conversion
from ..r_runtime import conversion as r_conversion


def to_spe(adata: AnnData, *, sample_key: str | None = None, spatial_key: str | None = None) -> Any:
    """Convert an AnnData to a SpatialExperiment. Needs R with SpatialExperiment.

    Parameters
    ----------
    adata
        It is not changed. Whatever cannot be carried over is named in a warning.
    sample_key
        The column that becomes ``sample_id``. The default is ``"sample_id"``, the column recorded
        with a result, or ``"sample"``: the first that holds several sections.
    spatial_key
        The entry of ``obsm`` that becomes ``spatialCoords``. The default is what the analyses use.

    Returns
    -------
    An rpy2 object. ``X`` is the assay ``counts`` if it holds counts and no layer has that name,
    and otherwise the assay ``X``. Images are in ``imgData``, ``obsm`` in ``reducedDims``, ``obsp``
    in ``colPairs`` and ``uns`` in ``metadata``.

    Examples
    --------
    >>> import stbridge
    >>> spe = stbridge.to_spe(stbridge.simulate(200, 30))
    >>> spe.rclass[0]
    'SpatialExperiment'
    """
    notes: list[str] = []
    spe = r_conversion.create_spe(
        conversion.encode_components(adata, notes, sample_key, spatial_key)
    )
    _warn_about_notes(notes)
    return spe


def from_spe(spe: Any, *, assay: str | None = None) -> AnnData:
    """Convert a SpatialExperiment to an AnnData. For an .rds file, use `stbridge.read`.

    Parameters
    ----------
    spe
        An rpy2 SpatialExperiment, SingleCellExperiment with coordinates, or Seurat object.
        It is not changed. Whatever cannot be carried over is named in a warning.
    assay
        The assay that becomes ``X``. The default is ``"X"``, else ``"counts"``, else the first.

    Returns
    -------
    An AnnData with the other assays in ``layers``, coordinates in ``obsm["spatial"]``, sections in
    ``obs["sample_id"]``, and images and scale factors in ``uns["spatial"][sample]``.

    Examples
    --------
    >>> import stbridge
    >>> spe = stbridge.to_spe(stbridge.simulate(200, 30))
    >>> stbridge.from_spe(spe).shape
    (200, 30)
    """
    notes: list[str] = []
    adata = r_conversion.from_spe(spe, assay, notes)
    _warn_about_notes(notes)
    return adata


def _warn_about_notes(notes: list[str]) -> None:
    if notes:
        warnings.warn(" ".join(notes), stacklevel=3)
