"""The distribution of scores over random seeds."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..analyses.metrics import POOLED_ROW_NAME
from ..analyses.sweeps.analysis import Sweep
from ..core.palette import get_color
from ..core.validation import InputError, check_choice
from .canvas import FONT_SIZE, TEXT_STYLE, Canvas, estimate_text_width, truncate_label

_PANEL_WIDTH, _PANEL_GAP, _ROW_HEIGHT = 2.6, 0.3, 0.2  # inches
_MAX_HEIGHT = 100


def sweep(result: Sweep, score: str | None = None) -> Figure:
    """Plot the score of each run, over a band from the 5th to the 95th percentile.

    A tick marks the mean.

    Parameters
    ----------
    result
        The result of `stbridge.seed_sweep`.
    score
        One of its scores, such as ``"ARI"``. By default, all of them.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per score.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> result = stbridge.seed_sweep(adata, "prior", seeds=2, n_domains=3)
    >>> figure = stbridge.pl.sweep(result)
    """
    scores, summary = _select_scores(result, score), result.summary
    methods, samples = (list(summary[column].unique()) for column in ("method", "sample"))
    runs = dict(list(result.runs.groupby(["method", "sample"]))) | {
        (method, POOLED_ROW_NAME): method_runs
        for method, method_runs in result.runs.groupby("method")
    }
    stride = len(methods) + 0.8
    left, top = 0.3 + estimate_text_width(samples), 0.25 + _ROW_HEIGHT * len(methods)
    height = min(_ROW_HEIGHT * stride * len(samples), _MAX_HEIGHT)
    width = max(
        left + (_PANEL_WIDTH + _PANEL_GAP) * len(scores) + 0.8,
        left + estimate_text_width(methods) + 0.8,
    )
    figure = Canvas(width, top + height + 0.55)
    for index, name in enumerate(scores):
        axes = figure.add_panel(
            left + (_PANEL_WIDTH + _PANEL_GAP) * index, top, _PANEL_WIDTH, height
        )
        for row in summary[summary["score"] == name].itertuples():
            method_index = methods.index(row.method)
            y, color = samples.index(row.sample) * stride + method_index, get_color(method_index)
            values = runs[row.method, row.sample][name].dropna()
            jitter = 0.5 * ((0.5 + 0.618 * np.arange(len(values))) % 1 - 0.5)
            axes.fill_betweenx([y - 0.4, y + 0.4], row.p5, row.p95, color=color, alpha=0.2, lw=0)
            axes.scatter(values, y + jitter, s=7, color=color, alpha=0.8, linewidths=0, zorder=3)
            axes.plot([row.mean] * 2, [y - 0.42, y + 0.42], color="#222222", linewidth=1)
            if row.n_failed and name == scores[-1]:
                failure_label, transform = f"{row.n_failed:,} failed", axes.get_yaxis_transform()
                axes.text(
                    1.03,
                    y,
                    failure_label,
                    transform=transform,
                    va="center",
                    color=color,
                    **TEXT_STYLE,
                )
        starts = stride * np.arange(len(samples))
        for start in starts[1:]:
            axes.axhline(start - 0.9, color="#dddddd", linewidth=0.6)
        labels = [truncate_label(sample) if index == 0 else "" for sample in samples]
        axes.set_yticks(starts + (len(methods) - 1) / 2, labels, **TEXT_STYLE)
        axes.set_ylim(stride * len(samples) - 0.9, -0.9)
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel(_get_axis_label(name), **TEXT_STYLE)
    figure.add_legend(
        [
            Line2D([], [], marker="o", ls="", ms=5, color=get_color(index))
            for index in range(len(methods))
        ],
        methods,
        loc="upper left",
        bbox_to_anchor=(left / width, 1),
        fontsize=FONT_SIZE,
    )
    return figure


def sweep_cdf(result: Sweep, score: str | None = None, *, sample: str | None = None) -> Figure:
    """Plot each method's cumulative distribution of a score over its runs.

    A curve further right is more accurate, and a steeper one depends less on the seed. Failed runs
    have no score, and the legend gives their number.

    Parameters
    ----------
    result
        The result of `stbridge.seed_sweep`.
    score
        One of its scores. By default the first: ``"ARI"``, or ``"agreement"`` without `truth`.
    sample
        The section to draw. By default, the runs of all sections are pooled.

    Returns
    -------
    matplotlib.figure.Figure
        One step curve per method.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> result = stbridge.seed_sweep(adata, "prior", seeds=2, truth="annotation")
    >>> figure = stbridge.pl.sweep_cdf(result)
    """
    score, runs = _select_scores(result, score)[0], result.runs
    if sample is not None:
        runs = runs[runs["sample"] == check_choice("sample", sample, list(runs["sample"].unique()))]
    scores_by_method, labels = [], []
    for method, method_runs in runs.groupby("method", sort=False):
        scores_by_method.append(method_runs[score].dropna())
        failure_count = (method_runs["error"] != "").sum()
        note = f", {failure_count:,} failed" if failure_count else ""
        labels.append(f"{method} ({len(scores_by_method[-1]):,} runs{note})")
    if not any(map(len, scores_by_method)):
        raise InputError(f"No run has a value for score={score!r}.")
    figure = Canvas(5.1 + estimate_text_width(labels), max(3.4, 0.3 + _ROW_HEIGHT * len(labels)))
    axes = figure.add_panel(0.7, 0.3, 3.6, 2.55)
    for index, values in enumerate(scores_by_method):
        if len(values):
            axes.ecdf(values, color=get_color(index), linewidth=1.4, clip_on=False)
    sample_names = runs["sample"].unique()
    title = sample_names[0] if len(sample_names) == 1 else f"{len(sample_names)} sections, pooled"
    axes.set_title(truncate_label(title), **TEXT_STYLE)
    axes.set_xlabel(_get_axis_label(score), **TEXT_STYLE)
    axes.set_ylabel("Cumulative fraction of runs", **TEXT_STYLE)
    handles = [Line2D([], [], color=get_color(index)) for index in range(len(labels))]
    figure.add_legend(handles, labels, loc="upper right", fontsize=FONT_SIZE)
    return figure


def _select_scores(result: Sweep, score: str | None) -> list[str]:
    """Return the names of all the scores in `result`, or only `score`."""
    if not isinstance(result, Sweep):
        raise InputError(f"Expected the result of seed_sweep, not {type(result).__name__}.")
    scores = list(result.summary["score"].unique())
    return scores if score is None else [check_choice("score", score, scores)]


def _get_axis_label(score: str) -> str:
    return "ARI between seeds" if score == "agreement" else score
