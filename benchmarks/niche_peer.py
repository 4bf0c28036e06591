"""scvi-tools' scVIVA, in the peers' environment.

usage: python -m benchmarks.niche_peer quality|speed FILE. The last line printed is JSON.
"""

import json
import sys

import anndata
import numpy as np
import scvi
from scipy.stats import poisson
from scvi.external import SCVIVA

from .timing import measure_added_seconds, measure_seconds

job, path = sys.argv[1:]
adata = anndata.read_h5ad(path)
adata.obs["sample"] = "only"
scvi.settings.seed = 0
keys = {"sample_key": "sample", "labels_key": "cell_type", "expression_embedding_key": "X_pca"}
SCVIVA.preprocessing_anndata(adata, **keys)
SCVIVA.setup_anndata(adata, **keys)
held_out, training = (
    np.flatnonzero(adata.obs["held_out"] == is_held_out) for is_held_out in (True, False)
)


def fit_model(n_epochs: int, batch_size: int) -> SCVIVA:
    model = SCVIVA(adata)
    split = {"external_indexing": [training, held_out]}
    model.train(
        n_epochs, batch_size=batch_size, datasplitter_kwargs=split, enable_progress_bar=False
    )
    return model


if job == "quality":
    # scvi-tools' reconstruction error has terms besides the count likelihood, so it is not used.
    model, counts = fit_model(400, 512), adata.X[held_out].toarray()
    draws = (
        model.get_normalized_expression(indices=held_out, return_numpy=True) for _ in range(20)
    )
    scores = [
        poisson.logpmf(counts, proportions * counts.sum(axis=1, keepdims=True))
        for proportions in draws
    ]
    results = {"likelihood": float(np.mean(scores) * adata.n_vars)}
    results["latent"] = model.get_latent_representation().tolist()
else:
    results = {
        str(b): measure_added_seconds(lambda n, b=b: fit_model(n, b), 1, 5) / 4 for b in (128, 512)
    }
    model, (first, second) = fit_model(20, 512), adata.obs["cell_type"].value_counts().index[:2]
    de_options = {
        "groupby": "cell_type",
        "group1": first,
        "group2": second,
        "k_nn": 6,
        "silent": True,
    }
    for n in (5000, 100_000):
        try:
            results[f"de{n}"] = measure_seconds(
                lambda n=n: model.differential_expression(n_samples_overall=n, **de_options), 1
            )
        except ValueError as error:  # raised if no gene differs from the neighbors
            print(error, file=sys.stderr)
            results[f"de{n}"] = float("nan")
print(f"\n{json.dumps(results)}")
