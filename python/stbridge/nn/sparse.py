"""Sparse matrices for torch, whose products allocate no (nonzeros, columns) intermediate."""

from functools import cached_property
from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

_TILE_COLUMNS = 64  # columns per product, so that the gathered rows stay in the CPU cache


class SparseMatrix:
    """A constant CSR matrix on a device."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.matrix, self.device = matrix, device
        self.n_rows = matrix.shape[0]
        self.columns = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        self.pointers = torch.tensor(matrix.indptr, dtype=torch.int32, device=device)
        self.values = torch.tensor(matrix.data, dtype=torch.float32, device=device)

    @cached_property
    def rows(self) -> Tensor:
        """The row index of each stored entry."""
        return torch.repeat_interleave(self.pointers.diff().long(), output_size=len(self.columns))

    @cached_property
    def transposed(self) -> SparseMatrix:
        if not self.values.is_cuda:
            return SparseMatrix(self.matrix.T.tocsr(), self.device)
        result = SparseMatrix.__new__(SparseMatrix)
        result.matrix, result.device = self.matrix.T, self.device
        result.n_rows = self.matrix.shape[1]
        columns, order = self.columns.sort(stable=True)
        boundaries = torch.arange(result.n_rows + 1, dtype=torch.int32, device=self.device)
        result.pointers = torch.searchsorted(columns, boundaries, out_int32=True)
        result.columns, result.values = self.rows[order].int(), self.values[order]
        return result

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Tensor = _SparseProduct.apply(self, dense)
        return product

    def multiply_with_values(self, values: Tensor, dense: Tensor) -> Tensor:
        """Multiply by `dense`, with `values`, which may require gradients, as the entries."""
        return embedding_bag(
            self.columns,
            dense,
            self.pointers,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )


class _SparseProduct(torch.autograd.Function):
    """Both passes gather rows, which is several times faster than torch's sparse product."""

    @staticmethod
    def forward(context: Any, left: SparseMatrix, dense: Tensor) -> Tensor:
        context.left = left
        if dense.is_cuda:
            return left.multiply_with_values(left.values, dense.contiguous())
        tiles = [
            left.multiply_with_values(left.values, tile.contiguous())
            for tile in dense.split(_TILE_COLUMNS, 1)
        ]
        return torch.cat(tiles, dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.left.transposed @ gradient
