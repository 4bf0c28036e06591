"""The quantile-quantile plot of gene p-values."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import special

from ..core.palette import get_color
from ..core.validation import InputError, check_range
from .canvas import TEXT_STYLE, Canvas, estimate_text_width, truncate_label


def qq(adata: AnnData, keys: str | Sequence[str] = "svg", *, min_pvalue: float = 1e-20) -> Figure:
    """Plot the genes' p-values against the quantiles of the uniform distribution.

    The i-th smallest of n p-values is drawn at i / (n + 1). The band has 95% pointwise coverage
    for independent null genes, with the smallest n among `keys`. Untested genes are excluded.

    Parameters
    ----------
    adata
        Genes annotated by `stbridge.find_svgs`.
    keys
        The `key_added` of one or several tests, whose p-values are in ``var[key + "_pvalue"]``.
    min_pvalue
        Smaller p-values are drawn at this value, and the legend gives their number.

    Returns
    -------
    matplotlib.figure.Figure
        One series per key, on axes of -log10(p).

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_svgs(adata)
    >>> figure = stbridge.pl.qq(adata)
    """
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not {type(adata).__name__}; see stbridge.read.")
    min_pvalue = check_range("min_pvalue", min_pvalue, 1e-300, 1)
    series = {key: _get_sorted_pvalues(adata, key) for key in np.atleast_1d(keys).tolist()}
    if not series:
        raise InputError("keys must name at least one test.")
    labels = []
    for key, pvalues in series.items():
        clipped_count = (pvalues < min_pvalue).sum()
        note = f", {clipped_count:,} under {min_pvalue:g}" if clipped_count else ""
        labels.append(f"{truncate_label(key, 12)}: {len(pvalues):,} genes{note}")
    figure = Canvas(4.9 + estimate_text_width(labels), 4.1)
    axes = figure.add_panel(0.7, 0.15, 3.5, 3.4)
    for index, pvalues in enumerate(series.values()):
        axes.scatter(
            -np.log10(np.arange(1, len(pvalues) + 1) / (len(pvalues) + 1)),
            -np.log10(np.maximum(pvalues, min_pvalue)),
            s=7,
            color=get_color(index),
            linewidths=0,
            zorder=3,
        )
    gene_count = min(map(len, series.values()))
    ranks = np.arange(1, gene_count + 1)
    # The i-th order statistic of n uniform variables is Beta(i, n + 1 - i).
    bounds = -np.log10(special.betaincinv(ranks, ranks[::-1], [[0.025], [0.975]]))
    axes.fill_between(-np.log10(ranks / (gene_count + 1)), *bounds, color="0.88", linewidth=0)
    axes.axline((0, 0), slope=1, color="0.4", linewidth=0.8)
    axes.set_xlabel("Expected -log10(p)", **TEXT_STYLE)
    axes.set_ylabel("Observed -log10(p)", **TEXT_STYLE)
    handles = [Line2D([], [], marker="o", ls="", color=get_color(i)) for i in range(len(series))]
    figure.add_legend(handles, labels, loc="upper right")
    return figure


def _get_sorted_pvalues(adata: AnnData, key: str) -> np.ndarray:
    column = f"{key}_pvalue"
    if column not in adata.var:
        raise InputError(f"var has no column {column!r}: run find_svgs with key_added={key!r}.")
    pvalues = adata.var[column].dropna()
    if pvalues.empty or pvalues.dtype.kind not in "fiu" or not pvalues.between(0, 1).all():
        raise InputError(f"var[{column!r}] must have p-values, from 0 to 1.")
    return np.sort(pvalues.to_numpy(np.float64))
