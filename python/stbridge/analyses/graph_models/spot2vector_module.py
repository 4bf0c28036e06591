"""Spot2vector: an encoder on the spatial graph, one on the expression graph, three decoders."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import elu, linear, softplus

from ...nn.batching import Subgraph, extract_subgraph, split_batches
from ...nn.chunked_loss import sum_row_chunks
from ...nn.training import TrainingConfig, train_network, use_deterministic_algorithms
from .anchor_loss import AnchorLoss
from .layers import GATv2Layer, GCNLayer, initialize_as_projection
from .ridge import fit_ridge
from .zinb import ZeroInflatedLoss

# scales principal components to about the unit variance that the decoders expect
_INITIAL_SCALE = 0.3
# With this beta, softplus is within 2% of the identity above half of a gene's mean.
_RATE_SOFTPLUS_BETA = 6
_MIN_RELATIVE_RATE = 1e-4
# The initial outputs for counts: an inverse dispersion of 7.4 and a dropout probability of 0.018.
_INITIAL_LOG_THETA, _INITIAL_DROPOUT_LOGIT = 2.0, -4.0
_CPU_CHUNK_ENTRIES = 2**20  # decoded values per chunk of the loss


def normalize_adjacency(graph: sparse.csr_array) -> sparse.csr_array:
    """Apply GCN's symmetric normalization to a binary adjacency matrix with self-loops."""
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    return (scale @ graph @ scale).tocsr()


class Encoder(nn.Module):
    def __init__(self, n_genes: int, n_hidden: int, n_latent: int) -> None:
        super().__init__()
        self.convolve = GCNLayer(n_genes, n_hidden)
        self.attend = GATv2Layer(n_hidden, n_latent)

    def forward(self, batch: Subgraph) -> Tensor:
        return self.attend(elu(self.convolve(batch.inputs, batch.blocks[0])), batch.blocks[1])

    @torch.no_grad()
    def initialize_from_axes(self, axes: np.ndarray) -> None:
        """Initialize the output to principal components averaged over two hops of neighbors."""
        initialize_as_projection(
            self.convolve.lin.weight, self.attend.lin_l.weight, axes, _INITIAL_SCALE
        )
        self.attend.att.zero_()


