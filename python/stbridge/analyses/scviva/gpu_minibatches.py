"""scVIVA's training mini-batches on a GPU, with the static shapes that a CUDA graph requires."""

import torch
from torch import Tensor

from .minibatches import CellLoader, Minibatch, Niches


class GpuCellLoader:
    """A copy of a `CellLoader` on its device. The counts stay sparse."""

    def __init__(self, cells: CellLoader) -> None:
        counts, device = cells.counts, cells.device
        self.types, self.batches, pointers, columns, values = (
            torch.tensor(array, device=device)
            for array in (cells.types, cells.batches, counts.indptr, counts.indices, counts.data)
        )
        self.genes = torch.arange(counts.shape[1], device=device)
        rows = torch.repeat_interleave(pointers.diff().long())
        self.flat_indices, order = (rows * len(self.genes) + columns).sort()
        self.values = values.float()[order]
        self.neighbors = None
        if neighbors := cells.neighbors:
            self.neighbors = torch.tensor(neighbors.table, device=device).long()
            self.neighbor_types = torch.tensor(neighbors.types, device=device)
            self.type_codes = torch.arange(neighbors.n_types, device=device)
            self.embedding = neighbors.embedding.to(device)

    def __call__(self, cells: Tensor) -> Minibatch:
        queries = cells[:, None] * len(self.genes) + self.genes
        entries = torch.searchsorted(self.flat_indices, queries).clamp_(max=len(self.values) - 1)
        counts = self.values[entries] * (self.flat_indices[entries] == queries)
        return Minibatch(counts, self.types[cells], self.batches[cells], self._get_niches(cells))

    def _get_niches(self, cells: Tensor) -> Niches | None:
        if self.neighbors is None:
            return None
        # Cells by types by neighbors. The padding's type code matches no type.
        has_type = (self.neighbor_types[cells][:, None] == self.type_codes[:, None]).float()
        sizes = has_type.sum(dim=2)
        states = has_type @ self.embedding[self.neighbors[cells]] / sizes.clamp(min=1)[..., None]
        composition = sizes / sizes.sum(dim=1, keepdim=True).clamp(min=1)
        return Niches(composition, None, states.flatten(0, 1))
