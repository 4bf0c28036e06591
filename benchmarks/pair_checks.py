"""Calibration, power and cost of find_interactions, on real depths and coordinates."""

from functools import partial
from time import process_time

import numpy as np
import pandas as pd
from scipy import sparse

import stbridge

from . import sections
from .sections import print_table
from .svg_checks import FDR, draw_negative_binomial, load_filtered_section
from .timing import measure_peak_megabytes

SECTION_NAMES = ("st_pdac_a", "dlpfc_151673_allgenes", "merfish_hypothalamus")
LENGTH_SCALES = (0.02, 0.05, 0.15, 0.4)  # fractions of the tissue's width
N_PAIRS = 500
N_DRAWS = 3
N_SHUFFLES = 10
LOG_RATE_STD = 0.7  # the standard deviation of a gene's log rate
PUBLISHED_PAIRS = (("TIMP1", "CD63"), ("LAMC2", "ITGB4"), ("SEMA3F", "PLXNA3"))


def get_human_pairs_path():
    return sections.get_section_path("any").parents[1] / "pairs" / "connectomedb2020_human.csv"


def draw_smooth_fields(coords, length_scale, n_fields, rng):
    """Independent Gaussian fields with an RBF kernel: white noise on a grid, blurred."""
    points = coords / np.ptp(coords, axis=0).max() / length_scale
    nodes = [np.arange(axis.min() - 2, axis.max() + 3, 0.8) for axis in points.T]
    x_weights, y_weights = (
        np.exp(-((axis[:, None] - axis_nodes) ** 2))
        for axis, axis_nodes in zip(points.T, nodes, strict=True)
    )
    kernel = (x_weights[:, :, None] * y_weights[:, None]).reshape(len(points), -1)
    kernel = sparse.csr_array(
        np.where(kernel > 1e-3, kernel, 0) / np.linalg.norm(kernel, axis=1)[:, None]
    )
    return kernel @ rng.normal(size=(kernel.shape[1], n_fields))


def score_simulated_pairs(adata, length_scale, rng, n_planted=0):
    """Test pairs of smooth genes with real totals, among as many null genes.

    The ligand and the receptor of the first `n_planted` pairs have the same field.
    """
    fields = draw_smooth_fields(adata.obsm["spatial"], length_scale, 2 * N_PAIRS, rng)
    fields[:, N_PAIRS : N_PAIRS + n_planted] = fields[:, :n_planted]
    totals, depth = adata.X.sum(axis=0), adata.X.sum(axis=1).astype(float)
    gene_totals = rng.choice(totals, (2, N_PAIRS))
    gene_totals[:, :n_planted] = rng.choice(totals[totals > adata.n_obs / 2], (2, n_planted))
    rates = np.hstack([np.exp(LOG_RATE_STD * fields - LOG_RATE_STD**2 / 2), np.ones(fields.shape)])
    simulated = draw_negative_binomial(
        adata, rates * np.outer(depth / depth.sum(), np.tile(gene_totals.ravel(), 2)), 5, rng
    )
    names = simulated.var_names
    pairs = pd.DataFrame({"ligand": names[:N_PAIRS], "receptor": names[N_PAIRS : 2 * N_PAIRS]})
    table = stbridge.find_interactions(simulated, pairs).dropna()
    return table.assign(planted=table["ligand"].astype(int) < n_planted)


def repeat_draws(adata, length_scale, **options):
    rngs = map(np.random.default_rng, range(N_DRAWS))
    return pd.concat(score_simulated_pairs(adata, length_scale, rng, **options) for rng in rngs)


def summarize_calibration(name):
    runs = map(partial(repeat_draws, load_filtered_section(name)), LENGTH_SCALES)
    cells = [f"{(run.pvalue < 0.05).mean():.1%}; {(run.qvalue < FDR).sum()}" for run in runs]
    return [f"`{name}`", *cells]


def summarize_power(name):
    runs = map(
        partial(repeat_draws, load_filtered_section(name), n_planted=N_PAIRS // 10), LENGTH_SCALES
    )
    calls = [(run.qvalue < FDR, run.planted) for run in runs]
    cells = [
        f"{called[planted].mean():.0%}; {called[~planted].sum()} of {called.sum()}"
        for called, planted in calls
    ]
    return [f"`{name}`", *cells]


def report_pancreas_pairs():
    adata = sections.load_section("st_pdac_a")
    table = stbridge.find_interactions(adata, get_human_pairs_path()).dropna()
    coords, shuffled = np.asarray(adata.obsm["spatial"]), []
    for seed in range(N_SHUFFLES):
        adata.obsm["spatial"] = np.random.default_rng(seed).permutation(coords)
        shuffled.append(
            int((stbridge.find_interactions(adata, get_human_pairs_path()).qvalue < FDR).sum())
        )
    print(f"\n`st_pdac_a`: {(table.qvalue < FDR).sum()} of {len(table):,} pairs are called.")
    print(f"With the coordinates shuffled: {shuffled}.")
    table = table.assign(rank=table.index + 1).set_index(["ligand", "receptor"])
    columns = ["rank", "kl", "effect", "pvalue", "qvalue", "specificity_pvalue"]
    rows = [["-".join(p), *(f"{v:.3g}" for v in table.loc[p, columns])] for p in PUBLISHED_PAIRS]
    print_table(["Published pair", *columns], rows)


def measure_cpu_seconds(function):
    """Return the minimum CPU time of three calls of `function`."""
    timestamps = [process_time()]
    for _ in range(3):
        function()
        timestamps.append(process_time())
    return float(np.diff(timestamps).min())


def measure_cost(adata):
    function = partial(stbridge.find_interactions, adata, get_human_pairs_path())
    pair_seconds, svg_seconds = (
        measure_cpu_seconds(function),
        measure_cpu_seconds(partial(stbridge.find_svgs, adata)),
    )
    return [
        f"{adata.n_obs:,}",
        pair_seconds,
        svg_seconds,
        pair_seconds / svg_seconds,
        round(measure_peak_megabytes(function)),
    ]


def main():
    header = ["Data", *(f"Length {length_scale:g}" for length_scale in LENGTH_SCALES)]
    print(f"\nIndependent smooth genes, {N_DRAWS} draws of {N_PAIRS} pairs:")
    print(f"fraction with p < 0.05; number called at FDR {FDR}.")
    print_table(header, map(summarize_calibration, SECTION_NAMES))
    print("\nA tenth of the pairs planted: sensitivity; false calls.")
    print_table(header, map(summarize_power, SECTION_NAMES))
    report_pancreas_pairs()
    print("\n`dlpfc_151673_allgenes`, tiled, with the whole human table: CPU seconds.")
    header = ["Spots", "find_interactions", "find_svgs", "Ratio", "Peak MB beyond the input"]
    make_tiled = partial(sections.tile_section, "dlpfc_151673_allgenes")
    print_table(header, (measure_cost(make_tiled(n_spots)) for n_spots in (3000, 12_000, 26_000)))
