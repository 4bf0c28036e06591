"""Spot2vector, trained and untrained: marker layers, held-out counts, domains and cell types."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import stbridge
from stbridge.core.neighbors import build_averaging_matrix, build_neighbor_graph

from .sections import load_samples, load_section, print_table

UNTRAINED: dict[str, Any] = {"n_epochs": 0}
MARKER_LAYERS = {"PCP4": "L5", "HPCAL1": "L2", "RORB": "L4", "KRT17": "L6", "MBP": "WM"}
DLPFC_SECTIONS = ("dlpfc_151673", "dlpfc_151674")
CELL_SECTIONS = (
    "merfish_hypothalamus",
    "osmfish",
    "cosmx_lung_crop",
    "starmap_mpfc",
    "seqfish_embryo2",
    "xenium_breast_crop",
)


def _log_normalize(adata: AnnData, genes: pd.Index) -> np.ndarray:
    depth = np.maximum(np.ravel(adata.X.sum(axis=1)), 1)
    return np.log1p(1e4 * adata[:, genes].X.toarray() / depth[:, None])


def _compute_partial_correlation(
    values: np.ndarray, truth: np.ndarray, covariates: np.ndarray
) -> float:
    """Return the mean over genes of the correlation after regressing out `covariates`."""
    basis = np.linalg.qr(covariates)[0]
    left, right = (matrix - basis @ (basis.T @ matrix) for matrix in (values, truth))
    norms = np.linalg.norm(left, axis=0) * np.linalg.norm(right, axis=0)
    return float(np.mean((left * right).sum(axis=0) / np.maximum(norms, 1e-12)))


def score_denoising(name: str) -> list[object]:
    """Fit on half of the counts, and correlate with the other half, given a cubic in log depth."""
    thinned, held_out = load_section(name), load_section(name)
    log_depth = np.log1p(np.ravel(thinned.X.sum(axis=1)).astype(float))
    thinned.X.data = np.random.default_rng(0).binomial(thinned.X.data.astype(int), 0.5)
    held_out.X.data = held_out.X.data - thinned.X.data
    denoised = [stbridge.Spot2vector(**o).fit(thinned).denoise(thinned) for o in (UNTRAINED, {})]
    raw, truth = (_log_normalize(adata, denoised[0].columns) for adata in (thinned, held_out))
    graph = build_neighbor_graph(np.asarray(thinned.obsm["spatial"]), np.zeros(len(raw), int))
    averaged, pca = build_averaging_matrix(graph) @ raw, PCA(30, random_state=0)
    estimates = [raw, averaged, pca.inverse_transform(pca.fit_transform(averaged)), *denoised]
    covariates = np.vander(log_depth - log_depth.mean(), 4)
    return [
        f"`{name}`",
        *(_compute_partial_correlation(np.asarray(x), truth, covariates) for x in estimates),
    ]


def _find_peak_layers() -> Iterator[list[object]]:
    for name in DLPFC_SECTIONS:
        adata = load_section(name)
        denoised = stbridge.Spot2vector().fit(adata).denoise(adata, list(MARKER_LAYERS))
        yield [f"`{name}`", *denoised.groupby(adata.obs["annotation"]).mean().idxmax()]


def compute_ari(adata: AnnData, truth_key: str, **options: Any) -> float:
    truth = adata.obs[truth_key].dropna()
    result = stbridge.find_domains(adata, truth.nunique(), copy=True, **options)
    return float(adjusted_rand_score(truth, result.obs.loc[truth.index, "domain"]))


def score_cell_types(name: str) -> list[object]:
    adata = load_section(name)
    shared = {"smooth": False, "sample_key": "sample" if "sample" in adata.obs else None}
    variants = [{}, {"method": "spot2vector", **UNTRAINED}, {"method": "spot2vector"}]
    return [f"`{name}`", *(compute_ari(adata, "cell_type", **shared, **v) for v in variants)]


def score_domains(row: str) -> list[object]:
    scores = [
        [compute_ari(sample, "annotation", method="spot2vector", **o) for o in (UNTRAINED, {})]
        for sample in load_samples(row)
    ]
    return [row, *np.mean(scores, axis=0)]


def main() -> None:
    print_table(["Peak layer", *MARKER_LAYERS], _find_peak_layers())
    print_table(
        ["Correlation", "Own counts", "Neighbor mean", "Its 30 components", "Untrained", "Trained"],
        map(score_denoising, (*DLPFC_SECTIONS, "merfish_hypothalamus")),
        3,
    )
    print_table(
        ["Cell types, ARI", "Principal components", "Untrained", "Trained"],
        map(score_cell_types, CELL_SECTIONS),
        3,
    )
    rows = map(score_domains, ("DLPFC", "mPFC", "BaristaSeq"))
    print_table(["Domains, ARI", "Untrained", "Trained"], rows, 3)
