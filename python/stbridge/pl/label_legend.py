"""The legend of a figure whose spots are colored by label."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.lines import Line2D

from ..core.palette import MISSING_COLOR
from .canvas import FONT_SIZE, Canvas, estimate_text_width

_MAX_ROWS = 18


class LabelLegend:
    """The legend of `labelings`, which share their categories. Sizes are in inches."""

    def __init__(
        self, labelings: Sequence[pd.Categorical], colors: Mapping[str, str], title: str
    ) -> None:
        names = [str(name) for name in labelings[0].categories]
        self.colors = [colors[name] for name in names]
        self._title, self._entries = title, list(zip(names, self.colors, strict=True))
        if any((groups.codes < 0).any() for groups in labelings):
            self._entries.append(("no label", MISSING_COLOR))
        self._column_count = math.ceil(len(self._entries) / _MAX_ROWS)
        column_width = 0.45 + estimate_text_width(name for name, _ in self._entries)
        self.width = max(self._column_count * column_width, estimate_text_width([title]) + 0.2)
        self.height = 0.6 + 0.2 * math.ceil(len(self._entries) / self._column_count)

    def draw(self, figure: Canvas, left: float, top: float) -> None:
        figure.add_legend(
            [Line2D([], [], marker="o", linestyle="", color=color) for _, color in self._entries],
            [name for name, _ in self._entries],
            self._title,
            loc="upper left",
            bbox_to_anchor=(left, figure.get_figheight() - top),
            bbox_transform=figure.dpi_scale_trans,
            ncols=self._column_count,
            fontsize=FONT_SIZE,
            alignment="left",
            borderaxespad=0,
            handletextpad=0.2,
            columnspacing=0.6,
        )
