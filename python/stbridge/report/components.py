"""The components of a report section. `page.html` has a macro for each `kind`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .figure_encoding import encode_figure

_CSS_PIXELS_PER_INCH = 100
_DOTS_PER_INCH = 150  # of the graphics; the browser draws the text at the display's resolution


@dataclass
class Text:
    text: str
    kind = "text"


@dataclass
class Notes:
    items: Sequence[str]
    kind = "notes"


class EmbeddedImage:
    kind = "image"

    def __init__(self, figure: Figure, caption: str) -> None:
        self.caption = caption
        self.width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
        figure.set_dpi(_DOTS_PER_INCH)
        self.data_uri = encode_figure(figure)


@dataclass
class Column:
    title: str
    values: Iterable[Any]
    number_format: str | Callable[[float], str] | None = None
    """A format string or function for numbers, which are right-aligned. `None` for text."""
    style: str = ""

    def format_cells(self) -> list[str]:
        format_value = (
            self.number_format.format
            if isinstance(self.number_format, str)
            else self.number_format or str
        )
        return ["n/a" if pd.isna(value) else format_value(value) for value in self.values]


@dataclass
class Table:
    columns: Sequence[Column]
    caption: str = ""
    swatches: Mapping[str, str] = field(default_factory=dict)
    """Colors by value of the first column."""
    collapsed: bool = False
    """Whether only the caption is visible until it is clicked."""
    kind = "table"

    def format_rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.format_cells() for column in self.columns), strict=True))


@dataclass
class Row:
    """Blocks side by side, wrapping when the page is too narrow."""

    blocks: Sequence[Block]
    kind = "row"


type Block = Text | Notes | EmbeddedImage | Table | Row


@dataclass
class ReportSection:
    title: str
    blocks: Sequence[Block]


def format_pvalue(value: float) -> str:
    if value < 1e-100:
        return "< 1e-100"
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"


def format_three_digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")
