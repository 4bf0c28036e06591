"""BANKSY's accuracy on `DOMAIN_ROWS` under four settings, in the peers' environment.

usage: python -m benchmarks.domain_peer. The last line printed is JSON: ARI by setting and row.
"""

import json

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import kneighbors_graph

from .accuracy import score_labels
from .peers import compute_banksy_embeddings, preprocess_counts
from .sections import DOMAIN_ROWS, count_regions, load_samples

_NEIGHBORHOOD_WEIGHTS = (0.2, 0.8)  # BANKSY's λ
_MIN_SPOTS_PER_GENE = 10  # rarer genes make the LOESS fit of Seurat v3 singular


def _refine_by_majority_vote(labels: np.ndarray, coords: np.ndarray) -> np.ndarray:
    """Run two iterations of voting among each spot and its 6 neighbors. A tie keeps the label."""
    graph = kneighbors_graph(coords, 6)
    for _ in range(2):
        one_hot = np.eye(labels.max() + 1)[labels]
        labels = (graph @ one_hot + 1.5 * one_hot).argmax(axis=1)
    return labels


def _score_settings(sample: AnnData) -> dict[str, float]:
    n_domains, coords, scores = count_regions(sample), np.asarray(sample.obsm["spatial"]), {}
    detected = sample[:, np.ravel((sample.X > 0).sum(axis=0)) >= _MIN_SPOTS_PER_GENE].copy()
    embeddings = compute_banksy_embeddings(
        preprocess_counts(detected, 2000, depth=None), _NEIGHBORHOOD_WEIGHTS
    )
    for weight, embedding in zip(_NEIGHBORHOOD_WEIGHTS, embeddings, strict=True):
        kmeans = KMeans(n_domains, n_init=10, random_state=0)
        mixture = GaussianMixture(n_domains, covariance_type="tied", n_init=3, random_state=0)
        mixture_labels = _refine_by_majority_vote(mixture.fit_predict(embedding), coords)
        scores[f"λ {weight}, k-means"] = score_labels(sample, kmeans.fit_predict(embedding))
        scores[f"λ {weight}, mixture"] = score_labels(sample, mixture_labels)
    return scores


if __name__ == "__main__":
    row_scores = {
        row: pd.DataFrame(map(_score_settings, load_samples(row))).mean() for row in DOMAIN_ROWS
    }
    print(f"\n{json.dumps(pd.DataFrame(row_scores).T.to_dict())}")
