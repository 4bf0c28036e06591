"""StaR: a graph variational autoencoder whose prior is a smoothed PCA."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import elu

from ...nn.batching import Subgraph, extract_subgraph, split_batches
from ...nn.sparse import SparseMatrix
from ...nn.training import TrainingConfig, train_network, use_deterministic_algorithms
from .anchor_loss import AnchorLoss
from .layers import GATLayer, initialize_as_projection


class StarNetwork(nn.Module):
    def __init__(self, n_genes: int, n_hidden: int, n_latent: int) -> None:
        super().__init__()
        self.trunk = GATLayer(n_genes, n_hidden)
        self.mean = GATLayer(n_hidden, n_latent)
        self.log_variance = GATLayer(n_hidden, n_latent)
        self.expand = GATLayer(n_latent, n_hidden)
        self.output = GATLayer(n_hidden, n_genes)

    @property
    def device(self) -> torch.device:
        return self.trunk.bias.device

    @torch.no_grad()
    def initialize_from_data(self, values: sparse.csr_array, axes: np.ndarray) -> None:
        """Initialize near the prior: principal components averaged over two hops of neighbors."""
        initialize_as_projection(self.trunk.lin.weight, self.mean.lin.weight, axes)
        gene_means = torch.from_numpy(values.mean(axis=0)).to(self.trunk.bias)
        self.trunk.bias.copy_(-self.trunk.lin.weight @ gene_means)
        self.output.bias.copy_(gene_means)
        self.log_variance.lin.weight.zero_()
        for layer in (self.trunk, self.mean):
            layer.att_src.zero_()
            layer.att_dst.zero_()

    def compute_loss(
        self, batch: Subgraph, target: SparseMatrix, anchor: AnchorLoss, progress: float
    ) -> Tensor:
        first, second, third, last = batch.blocks
        hidden = elu(self.trunk(batch.inputs, first))
        mean, log_variance = self.mean(hidden, second), self.log_variance(hidden, second)
        latent = mean + (0.5 * log_variance).exp() * torch.randn(mean.shape).to(mean)
        error = self.output.compute_mean_squared_error(
            elu(self.expand(latent, third)), last, target
        )
        seeds = slice(last.n_rows)
        return error + anchor(mean[seeds], progress, batch.spots[seeds], log_variance[seeds])

    def fit(
        self,
        values: sparse.csr_array,
        graph: sparse.csr_array,
        order: np.ndarray,
        anchor: AnchorLoss,
        config: TrainingConfig,
    ) -> np.ndarray:
        def prepare_batch(seeds: np.ndarray) -> tuple[Subgraph, SparseMatrix]:
            batch = extract_subgraph(values, graph, seeds, 4, self.device)
            is_full_batch = len(batch.spots) == len(seeds)
            return batch, batch.inputs if is_full_batch else SparseMatrix(
                values[seeds], self.device
            )

        return train_network(
            self,
            order,
            prepare_batch,
            lambda batch, progress: self.compute_loss(*batch, anchor, progress),
            config,
        )

    @torch.no_grad()
    def embed(
        self, values: sparse.csr_array, graph: sparse.csr_array, order: np.ndarray
    ) -> np.ndarray:
        embedding = np.empty((len(order), self.mean.out_channels), np.float32)
        for seeds in split_batches(order):
            batch = extract_subgraph(values, graph, seeds, 2, self.device)
            with use_deterministic_algorithms(self.device):
                hidden = elu(self.trunk(batch.inputs, batch.blocks[0]))
                embedding[seeds] = self.mean(hidden, batch.blocks[1]).cpu().numpy()
        return embedding
