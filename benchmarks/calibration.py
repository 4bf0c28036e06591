"""Null checks of markers, domains and variable genes, on the counts and positions of real sections.

Each check takes a section from `load_labeled` and a random generator, and scores one draw.
"""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import stbridge
from stbridge.stats.multiple_testing import adjust_pvalues

from . import sections, svg_checks
from .sections import print_table
from .svg_checks import FDR, build_adata, draw_depth_null

SECTION_NAMES = ("dlpfc_151673", "her2st_H1", "merfish_hypothalamus", "xenium_breast_crop")
LAYER_MARKERS = {"MBP": "WM", "PCP4": "L5", "HPCAL1": "L2", "KRT17": "L6", "RORB": "L4"}
N_DRAWS = 5
N_DOMAIN_DRAWS = 20
_MAX_FLAT_GENES = 1000


def load_labeled(name: str) -> AnnData:
    """A section with its published regions, or else its cell types, in `obs["group"]`."""
    adata, original = svg_checks.load_filtered_section(name), sections.load_section(name)
    labels = original.obs["annotation" if "annotation" in original.obs else "cell_type"]
    adata.obs["group"] = labels.array[np.ravel(original.X.sum(axis=1)) >= 10]
    return adata


def permute_positions(adata: AnnData, rng: np.random.Generator) -> AnnData:
    return build_adata(adata.X, rng.permutation(adata.obsm["spatial"]))


def draw_depth_only(adata: AnnData, rng: np.random.Generator) -> AnnData:
    return draw_depth_null(adata, rng)[0]


def draw_poisson_noise(n_spots: int, n_genes: int, rng: np.random.Generator) -> AnnData:
    means = rng.lognormal(-2, 1, n_genes)
    return build_adata(rng.poisson(means, (n_spots, n_genes)), rng.random((n_spots, 2)))


def thin_along_gradient(adata: AnnData, rng: np.random.Generator, min_capture: float) -> AnnData:
    """Permuted positions, with counts thinned from 1 on one side to `min_capture` on the other."""
    coords, counts = rng.permutation(adata.obsm["spatial"]), adata.X.copy()
    capture = np.interp(coords[:, 0], np.quantile(coords[:, 0], [0, 1]), [1, min_capture])
    counts.data[:] = rng.binomial(counts.data.astype(int), capture.repeat(np.diff(counts.indptr)))
    return build_adata(counts, coords)


def score_markers(table: pd.DataFrame) -> tuple[float, int]:
    """The fraction of p-values under 0.05, and the number of genes called in any group."""
    called = table.loc[table["qvalue"] < FDR, "gene_index"]
    return float((table["pvalue"].dropna() < 0.05).mean()), called.nunique()


def check_depth_markers(adata: AnnData, rng: np.random.Generator) -> tuple[float, int]:
    simulated = draw_depth_only(adata, rng)
    simulated.obs["group"] = adata.obs["group"]
    return score_markers(stbridge.find_markers(simulated, "group"))


def check_clustered_markers(adata: AnnData, rng: np.random.Generator) -> tuple[float, int]:
    permuted = permute_positions(adata, rng)
    stbridge.find_domains(permuted, 5)
    return score_markers(stbridge.find_markers(permuted))


def check_flat_markers(adata: AnnData, rng: np.random.Generator) -> tuple[float, int]:
    """Depth-only genes beside the real ones, with domains that are found from both."""
    genes = rng.choice(adata.n_vars, min(adata.n_vars, _MAX_FLAT_GENES), replace=False)
    counts = sparse.hstack([adata.X, draw_depth_only(adata, rng).X[:, genes]])
    joined = build_adata(counts, adata.obsm["spatial"])
    stbridge.find_domains(joined)
    table = stbridge.find_markers(joined)
    flat = table[table["gene_index"] >= adata.n_vars]
    # Beside true markers, a 5% false discovery rate allows false calls: adjust these separately.
    qvalues = flat.groupby("group", observed=True)["pvalue"].transform(adjust_pvalues)
    return score_markers(flat.assign(qvalue=qvalues))


def check_capture_gradient(
    adata: AnnData, rng: np.random.Generator, min_capture: float
) -> tuple[float, int]:
    thinned = thin_along_gradient(adata, rng, min_capture)
    scores = svg_checks.score_svgs(thinned, np.zeros(adata.n_vars, bool))
    return float(scores["small_pvalue_fraction"]), int(scores["n_false_calls"])


GENE_CHECKS = {
    "Markers, depth only": check_depth_markers,
    "Markers, after clustering": check_clustered_markers,
    "Markers, flat genes": check_flat_markers,
    "Variable genes, capture to 0.5": partial(check_capture_gradient, min_capture=0.5),
    "Variable genes, capture to 0.25": partial(check_capture_gradient, min_capture=0.25),
}
DOMAIN_NULLS = {
    "Permuted positions": permute_positions,
    "Depth null": draw_depth_only,
    "Capture to 0.25": partial(thin_along_gradient, min_capture=0.25),
}


def count_domains(adata: AnnData) -> int:
    stbridge.find_domains(adata)
    return int(adata.uns["domain"]["n_domains"])


def rank_layer_markers(adata: AnnData) -> pd.DataFrame:
    """The rows of `LAYER_MARKERS` in the markers of the annotated layers, with their `rank`."""
    table = stbridge.find_markers(adata, "annotation")
    table["rank"] = table.groupby("group", observed=True).cumcount() + 1
    return table.set_index(["gene", "group"]).loc[list(LAYER_MARKERS.items())]


def _make_generators(n_draws: int) -> Iterator[np.random.Generator]:
    return map(np.random.default_rng, range(n_draws))


def _summarize_gene_checks(adatas: list[AnnData]) -> Iterator[list[str]]:
    for name, check in GENE_CHECKS.items():
        runs = [np.array([check(a, rng) for rng in _make_generators(N_DRAWS)]) for a in adatas]
        yield [
            name,
            *(f"{r[:, 0].mean():.1%}; {r[:, 1].mean():.1f} ({r[:, 1].max():.0f})" for r in runs),
        ]


def _summarize_domain_checks(adatas: list[AnnData]) -> Iterator[list[object]]:
    for name, draw in DOMAIN_NULLS.items():
        runs = [
            [count_domains(draw(a, rng)) for rng in _make_generators(N_DOMAIN_DRAWS)]
            for a in adatas
        ]
        yield [name, *(run.count(1) for run in runs)]


def main() -> None:
    logging.getLogger("stbridge").setLevel(logging.ERROR)  # five domains in noise always warn
    adatas, header = list(map(load_labeled, SECTION_NAMES)), [f"`{name}`" for name in SECTION_NAMES]
    print(f"\n{N_DRAWS} draws: fraction with p < 0.05; mean (maximum) genes called at FDR {FDR}.")
    print_table(["Check", *header], _summarize_gene_checks(adatas))
    print(f"\nRuns of {N_DOMAIN_DRAWS} that find one domain:")
    print_table(["Null", *header], _summarize_domain_checks(adatas))
    noise = (draw_poisson_noise(3000, 15_000, rng) for rng in _make_generators(N_DOMAIN_DRAWS))
    print(f"\nPoisson noise, 3,000 by 15,000: {list(map(count_domains, noise)).count(1)}.")
    markers = rank_layer_markers(sections.load_section("dlpfc_151673"))
    rows = (
        [*row.Index, row.rank, row.log2_fold_change, f"{row.qvalue:.0e}"]
        for row in markers.itertuples()
    )
    print_table(["Gene", "Layer", "Rank", "log2 fold change", "q-value"], rows)
