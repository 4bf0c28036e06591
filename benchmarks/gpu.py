"""Each model's default fit, on a GPU and on the same machine's CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import stbridge

from .sections import count_regions, load_section, print_table
from .timing import measure_seconds

N_CELLS = 200_000
DEVICES = ("cuda", "cpu")


def _compute_ari(model: Any, adata: AnnData) -> float:
    adata.obsm["X_model"] = model.embed(adata)
    stbridge.find_domains(adata, count_regions(adata), "prior", alpha=0, use_rep="X_model")
    labeled = adata.obs.dropna(subset="annotation")
    return adjusted_rand_score(labeled["annotation"], labeled["domain"])


def _compute_elbo(model: Any, adata: AnnData) -> float:
    return model.table["elbo"].mean() / adata.n_obs


def _compute_log_likelihood(model: Any, adata: AnnData) -> float:
    return float(model.log_likelihood(adata)[model.held_out].mean())


MODELS: list[tuple[type, str, str, Callable[[Any, AnnData], float]]] = [
    (stbridge.StaR, "dlpfc_151673", "ARI", _compute_ari),
    (stbridge.Spot2vector, "dlpfc_151673", "ARI", _compute_ari),
    (stbridge.VISGP, "dlpfc_151673", "ELBO a spot", _compute_elbo),
    (stbridge.ScVIVA, "xenium_breast_crop", "Held-out log likelihood", _compute_log_likelihood),
]


def _compare_devices() -> Iterator[list[object]]:
    cells = stbridge.simulate(N_CELLS, 300, 7, kind="cells", density=0.25)
    for model_class, name, metric_name, score in MODELS:
        warm_up_options = {"n_steps": 2} if model_class is stbridge.VISGP else {"n_epochs": 2}
        for device in DEVICES:  # warm-up: imports modules and loads the CUDA kernels
            model_class(device=device, **warm_up_options).fit(cells[:1000].copy())
        for label, adata in {f"`{name}`": load_section(name), f"{N_CELLS:,} cells": cells}.items():
            models = [model_class(device=device) for device in DEVICES]
            torch.cuda.reset_peak_memory_stats()
            gpu, cpu = (measure_seconds(partial(model.fit, adata), 1) for model in models)
            peak = torch.cuda.max_memory_allocated() / 1e9
            scores = (f"{score(model, adata):.3f}" for model in models)
            yield [model_class.__name__, label, gpu, cpu, cpu / gpu, peak, metric_name, *scores]


def main() -> None:
    if not torch.cuda.is_available():
        print("\nThe table of GPU fits needs a GPU, and torch detects none.")
        return
    gpu_name, n_threads = torch.cuda.get_device_name(), torch.get_num_threads()
    print(f"\n{gpu_name}; {n_threads} CPU threads; torch {torch.__version__}")
    times = ["GPU, seconds", "CPU, seconds", "Times faster", "Peak GB on the GPU"]
    print_table(["Model", "Data", *times, "Accuracy", "GPU", "CPU"], _compare_devices(), 1)
