"""The centroids of the points and polygons in a GeoParquet file, in WKB or GeoArrow encoding."""

import json
import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

_BATCH_SIZE = 2**14
_POINT, _POLYGON, _MULTIPOINT, _MULTIPOLYGON = 1, 3, 4, 6
_EXTENDED_Z, _EXTENDED_M, _EXTENDED_SRID = 1 << 31, 1 << 30, 1 << 29

# All vertices as (x, y, z), with NaN for an absent z. Then, for each ring, its number of vertices,
# the row of its geometry, and whether it is a hole. A point is a ring of one vertex.
type Rings = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def read_centroids(stream: IO[bytes]) -> pd.DataFrame:
    """The columns x, y and z, with the file's index. An empty geometry or absent axis is NaN."""
    file = pq.ParquetFile(stream)
    geo = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "{}"))
    column = geo.get("primary_column", "geometry")
    encoding = geo.get("columns", {}).get(column, {}).get("encoding", "WKB")
    blocks = [np.empty((0, 3))]
    for batch in file.iter_batches(_BATCH_SIZE, columns=[column]):
        array = getattr(batch[column], "storage", batch[column])
        rings = _decode_wkb(array) if encoding == "WKB" else _decode_geoarrow(array, encoding)
        blocks.append(_compute_centroids(rings, len(array)))
    index = file.read(columns=[], use_pandas_metadata=True).to_pandas().index
    return pd.DataFrame(np.concatenate(blocks), index, ["x", "y", "z"])


def _decode_geoarrow(array: Any, encoding: str) -> Rings:
    if not encoding.endswith(("point", "polygon")):
        raise ValueError(f"the geometry type {encoding!r} is not a point or polygon")
    rows, is_hole = np.arange(len(array)), np.zeros(len(array), bool)
    for _ in range(encoding.startswith("multi") + encoding.endswith("polygon")):
        parents = array.value_parent_indices().to_numpy()
        rows, array = rows[parents], array.flatten()
        is_hole = (np.diff(parents, prepend=-1) == 0) & encoding.endswith("polygon")
    sizes = np.ones(len(array), int)
    if encoding.endswith("polygon"):
        sizes, array = array.value_lengths().fill_null(0).to_numpy(), array.flatten()
    vertices = pa.Table.from_struct_array(array).to_pandas().reindex(columns=["x", "y", "z"])
    return vertices.to_numpy(float), sizes, rows, is_hole


def _decode_wkb(array: Any) -> Rings:
    rings = [
        (vertices, row, is_hole)
        for row, geometry in enumerate(array.to_pylist())
        if geometry
        for vertices, is_hole in _parse_wkb(geometry)
    ]
    return (
        np.concatenate([np.empty((0, 3)), *(ring[0] for ring in rings)]),
        np.array([len(ring[0]) for ring in rings], int),
        np.array([ring[1] for ring in rings], int),
        np.array([ring[2] for ring in rings], bool),
    )


def _parse_wkb(geometry: bytes) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the vertices of each ring of an ISO or extended WKB geometry, and if it is a hole."""
    offset = 0
    while offset < len(geometry):
        byte_order = "<" if geometry[offset] else ">"
        (code,) = struct.unpack_from(f"{byte_order}I", geometry, offset + 1)
        offset += 9 if code & _EXTENDED_SRID else 5
        dimension_code, kind = divmod(code & 0xFFFF, 1000)
        has_z = bool(dimension_code & 1 or code & _EXTENDED_Z)
        width = 2 + has_z + bool(dimension_code & 2 or code & _EXTENDED_M)
        if kind not in (_POINT, _POLYGON, _MULTIPOINT, _MULTIPOLYGON):
            raise ValueError(f"the WKB geometry type {kind} is not a point or polygon")
        ring_count = vertex_count = 1
        if kind != _POINT:
            (ring_count,) = struct.unpack_from(f"{byte_order}I", geometry, offset)
            offset += 4
        if kind in (_MULTIPOINT, _MULTIPOLYGON):
            continue  # the members follow, each with its own header
        for ring_index in range(ring_count):
            if kind == _POLYGON:
                (vertex_count,) = struct.unpack_from(f"{byte_order}I", geometry, offset)
                offset += 4
            values = np.frombuffer(geometry, f"{byte_order}f8", width * vertex_count, offset)
            offset += values.nbytes
            vertices = np.full((vertex_count, 3), np.nan)
            vertices[:, : 2 + has_z] = values.reshape(-1, width)[:, : 2 + has_z]
            yield vertices, ring_index > 0


def _compute_centroids(rings: Rings, row_count: int) -> np.ndarray:
    """By the shoelace formula. A geometry without area gets the mean of its vertices."""
    vertices, sizes, rows, is_hole = rings
    ring_indices = np.repeat(np.arange(len(sizes)), sizes)
    origins = vertices[(np.cumsum(sizes) - sizes)[ring_indices]]
    # Each edge forms a triangle with its ring's first vertex, where `start` is zero. So the edge
    # from one ring's last vertex to the next ring's first has no area.
    start = vertices - origins
    end = np.roll(start, -1, axis=0)
    areas = np.nan_to_num(start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0])
    signs = np.sign(np.bincount(ring_indices, areas, len(sizes))) * np.where(is_hole, -1, 1)
    areas *= signs[ring_indices]
    vertex_rows = rows[ring_indices]
    has_area = (np.bincount(vertex_rows, areas, row_count) != 0)[vertex_rows]
    weights = np.where(has_area, areas, 1)
    centers = np.where(has_area[:, None], origins + np.nan_to_num(start + end) / 3, vertices)
    sums = np.column_stack(
        [np.bincount(vertex_rows, weights * axis, row_count) for axis in centers.T]
    )
    with np.errstate(invalid="ignore"):
        return sums / np.bincount(vertex_rows, weights, row_count)[:, None]
