"""Faster equivalents of torch-geometric's layers, with the same parameters and outputs.

A `block` is the adjacency matrix of the edges into some spots, self-loops included, with a row per
target and a column per source. The targets are the first sources.
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from ...nn.sparse import SparseMatrix

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "`torch.jit.script`")  # from unused submodules
    from torch_geometric.nn import GATConv, GATv2Conv, GCNConv
    from torch_geometric.utils import softmax

_LINEAR_RANGE_SCALE = 0.3  # keeps hidden values in the range where ELU is nearly linear


class _NoPropagateMixin:
    """Avoids the side effects of preparing `propagate`, which these layers never call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with warnings.catch_warnings():
            # torch-geometric inspects its message functions through a deprecated private API.
            warnings.filterwarnings("ignore", ".*'typing._eval_type'", DeprecationWarning)
            super().__init__(*args, **kwargs)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Do nothing; torch-geometric would write generated code to temporary files."""
        return


class GATLayer(_NoPropagateMixin, GATConv):
    """A single-head GAT layer that aggregates on the narrower side of its linear map."""

    def __call__(self, inputs: Tensor | SparseMatrix, block: SparseMatrix) -> Tensor:
        if isinstance(inputs, Tensor) and self.in_channels < self.out_channels:
            return self.lin(self.aggregate_inputs(inputs, block)) + self.bias
        transformed = inputs @ self.lin.weight.T
        return (
            block.multiply_with_values(
                self._compute_attention(transformed @ self._stack_attention_vectors(), block),
                transformed,
            )
            + self.bias
        )

    def aggregate_inputs(self, inputs: Tensor, block: SparseMatrix) -> Tensor:
        """Return the attention-weighted mean of `inputs`, before the linear map and bias."""
        scores = inputs @ (self.lin.weight.T @ self._stack_attention_vectors())
        return block.multiply_with_values(self._compute_attention(scores, block), inputs)

    def compute_mean_squared_error(
        self, inputs: Tensor, block: SparseMatrix, target: SparseMatrix
    ) -> Tensor:
        """Compute the output's mean squared error from Gram matrices, without forming it."""
        aggregated, weight = self.aggregate_inputs(inputs, block), self.lin.weight
        n_spots, projected = target.n_rows, target @ weight
        total = (
            _GramProduct.apply(aggregated, weight)
            + 2 * self.bias @ (weight @ aggregated.sum(dim=0))
            + n_spots * self.bias.square().sum()
            - 2 * (aggregated * projected).sum()
            - 2 * self.bias.index_select(0, target.columns) @ target.values
            + target.values.square().sum()
        )
        return total / (n_spots * self.out_channels)

    def _stack_attention_vectors(self) -> Tensor:
        return torch.stack([self.att_src.flatten(), self.att_dst.flatten()], dim=1)

    def _compute_attention(self, scores: Tensor, block: SparseMatrix) -> Tensor:
        source, target = scores.unbind(dim=1)
        logits = source.index_select(0, block.columns) + target.index_select(0, block.rows)
        return softmax(leaky_relu(logits, self.negative_slope), block.rows, num_nodes=block.n_rows)


class _GramProduct(torch.autograd.Function):
    """The squared norm of left @ right.T, from the Gram matrix of each."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        grams = left.T @ left, right.T @ right
        context.save_for_backward(left, right, *grams)
        return (grams[0] * grams[1]).sum()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right, left_gram, right_gram = context.saved_tensors
        return left @ (2 * gradient * right_gram), right @ (2 * gradient * left_gram)


class GCNLayer(_NoPropagateMixin, GCNConv):
    """A GCN layer without bias, on a block that already holds the normalized edge weights."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__(n_inputs, n_outputs, bias=False, add_self_loops=False, normalize=False)

    def __call__(self, inputs: SparseMatrix, block: SparseMatrix) -> Tensor:
        return block @ (inputs @ self.lin.weight.T)


class GATv2Layer(_NoPropagateMixin, GATv2Conv):
    """A single-head GATv2 layer without bias. Scoring allocates `n_outputs` values per edge."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__(n_inputs, n_outputs, bias=False, add_self_loops=False)

    def __call__(self, inputs: Tensor, block: SparseMatrix) -> Tensor:
        source, target = self.lin_l(inputs), self.lin_r(inputs[: block.n_rows])
        edges = source.index_select(0, block.columns) + target.index_select(0, block.rows)
        logits = leaky_relu(edges, self.negative_slope) @ self.att.flatten()
        return block.multiply_with_values(
            softmax(logits, block.rows, num_nodes=block.n_rows), source
        )


@torch.no_grad()
def initialize_as_projection(
    first_weight: Tensor, second_weight: Tensor, axes: np.ndarray, gain: float = 1
) -> None:
    """Initialize the weights before and after an ELU so that together they project onto `axes`."""
    orthogonal_map = torch.nn.init.orthogonal_(torch.empty(len(first_weight), axes.shape[1]))
    first_weight.copy_(_LINEAR_RANGE_SCALE * orthogonal_map @ torch.from_numpy(axes).T)
    second_weight[: axes.shape[1]] = (gain / _LINEAR_RANGE_SCALE * orthogonal_map.T).to(
        second_weight
    )
