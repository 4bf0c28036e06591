"""StaR's prior as a loss term, which can anchor any encoder."""

import numpy as np
import torch
from torch import Tensor

from ...core.validation import InputError
from ...nn import blas_binding  # noqa: F401  (importing nn prepares torch for R and forks)


class AnchorLoss:
    """Regularizes each spot's latent vector toward a prior mean that no seed changes."""

    def __init__(self, mean: np.ndarray, beta: float, anneal: bool = True) -> None:
        self.mean, self.beta, self.anneal = mean, beta, anneal

    def get_weight(self, progress: float) -> float:
        """Return 0 for the first quarter of training, rising linearly to `beta` at half."""
        return self.beta * (min(max(4 * progress - 1, 0), 1) if self.anneal else 1)

    def __call__(
        self,
        latent: Tensor,
        progress: float = 1.0,
        spots: np.ndarray | Tensor | None = None,
        log_variance: Tensor | None = None,
    ) -> Tensor:
        """Return the weighted KL divergence from N(mean, I), averaged over spots.

        `progress` is the fraction of training that is done, and `spots` are the indices of the rows
        of `latent` in a mini-batch. Without `log_variance`, the posterior has unit variance.
        """
        mean = torch.as_tensor(self.mean)
        mean = (mean if spots is None else mean[torch.as_tensor(spots, device="cpu")]).to(latent)
        for name, tensor in [("latent", latent), ("log_variance", log_variance)]:
            if tensor is not None and tensor.shape != mean.shape:  # it might broadcast
                raise InputError(
                    f"{name} has shape {tuple(tensor.shape)}, and the prior {tuple(mean.shape)}: "
                    "set n_latent, and pass spots in a mini-batch."
                )
        terms = (latent - mean).square()
        if log_variance is not None:
            terms = terms + log_variance.exp() - 1 - log_variance
        return 0.5 * self.get_weight(progress) * terms.sum(dim=1).mean()
