"""Calibration, power and cost of find_colocalization, on real coordinates."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

import stbridge
from stbridge.stats.multiple_testing import FDR

from .pair_checks import draw_smooth_fields
from .sections import load_section, print_table
from .timing import get_peer_command, measure_process, measure_seconds, run_timed_command

SECTION_NAMES = ("xenium_breast_crop", "seqfish_embryo2", "merfish_hypothalamus", "dlpfc_151673")
LENGTH_SCALES = (0.02, 0.05, 0.15)  # fractions of the tissue's width
TYPE_COUNT = 8
TYPE_FREQUENCY = 0.02
LOG_INTENSITY_STD = 1.2
CELLS_PER_SPOT = 10
PLANTED_PAIRS = ((0, 1), (2, 3))
# The fold change, its range in distances to the sixth neighbor, and each type's frequency.
PLANTED_EFFECTS = ((2, 1, 0.02), (2, 1, 0.05), (2, 3, 0.05), (0.5, 1, 0.05))


def draw_intensities(coords, length_scale, draw_count, rng):
    """Draws by spots by types, each an independent log-Gaussian field."""
    fields = draw_smooth_fields(coords, length_scale, draw_count * TYPE_COUNT, rng)
    return np.exp(LOG_INTENSITY_STD * fields).reshape(len(coords), draw_count, -1).swapaxes(0, 1)


def compute_probabilities(intensities, frequency=TYPE_FREQUENCY):
    """Scale each type to `frequency`, and append a type for the remaining cells."""
    rates = frequency * intensities / intensities.mean(axis=0)
    rates /= np.maximum(rates.sum(axis=1, keepdims=True), 1 + 1e-9)
    return np.c_[rates, np.maximum(1 - rates.sum(axis=1), 0)]


def draw_labels(intensities, rng, frequency=TYPE_FREQUENCY):
    return rng.multinomial(1, compute_probabilities(intensities, frequency)).argmax(axis=1)


def plant_pairs(coords, intensities, radius, fold, frequency, rng):
    """Labels in which each target has `fold` times as many neighbors of its source as by chance.

    The target's intensity is multiplied by a power of the number of sources within `radius`, plus
    one. The exponent is found by bisection, with the sources fixed.
    """
    labels = draw_labels(intensities, rng, frequency)
    for source, target in PLANTED_PAIRS:
        labels[labels == target] = TYPE_COUNT
        counts = KDTree(coords[labels == source]).query_ball_point(
            coords, radius, return_length=True
        )
        baseline = intensities[:, target] * (labels == TYPE_COUNT)
        expected = fold * np.average(counts, weights=baseline)
        low, high = -20.0, 20.0
        for _ in range(20):
            exponent = (low + high) / 2
            weights = baseline * (1.0 + counts) ** exponent
            is_low = np.average(counts, weights=weights) < expected
            low, high = (exponent, high) if is_low else (low, exponent)
        probabilities = frequency * weights / weights.mean()
        labels[rng.random(len(labels)) < probabilities] = target
    return labels


def make_adata(coords, types):
    """`types` is a label or a row of fractions for each spot."""
    adata = AnnData(obs=pd.DataFrame(index=np.arange(len(coords)).astype(str)))
    adata.obsm["spatial"] = coords
    if types.ndim == 2:
        names = np.arange(types.shape[1]).astype(str)
        adata.obsm["types"] = pd.DataFrame(types, adata.obs_names, names)
    else:
        adata.obs["types"] = pd.Categorical(types)
    return adata


def score_types(coords, types):
    """The rows of the pairs among the simulated types, without the remaining cells."""
    table = stbridge.find_colocalization(make_adata(coords, types), "types")
    return table[table["target"] != str(TYPE_COUNT)]


def load_coords(name):
    return np.asarray(load_section(name).obsm["spatial"], float)


def measure_calibration(name, length_scale, draw_count, rng):
    """The null p-values' tail frequencies. Visium spots get fractions, and cells labels."""
    coords, tables = load_coords(name), []
    for intensities in draw_intensities(coords, length_scale, draw_count, rng):
        types = (
            rng.multinomial(CELLS_PER_SPOT, compute_probabilities(intensities)) / CELLS_PER_SPOT
            if name.startswith("dlpfc")
            else draw_labels(intensities, rng)
        )
        tables.append(score_types(coords, types))
    pvalues = pd.concat(tables)["pvalue"].dropna()
    return len(pvalues), *(float((pvalues < level).mean()) for level in (0.05, 0.01, 0.001))


def measure_power(coords, length_scale, multiple, fold, frequency, draw_count, rng):
    """The share of planted pairs that are called with the right sign, and of calls that are false.

    The planted range is `multiple` times the distance to the sixth neighbor.
    """
    radius = multiple * np.median(KDTree(coords).query(coords, [7])[0])
    tables = [
        score_types(coords, plant_pairs(coords, intensities, radius, fold, frequency, rng))
        for intensities in draw_intensities(coords, length_scale, draw_count, rng)
    ]
    calls = pd.concat(tables).query(f"qvalue < {FDR}")
    pairs = pd.MultiIndex.from_frame(calls[["source", "target"]].astype(int))
    is_true = pairs.isin(PLANTED_PAIRS) & ((calls["log2_enrichment"] > 0) == (fold > 1))
    power = is_true.sum() / (draw_count * len(PLANTED_PAIRS))
    return float(power), f"{(~is_true).sum()} of {len(calls)}"


def make_large_adata(cell_count):
    rng = np.random.default_rng(0)
    return make_adata(rng.random((cell_count, 2)), rng.integers(20, size=cell_count))


def report_speed(cell_count=200_000, large_count=1_000_000):
    adata = make_large_adata(cell_count)
    seconds = measure_seconds(partial(stbridge.find_colocalization, adata, "types"), 3)
    with tempfile.NamedTemporaryFile(suffix=".h5ad") as file:
        adata.write_h5ad(file.name)
        peer_seconds = run_timed_command(
            *get_peer_command(), "benchmarks.colocalization_peer", file.name
        )
    large_seconds, gigabytes = measure_process(
        "import stbridge; from benchmarks.colocalization import make_large_adata;"
        f"stbridge.find_colocalization(make_large_adata({large_count}), 'types')"
    )
    print_table(
        ["Method", "Cells", "Seconds", "Peak GB"],
        [
            ("find_colocalization", cell_count, seconds, ""),
            ("squidpy nhood_enrichment, without its graph", cell_count, peer_seconds, ""),
            ("find_colocalization, whole process", large_count, large_seconds, gigabytes),
        ],
    )


def report_calibration():
    rng = np.random.default_rng(1)
    print_table(
        ["Positions", "Length scale", "Pairs", "p < 0.05", "p < 0.01", "p < 0.001"],
        (
            (name, f"{length_scale:g}", *measure_calibration(name, length_scale, 40, rng))
            for name in SECTION_NAMES
            for length_scale in LENGTH_SCALES
        ),
        digits=4,
    )


def report_power():
    coords, rng = load_coords(SECTION_NAMES[0]), np.random.default_rng(2)
    print_table(
        ["Fold", "Range", "Frequency", "Length scale", "Found", "False calls"],
        (
            (
                fold,
                multiple,
                frequency,
                scale,
                *measure_power(coords, scale, multiple, fold, frequency, 10, rng),
            )
            for fold, multiple, frequency in PLANTED_EFFECTS
            for scale in LENGTH_SCALES
        ),
    )


def main():
    report_calibration()
    report_power()


if __name__ == "__main__":
    main()
