"""The score test for a spatial variance component, at a geometric sequence of scales."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np
from scipy import sparse, special

from ...core.counts import Counts
from ...core.thread_pool import map_threads, use_serial_blas
from .. import multiple_testing
from ..multiple_testing import FDR
from .adjusted_sample import AdjustedSample
from .null_moments import ModelBases, NullMoments, compute_null_moments
from .residual_sums import ResidualSums
from .residuals import MIN_SAMPLE_SPOTS, NullModel
from .sample_counts import SampleCounts
from .scaled_tile import ScaledTile

_MAX_THREADED_SPOTS = 2_000_000  # each scale in progress takes 500 bytes per spot
# One pure-noise sample in 20 has a significant gene at FDR 0.05. So a spatial pattern requires many
# significant genes, or one with a very small q-value.
_MIN_SIGNIFICANT_GENES = 10
_MAX_SINGLE_QVALUE = 1e-5
_MIN_SKEWNESS = 0.02
_MAX_PVALUE = 0.99  # at 1, one scale would cancel any evidence from the others

type TileTest = Callable[[ScaledTile, np.ndarray], np.ndarray]
"""Maps a scaled tile and the mask of its non-constant genes to statistics, one column per gene."""


@dataclass(frozen=True)
class KernelSums:
    """The kernels K of one sample, by scale."""

    total: np.ndarray
    trace: np.ndarray
    n_spots: int


@dataclass(frozen=True)
class ScoreStatistics:
    """Sums over samples. Statistics are null models by scales by genes, and 0 if untestable.

    The null models are those of `AdjustedSample.null_models`. Samples are summed scale by scale,
    counting from each one's finest.
    """

    score: np.ndarray
    """rᵀ·(K - D)·r, in units of the gene's residual variance. Its null mean is 0."""
    variance: np.ndarray
    third_moment: np.ndarray
    effective_spots: np.ndarray
    """(Σ r²)² / Σ r⁴: the number of spots that carry the gene's variance."""
    kernel_sums: list[KernelSums]
    scales: np.ndarray
    """The grid spacings, from the median of the samples' finest."""


@use_serial_blas()
def compute_score_statistics(samples: Iterable[AdjustedSample]) -> ScoreStatistics:
    totals, kernel_sums, finest_scales = np.zeros((4, 2, 0, 1)), [], []
    for sample in samples:
        statistics, sums = _test_sample(sample)
        n_levels = max(totals.shape[2], statistics.shape[2])
        totals = _pad_levels(totals, n_levels) + _pad_levels(statistics, n_levels)
        kernel_sums.append(sums)
        finest_scales.append(sample.pyramid.scales[0])
    scales = np.median(finest_scales) * 2.0 ** np.arange(totals.shape[2])
    score, variance, third_moment, effective_spots = totals
    return ScoreStatistics(score, variance, third_moment, effective_spots, kernel_sums, scales)


def _pad_levels(statistics: np.ndarray, n_levels: int) -> np.ndarray:
    return np.pad(statistics, [(0, 0), (0, 0), (0, n_levels - statistics.shape[2]), (0, 0)])


def _test_sample(sample: AdjustedSample) -> tuple[np.ndarray, KernelSums]:
    """The four arrays of `ScoreStatistics`, and the sums of the sample's kernels."""
    tests, kernel_sums = _make_tile_tests(sample)
    return apply_tile_tests(sample.counts, sample.model, tests, "Testing genes"), kernel_sums


def _make_tile_tests(sample: AdjustedSample) -> tuple[list[TileTest], KernelSums]:
    """One test per null model. The per-spot moments are freed before any counts are read."""
    pyramid, models = sample.pyramid, sample.null_models
    bases = [ModelBases(model) for model in models]
    map_tasks = map_threads if len(pyramid.points) <= _MAX_THREADED_SPOTS else map

    def compute_level(level: int) -> list[NullMoments]:
        return compute_null_moments(pyramid.build_grid(level), bases)

    tasks: list[Callable[[], Any]] = [pyramid.build_pooling_steps]
    tasks += [partial(compute_level, level) for level in range(len(pyramid.scales))]
    steps, *levels = map_tasks(call, tasks)

    def make_test(index: int) -> TileTest:
        moments = [level[index] for level in levels]
        return _make_tile_test(steps, models[index], models[0].depth, moments)

    tests = list(map_threads(make_test, range(len(models))))
    total, trace = np.transpose([(level[0].kernel_sum, level[0].kernel_trace) for level in levels])
    return tests, KernelSums(total, trace, len(pyramid.points))


def apply_tile_tests(
    counts: SampleCounts,
    model: NullModel,
    tests: Sequence[TileTest],
    label: str,
    genes: np.ndarray | None = None,
) -> np.ndarray:
    """Run `tests` on `genes`, by default all, in one pass over tiles that `model` scales.

    The second axis of the result is the test, and the last is the gene.
    """

    def test_tile(tile: sparse.csr_array) -> np.ndarray:
        scaled, varies = ScaledTile(model.scale_counts(tile)), is_nonconstant(tile)
        return np.stack([test(scaled, varies) for test in tests], axis=1)

    return np.concatenate(list(counts.map_genes(test_tile, label, genes)), axis=-1)


