"""Figures laid out in inches, without pyplot or a layout engine, which would draw them twice."""

import io
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import east_asian_width

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.validation import collapse_whitespace

FONT_SIZE = 9
TEXT_STYLE: dict[str, Any] = {"fontsize": FONT_SIZE, "parse_math": False, "usetex": False}
"""Keeps a name such as `$a_b$` from being parsed as mathtext."""
ACCENT_COLOR = "#2a6f97"
_MAX_LABEL_LENGTH = 40


class Canvas(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=200, facecolor="white")
        self.set_layout_engine("none")

    def add_panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add axes, in inches from the top left corner."""
        figure_width, figure_height = self.get_size_inches()
        axes = self.add_axes(
            (
                left / figure_width,
                1 - (top + height) / figure_height,
                width / figure_width,
                height / figure_height,
            )
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT_SIZE - 1)
        return axes

    def add_colorbar(
        self, color_scale: ScalarMappable, label: str, left: float, top: float, height: float
    ) -> None:
        """Add a vertical colorbar, positioned as in `add_panel`."""
        axes = self.add_panel(left, top, 0.1, height)
        self.colorbar(color_scale, cax=axes, ticks=MaxNLocator(4))
        axes.spines[:].set_visible(False)
        axes.set_ylabel(label, **TEXT_STYLE)

    def add_legend(
        self,
        handles: Sequence[Artist],
        names: Iterable[object],
        title: str | None = None,
        **style: Any,
    ) -> None:
        """Add a legend that shows `names` verbatim.

        The text is set afterward, because matplotlib skips labels with a leading underscore.
        """
        placeholder_title = None if title is None else " "
        legend = self.legend(
            handles, [" "] * len(handles), title=placeholder_title, frameon=False, **style
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=truncate_label(name), **TEXT_STYLE)
        if title is not None:
            legend.get_title().set(text=truncate_label(title), **TEXT_STYLE)

    def _repr_png_(self) -> bytes:
        """Render for notebooks, which otherwise display a figure only after pyplot is used."""
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=110)
        return stream.getvalue()


def truncate_label(name: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    text = collapse_whitespace(name)
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"
    )


def estimate_text_width(names: Iterable[object]) -> float:
    """Return an upper estimate of the width of the longest of `names`, in inches."""
    widths = (
        sum(0.125 if east_asian_width(character) in "WF" else 0.08 for character in label)
        for label in map(truncate_label, names)
    )
    return max(widths, default=0)
