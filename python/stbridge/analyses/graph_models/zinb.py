"""Spot2vector's losses. The gamma functions cancel at zeros, which are most of the entries."""

from dataclasses import dataclass

import torch
from torch import Tensor, lgamma, log, log1p
from torch.nn.functional import softplus

from ...nn import blas_binding  # noqa: F401  (importing nn prepares torch for R and forks)

_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class ZeroInflatedLoss:
    exact: bool
    """Use the exact zero-inflated negative binomial instead of the published surrogate."""
    epsilon: float
    theta_penalty: float

    def __call__(self, outputs: list[Tensor], positions: Tensor, values: Tensor) -> Tensor:
        """Return the mean loss, given the mean, the inverse dispersion and the dropout logit.

        `values` are the nonzero targets, at `positions` of the flattened outputs.
        """
        mean, theta, logit = (output.flatten() for output in outputs)
        epsilon = _NEGLIGIBLE if self.exact else self.epsilon
        rate = log1p(mean / (theta + epsilon))
        nb_zero_loss = theta * rate
        m, t, r = (tensor.index_select(0, positions) for tensor in (mean, theta + epsilon, rate))
        # The negative binomial's loss at a nonzero value, minus its loss at zero.
        nb_excess = lgamma(t) + lgamma(values + 1) - lgamma(values + t)
        nb_excess = nb_excess + values * (r + log(t / (m + epsilon)))
        if self.exact:
            zero_loss = softplus(logit) - softplus(logit + nb_zero_loss) + nb_zero_loss
            nonzero_excess = nb_excess + softplus((logit + nb_zero_loss).index_select(0, positions))
        else:
            dropout = torch.sigmoid(logit)
            zero_loss = (1 - dropout) * nb_zero_loss - log(dropout + epsilon)
            p = dropout.index_select(0, positions)
            nonzero_excess = (1 - p) * nb_excess + log((p + epsilon) / (1 - p + epsilon))
        return (zero_loss.sum() + nonzero_excess.sum() + self.theta_penalty * theta.sum()) / len(
            mean
        )
