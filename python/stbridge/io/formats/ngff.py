"""The coordinate transformations of SpatialData elements, in the NGFF format."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

type StorePath = Path | zipfile.Path

AXES = ["x", "y", "z"]


def read_global_transformation(root: StorePath, name: str) -> Mapping[str, Any] | None:
    """The NGFF transformation of the element `name` to the coordinate system "global"."""
    for kind in ("shapes", "points", "labels"):
        for filename in ("zarr.json", ".zattrs"):
            if (path := root / kind / name / filename).is_file():
                metadata = json.loads(path.read_bytes())
                metadata = metadata.get("attributes", metadata)
                metadata = metadata.get("ome", metadata).get("multiscales", [metadata])[0]
                for transformation in metadata.get("coordinateTransformations", ()):
                    if transformation["output"]["name"] == "global":
                        return transformation
    return None


def apply_transformation(coords: np.ndarray, transformation: Mapping[str, Any]) -> np.ndarray:
    """Transform `coords`, whose columns are `AXES`; a transformation has its own axis order."""
    if transformation["type"] == "sequence":
        for step in transformation["transformations"]:
            coords = apply_transformation(coords, {**transformation, **step})
        return coords
    inputs, outputs = (
        [axis["name"] for axis in transformation[side]["axes"]] for side in ("input", "output")
    )
    frame = pd.DataFrame(coords, columns=AXES[: coords.shape[1]])
    values = frame.reindex(columns=inputs, fill_value=0.0).to_numpy()
    match transformation["type"]:
        case "identity":
            return coords
        case "translation":
            values = values + transformation["translation"]
        case "scale":
            values = values * transformation["scale"]
        case "affine":
            matrix = np.array(transformation["affine"])[: len(outputs)]
            values = values @ matrix[:, :-1].T + matrix[:, -1]
        case kind:
            raise ValueError(f"the transformation type {kind!r} is not supported")
    return frame.assign(**dict(zip(outputs, values.T, strict=True)))[frame.columns].to_numpy()
