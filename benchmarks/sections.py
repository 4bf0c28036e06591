"""The public sections, grouped into the rows of the accuracy benchmark."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

SECTION_GROUPS = {
    "DLPFC": ["dlpfc_151673", "dlpfc_151674"],
    "DLPFC, 200 genes": ["dlpfc_151507_200g"],
    "her2st": ["her2st_A1", "her2st_C1", "her2st_G2", "her2st_H1"],
    "mPFC": ["starmap_mpfc"],
    "MERFISH": ["merfish_hypothalamus"],
    "osmFISH": ["osmfish"],
}
# The twelve rows of the domain benchmark.
DOMAIN_ROWS = {
    "DLPFC": ["dlpfc_151673", "dlpfc_151674"],
    "DLPFC panels": ["dlpfc_151507_200g", "dlpfc_151508_200g", "dlpfc_151510_500g"],
    "mPFC": ["starmap_mpfc"],
    "MERFISH": ["merfish_hypothalamus"],
    "osmFISH": ["osmfish"],
    "BaristaSeq": ["baristaseq_visp_1"],
    "Breast": SECTION_GROUPS["her2st"],
    "Pancreas": ["st_pdac_a_regions"],
    "Melanoma": ["st_melanoma_mel1_rep2"],
    "Synovium": ["st_synovium"],
    "Heart": ["st_heart_6pcw"],
    "Olfactory bulb": ["st_mob_rep12"],
}
_HEART_SECTIONS = ("3", "4", "5", "6")  # the sections that are large and well annotated


def get_section_path(name: str) -> Path:
    if not os.environ.get("STBRIDGE_DATA"):
        raise SystemExit(
            "Set STBRIDGE_DATA to the directory of public data; see docs/benchmarks.md."
        )
    return Path(os.environ["STBRIDGE_DATA"]) / "sections" / f"{name}.h5ad"


def load_section(name: str) -> AnnData:
    return anndata.read_h5ad(get_section_path(name))


def load_samples(group_name: str) -> list[AnnData]:
    """Load a row of `SECTION_GROUPS` or `DOMAIN_ROWS`, with one AnnData per annotated sample."""
    results = []
    for adata in map(load_section, (SECTION_GROUPS | DOMAIN_ROWS)[group_name]):
        samples = adata.obs.get("sample")
        names = [] if samples is None else samples.unique()
        if group_name == "Heart":
            names = [name for name in names if str(name)[0] in _HEART_SECTIONS]
        subsets = [adata] if samples is None else [adata[samples == name] for name in names]
        results += [subset.copy() for subset in subsets if count_regions(subset) > 1]
    return results


def tile_section(name: str, n_spots: int) -> AnnData:
    """Tile copies of a section on a grid, each binomially thinned to 90% of the counts."""
    section, rng = load_section(name), np.random.default_rng(0)
    n_copies, counts = round(n_spots / section.n_obs), sparse.csr_array(section.X, dtype=np.float32)
    coords = np.asarray(section.obsm["spatial"], float)
    grid_offsets = np.column_stack(np.divmod(np.arange(n_copies), int(np.sqrt(n_copies))))
    matrix = sparse.vstack([counts] * n_copies, format="csr")
    for chunk in np.array_split(matrix.data, n_copies):
        chunk[:] = rng.binomial(chunk.astype(int), 0.9)
    matrix.eliminate_zeros()
    obs = pd.concat([section.obs[["annotation"]]] * n_copies, ignore_index=True).rename(index=str)
    spatial = np.vstack([coords + 1.1 * np.ptp(coords, axis=0) * offset for offset in grid_offsets])
    return AnnData(matrix, obs, section.var, obsm={"spatial": spatial})


def count_regions(adata: AnnData) -> int:
    return int(adata.obs["annotation"].nunique())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 2) -> None:
    """Print a Markdown table, flushing each row as soon as it is computed."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = [f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
