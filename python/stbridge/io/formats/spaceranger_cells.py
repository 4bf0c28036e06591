"""The centroids of the cell polygons in Space Ranger's GeoJSON file."""

import gzip
import json
import re
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ...core.read_errors import translate_read_errors
from ...core.validation import InputError

_BLOCK_CHARACTERS = 2**20
_CELLS_PER_BLOCK = 4096
_ARRAY_START_PATTERN = re.compile(r'"features"\s*:\s*\[')
_SEPARATOR_PATTERN = re.compile(r"[\s,]*")

type _Feature = dict[str, Any]


def read_centroids(path: Path) -> pd.DataFrame:
    """The columns `x` and `y`, indexed by barcode. Cells without a polygon are omitted."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with translate_read_errors(path), open_file(path, "rt", encoding="utf-8-sig") as stream:
        features = filter(_list_rings, _iter_features(stream, path))
        blocks = [
            pd.DataFrame(
                _compute_centroids(block), [_get_barcode(cell, path) for cell in block], ["x", "y"]
            )
            for block in batched(features, _CELLS_PER_BLOCK, strict=False)
        ]
    if not blocks:
        raise InputError(f"{path} has no Polygon or MultiPolygon features.")
    return pd.concat(blocks)


def _iter_features(stream: TextIO, path: Path) -> Iterator[_Feature]:
    """Parse the `features` array incrementally, since the file has every vertex of every cell."""
    text = ""
    while not (start := _ARRAY_START_PATTERN.search(text)):
        if not (chunk := stream.read(max(_BLOCK_CHARACTERS, len(text)))):
            raise InputError(f"{path} has no 'features' array; expected a FeatureCollection.")
        text += chunk
    decoder, offset = json.JSONDecoder(), start.end()
    while True:
        if separator := _SEPARATOR_PATTERN.match(text, offset):
            offset = separator.end()
        if text.startswith("]", offset):
            return
        try:
            feature, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError:  # the feature continues in the next block
            if not (chunk := stream.read(max(_BLOCK_CHARACTERS, len(text) - offset))):
                raise EOFError("the list of features is incomplete") from None
            text, offset = text[offset:] + chunk, 0
        else:
            yield feature


def _get_barcode(feature: _Feature, path: Path) -> str:
    cell_id = (feature.get("properties") or {}).get("cell_id")
    if cell_id is None:
        raise InputError(f"{path} has a feature without the property 'cell_id'.")
    if isinstance(cell_id, str) and not cell_id.isdecimal():
        return cell_id
    return f"cellid_{int(cell_id):09}-1"


def _list_rings(feature: _Feature) -> list[tuple[int, list[list[float]]]]:
    """The sign and the vertices of each ring. The sign is -1 for a hole."""
    geometry = feature.get("geometry") or {}
    coordinates = geometry.get("coordinates") or []
    polygons = {"Polygon": [coordinates], "MultiPolygon": coordinates}.get(geometry.get("type", ""))
    return [
        (-1 if index else 1, ring)
        for polygon in polygons or []
        for index, ring in enumerate(polygon)
        if ring
    ]


def _compute_centroids(features: Sequence[_Feature]) -> np.ndarray:
    """Area centroids by the shoelace formula, or the mean vertex where the area is 0."""
    rings_by_cell = list(map(_list_rings, features))
    signs, rings = zip(*(ring for cell in rings_by_cell for ring in cell), strict=True)
    lengths = np.array(list(map(len, rings)))
    ring_starts = lengths.cumsum() - lengths
    cell_starts = np.cumsum([0, *map(len, rings_by_cell[:-1])])
    vertices = np.array([vertex[:2] for ring in rings for vertex in ring], float)
    vertex_counts = np.add.reduceat(lengths, cell_starts)
    means = np.add.reduceat(vertices, ring_starts[cell_starts]) / vertex_counts[:, None]
    vertices -= np.repeat(means, vertex_counts, axis=0)  # avoids cancellation
    next_vertices = np.roll(vertices, -1, axis=0)
    next_vertices[ring_starts + lengths - 1] = vertices[ring_starts]
    cross = vertices[:, 0] * next_vertices[:, 1] - vertices[:, 1] * next_vertices[:, 0]
    terms = np.c_[(vertices + next_vertices) * cross[:, None] / 3, cross]
    ring_sums = np.add.reduceat(terms, ring_starts)
    ring_sums *= (np.sign(ring_sums[:, 2]) * signs)[:, None]  # either winding order is valid
    moments, areas = np.hsplit(np.add.reduceat(ring_sums, cell_starts), [2])
    return means + np.divide(moments, areas, out=np.zeros_like(moments), where=areas > 1e-9)
