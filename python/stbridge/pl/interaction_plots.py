"""Plots of a ligand-receptor pair."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from ..analyses.interactions import colocalization
from ..analyses.interactions.analysis import UNTESTED_PAIR_REASONS, analyze_pairs
from ..analyses.interactions.pair_layouts import Pairs
from ..core.dataset import SpatialDataset
from ..core.selection import GeneMask
from ..core.validation import InputError
from ..io.anndata_adapter import to_dataset, to_recorded_dataset
from .canvas import TEXT_STYLE, Canvas, truncate_label
from .spatial import MapPlotter, create_map_plotter


def interaction(
    adata: AnnData,
    ligand: str,
    receptor: str,
    *,
    covariates: str | Sequence[str] | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map the profiles of a ligand and a receptor, and their geometric mean (colocalization).

    A profile is the smoothed, depth-adjusted expression divided by its mean in the sample.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    ligand, receptor
        Gene names, symbols or ids. A complex is written ``A_B``.
    covariates
        As in `stbridge.find_interactions`.
    layer, allow_fractional, sample_key, spatial_key
        As in `stbridge.find_svgs`. By default, the values recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        Three panels per sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.interaction(adata, adata.var_names[0], adata.var_names[1])
    """
    dataset = to_recorded_dataset(
        adata,
        "svg",
        layer=layer,
        allow_fractional=allow_fractional,
        sample_key=sample_key,
        spatial_key=spatial_key,
    )
    return draw_pair_maps(create_map_plotter(adata, dataset), dataset, ligand, receptor, covariates)


def draw_pair_maps(
    plotter: MapPlotter,
    dataset: SpatialDataset,
    ligand: str,
    receptor: str,
    covariates: str | Sequence[str] | None,
) -> Figure:
    values = np.column_stack(
        list(colocalization.compute_colocalization(dataset, ligand, receptor, covariates).values())
    )
    names = [ligand, receptor, "Where they meet"]
    return plotter.draw_genes(sparse.csc_array(values), names)


def interaction_null(
    adata: AnnData,
    pairs: Pairs,
    ligand: str,
    receptor: str,
    *,
    covariates: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str = "spatial",
    allow_fractional: bool = False,
    mask_var: GeneMask = None,
) -> Figure:
    """Plot a pair's KL divergence against that of its ligand with every receptor in `pairs`.

    This is VISGP's null distribution. The fraction of it at or below the pair's divergence is the
    `specificity_pvalue` of `stbridge.find_interactions`, not its `pvalue`.

    Parameters
    ----------
    adata
        Raw counts with coordinates.
    pairs
        The whole table of pairs, as in `stbridge.find_interactions`.
    ligand, receptor
        One pair, named as in the result of `stbridge.find_interactions`.
    covariates, sample_key, layer, spatial_key, allow_fractional, mask_var
        As in `stbridge.find_interactions`, with the same defaults.

    Returns
    -------
    matplotlib.figure.Figure
        A histogram, with a vertical line at the pair's divergence.

    Examples
    --------
    >>> import pandas as pd
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> pairs = pd.DataFrame({"ligand": adata.var_names[:30], "receptor": adata.var_names[30:]})
    >>> best = stbridge.find_interactions(adata, pairs).iloc[0]
    >>> figure = stbridge.pl.interaction_null(adata, pairs, best["ligand"], best["receptor"])
    """
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )
    table, null_divergences = analyze_pairs(dataset, pairs, covariates)
    matches = np.flatnonzero((table["ligand"] == ligand) & (table["receptor"] == receptor))
    description = f"ligand={ligand!r} with receptor={receptor!r}"
    if not len(matches):
        raise InputError(f"{description} is not among the pairs whose genes have counts.")
    pair, divergences = table.iloc[matches[0]], null_divergences[matches[0]]
    if np.isnan(pair["specificity_pvalue"]):
        reasons = ", or ".join(UNTESTED_PAIR_REASONS.values())
        raise InputError(f"{description} is not tested: it is a pair {reasons}.")
    divergences = divergences[np.isfinite(divergences)]
    figure = Canvas(5.0, 3.3)
    axes = figure.add_panel(0.7, 0.5, 4.1, 2.25)
    axes.hist(divergences, bins=int(np.ceil(2 * len(divergences) ** 0.5)), color="0.7")
    axes.axvline(pair["kl"], color="#d55e00", linewidth=1.4)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("KL(ligand ‖ receptor), in nats", **TEXT_STYLE)
    axes.set_ylabel(f"Receptors ({len(divergences):,} in total)", **TEXT_STYLE)
    axes.set_title(
        f"{truncate_label(ligand, 24)} and {truncate_label(receptor, 24)}\n"
        f"KL = {pair['kl']:.3g}, specificity p = {pair['specificity_pvalue']:.2g}",
        **TEXT_STYLE,
    )
    return figure
