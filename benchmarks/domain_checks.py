"""Accuracy, stability and the selected number of domains."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import stbridge

from .sections import SECTION_GROUPS, count_regions, load_samples, print_table

# One run of each peer, clustered by mclust (EEE) with two steps of majority-vote smoothing.
# The runs take hours, so their scores are recorded here, in the order of SECTION_GROUPS.
RECORDED_PEER_ARI = {
    "BANKSY": [0.47, 0.39, 0.00, 0.31, 0.36, 0.56],
    "STAGATE": [0.52, 0.51, 0.11, 0.52, 0.36, 0.58],
    "GraphST": [0.55, 0.31, 0.22, 0.45, 0.37, 0.49],
}


def fit_domains(adata: AnnData, n_domains: int | None, **options: Any) -> AnnData:
    return stbridge.find_domains(adata, n_domains, copy=True, **options)


def compute_ari(adata: AnnData) -> float:
    """Return the ARI against `obs["annotation"]` on labeled spots, pooled over samples."""
    labeled = adata.obs.dropna(subset="annotation")
    return adjusted_rand_score(labeled["annotation"], labeled["domain"])


def report_accuracy() -> None:
    table = pd.DataFrame(
        {
            method: [
                np.mean(
                    [
                        compute_ari(fit_domains(sample, count_regions(sample), method=method))
                        for sample in load_samples(row)
                    ]
                )
                for row in SECTION_GROUPS
            ]
            for method in ("consensus", "prior")
        }
        | {f"{peer} (quoted)": scores for peer, scores in RECORDED_PEER_ARI.items()},
        index=list(SECTION_GROUPS),
    )
    table.loc["Mean"] = table.mean()
    print_table(["ARI", *table.columns], table.itertuples(), digits=3)


def _score_perturbations(adata: AnnData, rng: np.random.Generator) -> Iterator[float]:
    """Yield the ARI of the labels before and after reseeding, shuffling, rotating, subsampling."""
    n_domains = count_regions(adata)
    labels = fit_domains(adata, n_domains).obs["domain"]

    def compute_agreement(perturbed: AnnData, seed: int = 0) -> float:
        perturbed_labels = fit_domains(perturbed, n_domains, random_state=seed).obs["domain"]
        return adjusted_rand_score(labels[perturbed.obs_names], perturbed_labels)

    yield min(compute_agreement(adata, seed) for seed in range(1, 10))
    yield compute_agreement(adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)])
    transformed, angle = adata.copy(), rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    transformed.obsm["spatial"] = 0.37 * adata.obsm["spatial"] @ rotation + 1000
    yield compute_agreement(transformed)
    yield np.mean([compute_agreement(adata[rng.random(adata.n_obs) > 0.02]) for _ in range(5)])


def report_stability() -> None:
    rng = np.random.default_rng(0)
    agreements = {
        row: np.array([[*_score_perturbations(sample, rng)] for sample in load_samples(row)])
        for row in SECTION_GROUPS
    }
    agreements["All sections"] = np.vstack(list(agreements.values()))
    print_table(
        ["Agreement", "Ten seeds, worst", "Shuffled, worst", "Rotated, worst", "2% dropped, mean"],
        (
            [row, *values[:, :3].min(axis=0), values[:, 3].mean()]
            for row, values in agreements.items()
        ),
    )


def report_domain_counts() -> None:
    rows = []
    for row in SECTION_GROUPS:
        samples = load_samples(row)
        automatic_fits = [fit_domains(sample, None) for sample in samples]
        ari_losses = [
            compute_ari(fit_domains(a, count_regions(a))) - compute_ari(b)
            for a, b in zip(samples, automatic_fits, strict=True)
        ]
        annotated_counts = ", ".join(str(count_regions(sample)) for sample in samples)
        selected_counts = ", ".join(
            str(sample.uns["domain"]["n_domains"]) for sample in automatic_fits
        )
        rows.append([row, annotated_counts, selected_counts, np.mean(ari_losses)])
    rows.append(["Mean", "", "", np.mean([row[-1] for row in rows])])
    print_table(["Number of domains", "Annotated", "Chosen", "ARI lost"], rows)


def main() -> None:
    report_accuracy()
    report_stability()
    report_domain_counts()
