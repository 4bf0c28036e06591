"""Calibration, power and cost of find_gradients, on real depths, coordinates and groups."""

from functools import lru_cache, partial

import anndata
import numpy as np
import pandas as pd

import stbridge
from stbridge.stats.multiple_testing import FDR

from .pair_checks import LOG_RATE_STD, draw_smooth_fields
from .sections import load_section, print_table
from .svg_checks import draw_negative_binomial
from .timing import measure_process

STRUCTURES = {
    "Xenium, DCIS": ("xenium_breast_crop", "cell_type", ["DCIS_1", "DCIS_2"]),
    "DLPFC, white matter": ("dlpfc_151673", "annotation", ["WM"]),
    "MERFISH, PVH": ("merfish_hypothalamus", "annotation", ["PVH"]),
}
LENGTH_SCALES = (None, 0.02, 0.05, 0.15)  # fractions of the tissue's width
GENE_COUNT = 400
PLANTED_GENE_COUNT = 40
TYPE_COUNT = 25
FIELD_POOL_SIZE = 1200
DRAW_COUNT = 5
TYPE_DRAW_COUNT = 8
STEP_FOLD_CHANGE = 8


@lru_cache(maxsize=1)
def load_structure(name):
    """The section, with the columns `in_group` and `distance`."""
    section_name, groupby, group = STRUCTURES[name]
    adata = load_section(section_name)
    adata.obsm["spatial"] = np.asarray(adata.obsm["spatial"], float)
    adata.obs["in_group"] = adata.obs[groupby].isin(group)
    stbridge.find_gradients(adata, "in_group", True)
    adata.uns["name"] = name
    return adata


@lru_cache(maxsize=len(LENGTH_SCALES))
def draw_field_pool(name, length_scale):
    coords, rng = load_structure(name).obsm["spatial"], np.random.default_rng(len(name))
    return draw_smooth_fields(coords, length_scale, FIELD_POOL_SIZE, rng).astype(np.float32)


def draw_rates(adata, length_scale, count, rng, std=LOG_RATE_STD):
    if length_scale is None:
        return np.ones((adata.n_obs, count))
    fields = draw_field_pool(adata.uns["name"], length_scale)
    fields = fields[:, rng.choice(FIELD_POOL_SIZE, count, replace=False)]
    return np.exp(std * fields - std**2 / 2)


def compute_planted_rates(adata, count, rng):
    """Twofold changes outside the group, up or down, with exponential decay from the boundary.

    The decay lengths are 0.3 to 2 times the median distance.
    """
    distances = adata.obs["distance"].to_numpy()[:, None]
    outside = distances[distances > 0]
    lengths = np.median(outside) * np.exp(rng.uniform(np.log(0.3), np.log(2), count))
    decay = np.exp(-np.maximum(distances - outside.min(), 0) / lengths)
    return 2 ** (rng.choice([-1, 1], count) * decay)


def score_simulated_genes(adata, length_scale, rng, planted_count=0, has_step=False):
    """Test genes with real totals, among twice as many without a pattern, which define depth."""
    rates = draw_rates(adata, length_scale, GENE_COUNT, rng)
    rates[:, :planted_count] *= compute_planted_rates(adata, planted_count, rng)
    if has_step:
        rates[adata.obs["in_group"]] *= STEP_FOLD_CHANGE ** rng.choice([-1.0, 1.0], GENE_COUNT)
    totals, depth = (np.ravel(adata.X.sum(axis=axis)).astype(float) for axis in (0, 1))
    means = np.outer(depth / depth.sum(), rng.choice(totals, GENE_COUNT))
    simulated = draw_negative_binomial(adata, np.hstack([means * rates, means]), 5, rng)
    simulated.obs["in_group"] = adata.obs["in_group"].to_numpy()
    table = stbridge.find_gradients(simulated, "in_group", True)
    genes = table["gene"].astype(int)
    return table.assign(
        is_simulated=genes < GENE_COUNT,
        is_planted=(genes < planted_count) & (table["side"] == "outside"),
    )