def _make_tile_test(
    steps: Sequence[sparse.csr_array],
    model: NullModel,
    tile_depth: np.ndarray,
    levels: Sequence[NullMoments],
) -> TileTest:
    squares, cubes, triangles = (
        np.array([getattr(level, name) for level in levels])[:, None]
        for name in ("squares", "cubes", "triangles")
    )
    basis, n = np.ascontiguousarray(model.variance_basis.T), model.degrees_of_freedom
    ones = np.ones(basis.shape[1])
    # Each spot's self-pair term in the fitted sum over pairs.
    self_pairs = [np.einsum("ji,ji->i", level.pairs @ basis, basis) for level in levels]
    diagonals = [level.diagonal for level in levels]
    residual_sums = ResidualSums(
        steps, model, tile_depth, [ones, *diagonals, *basis], [ones, *self_pairs]
    )
    pairs = np.array([level.pairs for level in levels])

    def run_test(tile: ScaledTile, varies: np.ndarray) -> np.ndarray:
        quadratic_forms, sums, fourths, s3, s6, rounding_error = residual_sums.sum_kernels(tile)
        s2, s4 = sums[0], fourths[0]
        testable = varies & (s2 > rounding_error)
        residual_variance = np.where(testable, s2, np.inf) / n

        # Moments over distinct spots only: a gene detected in few spots has few pairs of them.
        homoscedastic_sum = squares * (s2**2 - s4) / (n * (n - 1))
        variance_coefficients = sums[1 + len(pairs) :]
        heteroscedastic_sum = (
            np.einsum("ag,lag->lg", variance_coefficients, pairs @ variance_coefficients)
            - fourths[1:]
        )
        variance_ratio = np.maximum(heteroscedastic_sum / np.maximum(homoscedastic_sum, 1e-300), 1)
        triples = (s2**3 - 3 * s2 * s4 + 2 * s6) / (n * (n - 1) * (n - 2))
        cube_pairs = (s3**2 - s6) / (n * (n - 1))
        return (squares > 1e-6) * np.array(
            [
                (quadratic_forms - sums[1 : 1 + len(pairs)]) / residual_variance,
                2 * homoscedastic_sum * variance_ratio / residual_variance**2,
                (
                    8 * triangles * triples * variance_ratio**2
                    + 4 * cubes * cube_pairs * variance_ratio
                )
                / residual_variance**3,
                np.broadcast_to(testable * s2**2 / np.maximum(s4, 1e-300), quadratic_forms.shape),
            ]
        )

    return run_test


def is_nonconstant(tile: sparse.csr_array) -> np.ndarray:
    """Whether each gene is detected in at least two spots, and is not constant."""
    n_detected = np.diff(tile.indptr)
    varies = n_detected > 1
    for gene in np.flatnonzero(n_detected == tile.shape[1]):
        varies[gene] = np.ptp(tile.data[tile.indptr[gene] : tile.indptr[gene + 1]]) > 0
    return varies


def compute_gamma_tail(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """P(Z > z), for the standardized gamma distribution with that `skewness`."""
    shape = 4 / np.maximum(skewness, _MIN_SKEWNESS) ** 2
    return np.asarray(special.gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0)))


def compute_pvalues(statistics: ScoreStatistics) -> np.ndarray:
    """Each gene's p-value, or NaN if it is untestable.

    Scales are combined by the Cauchy combination test. The larger of the null models' p-values is
    valid if either model holds (an intersection-union test).
    """
    usable = statistics.variance > 0
    std = np.sqrt(np.where(usable, statistics.variance, 1))
    z, skewness = statistics.score / std, statistics.third_moment / std**3
    scale_pvalues = np.array(
        list(
            map_threads(lambda model: compute_gamma_tail(z[model], skewness[model]), range(len(z)))
        )
    )
    cauchy = usable / np.tan(np.pi * np.clip(scale_pvalues, 1e-300, _MAX_PVALUE))
    model_pvalues = np.arctan2(usable.sum(axis=1), cauchy.sum(axis=1)) / np.pi
    return np.where(usable.any(axis=1), model_pvalues, np.nan).max(axis=0)


def compute_spatial_pvalues(
    counts: Counts, coords: np.ndarray, sections: Iterable[np.ndarray]
) -> np.ndarray:
    """The p-values without covariates, over those of `samples` that are large enough to test.

    Each sample is an array of rows, none of which is empty.
    """
    usable = [
        spots
        for spots in sections
        if len(spots) >= MIN_SAMPLE_SPOTS and np.ptp(coords[spots], axis=0).any()
    ]
    if not usable:
        return np.full(counts.shape[1], np.nan)
    adjusted = (
        AdjustedSample.from_counts(counts, coords, spots, np.empty((len(spots), 0)))
        for spots in usable
    )
    return compute_pvalues(compute_score_statistics(adjusted))


def select_patterned_genes(pvalues: np.ndarray) -> np.ndarray:
    """Mask the genes that are significant at `FDR`, or none if so few could be by chance."""
    qvalues = multiple_testing.adjust_pvalues(pvalues)
    is_significant = qvalues < FDR
    return is_significant & (
        is_significant.sum() >= _MIN_SIGNIFICANT_GENES or (qvalues < _MAX_SINGLE_QVALUE).any()
    )
