"""scVIVA: a variational autoencoder that decodes a cell's counts and its niche."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, lgamma, nn
from torch.nn.functional import (
    cross_entropy,
    layer_norm,
    linear,
    log_softmax,
    one_hot,
    pad,
    softplus,
)

from ...nn.cuda_graph import sample_on_cpu
from .minibatches import Minibatch, Niches

_DROPOUT = 0.1
_CLASSIFIER_WEIGHT = 50.0
_CELL_TYPE_LOGIT_OFFSET = 10.0
_FREE_COMPONENTS = 20
_KL_DRAWS = 10
_MIN_STATE_SCALE = 1e-4
_LOG_SQRT_2PI = 0.5 * log(2 * pi)


@dataclass(frozen=True)
class NetworkConfig:
    n_genes: int
    n_types: int
    n_batches: int
    n_components: int
    n_hidden: int
    n_latent: int
    likelihood: str
    latent_prior: str
    classifier: bool
    niche_weight: float


class DecoderHidden(NamedTuple):
    """Each decoder's hidden layer."""

    expression: Tensor
    state: Tensor
    composition: Tensor


def _apply_norm_relu(hidden: Tensor) -> Tensor:
    return layer_norm(hidden, hidden.shape[-1:]).relu_()


def _draw_noise(*shape: int, like: Tensor) -> Tensor:
    return sample_on_cpu(partial(torch.randn, shape), like.device)


