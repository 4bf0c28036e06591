"""Forward and backward passes as CUDA graphs, for steps that are bound by kernel launches."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

import torch
from torch import Tensor

type _Sampler = Callable[[], Tensor]
type _LossFunction = Callable[[Tensor, Tensor], Tensor]

_SAMPLE_HOOK: ContextVar[Callable[[_Sampler], Tensor] | None] = ContextVar("hook", default=None)


def sample_on_cpu(sampler: _Sampler, device: torch.device) -> Tensor:
    """Return `sampler()` on `device`. A captured pass calls `sampler` again before each replay."""
    hook = _SAMPLE_HOOK.get()
    return hook(sampler) if hook else sampler().to(device)


class CapturedPass:
    """`compute_loss(indices, progress)` and its gradients, for one shape of `indices`.

    `compute_loss` must use static shapes, never synchronize, and draw through `sample_on_cpu`.
    """

    def __init__(self, compute_loss: _LossFunction, weights: Sequence[Tensor]) -> None:
        self.compute_loss = compute_loss
        self.weights = [weight for weight in weights if weight.requires_grad]
        self.device = self.weights[0].device
        self.samples: list[tuple[Tensor, _Sampler]] = []
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, indices: Tensor, progress: float) -> Tensor:
        """Set the weights' gradients, and return the loss, which the next call overwrites."""
        if self.graph is None:
            with torch.cuda.device(self.device):
                self.graph = self._capture_graph(indices, progress)
        else:
            self.indices.copy_(indices, non_blocking=True)
            self.progress.fill_(progress)
            for buffer, sampler in self.samples:
                buffer.copy_(sampler(), non_blocking=True)
        self.graph.replay()
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight.grad = gradient
        return self.loss

    def _capture_graph(self, indices: Tensor, progress: float) -> torch.cuda.CUDAGraph:
        self.indices: Tensor = indices.to(self.device)
        self.progress: Tensor = torch.tensor(progress, device=self.device)
        # The eager pass loads the kernels, and allocates the buffers outside the graph's pool.
        self._run_pass(self._record_sample)
        buffers, graph = (buffer for buffer, _ in self.samples), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            self._run_pass(lambda _: next(buffers))
        return graph

    def _record_sample(self, sampler: _Sampler) -> Tensor:
        self.samples.append((sampler().to(self.device), sampler))
        return self.samples[-1][0]

    def _run_pass(self, hook: Callable[[_Sampler], Tensor]) -> None:
        token = _SAMPLE_HOOK.set(hook)
        try:
            loss = self.compute_loss(self.indices, self.progress)
        finally:
            _SAMPLE_HOOK.reset(token)
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        self.loss: Tensor = loss.detach()
        self.gradients: list[Tensor | None] = [
            gradient if gradient is None else gradient.contiguous() for gradient in gradients
        ]
