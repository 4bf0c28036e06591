"""The positions of a SpatialData table's rows, from the elements that it annotates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from anndata import AnnData

from ...core.coordinate_columns import find_global_key
from ...core.read_errors import translate_read_errors
from ...core.sample_overlap import find_overlapping_column, is_fov_name
from ...core.validation import InputError, format_names
from ..concatenation import record_sample_key
from ..coordinate_join import match_spot_ids
from ..geoparquet import read_centroids
from ..source import Source
from .ngff import AXES, StorePath, apply_transformation, read_global_transformation

_LOCAL_KEY = "spatial_local"


def add_coordinates(adata: AnnData, root: StorePath, source: Source) -> AnnData:
    """Add missing coordinates. Each element is a sample, unless they are fields of view."""
    attributes = adata.uns.get("spatialdata_attrs", {})
    region_key, instance_key = attributes.get("region_key"), attributes.get("instance_key")
    if not {region_key, instance_key} <= set(adata.obs):
        return adata
    if "spatial" not in adata.obsm and find_global_key(adata.obsm, adata.obs.columns) is None:
        adata = _add_centroids(adata, region_key, instance_key, root, source)
    coords = _find_slide_coordinates(adata, region_key, root)
    if coords is None or not _are_regions_fovs(adata, region_key):
        record_sample_key(adata, region_key)
    if coords is None:
        return adata
    note = "the fields of view are read as one tissue, with global coordinates in obsm['spatial']."
    if "spatial" in adata.obsm and not np.array_equal(coords, np.asarray(adata.obsm["spatial"])):
        adata.obsm.setdefault(_LOCAL_KEY, adata.obsm["spatial"])
        note += f" The local ones are in obsm[{_LOCAL_KEY!r}]."
    adata.obsm["spatial"] = coords
    source.add_note(note)
    return adata


def _are_regions_fovs(adata: AnnData, region_key: str) -> bool:
    """Whether the elements are named as fields of view, or each lies within one of a column's."""
    regions = pd.Series(adata.obs[region_key])
    if is_fov_name(region_key) or all(map(is_fov_name, regions.unique())):
        return True
    fov_columns = pd.DataFrame(adata.obs).loc[:, list(map(is_fov_name, adata.obs.columns))]
    return any(
        column.nunique() > 1 and column.groupby(regions.array, observed=True).nunique().max() == 1
        for _, column in fov_columns.items()
    )


def _group_by_region(adata: AnnData, region_key: str) -> dict[str, np.ndarray]:
    regions = pd.Series(adata.obs[region_key])
    groups = regions.groupby(regions, observed=True).indices
    return {str(region): spots for region, spots in groups.items()}


def _add_centroids(
    adata: AnnData, region_key: str, instance_key: str, root: StorePath, source: Source
) -> AnnData:
    ids = pd.Index(adata.obs[instance_key].astype(str))
    coords = np.full((adata.n_obs, len(AXES)), np.nan)
    for region, spots in _group_by_region(adata, region_key).items():
        path = _find_geometry_file(root, region, source)
        with translate_read_errors(display_path := Path(str(path))):
            centroids = _read_positions(path).dropna(subset=["x", "y"])
        rows = match_spot_ids(
            ids[spots], centroids.index.astype(str), source.path, display_path, source
        )
        coords[spots[rows >= 0]] = centroids.to_numpy(float)[rows[rows >= 0]]
    has_position = ~np.isnan(coords[:, 0])
    has_z = not np.isnan(coords[:, 2]).all()
    adata.obsm["spatial"] = np.nan_to_num(coords[:, : 2 + has_z])  # a 2D element lies at z = 0
    if not has_position.all() and source.backed:
        raise InputError(f"backed cannot drop the rows of {source.path} that have no position.")
    return adata if has_position.all() else adata[has_position].copy()


def _find_geometry_file(root: StorePath, name: str, source: Source) -> StorePath:
    for kind in ("shapes", "points"):
        directory = root / kind / name
        for path in directory.iterdir() if directory.is_dir() else ():
            if path.name == f"{kind}.parquet":
                return path
    names = [
        path.name
        for kind in ("shapes", "points")
        if (root / kind).is_dir()
        for path in (root / kind).iterdir()
        if (path / f"{kind}.parquet").exists()
    ]
    raise InputError(
        f"The table in {source.path} has no obsm['spatial'], and {name!r}, which it annotates, is "
        f"not among the shapes and points in Parquet ({format_names(sorted(names))})."
    )


def _read_positions(path: StorePath) -> pd.DataFrame:
    """The columns `AXES` of a Parquet file, or of a directory of partitions."""
    if path.is_dir():
        files = [file for file in path.iterdir() if file.name.endswith(".parquet")]
        return pd.concat([_read_points(file) for file in files if file.name[0] not in "._"])
    if path.name == "points.parquet":
        return _read_points(path)
    with path.open("rb") as stream:
        return read_centroids(stream)


def _read_points(path: StorePath) -> pd.DataFrame:
    with path.open("rb") as stream:
        axes = [axis for axis in AXES if axis in pq.read_schema(stream).names]
        return pd.read_parquet(stream, columns=axes).reindex(columns=AXES)


def _find_slide_coordinates(adata: AnnData, region_key: str, root: StorePath) -> np.ndarray | None:
    """The global coordinates if the annotated elements are tiles of a slide, or else `None`."""
    if key := find_global_key(adata.obsm, adata.obs.columns):
        return np.array(adata.obsm[key], float)
    regions = _group_by_region(adata, region_key)
    if not _are_regions_fovs(adata, region_key) or len(regions) < 2:
        return None
    coords = np.array(adata.obsm["spatial"], float)
    for region, spots in regions.items():
        with translate_read_errors(Path(str(root))):
            transformation = read_global_transformation(root, region)
            if transformation is None:
                return None
            coords[spots] = apply_transformation(coords[spots], transformation)
    fovs = pd.DataFrame({"fov": adata.obs[region_key]})
    is_tiled = np.isfinite(coords).all() and not find_overlapping_column(coords, fovs)
    return coords if is_tiled else None
