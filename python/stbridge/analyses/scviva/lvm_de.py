"""Differential expression from paired draws of two groups' expression (lvm-DE)."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...core.thread_pool import map_threads

_RARE_MEAN_COUNT = 0.01
_MIN_PSEUDOCOUNT = 1e-10
_VALUES_PER_CHUNK = 2**19


class Draws(Protocol):
    n_draws: int
    mean_counts: np.ndarray

    def compute_fractions(self, genes: np.ndarray) -> np.ndarray:
        """Return the expression fractions, as `genes` by draws."""


def estimate_pseudocount(group: Draws) -> float:
    """Estimate the pseudocount from the expression fractions of the group's rare genes."""
    rare = np.flatnonzero(group.mean_counts < _RARE_MEAN_COUNT)
    if not len(rare):
        return _MIN_PSEUDOCOUNT
    maxima = map_threads(
        lambda genes: group.compute_fractions(genes).max(axis=1), _split_genes(rare, group)
    )
    upper_decile = np.quantile(np.concatenate(list(maxima)), 0.9)
    return max(_MIN_PSEUDOCOUNT, float(upper_decile) / group.n_draws)


def compare_groups(
    groups: Sequence[Draws], comparisons: Sequence[tuple[int, int, float, float]]
) -> list[dict[str, np.ndarray]]:
    """Return the statistics of each comparison: two indices of `groups`, delta and pseudocount."""

    def compare_chunk(genes: np.ndarray) -> list[dict[str, np.ndarray]]:
        fractions = [group.compute_fractions(genes) for group in groups]
        return [
            _compute_statistics(fractions[a], fractions[b], *rest) for a, b, *rest in comparisons
        ]

    all_genes = np.arange(len(groups[0].mean_counts))
    blocks = map_threads(compare_chunk, _split_genes(all_genes, groups[0]), "Comparing genes")
    return [
        {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        for chunks in zip(*blocks, strict=True)
    ]


def select_by_fdr(probability: np.ndarray, fdr: float) -> np.ndarray:
    """Select the top genes whose posterior expected FDR is at most `fdr`, keeping ties together."""
    errors, sizes = np.unique(1 - probability, return_counts=True)
    is_within_fdr = np.cumsum(errors * sizes) <= fdr * np.cumsum(sizes)
    return 1 - probability <= errors[is_within_fdr].max(initial=-1)


def _split_genes(genes: np.ndarray, group: Draws) -> list[np.ndarray]:
    return np.array_split(genes, -(-len(genes) // max(_VALUES_PER_CHUNK // group.n_draws, 16)))


def _compute_statistics(
    a: np.ndarray, b: np.ndarray, delta: float, pseudocount: float
) -> dict[str, np.ndarray]:
    ratio, n_draws = (a + pseudocount) / (b + pseudocount), a.shape[1]
    up, down = (np.count_nonzero(mask, axis=1) for mask in (ratio >= 2**delta, ratio < 2**-delta))
    probability = np.maximum(up, down) / n_draws
    log_fold_change = np.log2((a + pseudocount / 1000) / (b + pseudocount / 1000), out=ratio)
    columns = {
        "probability": probability,
        "bayes_factor": np.log((probability + 1e-8) / (1 - probability + 1e-8)),
        "lfc_mean": log_fold_change.mean(axis=1),
        "lfc_sd": log_fold_change.std(axis=1),
        "lfc_min": log_fold_change.min(axis=1),
        "lfc_max": log_fold_change.max(axis=1),
        "share_group": a.mean(axis=1),
        "share_reference": b.mean(axis=1),
    }
    middle = n_draws // 2
    log_fold_change.partition(middle, axis=1)
    lower_middle = (
        log_fold_change[:, middle] if n_draws % 2 else log_fold_change[:, :middle].max(axis=1)
    )
    return columns | {"lfc_median": (lower_middle + log_fold_change[:, middle]) / 2}
