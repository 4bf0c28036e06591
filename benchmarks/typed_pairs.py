"""Calibration, power and cost of find_interactions with cell types, on real cells and depths."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import stbridge
from stbridge.core.neighbors import build_neighbor_graph

from .pair_checks import LOG_RATE_STD, draw_smooth_fields, get_human_pairs_path
from .sections import load_section, print_table
from .svg_checks import FDR
from .timing import measure_seconds

SECTION_NAMES = ("xenium_breast_crop", "cosmx_lung_crop", "merfish_hypothalamus")
N_PAIRS = 100
N_PLANTED = 20
N_DRAWS = 3
MEAN_COUNT_RANGE = (0.05, 2.0)  # per cell
MANY_CONTACTS = 1000
MIN_PLANTED_CELLS = 100  # of each type that touch the other, and that do not
SPILLOVER = 0.3
NULLS = {
    "No pattern": {"length_scale": None},
    "Smooth, 0.02": {"length_scale": 0.02},
    "Smooth, 0.05": {"length_scale": 0.05},
    "Smooth, 0.15": {"length_scale": 0.15},
    "Capture efficiency": {"capture_std": 0.5},
    "Spillover": {"spillover": SPILLOVER},
    "Spillover, co-expression": {"spillover": SPILLOVER, "coexpression_std": LOG_RATE_STD},
}


class Tissue:
    """The positions, types, depths and contacts of a real section."""

    def __init__(self, name):
        section = load_section(name)
        self.obs, self.coords = (
            section.obs[["cell_type"]],
            np.asarray(section.obsm["spatial"], float),
        )
        self.types = pd.Categorical(self.obs["cell_type"])
        self.depth = np.asarray(section.X.sum(axis=1), float).ravel()
        self.graph = build_neighbor_graph(self.coords, np.zeros(len(self.depth), int))

    def flag_touching(self, own, other):
        return (self.types == own) & (self.graph @ (self.types == other) > 0)

    def list_plantable_types(self):
        def has_enough_cells(own, other):
            n_touching = self.flag_touching(own, other).sum()
            return min(n_touching, (self.types == own).sum() - n_touching) >= MIN_PLANTED_CELLS

        names = self.types.categories
        return [
            (sender, receiver)
            for sender in names
            for receiver in names
            if sender != receiver
            and has_enough_cells(sender, receiver)
            and has_enough_cells(receiver, sender)
        ]


def draw_mean_counts(tissue, rng, length_scale=0.05, coexpression_std=0.0):
    """Cells by genes, at the mean depth: a level for each type times a Gaussian field."""
    shape = (len(tissue.depth), 2 * N_PAIRS)
    logs = rng.uniform(*np.log(MEAN_COUNT_RANGE), (len(tissue.types.categories) + 1, shape[1]))
    logs = logs[tissue.types.codes]
    logs += coexpression_std * np.tile(rng.normal(size=(shape[0], N_PAIRS)), 2)
    if length_scale:
        logs += LOG_RATE_STD * draw_smooth_fields(tissue.coords, length_scale, shape[1], rng)
    return np.exp(logs - (LOG_RATE_STD**2 * bool(length_scale) + coexpression_std**2) / 2)


def score_pairs(tissue, means, rng, capture_std=0.0, spillover=0.0):
    """Draw negative binomial counts, and test gene i with gene `N_PAIRS` + i."""
    means = means * rng.gamma(5, 1 / 5, means.shape)
    # One more gene stands for the rest of the panel.
    means = np.c_[means, np.maximum(1000 - means.sum(axis=1), 0)]
    capture = np.exp(capture_std * draw_smooth_fields(tissue.coords, 0.02, 1, rng))
    means *= capture * (tissue.depth / tissue.depth.mean())[:, None]
    shares = means / np.maximum(tissue.graph.sum(axis=1), 1)[:, None]
    counts = rng.poisson((1 - spillover) * means + spillover * (tissue.graph @ shares))
    adata = AnnData(sparse.csr_array(counts), tissue.obs, obsm={"spatial": tissue.coords})
    names = adata.var_names
    pairs = pd.DataFrame({"ligand": names[:N_PAIRS], "receptor": names[N_PAIRS:-1]})
    return stbridge.find_interactions(adata, pairs, cell_type_key="cell_type")


def score_null(tissue, rng, capture_std=0.0, spillover=0.0, **options):
    return score_pairs(
        tissue, draw_mean_counts(tissue, rng, **options), rng, capture_std, spillover
    )


def plant_induction(tissue, sender, receiver, rng):
    """Each gene is doubled in the cells that touch the other type."""
    return 1 + tissue.flag_touching(sender, receiver), 1 + tissue.flag_touching(receiver, sender)


def plant_correlation(tissue, sender, receiver, rng):
    """Each sender has a standard normal activity, and each receiver the standardized sum of that
    of its senders. Both genes double per unit of activity.
    """
    is_sender = tissue.types == sender
    activity = is_sender * rng.normal(size=len(is_sender))
    received = tissue.graph @ activity / np.sqrt(np.maximum(tissue.graph @ is_sender, 1))
    return 2**activity, 2 ** (received * (tissue.types == receiver))


def plant_binary_correlation(tissue, sender, receiver, rng):
    """The ligand is doubled in half of the senders, and the receptor in the receivers that touch
    one of those.
    """
    is_active = (tissue.types == sender) & (rng.random(len(tissue.depth)) < 0.5)
    return 1 + is_active, 1 + ((tissue.types == receiver) & (tissue.graph @ is_active > 0))


def score_planted(tissue, plant, mean_count, rng):
    means, candidates = draw_mean_counts(tissue, rng), tissue.list_plantable_types()
    planted = []
    for pair, index in enumerate(rng.integers(len(candidates), size=N_PLANTED)):
        factors = plant(tissue, *candidates[index], rng)
        for gene, name, factor in zip(
            (pair, N_PAIRS + pair), candidates[index], factors, strict=True
        ):
            is_type = tissue.types == name
            means[is_type, gene] *= mean_count / means[is_type, gene].mean()
            means[:, gene] *= factor
        planted.append((str(pair), *candidates[index]))
    table = score_pairs(tissue, means, rng).set_index(["ligand", "sender", "receiver"])
    return table.assign(planted=table.index.isin(planted))


def summarize_calibration(tissues, null_name):
    tables = (
        score_null(tissue, np.random.default_rng(0), **NULLS[null_name]) for tissue in tissues
    )
    cells = [
        f"{(table.pvalue < 0.05).mean():.1%}; {(table.qvalue < FDR).sum()}" for table in tables
    ]
    return [null_name, *cells]


def summarize_power(tissue, plant, mean_count):
    rngs = map(np.random.default_rng, range(N_DRAWS))
    table = pd.concat(score_planted(tissue, plant, mean_count, rng) for rng in rngs)
    calls = table.planted[table.qvalue < FDR]
    sensitivity = f"{calls.sum() / (N_DRAWS * N_PLANTED):.0%}"
    large = table[table.planted & (table.n_contacts >= MANY_CONTACTS)]
    return [
        plant.__name__,
        mean_count,
        sensitivity,
        f"{(large.qvalue < FDR).sum()} of {len(large)}",
        f"{(~calls).sum()} of {len(calls)}",
    ]


def report_real_pairs(name):
    table = stbridge.find_interactions(
        load_section(name), get_human_pairs_path(), cell_type_key="cell_type"
    )
    print(f"\n`{name}`: {(table.qvalue < FDR).sum()} of {len(table):,} combinations are called.")
    print_table(table.columns, table.head(12).itertuples(index=False), digits=3)


def report_speed(sizes=(250_000, 1_000_000)):
    section, rows = load_section(SECTION_NAMES[0]), []
    coords = np.asarray(section.obsm["spatial"], float)
    for size in sizes:
        n_copies = max(round(size / section.n_obs), 1)
        offsets = np.column_stack(np.divmod(np.arange(n_copies), int(np.sqrt(n_copies))))
        adata = AnnData(
            sparse.vstack([sparse.csr_array(section.X, dtype=np.float32)] * n_copies, format="csr"),
            pd.concat([section.obs] * n_copies, ignore_index=True).rename(index=str),
            section.var,
            obsm={"spatial": np.vstack([coords + np.ptp(coords, axis=0) * row for row in offsets])},
        )
        function = partial(
            stbridge.find_interactions, adata, get_human_pairs_path(), cell_type_key="cell_type"
        )
        rows.append([f"{adata.n_obs:,}", measure_seconds(function, 1)])
    print_table(["Cells", "Seconds"], rows)


def main():
    tissues = [Tissue(name) for name in SECTION_NAMES]
    print(f"\n{N_PAIRS} null pairs: fraction with p < 0.05; number called at FDR {FDR}.")
    print_table(["Null", *SECTION_NAMES], (summarize_calibration(tissues, name) for name in NULLS))
    print(f"\n{N_PLANTED} of the pairs planted on `{SECTION_NAMES[0]}`, {N_DRAWS} draws.")
    effects = [
        (plant_induction, 0.3),
        (plant_induction, 1.0),
        (plant_correlation, 1.0),
        (plant_correlation, 3.0),
        (plant_binary_correlation, 3.0),
    ]
    print_table(
        ["Effect", "Mean count", "Found", f"With {MANY_CONTACTS:,}+ contacts", "False calls"],
        (summarize_power(tissues[0], *effect) for effect in effects),
    )
    for name in SECTION_NAMES[:2]:
        report_real_pairs(name)