def score_simulated_types(adata, length_scale, rng, planted_count=0):
    """Test types of 2% of the spots each, drawn from independent fields."""
    rates = 0.02 * draw_rates(adata, length_scale, TYPE_COUNT, rng, std=1.2)
    rates[:, :planted_count] *= compute_planted_rates(adata, planted_count, rng)
    weights = np.c_[rates, np.full(adata.n_obs, 0.5)].cumsum(axis=1)
    codes = (weights < rng.random((adata.n_obs, 1)) * weights[:, -1:]).sum(axis=1)
    adata.obs["simulated_type"] = codes
    top_genes = np.argsort(np.ravel(adata.X.sum(axis=0)))[-20:]
    subset = adata[:, top_genes].copy()
    stbridge.find_gradients(subset, "in_group", True, cell_type_key="simulated_type")
    table = subset.uns["distance"]["cell_types"]
    types = table["cell_type"].astype(int)
    return table.assign(
        is_simulated=types < TYPE_COUNT,
        is_planted=(types < planted_count) & (table["side"] == "outside"),
    )


def repeat_draws(score, draw_count):
    return pd.concat(score(np.random.default_rng([1, seed])) for seed in range(draw_count))


def format_null_rates(table):
    pvalues = table.loc[table["is_simulated"], "pvalue"]
    return f"{(pvalues < 0.05).mean():.1%} ({(pvalues < 0.001).mean():.2%})"


def format_power(table, planted_total):
    is_planted = table.loc[table["qvalue"] < FDR, "is_planted"]
    false_fraction = (~is_planted).sum() / max(len(is_planted), 1)
    return f"{is_planted.sum() / planted_total:.0%} ({false_fraction:.1%})"


def iter_null_rows():
    for name in STRUCTURES:
        adata = load_structure(name)
        for label, score, draw_count in (
            ("genes", score_simulated_genes, 1),
            ("genes with a step", partial(score_simulated_genes, has_step=True), 1),
            ("types", score_simulated_types, TYPE_DRAW_COUNT),
        ):
            tables = (repeat_draws(partial(score, adata, s), draw_count) for s in LENGTH_SCALES)
            yield [name, label, *map(format_null_rates, tables)]


def iter_power_rows(name):
    adata = load_structure(name)
    for label, score, count in (
        ("genes", score_simulated_genes, PLANTED_GENE_COUNT),
        ("types", score_simulated_types, TYPE_COUNT // 3),
    ):
        tables = (
            repeat_draws(partial(score, adata, scale, planted_count=count), DRAW_COUNT)
            for scale in LENGTH_SCALES
        )
        yield [name, label, *(format_power(table, count * DRAW_COUNT) for table in tables)]


def report_speed(spot_counts=(250_000, 1_000_000)):
    """Time tiled copies of the Xenium crop. Peak memory includes the interpreter and the counts."""
    rows = []
    for spot_count in spot_counts:
        setup = (
            "import stbridge; from benchmarks.gradients import tile_xenium_crop;"
            f"adata = tile_xenium_crop({spot_count});"
        )
        setup_seconds, _ = measure_process(setup)
        seconds, gigabytes = measure_process(
            setup + "stbridge.find_gradients(adata, 'cell_type', ['DCIS_1', 'DCIS_2'])"
        )
        rows.append([f"{spot_count:,}", seconds - setup_seconds, gigabytes])
    print_table(["Cells", "Seconds", "Peak GB"], rows, 1)


def tile_xenium_crop(spot_count):
    adata = load_section("xenium_breast_crop")
    copy_count = max(round(spot_count / adata.n_obs), 1)
    offsets = np.column_stack(np.divmod(np.arange(copy_count), int(np.sqrt(copy_count))))
    coords = np.asarray(adata.obsm["spatial"], float)
    tiled = anndata.concat([adata] * copy_count, index_unique="-")
    tiled.obsm["spatial"] = np.vstack([coords + np.ptp(coords, axis=0) * step for step in offsets])
    return tiled


def main():
    header = ["Structure", "Features", "No field", *map(str, LENGTH_SCALES[1:])]
    first_name, *_ = STRUCTURES
    print("Twofold gradients found at q < 0.05 (false calls), by the length scale of the field")
    print_table(header, iter_power_rows(first_name))
    print("\nNull features with p < 0.05 (p < 0.001)")
    print_table(header, iter_null_rows())