def _draw_bytes(n_bytes: int) -> Tensor:
    """Each int64 gives eight random bytes, which is several times faster than torch's dropout."""
    draws = torch.empty(-(-n_bytes // 8), dtype=torch.int64).random_(-(2**63), None)
    return draws.view(torch.uint8)[:n_bytes]


class _GaussianRowLoss(torch.autograd.Function):
    """The negative log density of `targets` under `rows` of `decode_states`.

    The closed-form gradient takes fewer operations than autograd would record.
    """

    @staticmethod
    def forward(context: Any, states: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        means, raw_scales = states.index_select(0, rows).chunk(2, 1)
        raw_scales = raw_scales.contiguous()
        scales = softplus(raw_scales).add_(_MIN_STATE_SCALE)
        errors = (means - targets).div_(scales)
        squares = errors * errors
        context.shape = states.shape
        context.save_for_backward(rows, raw_scales, scales, errors, squares)
        return scales.log().add_(squares, alpha=0.5).sum() + _LOG_SQRT_2PI * errors.numel()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, raw_scales, scales, errors, squares = context.saved_tensors
        factors = gradient / scales
        scale_gradients = raw_scales.sigmoid().mul_(factors).mul_(1 - squares)
        row_gradients = torch.cat([errors * factors, scale_gradients], dim=1)
        return errors.new_zeros(context.shape).index_copy_(0, rows, row_gradients), None, None


class MixturePrior(nn.Module):
    """A mixture with a Gaussian per cell type or, without the classifier, free components."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.by_type = config.classifier
        shape = (config.n_types if self.by_type else _FREE_COMPONENTS, config.n_latent)
        self.logits = nn.Parameter(torch.zeros(shape[0]))
        self.means = nn.Parameter(torch.zeros(shape) if self.by_type else torch.randn(shape))
        self.log_scales = nn.Parameter(torch.full(shape, 0.0 if self.by_type else -1.0))

    def forward(self, latent: Tensor, types: Tensor) -> Tensor:
        """Return the log density of `latent`, whose shape is (draws, cells, dimensions)."""
        logits: Tensor = self.logits
        scales = self.log_scales.exp() + 1e-4
        if self.by_type:
            logits = logits + _CELL_TYPE_LOGIT_OFFSET * one_hot(types + 1, len(logits) + 1)[:, 1:]
        precision = scales**-2
        distances = latent.square() @ precision.T - 2 * latent @ (self.means * precision).T
        constants = (0.5 * self.means.square() * precision + scales.log() + _LOG_SQRT_2PI).sum(
            dim=1
        )
        return (logits.log_softmax(dim=-1) - constants - 0.5 * distances).logsumexp(dim=-1)


class ScvivaNetwork(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, hidden, latent = config, config.n_hidden, config.n_latent
        self.encoder = nn.Linear(config.n_genes, hidden)
        self.posterior = nn.Linear(hidden, 2 * latent)
        # The first layers of the expression, niche state and composition decoders.
        self.decoders = nn.Linear(latent, 3 * hidden)
        # The additive effect of each batch on the first two of those layers.
        self.batch_effects = nn.Parameter(torch.zeros(config.n_batches, 2, hidden))
        self.expression = nn.Linear(hidden, config.n_genes)
        self.state = nn.Linear(hidden, 2 * config.n_types * config.n_components)
        self.composition = nn.Linear(hidden, config.n_types)
        if config.classifier:
            self.classifier = nn.Linear(latent, config.n_types)
        if config.likelihood == "nb":
            self.log_theta = nn.Parameter(torch.randn(config.n_genes))
        if config.latent_prior == "mixture":
            self.prior = MixturePrior(config)
        self.reduced_precision = False

    @torch.no_grad()
    def initialize_from_totals(self, gene_totals: np.ndarray) -> None:
        """Initialize the output biases from the gene totals, which saves training steps."""
        self.expression.bias.copy_(torch.from_numpy(np.log(gene_totals / gene_totals.mean())))

    def add_batches(self, n_new_batches: int) -> None:
        """Add trainable effects for `n_new_batches` batches, and freeze the other parameters.

        Training only on the cells of the new batches leaves the existing effects unchanged.
        """
        old_effects = self.requires_grad_(False).batch_effects
        self.batch_effects = nn.Parameter(
            torch.cat([old_effects, old_effects.mean(dim=0).expand(n_new_batches, -1, -1)])
        )
        self.config = replace(self.config, n_batches=len(self.batch_effects))

    def encode(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return the posterior means and variances."""
        hidden = self._apply_dropout(
            _apply_norm_relu(self._apply_wide_layer(self.encoder, (counts + 1).log_()))
        )
        mean, variance = self.posterior(hidden).chunk(2, dim=1)
        return mean, softplus(variance) + 1e-4

    def decode_hidden(self, latent: Tensor, batches: Tensor) -> DecoderHidden:
        # With this weight layout, the backward products are two to four times faster on a CPU.
        weight = self.decoders.weight.T.contiguous()
        values = torch.addmm(self.decoders.bias, latent, weight).view(len(latent), 3, -1)
        if self.config.n_batches > 1:
            values = values + pad(self.batch_effects, (0, 0, 0, 1)).index_select(0, batches)
        return DecoderHidden(*_apply_norm_relu(values).unbind(dim=1))

    def decode_posterior_mean(self, batch: Minibatch) -> DecoderHidden:
        return self.decode_hidden(self.encode(batch.counts)[0], batch.batches)

    def decode_log_fractions(self, hidden: DecoderHidden) -> Tensor:
        return log_softmax(self._apply_wide_layer(self.expression, hidden.expression), dim=1)

    def decode_concentrations(self, hidden: DecoderHidden) -> Tensor:
        return softplus(self.composition(hidden.composition)) + 1e-6

    def decode_states(self, hidden: DecoderHidden) -> Tensor:
        """Return a row per cell and type: the means, then the scales before their softplus."""
        values = self._apply_wide_layer(self.state, self._apply_dropout(hidden.state))
        return values.view(-1, 2 * self.config.n_components)

    def compute_count_terms(self, counts: Tensor, log_fractions: Tensor) -> Tensor:
        """Return the log likelihood of each count, excluding `compute_count_constants`."""
        if self.config.likelihood == "poisson":
            return counts * log_fractions
        theta, totals = self.log_theta.exp(), counts.sum(dim=1, keepdim=True)
        terms = counts * log_fractions + theta * self.log_theta
        terms = terms - (counts + theta) * (theta + totals * log_fractions.exp()).log()
        if counts.is_cuda:  # `nonzero` has a dynamic shape, which a CUDA graph cannot capture
            return terms + (lgamma(counts + theta) - lgamma(theta))
        # The gamma functions cancel at zero counts.
        rows, genes = counts.nonzero(as_tuple=True)
        gammas = lgamma(counts[rows, genes] + theta.index_select(0, genes))
        gammas = gammas - lgamma(theta).index_select(0, genes)
        return terms.index_put((rows, genes), gammas, accumulate=True)

    def compute_count_constants(self, counts: Tensor) -> Tensor:
        """Return each cell's log likelihood terms that depend on no parameter."""
        totals = counts.sum(dim=1)
        constants = totals.xlogy(totals) - lgamma(counts + 1).sum(dim=1)
        return constants - totals if self.config.likelihood == "poisson" else constants

    def compute_expected_fractions(self, counts: Tensor, batches: Tensor) -> Tensor:
        return self._compute_expectation(counts, batches, torch.exp)

    def encode_moments(self, batch: Minibatch) -> Tensor:
        """Return the posterior mean and variance, with shape (cells, 2, dimensions)."""
        return torch.stack(self.encode(batch.counts), 1)

    def predict_expression(
        self, batch: Minibatch, genes: np.ndarray, batch_code: int | None
    ) -> Tensor:
        """Return the expected fractions of `genes`, in `batch_code` or in each cell's batch."""
        batches = batch.batches if batch_code is None else batch.batches.fill_(batch_code)
        return self.compute_expected_fractions(batch.counts, batches)[:, genes]

    def predict_niche_composition(self, batch: Minibatch) -> Tensor:
        """Return the observed composition if `batch` has niches, and otherwise the predicted."""
        if batch.niches is None:
            weights = self.decode_concentrations(self.decode_posterior_mean(batch))
        else:
            weights = batch.niches.composition
        return weights / weights.sum(dim=1, keepdim=True)

    def predict_niche_state(self, batch: Minibatch) -> Tensor:
        """Return cells by types by components: observed if `batch` has niches, else predicted."""
        n_types, n_components = self.config.n_types, self.config.n_components
        if batch.niches is None:
            rows = self.decode_states(self.decode_posterior_mean(batch))[:, :n_components]
        else:
            rows = batch.counts.new_zeros(len(batch.counts) * n_types, n_components)
            rows[batch.niches.present] = batch.niches.states
        return rows.reshape(-1, n_types, n_components)

    def compute_log_likelihood(self, batch: Minibatch) -> Tensor:
        """Return the posterior expectation of each cell's count log likelihood."""
        counts = batch.counts
        return self.compute_count_constants(counts) + self._compute_expectation(
            counts,
            batch.batches,
            lambda values: self.compute_count_terms(counts, values).sum(dim=1),
        )

    def _compute_expectation(
        self, counts: Tensor, batches: Tensor, function: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Average `function` of the log fractions over the posterior's sigma points."""
        mean, variance = self.encode(counts)
        steps = self.config.n_latent**0.5 * torch.eye(self.config.n_latent).to(mean)
        points = (mean + variance.sqrt() * step for step in (*steps, *-steps))
        values = (
            function(self.decode_log_fractions(self.decode_hidden(point, batches)))
            for point in points
        )
        return reduce(torch.add, values) / (2 * len(steps))

    def compute_loss(self, batch: Minibatch, kl_weight: float | Tensor) -> Tensor:
        """Return the mean loss over cells, excluding `compute_count_constants`."""
        mean, variance = self.encode(batch.counts)
        latent = torch.addcmul(mean, variance.sqrt(), _draw_noise(*mean.shape, like=mean))
        hidden = self.decode_hidden(latent, batch.batches)
        total = kl_weight * self._compute_kl_divergence(mean, variance, batch.types)
        total = total - self._sum_count_terms(batch.counts, self.decode_log_fractions(hidden))
        if self.config.classifier:
            classifier_loss = cross_entropy(
                self.classifier(mean), batch.types, ignore_index=-1, reduction="sum"
            )
            total = total.add(classifier_loss, alpha=_CLASSIFIER_WEIGHT)
        if batch.niches is not None:
            niche_loss = self._compute_niche_loss(hidden, batch.niches)
            total = total.add(niche_loss, alpha=self.config.niche_weight)
        return total / len(mean)

    def _sum_count_terms(self, counts: Tensor, log_fractions: Tensor) -> Tensor:
        if self.config.likelihood == "poisson" and not counts.is_cuda:
            return counts.flatten() @ log_fractions.flatten()
        return self.compute_count_terms(counts, log_fractions).sum()

    def _compute_kl_divergence(self, mean: Tensor, variance: Tensor, types: Tensor) -> Tensor:
        if self.config.latent_prior == "standard":
            return 0.5 * ((variance + mean * mean - variance.log()).sum() - mean.numel())
        noise = _draw_noise(_KL_DRAWS, *mean.shape, like=mean)
        log_posterior = -(0.5 * (noise.square() + variance.log()) + _LOG_SQRT_2PI).sum(dim=2)
        return (log_posterior - self.prior(mean + variance.sqrt() * noise, types)).sum() / _KL_DRAWS

    def _compute_niche_loss(self, hidden: DecoderHidden, niches: Niches) -> Tensor:
        fractions = niches.composition + 1e-6
        totals = fractions.sum(dim=1, keepdim=True)
        concentrations = self.decode_concentrations(hidden)
        dirichlet = (
            (concentrations - 1) * (fractions / totals).log() - lgamma(concentrations)
        ).sum(dim=1)
        dirichlet = (dirichlet + lgamma(concentrations.sum(dim=1))) @ (totals[:, 0] > 0.5).to(
            fractions
        )
        states = self.decode_states(hidden)
        if niches.present is not None:
            gaussian: Tensor = _GaussianRowLoss.apply(states, niches.present, niches.states)
            return gaussian - dirichlet
        means, scales = states.chunk(2, 1)
        scales = softplus(scales.contiguous()) + _MIN_STATE_SCALE
        terms = 0.5 * ((niches.states - means) / scales).square() + scales.log() + _LOG_SQRT_2PI
        return (terms * (niches.composition.view(-1, 1) > 0)).sum() - dirichlet

    def _apply_wide_layer(self, layer: nn.Linear, values: Tensor) -> Tensor:
        if not (self.reduced_precision and self.training):
            return layer(values)
        return linear(values.bfloat16(), layer.weight.bfloat16()).float().add_(layer.bias)

    def _apply_dropout(self, hidden: Tensor) -> Tensor:
        if not self.training:
            return hidden
        draws = sample_on_cpu(partial(_draw_bytes, hidden.numel()), hidden.device)
        threshold = round(256 * _DROPOUT)
        mask = draws.view(hidden.shape).to(hidden).ge_(threshold)
        return hidden * mask.mul_(256 / (256 - threshold))
