"""Draws of a group's expression from scVIVA's posterior."""

import numpy as np
import torch

from ...core.counts import column_sums
from ...core.row_operations import iter_row_chunks
from .minibatches import CellLoader
from .module import ScvivaNetwork


class GroupDraws:
    """Draws from random cells. Only the last hidden layer is stored, and decoded on demand."""

    @torch.no_grad()
    def __init__(
        self,
        network: ScvivaNetwork,
        cells: CellLoader,
        cell_indices: np.ndarray,
        n_draws: int,
        batches: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        """`batches` has a batch code per draw; by default it is that of the drawn cell."""
        self.n_draws, device, n_genes = n_draws, cells.device, cells.counts.shape[1]
        group_counts = cells.counts[cell_indices]
        self.mean_counts = column_sums(group_counts, group_counts.data) / len(cell_indices)
        distinct, inverse = np.unique(
            rng.integers(len(cell_indices), size=n_draws), return_inverse=True
        )
        chunks = (cell_indices[distinct[rows]] for rows in iter_row_chunks(len(distinct), n_genes))
        posteriors = torch.cat([network.encode_moments(cells(chunk)) for chunk in chunks])
        mean, variance = posteriors[torch.from_numpy(inverse)].unbind(dim=1)
        noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(device)
        batches = cells.batches[cell_indices[distinct[inverse]]] if batches is None else batches
        latent, codes = mean + variance.sqrt() * noise, torch.from_numpy(batches).to(device)
        hidden, log_normalizers = [], []
        for rows in iter_row_chunks(n_draws, 8 * n_genes):
            hidden.append(network.decode_hidden(latent[rows], codes[rows]).expression.contiguous())
            log_normalizers.append(network.expression(hidden[-1]).logsumexp(dim=1))
        self._hidden, self._log_normalizers = (
            torch.cat(tensors).cpu().numpy() for tensors in (hidden, log_normalizers)
        )
        self._weight, self._bias = (
            p.detach().cpu().numpy() for p in network.expression.parameters()
        )

    def compute_fractions(self, genes: np.ndarray) -> np.ndarray:
        logits = self._weight[genes] @ self._hidden.T
        logits += self._bias[genes, None]
        logits -= self._log_normalizers
        return np.exp(logits, out=logits)
