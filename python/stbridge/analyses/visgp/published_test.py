"""VISGP's test as published. It ignores depth, and treats the fitted length scale as known."""

import numpy as np

from ...core.dataset import MIN_SPOTS, SpatialDataset
from ...core.validation import InputError
from .coordinate_transform import compute_kmeans_centers
from .model import MIN_COUNTS, VisgpModel
from .quadratic_form import compute_davies_pvalues

_MAX_LANDMARKS = 512  # up to this many spots, the kernel is exact
_SCALES_PER_OCTAVE = 16


def run_published_test(dataset: SpatialDataset, kernel: str | None) -> tuple[np.ndarray, int]:
    """Return each gene's p-value, spatial fraction and length scale, and the spot count."""
    if len(dataset.samples.categories) > 1:
        raise InputError("The published test takes one section at a time.")
    eligible_spots = np.flatnonzero(dataset.counts.totals.spot_counts >= MIN_COUNTS)
    if len(eligible_spots) < MIN_SPOTS:
        raise InputError(f"The published test needs {MIN_SPOTS} spots with {MIN_COUNTS} counts.")
    model = VisgpModel(recipe="published", kernel=kernel)
    (sample_data,) = model.fit(dataset.subset(eligible_spots))
    fits = model.summarize_fit()

    from .sparse_gp import Kernel

    correlation = Kernel(model.options["kernel"], model.device)
    landmarks = compute_kmeans_centers(sample_data.points, _MAX_LANDMARKS)
    # Genes with nearly the same length scale share one decomposition.
    octaves = np.log2(fits["length_scale"].to_numpy() / sample_data.transform.radius)
    levels = np.rint(_SCALES_PER_OCTAVE * octaves)
    pvalues = np.full(len(fits), np.nan)
    for level in np.unique(levels[fits["fitted"]]):
        genes = np.flatnonzero(levels == level)
        features = correlation.compute_scale_features(
            landmarks, 2 ** (level / _SCALES_PER_OCTAVE), sample_data.points
        )
        scores = [
            np.square(features @ chunk.T).sum(axis=0)
            for chunk in sample_data.iter_standardized_chunks(genes)
        ]
        pvalues[genes] = compute_davies_pvalues(
            np.linalg.eigvalsh(features @ features.T), np.concatenate(scores)
        )

    statistics = np.full((3, len(dataset.var)), np.nan)
    statistics[:, model.arrays["genes"]] = pvalues, fits["spatial_share"], fits["length_scale"]
    return statistics, len(eligible_spots)
