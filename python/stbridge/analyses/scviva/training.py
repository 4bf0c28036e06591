"""scVIVA's training: the held-out cells, the number of epochs, KL warm-up and early stopping."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...nn.batching import split_batches
from ...nn.training import TrainingConfig, resolve_precision, train_network
from .gpu_minibatches import GpuCellLoader
from .minibatches import CellLoader
from .module import ScvivaNetwork

_KL_WARM_UP_EPOCHS = 400  # epochs, or the whole of a shorter fit
_TRAINING_CELL_BUDGET = {"fast": 1.5e6, "published": 8e6}
_MIN_EPOCHS = {"fast": 4, "published": 1}


def train_scviva(
    network: ScvivaNetwork,
    cells: CellLoader,
    order: np.ndarray,
    options: dict[str, Any],
    label: str,
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the loss of each epoch, the held-out cells, and the precision that was used."""
    shuffled = np.random.default_rng(options["random_state"]).permutation(order)
    training_cells, held_out = np.split(
        shuffled, [int(np.ceil(options["train_share"] * len(order)))]
    )
    recipe, batch_size = options["recipe"], options["batch_size"]
    n_epochs = options["n_epochs"] or int(
        np.clip(
            round(_TRAINING_CELL_BUDGET[recipe] / len(order)),
            _MIN_EPOCHS[recipe],
            _KL_WARM_UP_EPOCHS,
        )
    )
    steps_per_epoch, validation_losses = -(-len(training_cells) // batch_size), []
    precision = resolve_precision(options["precision"], cells.device)
    network.reduced_precision = precision == "bfloat16"

    is_cuda = cells.device.type == "cuda"
    gpu_cells = GpuCellLoader(cells) if is_cuda else None
    if cells.neighbors and not is_cuda:
        cells.neighbors.cache_niches()

    def compute_loss(batch: Any, progress: float | Tensor) -> Tensor:
        """On a GPU, `batch` holds the cells' indices, so that loading is part of the CUDA graph."""
        kl_weight = torch.as_tensor(progress * n_epochs / min(n_epochs, _KL_WARM_UP_EPOCHS))
        return network.compute_loss(
            gpu_cells(batch) if gpu_cells else batch, kl_weight.clamp(max=1)
        )

    @torch.no_grad()
    def should_stop(n_steps: int) -> bool:
        if n_steps % steps_per_epoch or not options["patience"] or not len(held_out):
            return False
        network.eval()
        validation_losses.append(
            sum(
                len(chunk) * network.compute_loss(cells(chunk), 1).item()
                for chunk in split_batches(held_out)
            )
        )
        network.train()
        return bool(
            len(validation_losses) - 1 - np.argmin(validation_losses) >= options["patience"]
        )

    config = TrainingConfig(
        label,
        n_epochs * steps_per_epoch,
        batch_size,
        options["learning_rate"],
        options["weight_decay"],
        schedule="ramp" if recipe == "fast" else "constant",
        epsilon=0.01,
        tiled=False,
        use_cuda_graph=is_cuda,
    )
    prepare_batch = partial(torch.tensor, dtype=torch.int64) if is_cuda else cells
    losses = train_network(
        network.train(), training_cells, prepare_batch, compute_loss, config, should_stop
    )
    network.eval()
    return losses.reshape(-1, steps_per_epoch).mean(axis=1), np.sort(held_out), precision
