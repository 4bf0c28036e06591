"""Encodes a figure as an SVG image: its graphics as one JPEG, and its text as text.

The browser draws the text with the reader's fonts, so matplotlib needs no glyph for a name.
"""

import base64
import io
import math
import re
import unicodedata
from html import escape
from typing import Any, NamedTuple, override
from urllib.parse import quote

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from PIL import Image

_MAX_JPEG_BYTES = 1_200_000  # keeps the report of any dataset small enough to email
_FONT_FAMILY = "DejaVu Sans,Verdana,sans-serif"  # Verdana has the widths of matplotlib's font
_INVALID_XML_PATTERN = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_ANCHOR_FRACTIONS = {"start": 0.0, "middle": 0.5, "end": 1.0}
_HORIZONTAL_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_VERTICAL_ANCHORS = {"bottom": "start", "top": "end"}


class _TextElement(NamedTuple):
    markup: str
    baseline_ends: np.ndarray
    """In pixels from the top left corner."""


class _TextRecordingRenderer(RendererAgg):
    """Rasterizes everything except plain text, which is appended to `text_elements`."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(round(figure.bbox.width), round(figure.bbox.height), figure.dpi)
        self.text_elements: list[_TextElement] = []
        self._metrics: dict[tuple[str, int], tuple[float, float, float]] = {}

    @override
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        if ismath:
            return super().get_text_width_height_descent(s, prop, ismath)
        if (key := (s, hash(prop))) not in self._metrics:
            measurable = s if s.isascii() and s.isprintable() else _replace_missing_glyphs(s, prop)
            self._metrics[key] = super().get_text_width_height_descent(measurable, prop, False)
        return self._metrics[key]

    @override
    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Text | None = None,
    ) -> None:
        if ismath:  # only the tick labels of logarithmic axes
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        width = self.get_text_width_height_descent(s, prop, False)[0]
        start, radians = np.array([x, y]), math.radians(angle)
        baseline = width * np.array([math.cos(radians), -math.sin(radians)])
        anchor = _select_anchor(mtext, angle)
        x, y = start + _ANCHOR_FRACTIONS[anchor] * baseline
        markup = (
            f'<text transform="translate({x:.1f} {y:.1f}) rotate({-angle:g})" '
            f'font-size="{self.points_to_pixels(prop.get_size_in_points()):.1f}" '
            f'font-style="{prop.get_style()}" font-weight="{prop.get_weight()}" '
            f'text-anchor="{anchor}" fill="{to_hex(gc.get_rgb())}">'
            f"{escape(_INVALID_XML_PATTERN.sub(' ', s), quote=False)}</text>"
        )
        self.text_elements.append(_TextElement(markup, np.array([start, start + baseline])))


class _TextRecordingCanvas(FigureCanvasAgg):
    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self.recorder = _TextRecordingRenderer(figure)

    @override
    def get_renderer(self) -> RendererAgg:
        return self.recorder


def encode_figure(figure: Figure) -> str:
    """The `data:` URI of `figure`. Its view box also covers text that overflows the figure."""
    renderer = _TextRecordingCanvas(figure).recorder
    figure.draw(renderer)
    image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
    texts = renderer.text_elements
    corners = np.vstack([(0, 0), image.size, *(text.baseline_ends for text in texts)])
    (left, top), (width, height) = corners.min(axis=0), np.ptp(corners, axis=0)
    prefix = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" font-family="{_FONT_FAMILY}">'
        f'<image width="{image.width}" height="{image.height}" href="data:image/jpeg;base64,'
    )
    suffix = f'"/>{"".join(text.markup for text in texts)}</svg>'
    while len(data := _encode_jpeg(image)) > _MAX_JPEG_BYTES:
        image = image.resize((image.width * 4 // 5, image.height * 4 // 5))
    # Base64 needs no percent-encoding.
    return f"data:image/svg+xml,{quote(prefix)}{base64.b64encode(data).decode()}{quote(suffix)}"


def _replace_missing_glyphs(text: str, properties: FontProperties) -> str:
    """`text`, with a letter of similar width for each character that the font lacks."""
    font = get_font(findfont(properties))

    def replace_character(character: str) -> str:
        if font.get_char_index(ord(character)):
            return character
        return "W" if unicodedata.east_asian_width(character) in ("W", "F") else "n"

    return "".join(map(replace_character, text))


def _select_anchor(text: Text | None, angle: float) -> str:
    """The `text-anchor` that keeps the alignment of `text` in a font of another width."""
    if text is None:  # one of several lines
        return "middle"
    if angle == 90 and text.get_rotation_mode() != "anchor":
        return _VERTICAL_ANCHORS.get(text.get_verticalalignment(), "middle")
    return _HORIZONTAL_ANCHORS[text.get_horizontalalignment()]


def _encode_jpeg(image: Image.Image) -> bytes:
    stream = io.BytesIO()
    # Chroma subsampling would blend the colors of neighboring spots.
    image.save(stream, "JPEG", quality=88, subsampling=0)
    return stream.getvalue()
