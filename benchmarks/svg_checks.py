"""Calibration and power of find_svgs, on the depths and coordinates of real sections."""

from functools import partial

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import average_precision_score

import stbridge
from stbridge.stats.multiple_testing import adjust_pvalues

from . import sections
from .sections import print_table

N_DRAWS = 5
FDR = 0.05
PLANTED_FOLD = {"st_breast_layer2": 3.0, "dlpfc_151673_allgenes": 1.8}
SECTION_NAMES = (*PLANTED_FOLD, "st_mob_rep11", "xenium_breast_crop")


def load_filtered_section(name):
    """Load a section, and drop the genes and spots that have fewer than 10 counts."""
    adata = sections.load_section(name)
    counts = sparse.csr_array(adata.X)
    spots, genes = counts.sum(axis=1) >= 10, counts.sum(axis=0) >= 10
    return build_adata(counts[spots][:, genes], np.asarray(adata.obsm["spatial"], float)[spots])


def build_adata(counts, coords):
    return anndata.AnnData(sparse.csr_array(counts, dtype=np.float32), obsm={"spatial": coords})


def compute_null_means(adata, exponent=1.0, background=0.0):
    """Distribute each gene's total by depth**`exponent`, and add `background` times the mean."""
    depth = adata.X.sum(axis=1).astype(float) ** exponent
    means = np.outer(depth / depth.sum(), adata.X.sum(axis=0))
    return means + background * means.mean()


def draw_negative_binomial(adata, means, inverse_dispersion, rng):
    probabilities = inverse_dispersion / (inverse_dispersion + means)
    counts = rng.negative_binomial(inverse_dispersion, probabilities)
    return build_adata(counts, adata.obsm["spatial"])


def draw_depth_null(adata, rng, **mean_options):
    """Return simulated counts and a mask of the spatial genes, like every function in `NULLS`."""
    means = compute_null_means(adata, **mean_options)
    return draw_negative_binomial(adata, means, 2, rng), np.zeros(adata.n_vars, bool)


def draw_stratified_null(adata, rng):
    """Permute the real spots within strata of 10 spots of similar depth."""
    order = np.argsort(adata.X.sum(axis=1), kind="stable")
    source = np.empty_like(order)
    source[order] = order[np.argsort(np.arange(len(order)) // 10 + rng.random(len(order)))]
    return build_adata(adata.X[source], adata.obsm["spatial"]), np.zeros(adata.n_vars, bool)


def draw_composition_null(adata, rng):
    """Upregulate 10% of the genes 4-fold in one region."""
    selected = _select_genes(adata, np.arange(adata.n_vars), rng)
    means = compute_null_means(adata)
    x = _scale_coords(adata)[:, 0]
    means[np.ix_(x < np.quantile(x, 0.3), selected)] *= 4
    return draw_negative_binomial(adata, means, 5, rng), selected


def draw_planted_genes(adata, rng, fold):
    """Give 10% of the genes a random hotspot, streak or gradient each, of fold change `fold`."""
    selected = _select_genes(adata, np.flatnonzero(adata.X.sum(axis=0) > 100), rng)
    means, points = compute_null_means(adata), _scale_coords(adata)
    for index, gene in enumerate(np.flatnonzero(selected)):
        offsets = points - points[rng.integers(len(points))]
        angle = rng.uniform(0, 2 * np.pi)
        projection = offsets @ [np.cos(angle), np.sin(angle)]
        hotspot, streak = np.linalg.norm(offsets, axis=1) < 0.18, np.abs(projection) < 0.07
        gradient = (projection - projection.min()) / np.ptp(projection)
        means[:, gene] *= 1 + (fold - 1) * (hotspot, streak, gradient)[index % 3]
    return draw_negative_binomial(adata, means, 5, rng), selected


def _select_genes(adata, candidates, rng):
    selected = rng.choice(candidates, min(adata.n_vars // 10, 600, len(candidates)), replace=False)
    return np.isin(np.arange(adata.n_vars), selected)


def _scale_coords(adata):
    return adata.obsm["spatial"] / np.ptp(adata.obsm["spatial"], axis=0).max()


NULLS = {
    "Depth null": draw_depth_null,
    "Depth^0.8": partial(draw_depth_null, exponent=0.8),
    "Constant background": partial(draw_depth_null, background=0.5),
    "Strata null": draw_stratified_null,
    "Composition": draw_composition_null,
}


def score_svgs(adata, truth):
    """Score `find_svgs` on one draw, where `truth` is the mask of the spatial genes."""
    stbridge.find_svgs(adata)
    pvalues, qvalues = adata.var["svg_pvalue"].to_numpy(), adata.var["svg_qvalue"].to_numpy()
    called, is_null = qvalues < FDR, ~truth & ~np.isnan(pvalues)
    scores = {
        "small_pvalue_fraction": np.mean(pvalues[is_null] < 0.05),
        "n_false_calls": called[is_null].sum(),
        "n_false_calls_among_nulls": np.sum(adjust_pvalues(pvalues[is_null]) < FDR),
    }
    if truth.any():
        scores["sensitivity"] = called[truth].mean()
        scores["false_discovery_proportion"] = called[is_null].sum() / max(called.sum(), 1)
        scores["auprc"] = average_precision_score(truth, -np.nan_to_num(pvalues, nan=1.0))
    return scores


def repeat_draws(check, adata, n_draws=N_DRAWS):
    return pd.DataFrame(score_svgs(*check(adata, np.random.default_rng(s))) for s in range(n_draws))


def summarize_calibration(name):
    adata = load_filtered_section(name)
    stbridge.find_svgs(adata)
    runs = [repeat_draws(check, adata) for check in NULLS.values()]
    cells = [
        f"{run.small_pvalue_fraction.mean():.1%}; {run.n_false_calls_among_nulls.mean():.1f} "
        f"({run.n_false_calls_among_nulls.max()})"
        for run in runs
    ]
    return [f"`{name}`", f"{adata.n_vars:,}", f"{adata.uns['svg']['n_called']:,}", *cells]


def summarize_power(name, fold):
    run = repeat_draws(partial(draw_planted_genes, fold=fold), load_filtered_section(name)).mean()
    return [
        f"`{name}`",
        f"{fold:g}",
        run["sensitivity"],
        run["false_discovery_proportion"],
        run["auprc"],
    ]


def main():
    print(f"\nFlat genes, {N_DRAWS} draws:")
    print(f"fraction with p < 0.05; mean (maximum) called at FDR {FDR}.")
    print("In the composition check they are adjusted separately from the upregulated genes.")
    print_table(
        ["Data", "Genes", "Called in the real data", *NULLS],
        map(summarize_calibration, SECTION_NAMES),
    )
    header = ["Planted genes", "Fold", "Sensitivity", "False discovery proportion", "AUPRC"]
    print_table(
        header, map(summarize_power, PLANTED_FOLD, PLANTED_FOLD.values(), strict=True), digits=3
    )
