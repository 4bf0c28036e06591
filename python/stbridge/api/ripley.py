"""Ripley's curves of genes in an AnnData."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from ..analyses.ripley.analysis import Ripley, compute_ripley
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset


def ripley(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    max_radius: int = 10,
    min_peak: float = 0.01,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
) -> Ripley:
    """Measure how clustered the spots that highly express a gene are, by Ripley's K and L.

    In each section, a gene's threshold is the trough between the two leftmost peaks of the
    density of log(1 + counts per 10,000), or the median if there is one peak. Lengths are in
    spacings: the median distance from a spot to the nearest other. There are no p-values, and
    `adata` is not modified.

    Parameters
    ----------
    adata
        Raw counts with coordinates. Spots without counts are left out.
    genes
        Gene names, symbols or ids.
    denoised
        Values to use in place of the counts: the output of a model's ``denoise``.
    max_radius
        The radii are 1, 2 and so on up to this many spacings, at most 100.
    min_peak
        The minimum fraction of the spots in a peak, below 0.5. With 0, a single outlier is a peak.
    sample_key, spatial_key
        The column of ``obs`` with the sections, and the key of ``obsm`` with the coordinates. The
        defaults are the values recorded by `find_domains`.
    layer
        The layer with the counts, or ``"X"``. By default, the one the domains were found with.
    allow_fractional
        Accept counts that are not integers, as decontamination and segmentation tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.

    Returns
    -------
    Ripley
        Two tables, both with ``gene``, ``symbol`` and ``sample``, and the options in ``attrs``.

        ``scores``
            The maxima ``K`` and ``L``, missing for under two high spots; the ``threshold``, whether
            it is a trough (``bimodal``) and the number of spots over it (``n_high``); the section's
            ``spacing``, in the unit of the coordinates, and ``area``, in squared spacings.
        ``curves``
            ``K`` and ``L`` at each ``radius``, beside ``K_random`` and ``L_random``, which spots
            picked at random from the section would give.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> result = stbridge.ripley(adata, list(adata.var_names[:2]), max_radius=5)
    >>> len(result.scores), len(result.curves)
    (2, 10)
    """
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        defaults_from="domain",
    )
    return compute_ripley(
        dataset, genes, denoised=denoised, max_radius=max_radius, min_peak=min_peak
    )
