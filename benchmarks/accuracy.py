"""The accuracy score of stbridge and its peers. The peers' environment has no stbridge."""

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike
from sklearn.metrics import adjusted_rand_score


def score_labels(adata: AnnData, labels: ArrayLike) -> float:
    """Return the ARI of `labels` against `obs["annotation"]`, on the annotated spots."""
    annotation = adata.obs["annotation"]
    return adjusted_rand_score(annotation.dropna(), np.asarray(labels)[annotation.notna()])
