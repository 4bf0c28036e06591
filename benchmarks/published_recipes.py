"""The accuracy of each model's `recipe="published"`, trained and untrained."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from anndata import AnnData
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import stbridge

from .niche_checks import SECTION_NAMES, _prepare_section, _score_predictions
from .sections import SECTION_GROUPS, count_regions, load_section, print_table

# One step at this rate leaves the initial weights unchanged in float32.
UNTRAINED = {"n_epochs": 1, "learning_rate": 1e-20}
GRAPH_VARIANTS: dict[str, tuple[type, dict[str, Any]]] = {
    "StaR": (stbridge.StaR, {}),
    "StaR, 200 genes": (stbridge.StaR, {"n_genes": 200}),
    "Spot2vector": (stbridge.Spot2vector, {"mix": 0.2}),  # the paper's λ for DLPFC
}
_MCLUST_SEED = 2020
_VOTING_ROUNDS = 2


def load_graph_input(variant: str, name: str) -> AnnData:
    """StaR's paper drops the unannotated spots before the fit, and Spot2vector's after it."""
    adata = load_section(name)
    is_star = GRAPH_VARIANTS[variant][0] is stbridge.StaR
    return adata[adata.obs["annotation"].notna()].copy() if is_star else adata


def compute_embeddings(variant: str, adata: AnnData) -> list[np.ndarray]:
    """Return the untrained and the trained embedding."""
    model_class, options = GRAPH_VARIANTS[variant]
    return [
        model_class(recipe="published", **options | overrides).fit(adata).embed(adata)
        for overrides in (UNTRAINED, {})
    ]


def score_embedding(adata: AnnData, embedding: np.ndarray) -> list[float]:
    """Return the ARI of mclust's EEE model, before and after StaR's neighbor vote."""
    labels = voted = stbridge.mclust(embedding, count_regions(adata), random_state=_MCLUST_SEED)
    coords = np.asarray(adata.obsm["spatial"], float)
    distances, neighbors = KDTree(coords).query(coords, 7)
    is_adjacent = distances < 1.2 * np.median(distances[:, 1])  # the spot and its hexagonal ring
    for _ in range(_VOTING_ROUNDS):
        votes = np.eye(labels.max() + 1)[voted[neighbors]] * is_adjacent[..., None]
        voted = votes.sum(axis=1).argmax(axis=1)
    is_labeled = adata.obs["annotation"].notna().to_numpy()
    truth = adata.obs["annotation"][is_labeled]
    return [adjusted_rand_score(truth, values[is_labeled]) for values in (labels, voted)]


def score_scviva(name: str, **options: Any) -> list[float]:
    """Return the held-out log likelihood, cell type accuracy and niche R²."""
    adata = _prepare_section(name)
    model = stbridge.ScVIVA(**options).fit(adata, use_rep="X_pca")
    niches = model.niche_composition(adata, observed=True).to_numpy()
    log_likelihood = float(model.log_likelihood(adata)[model.held_out].mean())
    return [log_likelihood, *_score_predictions(adata, model.embed(adata), niches)]


def _score_graph_models() -> Iterator[list[object]]:
    for variant in GRAPH_VARIANTS:
        panels = SECTION_GROUPS["DLPFC, 200 genes"] if variant == "StaR" else []
        for name in SECTION_GROUPS["DLPFC"] + panels:
            adata = load_graph_input(variant, name)
            scores = [
                score_embedding(adata, values) for values in compute_embeddings(variant, adata)
            ]
            yield [variant, f"`{name}`", *scores[0], *scores[1]]


def main() -> None:
    header = ["Model", "Data", "Untrained", "Untrained, voted", "Trained", "Trained, voted"]
    print_table(header, _score_graph_models(), 3)
    recipes = {
        "Untrained": {"recipe": "published"} | UNTRAINED,
        "Published": {"recipe": "published"},
        "Default": {},
    }
    rows = (
        [f"`{name}`", label, *score_scviva(name, **options)]
        for name in SECTION_NAMES
        for label, options in recipes.items()
    )
    header = ["Data", "scVIVA", "Held-out log likelihood", "Cell type, accuracy", "Niche, R²"]
    print_table(header, rows, 3)
