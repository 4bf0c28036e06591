import base64
import warnings
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

from stbridge.pl.canvas import TEXT_STYLE, Canvas
from stbridge.report.components import EmbeddedImage


def parse_svg(figure):
    media_type, _, content = EmbeddedImage(figure, "").data_uri.partition(",")
    assert media_type == "data:image/svg+xml"
    return ElementTree.fromstring(unquote(content))


def test_an_incompressible_image_is_within_the_size_limit():
    figure = Canvas(10, 10)
    figure.figimage(np.random.default_rng(0).integers(0, 255, (2000, 2000, 3), np.uint8))
    jpeg = base64.b64decode(parse_svg(figure).find("{*}image").get("href").partition(",")[2])
    assert 100_000 < len(jpeg) <= 1_200_000


@pytest.mark.parametrize("name", ["肿瘤", "がん", "ورم", "Опухоль", "όγκος", "</text>&#%\"'$a$"])
def test_a_name_stays_text_without_a_glyph_warning(name):
    figure = Canvas(2, 1)
    figure.text(0.5, 0.5, name, ha="center", **TEXT_STYLE)
    with warnings.catch_warnings(action="error"):
        (text,) = parse_svg(figure).findall("{*}text")
    assert text.text == name
    assert text.get("text-anchor") == "middle"
    assert text.get("transform").startswith(f"translate({figure.dpi:.1f} {figure.dpi / 2:.1f})")


def test_a_control_character_does_not_invalidate_the_svg():
    figure = Canvas(2, 1)
    figure.text(0.5, 0.5, "a\x01b")
    assert parse_svg(figure).find("{*}text").text == "a b"


def test_the_view_box_covers_text_that_overflows_the_figure():
    figure = Canvas(1, 1)
    figure.text(0.5, 0.5, "肿" * 10, **TEXT_STYLE)  # 9 points each, from 0.5 inches
    width = float(parse_svg(figure).get("viewBox").split()[2]) / figure.dpi
    assert width == pytest.approx(0.5 + 10 * 9 / 72, abs=0.05)