class Decoder(nn.Module):
    def __init__(self, n_genes: int, n_hidden: int, n_latent: int) -> None:
        super().__init__()
        n_intermediate = max(n_hidden // 2, 1)
        layers = (
            nn.Linear(n_latent, n_intermediate),
            nn.ELU(),
            nn.Linear(n_intermediate, n_hidden),
            nn.ELU(),
        )
        self.body, self.output = nn.Sequential(*layers), nn.Linear(n_hidden, n_genes)

    def select_output_weights(self, genes: Tensor) -> list[Tensor]:
        """Return the last layer's weight and bias for `genes`."""
        return [tensor.index_select(0, genes) for tensor in self.output.parameters()]


@dataclass(frozen=True)
class Objective:
    likelihood: ZeroInflatedLoss
    target: sparse.csr_array
    """Counts, or log-normalized values."""
    depth: np.ndarray | None
    """Each spot's total count, if `target` holds counts."""
    mix: float
    """The weight of the expression encoder in the latent vector."""
    genes_per_step: int
    anchor: AnchorLoss | None
    bfloat16: bool
    """Applies to the decoders' matrix products. The weights and the loss stay in float32."""


@dataclass(frozen=True)
class _Batch:
    subgraphs: list[Subgraph]
    seeds: np.ndarray
    target: sparse.csc_array


class Spot2vectorNetwork(nn.Module):
    """With `fits_counts`, the mean decoder gives a gene's expected fraction of a spot's counts,
    relative to `gene_fractions`. Otherwise it gives the mean of a log-normalized value.
    """

    gene_fractions: Tensor | None

    def __init__(
        self, n_genes: int, n_hidden: int, n_latent: int, fits_counts: bool = False
    ) -> None:
        super().__init__()
        self.n_genes, self.n_latent = n_genes, n_latent
        self.register_buffer("gene_fractions", torch.ones(n_genes) if fits_counts else None)
        self.spatial, self.expression = (Encoder(n_genes, n_hidden, n_latent) for _ in range(2))
        self.mean, self.theta, self.dropout = (
            Decoder(n_genes, n_hidden, n_latent) for _ in range(3)
        )

    @property
    def device(self) -> torch.device:
        return self.mean.output.bias.device

    @torch.no_grad()
    def initialize_encoders(self, axes: np.ndarray) -> None:
        self.spatial.initialize_from_axes(axes)
        self.expression.initialize_from_axes(axes)

    @torch.no_grad()
    def initialize_count_decoders(self, gene_fractions: np.ndarray) -> None:
        """Set `gene_fractions`, and initialize the distribution near the Poisson."""
        assert self.gene_fractions is not None
        self.gene_fractions.copy_(torch.from_numpy(gene_fractions))
        for decoder, bias in (
            (self.theta, _INITIAL_LOG_THETA),
            (self.dropout, _INITIAL_DROPOUT_LOGIT),
        ):
            decoder.output.weight.zero_()
            decoder.output.bias.fill_(bias)

    @torch.no_grad()
    def solve_mean_output(
        self, latent: np.ndarray, counts: sparse.csr_array, depth: np.ndarray
    ) -> None:
        """Fit the last layer of the mean decoder by ridge regression, weighted by `depth`."""
        assert self.gene_fractions is not None
        features = self.mean.body(torch.tensor(latent, device=self.device)).cpu().numpy()
        solution = fit_ridge(features, sparse.diags_array(1 / depth) @ counts, depth)
        scales = self.gene_fractions.cpu().numpy()
        for parameter, values in zip(self.mean.output.parameters(), solution, strict=True):
            parameter.copy_(torch.from_numpy((values.T / scales).T))

    @torch.no_grad()
    def initialize_output_biases(self, values: sparse.csr_array, exact: bool) -> None:
        """Initialize the biases from each gene's log-normalized `values`."""
        detection_rate = (np.bincount(values.indices, minlength=self.n_genes) + 1) / (
            values.shape[0] + 2
        )
        mean_expression = (
            (values.sum(axis=0) + 1) / values.shape[0] / (detection_rate if exact else 1)
        )
        self.mean.output.bias.copy_(torch.from_numpy(np.log(np.expm1(mean_expression))))
        self.dropout.output.bias.copy_(torch.from_numpy(np.log(1 / detection_rate - 1)))

    def fit(
        self,
        values: sparse.csr_array,
        graphs: Sequence[sparse.csr_array],
        order: np.ndarray,
        objective: Objective,
        config: TrainingConfig,
    ) -> np.ndarray:
        def prepare_batch(seeds: np.ndarray) -> _Batch:
            return _Batch(
                self._extract_subgraphs(values, graphs, seeds),
                seeds,
                objective.target[seeds].tocsc(),
            )

        pending_genes: list[Tensor] = []

        def compute_loss(batch: _Batch, progress: float) -> Tensor:
            if not pending_genes:  # sample the genes without replacement
                n_chunks = -(-self.n_genes // objective.genes_per_step)
                pending_genes.extend(torch.randperm(self.n_genes).tensor_split(n_chunks))
            return self._compute_loss(batch, pending_genes.pop(), objective, progress)

        return train_network(self, order, prepare_batch, compute_loss, config)

    @torch.no_grad()
    def embed(
        self, values: sparse.csr_array, graphs: Sequence[sparse.csr_array], order: np.ndarray
    ) -> np.ndarray:
        """Return the spatial and expression embeddings, with shape (2, n_spots, n_latent)."""
        embeddings = np.empty((2, len(order), self.n_latent), np.float32)
        for seeds in split_batches(order):
            subgraphs = self._extract_subgraphs(values, graphs, seeds)
            with use_deterministic_algorithms(self.device):
                embeddings[:, seeds] = torch.stack(self._encode(subgraphs)).cpu()
        return embeddings

    @torch.no_grad()
    def decode(self, latent: np.ndarray, genes: np.ndarray) -> list[np.ndarray]:
        """Return the mean, the inverse dispersion and the dropout probability."""
        columns = torch.tensor(genes, device=self.device)
        hidden, weights = self._decode_hidden(torch.tensor(latent, device=self.device), columns)
        mean, theta, logit = self._decode_outputs(hidden, weights, columns)
        return [tensor.cpu().numpy() for tensor in (mean, theta, logit.sigmoid())]

    def _extract_subgraphs(
        self, values: sparse.csr_array, graphs: Sequence[sparse.csr_array], seeds: np.ndarray
    ) -> list[Subgraph]:
        return [extract_subgraph(values, graph, seeds, 2, self.device) for graph in graphs]

    def _encode(self, subgraphs: Sequence[Subgraph]) -> tuple[Tensor, Tensor]:
        return self.spatial(subgraphs[0]), self.expression(subgraphs[1])

    def _decode_hidden(
        self, latent: Tensor, genes: Tensor, bfloat16: bool = False
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return each decoder's hidden layer, and each one's last weight and bias for `genes`."""
        decoders = self.mean, self.theta, self.dropout
        with torch.autocast(self.device.type, torch.bfloat16, enabled=bfloat16):
            hidden = [decoder.body(latent) for decoder in decoders]
        return hidden, [
            tensor for decoder in decoders for tensor in decoder.select_output_weights(genes)
        ]

    def _decode_outputs(
        self, hidden: list[Tensor], weights: list[Tensor], genes: Tensor, bfloat16: bool = False
    ) -> list[Tensor]:
        """Return the mean, the inverse dispersion and the dropout logit."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=bfloat16):
            outputs = list(map(linear, hidden, weights[::2], weights[1::2], strict=True))
        mean, log_theta, logit = (output.float() for output in outputs)
        if self.gene_fractions is None:
            return [softplus(mean), log_theta.exp(), logit]
        rate = softplus(mean, _RATE_SOFTPLUS_BETA) + _MIN_RELATIVE_RATE
        # The division by 1 - dropout keeps the expected value independent of the dropout decoder.
        return [rate * self.gene_fractions[genes] * (1 + logit.exp()), log_theta.exp(), logit]

    def _compute_loss(
        self, batch: _Batch, genes: Tensor, objective: Objective, progress: float
    ) -> Tensor:
        latent = torch.lerp(*self._encode(batch.subgraphs), objective.mix)
        target, columns = batch.target[:, genes.numpy()].tocsr(), genes.to(self.device)

        def compute_chunk_loss(rows: slice, hidden: list[Tensor], weights: list[Tensor]) -> Tensor:
            entries = target[rows].tocoo()
            positions = entries.row.astype(np.int64) * len(genes) + entries.col
            outputs = self._decode_outputs(hidden, weights, columns, objective.bfloat16)
            if objective.depth is not None:
                depth = objective.depth[batch.seeds[rows], None]
                outputs[0] = outputs[0] * torch.from_numpy(depth).to(latent)
            mean_loss = objective.likelihood(
                outputs,
                *(torch.from_numpy(array).to(self.device) for array in (positions, entries.data)),
            )
            return mean_loss * (entries.shape[0] / len(latent))

        loss = sum_row_chunks(
            compute_chunk_loss,
            *self._decode_hidden(latent, columns, objective.bfloat16),
            chunk_rows=len(latent) if latent.is_cuda else -(-_CPU_CHUNK_ENTRIES // len(genes)),
        )
        if objective.anchor:
            loss = loss + objective.anchor(latent, progress, batch.seeds)
        # Summed over genes: with a mean, weight decay outweighs the gradient of a gene's weights.
        return loss if objective.depth is None else loss * self.n_genes
