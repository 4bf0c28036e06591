"""The accuracy and calibration of `annotate_domains`, for docs/annotating-domains.md."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import stbridge
from stbridge.analyses.regions.analysis import classify_spots
from stbridge.analyses.regions.confidence import COEFFICIENTS
from stbridge.core.empty_spots import drop_empty_spots
from stbridge.io.anndata_adapter import to_dataset

from .sections import DOMAIN_ROWS, load_samples, print_table

_SEEDS = range(100, 105)
# The confidence is fitted on these rows and on simulations; the other five test it.
_CALIBRATION_ROWS = ("DLPFC", "mPFC", "MERFISH", "BaristaSeq", "Breast", "Pancreas", "Heart")
# The examples per region, whether they form a patch, and whether the truth is shuffled.
_CALIBRATION_DESIGNS = (
    (10, False, False),
    (10, False, False),
    (2, False, False),
    (50, False, False),
    (10, True, False),
    (40, True, False),
    (10, False, True),
)
_CALIBRATION_SPOTS = 300  # per run


def draw_examples(
    truth: np.ndarray, coords: np.ndarray, size: int, is_patch: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return `truth` at `size` spots of each region, but at most half of it, and -1 elsewhere."""
    codes = np.full(len(truth), -1)
    for region in range(truth.max() + 1):
        spots = rng.permutation(np.flatnonzero(truth == region))
        if is_patch:
            spots = spots[np.argsort(np.square(coords[spots] - coords[spots[0]]).sum(axis=1))]
        codes[spots[: min(size, max(len(spots) // 2, 1))]] = region
    return codes


def _get_truth(obs: pd.DataFrame) -> np.ndarray:
    return pd.Categorical(obs["annotation"]).remove_unused_categories().codes.astype(int)


def _score_regions(obs: pd.DataFrame) -> tuple[float, float, float]:
    """Return the ARI, the accuracy and the mean confidence on the annotated spots."""
    obs = obs[obs["annotation"].notna()]
    truth, regions = obs["annotation"].astype(str), obs["region"].astype(str)
    confidence = float(obs["region_confidence"].mean())
    return adjusted_rand_score(truth, regions), float((truth == regions).mean()), confidence


def _score_examples(adata: AnnData, size: int, is_patch: bool, seed: int) -> tuple[float, ...]:
    coords, rng = np.asarray(adata.obsm["spatial"], float), np.random.default_rng(seed)
    is_example = draw_examples(_get_truth(adata.obs), coords, size, is_patch, rng) >= 0
    adata.obs["examples"] = adata.obs["annotation"].where(is_example)
    stbridge.annotate_domains(adata, "examples", allow_fractional=True)
    return _score_regions(adata.obs[~is_example])


def _iter_example_rows() -> Iterator[list[object]]:
    table = []
    for name in DOMAIN_ROWS:
        scores = [
            [*_score_examples(adata, 10, False, seed), *_score_examples(adata, 20, True, seed)]
            for adata in load_samples(name)
            for seed in _SEEDS
        ]
        table.append(np.mean(scores, axis=0))
        yield [name, *table[-1]]
    yield ["Mean", *np.mean(table, axis=0)]


def _iter_transfer_rows() -> Iterator[list[object]]:
    for name in ("DLPFC", "mPFC", "Heart"):
        pairs = list(pairwise(load_samples(name)))
        for direction, step in (("next", 1), ("previous", -1)):
            scores = []
            for reference, adata in (pair[::step] for pair in pairs):
                stbridge.annotate_domains(adata, "annotation", reference, allow_fractional=True)
                scores.append(_score_regions(adata.obs))
            yield [f"{name}, to the {direction} section", *np.mean(scores, axis=0)]


def report_coefficients() -> None:
    """Refit the coefficients of the confidence by maximum likelihood."""
    rows = [load_samples(name) for name in _CALIBRATION_ROWS]
    rows.append([stbridge.simulate(1500, 200, count, random_state=count) for count in (2, 3, 5, 7)])
    rng, runs = np.random.default_rng(0), []
    for samples in rows:
        for adata in samples * -(-4 // len(samples)):
            dataset = drop_empty_spots(to_dataset(adata, allow_fractional=True))
            for size, is_patch, is_shuffled in _CALIBRATION_DESIGNS:
                truth = _get_truth(dataset.obs)
                truth = rng.permutation(truth) if is_shuffled else truth
                codes = draw_examples(truth, dataset.coords, size, is_patch, rng)
                labels, evidence = classify_spots(dataset, codes, has_reference=False)
                spots = rng.choice(np.flatnonzero((codes < 0) & (truth >= 0)), _CALIBRATION_SPOTS)
                columns = evidence.predictors, evidence.familiarity, labels == truth
                runs.append([column[spots] for column in columns])
    predictors, familiarity, is_correct = map(np.concatenate, zip(*runs, strict=True))

    def compute_log_loss(coefficients: np.ndarray) -> float:
        confidence = np.clip(expit(predictors @ coefficients) * familiarity, 1e-4, 1 - 1e-4)
        return float(-np.log(np.where(is_correct, confidence, 1 - confidence)).mean())

    fitted = minimize(compute_log_loss, np.zeros(len(COEFFICIENTS))).x
    names = ["Intercept", "Margin", "Neighbors", "Agreement", "Clustering"]
    print_table(["Coefficients", *names], [["In use", *COEFFICIENTS], ["Refitted", *fitted]])


def main() -> None:
    names = ["ARI", "accuracy", "confidence"]
    header = [f"{design}: {name}" for design in ("10 random", "Patch of 20") for name in names]
    print_table(["Row", *header], _iter_example_rows())
    print_table(["Transfer", *names], _iter_transfer_rows())
