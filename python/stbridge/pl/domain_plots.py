"""Plots of the result of `find_domains`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.validation import InputError
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import ACCENT_COLOR, TEXT_STYLE, Canvas
from .labels import get_colorable_groups, resolve_colors
from .spatial import create_map_plotter
from .value_plots import get_numeric_column


def domains(
    adata: AnnData,
    key: str = "domain",
    *,
    image: bool = True,
    palette: Mapping[str, str] | None = None,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map the domains, or any other labels.

    Parameters
    ----------
    adata
        Spots with coordinates.
    key
        The `obs` column with the labels. Missing labels are gray. For the `obsm` key of a table of
        fractions, each spot shows the type with the largest fraction.
    image
        Whether to draw over the tissue image in `uns["spatial"]`, if there is one.
    palette
        Colors by label, which override those of `domain_colors`.
    sample_key, spatial_key
        The `obs` column with the samples and the `obsm` key with the coordinates. By default, those
        recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> figure = stbridge.pl.domains(adata, "annotation")
    """
    dataset = to_recorded_dataset(adata, key, sample_key=sample_key, spatial_key=spatial_key)
    groups = get_colorable_groups(dataset, key)
    return create_map_plotter(adata, dataset).draw_labels(
        groups, resolve_colors(adata, key, palette), key, image
    )


def confidence(
    adata: AnnData,
    key: str = "domain",
    *,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map the confidence of each spot's domain, from 0 to 1.

    Parameters
    ----------
    adata
        Spots annotated by `stbridge.find_domains`.
    key
        The `key_added` of `stbridge.find_domains`.
    sample_key, spatial_key
        The `obs` column with the samples and the `obsm` key with the coordinates. By default, those
        recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_domains(adata, 3)
    >>> figure = stbridge.pl.confidence(adata)
    """
    dataset = to_recorded_dataset(adata, key, sample_key=sample_key, spatial_key=spatial_key)
    confidences = get_numeric_column(dataset, f"{key}_confidence")
    return create_map_plotter(adata, dataset).draw_values(confidences, "Confidence", (0, 1))


def evidence(adata: AnnData, key: str = "domain") -> Figure:
    """Plot the score of each candidate number of domains.

    Parameters
    ----------
    adata
        Spots annotated by `stbridge.find_domains` without `n_domains`.
    key
        The `key_added` of `stbridge.find_domains`.

    Returns
    -------
    matplotlib.figure.Figure
        The scores, their threshold and the selected number.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_domains(adata)
    >>> figure = stbridge.pl.evidence(adata)
    """
    record = adata.uns.get(key)
    if not isinstance(record, Mapping) or "evidence" not in record:
        raise InputError(f"uns[{key!r}] has no evidence: run find_domains without n_domains.")
    return draw_evidence_curve(record["evidence"], get_selected_count(record))


def get_selected_count(record: Mapping[str, Any]) -> int:
    """The number of domains before any were merged."""
    return int(record.get("n_domains_found", record["n_domains"]))


def draw_evidence_curve(evidence: Mapping[str, Any], selected_count: int) -> Canvas:
    domain_counts, scores = np.asarray(evidence["n_domains"]), np.asarray(evidence["score"])
    figure = Canvas(4.6, 2.6)
    axes = figure.add_panel(0.75, 0.3, 3.7, 1.8)
    axes.plot(domain_counts, scores, "o-", color=ACCENT_COLOR, markersize=4)
    axes.plot(domain_counts, evidence["threshold"], color="grey", linewidth=1)
    axes.axvline(selected_count, color="#d55e00", linestyle="--", linewidth=1)
    axes.set_title(f"Chosen: {selected_count}", y=1, **TEXT_STYLE)
    axes.set_xlabel("Number of domains", **TEXT_STYLE)
    axes.set_ylabel("Coherence of its last pattern", **TEXT_STYLE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
