"""The categorical color palette."""

import colorsys
from collections.abc import Iterable, Sequence

from matplotlib.colors import to_hex

MISSING_COLOR = "#d9d9d9"
# The first seven are the colorblind-safe Okabe-Ito palette.
_BASE_COLORS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#5b3a94",
    "#8c564b", "#a6d854", "#1b2a49", "#f7b6d2", "#9e1b42", "#7fe0d0", "#5f6b1e", "#b39ddb",
    "#ffcf9e", "#6e6e6e", "#e7298a", "#0b5351",
)  # fmt: skip


def get_color(index: int) -> str:
    """Return the color at the zero-based `index`, regardless of how many colors are in use."""
    if index < len(_BASE_COLORS):
        return _BASE_COLORS[index]
    # Golden-angle steps never repeat a hue, and keep successive hues far apart.
    hue = (0.02 + (index - len(_BASE_COLORS)) * 0.381966) % 1
    return to_hex(colorsys.hsv_to_rgb(hue, *((0.9, 0.95), (0.5, 0.8), (0.95, 0.6))[index % 3]))


def get_label_colors(labels: Sequence[object], stored_colors: Sequence[str]) -> dict[str, str]:
    """`stored_colors` if there is one per label and some label is not an integer."""
    names = [str(label) for label in labels]
    if len(stored_colors) == len(names) and not all(map(str.isdecimal, names)):
        return dict(zip(names, map(to_hex, stored_colors), strict=True))
    return assign_label_colors(names)


def assign_label_colors(labels: Iterable[object]) -> dict[str, str]:
    """Color integer labels by value, so that a subset keeps its colors, and others by position."""
    names = [str(label) for label in labels]
    if all(name.isdecimal() and name == str(int(name)) for name in names):
        return {name: get_color(int(name) - 1) if name != "0" else "#000000" for name in names}
    return {name: get_color(index) for index, name in enumerate(names)}
