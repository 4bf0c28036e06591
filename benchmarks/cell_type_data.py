"""Queries with known cell types or fractions, and their single-cell references.

Each function returns `(query, reference)`. A reference has `obs["cell_type"]`. The truth of a query
is `obs["true_type"]` for cells, and the DataFrame `obsm["true_fractions"]` for spots.
"""

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .sections import get_section_path, load_section

TYPED_SECTIONS = ("xenium_breast_crop", "seqfish_embryo2", "merfish_hypothalamus")
HELD_OUT_SECTIONS = ("starmap_mpfc", "osmfish", "cosmx_lung_crop")
_MAX_REFERENCE_CELLS = 150
_MIN_TYPE_CELLS = 50
_CELLS_PER_SPOT = 10

# The broad type of each label of `breast_wu` and of `xenium_breast_crop`, except the hybrids.
_BROAD_BREAST_TYPES = {
    "B": ["B-cells", "Plasmablasts", "B_Cells"],
    "T": ["T-cells", "CD4+_T_Cells", "CD8+_T_Cells"],
    "Myeloid": [
        "Myeloid",
        "Macrophages_1",
        "Macrophages_2",
        "IRF7+_DCs",
        "LAMP3+_DCs",
        "Mast_Cells",
    ],
    "Endothelial": ["Endothelial"],
    "Stromal": ["CAFs", "PVL", "Stromal", "Perivascular-Like"],
    "Cancer": ["Cancer Epithelial", "DCIS_1", "DCIS_2", "Invasive_Tumor"],
    "Normal epithelial": ["Normal Epithelial", "Myoepi_ACTA2+", "Myoepi_KRT15+"],
}
# The type in `heart_scrna` of each cluster number in `heart_iss`.
_HEART_TYPES = {
    0: "Capillary endothelium",
    1: "Ventricular cardiomyocytes",
    2: "Fibroblast-like (related to cardiac skeleton connective tissue)",
    3: "Epicardium-derived cells",
    4: "Fibroblast-like (related to smaller vascular development)",
    5: "Smooth muscle cells / fibroblast-like)",
    7: "Atrial cardiomyocytes",
    8: "Fibroblast-like (related to larger vascular development)",
    9: "Epicardial cells",
    10: "Endothelium / pericytes / adventitia",
    12: "Myoz2-enriched cardiomyocytes",
    14: "Cardiac neural crest cells & Schwann progenitor cells",
}


def load_reference(name: str, directory: str = "references") -> AnnData:
    return anndata.read_h5ad(get_section_path(name).parents[1] / directory / f"{name}.h5ad")


