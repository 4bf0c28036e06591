"""Ripley's curves of the spots in which a gene is highly expressed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.denoised import DENOISED_DEPTH, DenoisedValues
from ...core.gene_names import find_genes, get_gene_labels
from ...core.neighbors import get_group_indices
from ...core.result import create_record
from ...core.thread_pool import map_threads
from ...core.validation import InputError
from ...stats.normalization import compute_depth_factors, log_normalize
from .curves import Plane, compute_l_curve
from .parameters import RipleyParameters
from .threshold import Threshold, find_threshold

MAX_RADIUS, MIN_PEAK = RipleyParameters.max_radius, RipleyParameters.min_peak


@dataclass(frozen=True)
class Ripley:
    """`scores` has one row per gene and sample, and `curves` one per gene, sample and radius."""

    curves: pd.DataFrame
    scores: pd.DataFrame


class HighExpression:
    """Finds the spots of each sample in which a gene is over its threshold."""

    def __init__(
        self, dataset: SpatialDataset, genes: object, denoised: object, min_peak: float
    ) -> None:
        self.min_peak = RipleyParameters(min_peak=min_peak).min_peak
        self.genes = pd.unique(find_genes(dataset.var, genes))
        self.symbols = get_gene_labels(dataset.var)[self.genes]
        depth = dataset.counts.totals.spot_counts
        self.spots: dict[str, np.ndarray] = {}
        """By sample, the spots that have counts."""
        samples = dataset.samples
        for name, spots in zip(samples.categories, get_group_indices(samples.codes), strict=True):
            if not depth[spots].any():
                raise InputError(f"There are no counts in the section {str(name)!r}: remove it.")
            self.spots[str(name)] = spots[depth[spots] > 0]
        self._denoised = None if denoised is None else DenoisedValues.from_table(dataset, denoised)
        if self._denoised:
            self._denoised.require_genes(self.genes)
        else:
            counts = dataset.counts.get_columns(self.genes)
            self._log_normalized = log_normalize(
                counts, compute_depth_factors(depth, DENOISED_DEPTH)
            ).tocsc()

    def get_high_spots(self, gene_index: int) -> list[tuple[Threshold, np.ndarray]]:
        """For `genes[gene_index]`, each sample's threshold and the mask of its `spots` above it."""
        if self._denoised:
            values = self._denoised.get_columns(self.genes[[gene_index]]).ravel()
        else:
            values = self._log_normalized[:, [gene_index]].toarray().ravel().astype(np.float64)
        results = []
        for spots in self.spots.values():
            threshold = find_threshold(values[spots], self.min_peak)
            results.append((threshold, values[spots] > threshold.value))
        return results


def compute_ripley(
    dataset: SpatialDataset,
    genes: str | Sequence[str],
    *,
    denoised: pd.DataFrame | None = None,
    max_radius: int = MAX_RADIUS,
    min_peak: float = MIN_PEAK,
) -> Ripley:
    parameters = RipleyParameters(max_radius=max_radius, min_peak=min_peak)
    radii = np.arange(1.0, parameters.max_radius + 1)
    high_expression = HighExpression(dataset, genes, denoised, parameters.min_peak)
    planes = [
        Plane.from_coords(
            dataset.coords[spots], repr(name) if dataset.sample_key else "the section"
        )
        for name, spots in high_expression.spots.items()
    ]

    def measure_gene(gene_index: int) -> list[tuple[float, bool, int, np.ndarray]]:
        return [
            (
                threshold.value,
                threshold.bimodal,
                int(is_high.sum()),
                plane.compute_k(is_high, radii),
            )
            for plane, (threshold, is_high) in zip(
                planes, high_expression.get_high_spots(gene_index), strict=True
            )
        ]

    rows_by_gene = map_threads(measure_gene, range(len(high_expression.genes)), "Ripley's curves")
    rows = [row for gene in rows_by_gene for row in gene]
    threshold, bimodal, n_high, k = map(np.array, zip(*rows, strict=True))
    gene, sample = np.indices((len(high_expression.genes), len(planes))).reshape(2, -1)
    # Each pair is equally likely to be in a random set, so all spots give its expected K.
    k_random = np.array([plane.compute_k(slice(None), radii) for plane in planes])[sample]
    spacing = np.array([plane.spacing for plane in planes])[sample]

    keys = pd.DataFrame(
        {
            "gene": dataset.var.index[high_expression.genes[gene]],
            "symbol": high_expression.symbols[gene],
            "sample": pd.Categorical.from_codes(sample, list(high_expression.spots)),
        }
    )
    scores = keys.assign(
        K=k.max(axis=1),
        L=compute_l_curve(k, radii).max(axis=1),
        threshold=threshold,
        bimodal=bimodal,
        n_high=n_high,
        spacing=spacing,
        area=np.array([plane.area for plane in planes])[sample],
    )
    curves = (
        keys.loc[keys.index.repeat(len(radii))]
        .reset_index(drop=True)
        .assign(
            radius=np.tile(radii, len(keys)),
            K=k.ravel(),
            L=compute_l_curve(k, radii).ravel(),
            K_random=k_random.ravel(),
            L_random=compute_l_curve(k_random, radii).ravel(),
        )
    )
    options = {"denoised": denoised is not None} | vars(parameters)
    curves.attrs = scores.attrs = create_record(dataset, options)
    return Ripley(curves, scores)
