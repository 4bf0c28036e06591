"""Scores of the runs' labels, their summary, and tests between methods."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from .. import metrics
from .methods import SweepMethod
from .samples import SweepSample
from .store import RunKey, RunOutcome

_STATISTICS = ["mean", "median", "p5", "p95", "cv"]
# A run is compared with this many seeds on either side, so that time is linear in the seeds.
_MAX_SEED_OFFSET = 10


def build_run_table(
    outcomes: Mapping[RunKey, RunOutcome],
    methods: Sequence[SweepMethod],
    samples: Sequence[SweepSample],
    seeds: Sequence[int],
) -> tuple[pd.DataFrame, list[str], str | None]:
    """Return a table with one row per run, its score names, and why spARI is missing if it is."""
    score_names, note = ["agreement"], None
    if samples[0].truth is not None:
        score_names, note = metrics.get_available_metrics(
            all(sample.dataset.positions is not None for sample in samples)
        )
    rows = []
    for method_index, method in enumerate(methods):
        for sample_index, sample in enumerate(samples):
            runs = {
                seed: outcomes[RunKey(method_index, sample_index, seed)] for seed in sorted(seeds)
            }
            labels = {seed: run.labels for seed, run in runs.items() if not run.error}
            if sample.truth is None:
                values = _compute_seed_agreement(list(labels.values()))
            else:
                is_annotated = sample.truth >= 0
                coords = None if note or sample.coords is None else sample.coords[is_annotated]
                values = [
                    metrics.compute_metrics(
                        sample.truth[is_annotated], predicted, coords, np.zeros_like(predicted)
                    )
                    for predicted in (
                        run_labels[is_annotated].astype(np.intp) for run_labels in labels.values()
                    )
                ]
            scores_by_seed = dict(zip(labels, values, strict=True))
            for seed, run in runs.items():
                row = scores_by_seed.get(seed, [np.nan] * len(score_names))
                n_domains = len(np.unique(run.labels))
                rows.append([method.name, sample.name, seed, n_domains, *row, run.error])
    columns = ["method", "sample", "seed", "n_domains", *score_names, "error"]
    return pd.DataFrame(rows, columns=columns), score_names, note


def _compute_seed_agreement(labels: Sequence[np.ndarray]) -> list[list[float]]:
    """Return each run's mean ARI with the other runs."""
    from sklearn.metrics import adjusted_rand_score

    n_runs = len(labels)
    steps = range(1, min(_MAX_SEED_OFFSET, n_runs - 1) + 1)
    scores: list[list[float]] = [[] for _ in labels]
    pairs = {tuple(sorted((i, (i + step) % n_runs))) for i in range(n_runs) for step in steps}
    for first, second in sorted(pairs):
        scores[first].append(adjusted_rand_score(labels[first], labels[second]))
        scores[second].append(scores[first][-1])
    return [[float(np.mean(run_scores)) if run_scores else np.nan] for run_scores in scores]


def summarize_runs(runs: pd.DataFrame, score_names: Sequence[str]) -> pd.DataFrame:
    rows = []
    for method, method_runs in runs.groupby("method", sort=False):
        groups = list(method_runs.groupby("sample", sort=False))
        for sample, group in groups + [(metrics.POOLED_ROW_NAME, method_runs)] * (len(groups) > 1):
            counts = [len(group), int((group["error"] != "").sum())]
            rows += [
                [method, sample, name, *counts, *_compute_statistics(group[name])]
                for name in score_names
            ]
    columns = ["method", "sample", "score", "n_runs", "n_failed", *_STATISTICS]
    return pd.DataFrame(rows, columns=columns)


def _compute_statistics(scores: pd.Series) -> list[float]:
    values = scores.dropna().to_numpy()
    if not len(values):
        return [np.nan] * len(_STATISTICS)
    mean = values.mean()
    standard_deviation = (values - values[0]).std()  # exactly zero if all are equal
    return [
        mean,
        *np.percentile(values, [50, 5, 95]),
        standard_deviation / mean if mean > 0 else np.nan,
    ]


def compute_paired_tests(summary: pd.DataFrame) -> pd.DataFrame:
    """Test whether `method` scores higher than `baseline` on their common samples (Wilcoxon)."""
    from scipy.stats import wilcoxon

    if summary["sample"].nunique() > 1:
        summary = summary[summary["sample"] != metrics.POOLED_ROW_NAME]
    rows = []
    for score, score_rows in summary.groupby("score", sort=False):
        means = score_rows.pivot(index="sample", columns="method", values="mean")
        for method, baseline in permutations(score_rows["method"].unique(), 2):
            # Rounding error must not count as a win, nor break a tie.
            differences = (means[method] - means[baseline]).dropna().round(12)
            pvalue = 1.0 if len(differences) else np.nan
            if differences.any():
                pvalue = wilcoxon(differences[differences != 0], alternative="greater").pvalue
            n_better = int((differences > 0).sum())
            rows.append(
                [method, baseline, score, len(differences), n_better, differences.mean(), pvalue]
            )
    dtypes = {
        **dict.fromkeys(["method", "baseline", "score"], str),
        **dict.fromkeys(["n_sections", "n_better"], int),
        **dict.fromkeys(["difference", "pvalue"], float),
    }
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)


def describe_failures(runs: pd.DataFrame) -> Iterator[str]:
    for method, method_runs in runs.groupby("method", sort=False):
        if len(errors := method_runs["error"][method_runs["error"] != ""]):
            yield (
                f"{len(errors):,} of {len(method_runs):,} runs of {method!r} failed, "
                f"and have no score. The first reason: {errors.iloc[0]}"
            )
