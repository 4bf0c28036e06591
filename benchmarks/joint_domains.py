"""Domains of several sections that are clustered jointly."""

from collections.abc import Iterator

import anndata
import numpy as np
from anndata import AnnData
from scipy import sparse

from .domain_checks import compute_ari, fit_domains
from .sections import count_regions, load_samples, load_section, print_table

_SYNOVIUM_SECTIONS = ("RA1_2", "RA3_2", "RA4_2")
_TILED_SECTIONS = {"dlpfc_151673": 4, "osmfish": 3, "her2st_H1": 2}  # tiles per side


def split_into_tiles(adata: AnnData, tiles_per_side: int) -> AnnData:
    """Return a copy of `adata` whose `obs["section"]` is the tile of a square grid."""
    coords = np.asarray(adata.obsm["spatial"], float)
    grid_indices = (tiles_per_side * (coords - coords.min(axis=0)) / np.ptp(coords, axis=0)).astype(
        int
    )
    tiled = adata.copy()
    tiled.obs["section"] = (
        np.minimum(grid_indices, tiles_per_side - 1) @ [tiles_per_side, 1]
    ).astype(str)
    return tiled


def iter_studies() -> Iterator[tuple[str, list[AnnData]]]:
    """Yield the name and the sections of each study."""
    for row in ("DLPFC", "mPFC", "Heart", "Breast"):
        yield row, load_samples(row)
    synovium = load_samples("Synovium")
    yield "Synovium", [s for s in synovium if s.obs["sample"].iloc[0] in _SYNOVIUM_SECTIONS]
    yield "mPFC with batch effects", add_batch_effects(load_samples("mPFC"))


def add_batch_effects(samples: list[AnnData]) -> list[AnnData]:
    """Thin each gene of each sample binomially, with a probability between 0.3 and 1."""
    rng = np.random.default_rng(0)
    for sample in samples:
        counts = sparse.csr_array(sample.X, dtype=np.int64)
        counts.data = rng.binomial(counts.data, rng.uniform(0.3, 1, sample.n_vars)[counts.indices])
        counts.eliminate_zeros()
        sample.X = counts
    return samples


def _score_alone(sample: AnnData) -> float:
    return compute_ari(fit_domains(sample, count_regions(sample)))


def _format_scores(scores: list[float]) -> str:
    return f"{np.mean(scores):.2f} ({', '.join(f'{score:.2f}' for score in scores)})"


def _iter_rows() -> Iterator[list[object]]:
    for name, samples in iter_studies():
        study = anndata.concat(samples, label="section", index_unique="-")
        study = fit_domains(study, count_regions(study), sample_key="section")
        section_rows = study.obs.groupby("section", observed=True).indices.values()
        yield [
            name,
            f"{study.uns['domain']['n_batch_groups']} of {len(samples)}",
            compute_ari(study),
            _format_scores([compute_ari(study[rows]) for rows in section_rows]),
            _format_scores([_score_alone(sample) for sample in samples]),
        ]
    for name, tiles_per_side in _TILED_SECTIONS.items():
        section = load_section(name)
        tiled = split_into_tiles(section, tiles_per_side)
        tiled = fit_domains(tiled, count_regions(section), sample_key="section")
        groups = f"{tiled.uns['domain']['n_batch_groups']} of {tiled.obs['section'].nunique()}"
        yield [f"`{name}` in tiles", groups, compute_ari(tiled), "", _score_alone(section)]


def main() -> None:
    print_table(["ARI", "Groups", "Pooled", "Within sections", "Alone"], _iter_rows())
