"""A loss that is a sum over rows, differentiated one chunk of rows at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def sum_row_chunks(
    compute_loss: Callable[[slice, list[Tensor], list[Tensor]], Tensor],
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
    chunk_rows: int,
) -> Tensor:
    """Sum `compute_loss(rows, [tensor[rows] for tensor in inputs], weights)` over row chunks.

    Each chunk's temporaries are freed before the next chunk, so they stay in the CPU cache and the
    allocator reuses their pages. Only `inputs` and `weights` receive gradients, of first order.
    """
    n_rows = len(inputs[0])
    if chunk_rows >= n_rows:
        return compute_loss(slice(0, n_rows), list(inputs), list(weights))
    weight_leaves = [weight.detach().requires_grad_() for weight in weights]
    input_gradients = [torch.empty_like(tensor) for tensor in inputs]
    losses = []
    for start in range(0, n_rows, chunk_rows):
        rows = slice(start, start + chunk_rows)
        input_leaves = [tensor[rows].detach().requires_grad_() for tensor in inputs]
        loss = compute_loss(rows, input_leaves, weight_leaves)
        loss.backward()
        losses.append(loss.detach())
        for gradient, leaf in zip(input_gradients, input_leaves, strict=True):
            assert leaf.grad is not None
            gradient[rows] = leaf.grad
    gradients = [*input_gradients, *(leaf.grad for leaf in weight_leaves)]
    total: Tensor = _KnownGradients.apply(torch.stack(losses).sum(), gradients, *inputs, *weights)
    return total


class _KnownGradients(torch.autograd.Function):
    """A scalar `value` whose `gradients` with respect to `tensors` are already computed."""

    @staticmethod
    def forward(context: Any, value: Tensor, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        context.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * scale for gradient in context.gradients)