def split_cells(section_name: str, seed: int = 0) -> tuple[AnnData, AnnData]:
    """Split the cells of a section into a query and a reference with a platform effect.

    The reference has half of each type's cells, up to 150, and a log-normal factor (sd 1) on each
    gene. Types with fewer than 50 cells are excluded.
    """
    section, rng = load_section(section_name), np.random.default_rng(seed)
    labels = section.obs["cell_type"]
    section = section[labels.map(labels.value_counts()).astype(float) >= _MIN_TYPE_CELLS]
    labels = section.obs["cell_type"].astype(str)
    is_reference = np.zeros(section.n_obs, bool)
    for name in sorted(set(labels)):
        cells = np.flatnonzero(labels == name)
        is_reference[rng.permutation(cells)[: min(len(cells) // 2, _MAX_REFERENCE_CELLS)]] = True
    counts = sparse.csr_matrix(section.X, dtype=np.float32)
    rates = counts[is_reference].toarray() * rng.lognormal(0, 1, section.n_vars)
    reference = AnnData(
        sparse.csr_matrix(rng.poisson(rates), dtype=np.float32),
        labels[is_reference].astype("category").to_frame("cell_type"),
        section.var[[]],
    )
    obs = section.obs.filter(["sample"]).assign(true_type=labels.astype("category"))
    coords = np.asarray(section.obsm["spatial"], float)
    query = AnnData(counts, obs, section.var[[]], obsm={"spatial": coords})
    return query[~is_reference].copy(), reference


def pool_cells(cells: AnnData) -> AnnData:
    """Sum cells on a square grid in each sample, with about 10 cells per non-empty square."""
    coords = cells.obsm["spatial"][:, :2] - cells.obsm["spatial"][:, :2].min(axis=0)
    samples = pd.Categorical(cells.obs.get("sample", ["all"] * cells.n_obs))
    side = np.sqrt(np.ptp(coords, axis=0).prod() * _CELLS_PER_SPOT / cells.n_obs)
    for _ in range(6):
        keys = np.column_stack([samples.codes, coords // side]).astype(int)
        squares, spot_indices = np.unique(keys, axis=0, return_inverse=True)
        side *= np.sqrt(_CELLS_PER_SPOT * len(squares) / cells.n_obs)
    membership = sparse.csr_matrix(
        (np.ones(cells.n_obs, np.float32), (spot_indices, np.arange(cells.n_obs)))
    )
    spots = AnnData(membership @ cells.X, var=cells.var, obsm={"spatial": 1.0 * squares[:, 1:]})
    if "sample" in cells.obs:
        spots.obs["sample"] = pd.Categorical.from_codes(squares[:, 0], samples.categories)
    cell_counts = pd.crosstab(spot_indices, cells.obs["true_type"].to_numpy(str))
    return _add_true_fractions(spots, cell_counts)


def make_pseudo_spots(section_name: str, seed: int = 0) -> tuple[AnnData, AnnData]:
    """The query cells of `split_cells`, pooled into spots."""
    cells, reference = split_cells(section_name, seed)
    return pool_cells(cells), reference


def load_breast_pair() -> tuple[AnnData, AnnData]:
    """The Xenium cells and `breast_wu`, both labeled with seven broad types."""
    broad_types = {name: broad for broad, names in _BROAD_BREAST_TYPES.items() for name in names}
    query, reference = load_section("xenium_breast_crop"), load_reference("breast_wu")
    query.obs["true_type"] = query.obs.pop("cell_type").map(broad_types).astype("category")
    reference.obs["cell_type"] = reference.obs["cell_type"].map(broad_types).astype("category")
    query.obsm["spatial"] = np.asarray(query.obsm["spatial"], float)
    return query[query.obs["true_type"].notna()].copy(), reference


def load_heart_mixture() -> tuple[AnnData, AnnData]:
    spots = load_reference("heart_iss", "mixtures")
    cell_counts = spots.obsm["cell_counts"].rename(
        columns=lambda name: _HEART_TYPES[int(name[1 : name.index(")")])]
    )
    return _add_true_fractions(spots, cell_counts), load_reference("heart_scrna")


def load_cortex_mixtures() -> list[tuple[AnnData, AnnData]]:
    """One pair per field of view, whose cells are excluded from the reference.

    Each query has all 63 spots, with the fields apart in space, and the truth of that field only.
    """
    spots = load_reference("seqfishplus_cortex_svz", "mixtures")
    spots = _add_true_fractions(spots, spots.obsm["cell_counts"])
    samples, coords = spots.obs["sample"], spots.obsm["spatial"]
    spots.obsm["spatial"] = coords + np.outer(samples.cat.codes, [5 * np.ptp(coords), 0])
    cells, pairs = load_reference("seqfishplus_cortex_svz"), []
    cells = cells[cells.obs["cell_type"].notna()]
    for name in samples.cat.categories:
        query = spots.copy()
        query.obsm["true_fractions"].loc[samples != name] = np.nan
        pairs.append((query, cells[cells.obs["sample"] != name].copy()))
    return pairs


def _add_true_fractions(spots: AnnData, cell_counts: pd.DataFrame) -> AnnData:
    fractions = cell_counts.div(cell_counts.sum(axis=1), axis=0)
    spots.obsm["true_fractions"] = fractions.set_axis(spots.obs_names).rename_axis(columns=None)
    return spots


def load_pairs(name: str) -> list[tuple[AnnData, AnnData]]:
    """The pairs of a benchmark row: a mixture, `spots:SOURCE` or `cells:SOURCE`.

    A source is a section with cell types, or `breast_wu` for `load_breast_pair`.
    """
    if name == "heart_iss":
        return [load_heart_mixture()]
    if name == "seqfishplus_cortex_svz":
        return load_cortex_mixtures()
    unit, source = name.split(":")
    cells, reference = load_breast_pair() if source == "breast_wu" else split_cells(source)
    return [(pool_cells(cells) if unit == "spots" else cells, reference)]
