"""Sparse variational Gaussian processes (Titsias' collapsed bound), batched over genes.

With a Gaussian likelihood, the optimal variational distribution and noise variance have closed
forms. The remaining parameters are the inducing points, the length scale, and the ratio of spatial
to noise variance. The first dimension of every tensor is the gene, and genes are independent.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import log, pi
from typing import Any, NamedTuple

import numpy as np
import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from torch import Tensor, nn

from ...nn import blas_binding  # noqa: F401  (importing nn prepares torch for R and forks)

_JITTER = {torch.float32: 1e-4, torch.float64: 1e-6}
_SPOTS_PER_STEP = 4096
# Kernel values per chunk: few enough for a CPU cache, and enough to saturate a GPU.
_MAX_KERNEL_VALUES = {"cpu": 2**20, "cuda": 2**25}
_MAX_EXPRESSION_VALUES = {"cpu": 2**22, "cuda": 2**24}  # per chunk of genes
_MAX_LENGTH_SCALE = 10.0  # in tissue radii
_MAX_FLOAT32_DISTANCE = 300.0  # in length scales
_LOG_RATIO_BOUNDS = (-12.0, 8.0)
_LEARNING_RATES = (0.1, 0.15, 0.3)  # of the inducing points, the log length scale and the log ratio
_GPU_LOCK = threading.Lock()


class Kernel:
    """A correlation kernel with unit length scale."""

    def __init__(self, name: str, device: torch.device) -> None:
        components = {
            "rbf": [RBFKernel],
            "matern": [MaternKernel],
            "sum": [RBFKernel, MaternKernel],
        }
        self.device = device
        self.components = [
            component().initialize(lengthscale=1.0).to(device).requires_grad_(False)
            for component in components[name]
        ]

    def __call__(self, left: Tensor, right: Tensor) -> Tensor:
        first, *others = (component.forward(left, right) for component in self.components)
        return (first + others[0]) / 2 if others else first

    def to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def compute_features(self, inducing: Tensor, log_scale: Tensor, points: Tensor) -> Tensor:
        """Return Nyström features with shape (genes, inducing points, `points`)."""
        scale = log_scale.exp()[:, None, None]
        nodes = (inducing / scale).double()
        identity = torch.eye(nodes.shape[1], dtype=nodes.dtype, device=nodes.device)
        cholesky_factor = torch.linalg.cholesky_ex(
            self(nodes, nodes) + _JITTER[points.dtype] * identity
        ).L
        whitening = torch.linalg.solve_triangular(cholesky_factor, identity, upper=False)
        # Distances are differences of squares, which lose precision in float32 for outliers.
        dtype = nodes.dtype if (nodes.abs() > _MAX_FLOAT32_DISTANCE).any() else points.dtype
        return whitening.to(points) @ self(nodes.to(dtype), points / scale.to(dtype)).to(points)

    def compute_scale_features(
        self, inducing: np.ndarray, scale: float, points: np.ndarray
    ) -> np.ndarray:
        """Return the features for a single length `scale`."""
        arrays = (inducing[None], np.log([scale]), points)
        return self.compute_features(*map(self.to_tensor, arrays))[0].cpu().numpy()


class Hyperparameters(NamedTuple):
    inducing: Tensor
    log_scale: Tensor
    log_ratio: Tensor


class GeneFits(NamedTuple):
    inducing: Tensor
    log_scale: Tensor
    log_ratio: Tensor
    elbo: Tensor
    noise: Tensor
    share: Tensor
    mean: Tensor
    """The posterior mean of the weights of `Kernel.compute_features`."""
    covariance: Tensor
    """The posterior covariance of those weights, divided by the spatial variance."""


@dataclass
class GeneFitter:
    """Fits genes on one sample, whose `points` have a median radius of one."""

    kernel: Kernel
    points: Tensor
    inducing: Tensor
    min_length_scale: float
    n_steps: int
    learn_inducing: bool

    def __post_init__(self) -> None:
        # Each gradient step uses one of these interleaved subsets of the spots.
        n_subsets = -(-len(self.points) // _SPOTS_PER_STEP)
        self.subsets = [slice(start, None, n_subsets) for start in range(n_subsets)]
        self.log_scale_bounds = log(min(self.min_length_scale, 1)), log(_MAX_LENGTH_SCALE)
        self.log_scale_grid = torch.arange(
            *self.log_scale_bounds, log(2) / 3, device=self.points.device
        )
        device_type = self.points.device.type
        values_per_gene = len(self.inducing) * len(self._get_step_points(0))
        kernel_limit = _MAX_KERNEL_VALUES[device_type] // values_per_gene
        expression_limit = _MAX_EXPRESSION_VALUES[device_type] // len(self.points)
        self.chunk_size = max(min(kernel_limit, expression_limit), 1)
        self.bases = []
        for log_scale in self.log_scale_grid[:, None]:
            features = self.kernel.compute_features(
                self.inducing[None], log_scale, self._get_step_points(0)
            )[0]
            eigenvalues, eigenvectors = torch.linalg.eigh((features @ features.T).double())
            self.bases.append((eigenvalues.clamp(min=0), eigenvectors.T.float() @ features))

    def __call__(self, values: np.ndarray) -> GeneFits:
        """Fit `values`: genes by spots, with unit variance, or NaN for a constant gene."""
        fits = []
        for block in torch.from_numpy(values).to(self.points.device).split(self.chunk_size):
            start = self._search_grid(block[:, self.subsets[0]])
            initial_fit = self._compute_posterior(start, block)
            optimized = self._optimize_hyperparameters(start, block)
            refined_fit = self._compute_posterior(optimized, block)
            is_improved = refined_fit.elbo > initial_fit.elbo  # false if the optimization diverged
            for initial, refined in zip(initial_fit, refined_fit, strict=True):
                initial[is_improved] = refined[is_improved]
            fits.append(initial_fit)
        return GeneFits(*(torch.cat(chunks).cpu() for chunks in zip(*fits, strict=True)))

    def fit_in_thread(self, values: np.ndarray) -> GeneFits:
        """Fit under a lock on a GPU, or with one torch thread; see `restore_thread_count`."""
        if self.points.is_cuda:
            with _GPU_LOCK:
                return self(values)
        torch.set_num_threads(1)
        return self(values)

    def _get_step_points(self, step: int) -> Tensor:
        return self.points[self.subsets[step % len(self.subsets)]].float()

    def _search_grid(self, values: Tensor) -> Hyperparameters:
        """Grid-search the length scale and variance ratio, with shared inducing points."""
        log_ratios = torch.linspace(*_LOG_RATIO_BOUNDS, 41, device=values.device)
        ratios, n_spots = log_ratios.double().exp(), values.shape[1]
        total, bounds = values.square().sum(dim=1, keepdim=True), []
        for eigenvalues, basis in self.bases:
            shrinkage = 1 + eigenvalues[:, None] * ratios
            explained = (values @ basis.T).double().square() @ (ratios / shrinkage)
            trace_gap = ratios * (n_spots - eigenvalues.sum())
            bounds.append(
                _compute_elbo(n_spots, total - explained, shrinkage.log().sum(dim=0), trace_gap)
            )
        best = torch.cat(bounds, dim=1).nan_to_num(-torch.inf).argmax(dim=1)
        inducing = self.inducing.repeat(len(values), 1, 1).float()
        return Hyperparameters(
            inducing, self.log_scale_grid[best // len(ratios)], log_ratios[best % len(ratios)]
        )

    def _optimize_hyperparameters(self, start: Hyperparameters, values: Tensor) -> Hyperparameters:
        hyperparameters = Hyperparameters(*(tensor.clone().requires_grad_() for tensor in start))
        hyperparameters.inducing.requires_grad_(self.learn_inducing)
        groups = [{"params": [tensor]} for tensor in hyperparameters]
        optimizer = torch.optim.Adam(groups, betas=(0.7, 0.9), fused=True)
        for step in range(self.n_steps):
            for group, rate in zip(optimizer.param_groups, _LEARNING_RATES, strict=True):
                group["lr"] = rate * min(1, 1.5 * (1 - step / self.n_steps))
            optimizer.zero_grad()
            features = self.kernel.compute_features(
                hyperparameters.inducing, hyperparameters.log_scale, self._get_step_points(step)
            )
            step_values = values[:, self.subsets[step % len(self.subsets)]]
            gram, projected = _SufficientStatistics.apply(features, step_values)
            elbo, *_ = _solve_posterior(
                hyperparameters, gram.double(), projected.double(), step_values
            )
            (-elbo.sum()).backward()
            optimizer.step()
            hyperparameters.log_scale.detach().clamp_(*self.log_scale_bounds)
            hyperparameters.log_ratio.detach().clamp_(*_LOG_RATIO_BOUNDS)
        return Hyperparameters(*(tensor.detach() for tensor in hyperparameters))

    def _compute_posterior(self, hyperparameters: Hyperparameters, values: Tensor) -> GeneFits:
        """Compute the posterior from all spots, in float64."""
        sums: list[Tensor] = []
        for subset in self.subsets:
            features = self.kernel.compute_features(
                hyperparameters.inducing, hyperparameters.log_scale, self.points[subset]
            )
            terms = [
                *_SufficientStatistics.apply(features, values[:, subset].double()),
                features.sum(dim=2),
            ]
            sums = [a + b for a, b in zip(sums, terms, strict=True)] if sums else terms
        elbo, noise, mean, cholesky_factor = _solve_posterior(
            hyperparameters, sums[0], sums[1], values
        )
        # A long-range field has less variance within the tissue than its kernel variance.
        within_tissue_variance = 1 - (sums[2] / values.shape[1]).square().sum(dim=1)
        spatial = hyperparameters.log_ratio.exp() * within_tissue_variance
        covariance = torch.cholesky_solve(
            torch.eye(cholesky_factor.shape[1]).to(cholesky_factor), cholesky_factor
        ).float()
        copied = Hyperparameters(*(tensor.clone() for tensor in hyperparameters))
        return GeneFits(*copied, elbo, noise, spatial / (1 + spatial), mean, covariance)


@contextmanager
def restore_thread_count() -> Iterator[None]:
    """Restore torch's thread count on exit; concurrent fits would restore it out of order."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _SufficientStatistics(torch.autograd.Function):
    """F·Fᵀ and F·y. Autograd would take three products and two additions for their gradient."""

    @staticmethod
    def forward(context: Any, features: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(features, values)
        return features @ features.mT, (features @ values[:, :, None])[:, :, 0]

    @staticmethod
    def backward(context: Any, gram: Tensor, projected: Tensor) -> tuple[Tensor, None]:
        features, values = context.saved_tensors
        return ((gram + gram.mT) @ features).addcmul_(projected[:, :, None], values[:, None]), None


def _solve_posterior(
    hyperparameters: Hyperparameters, gram: Tensor, projected: Tensor, values: Tensor
) -> tuple[Tensor, ...]:
    """Return the ELBO, noise variance, weight mean, and Cholesky factor of the weight precision."""
    ratio, n_spots = hyperparameters.log_ratio.double().exp(), values.shape[1]
    precision = torch.eye(gram.shape[1]).to(gram) + ratio[:, None, None] * gram
    cholesky_factor = torch.linalg.cholesky_ex(precision).L
    mean = ratio[:, None] * torch.cholesky_solve(projected[:, :, None], cholesky_factor)[:, :, 0]
    residual_sum = values.double().square().sum(dim=1) - (mean * projected).sum(dim=1)
    log_determinant = 2 * cholesky_factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)
    trace_gap = ratio * (n_spots - gram.diagonal(dim1=1, dim2=2).sum(dim=1))
    elbo = _compute_elbo(n_spots, residual_sum, log_determinant, trace_gap)
    return elbo, residual_sum / n_spots, mean, cholesky_factor


def _compute_elbo(
    n_spots: int, residual_sum: Tensor, log_determinant: Tensor, trace_gap: Tensor
) -> Tensor:
    return -0.5 * (
        n_spots * ((2 * pi * residual_sum / n_spots).log() + 1) + log_determinant + trace_gap
    )


class Posteriors(nn.Module):
    """The fits of all genes, concatenated over samples. The buffer names are stored in files."""

    def __init__(self, n_fits: int, n_inducing: int, n_axes: int) -> None:
        super().__init__()
        shapes = {"inducing": (n_inducing, n_axes), "mean": (n_inducing,)}
        shapes["covariance"] = (n_inducing, n_inducing)
        for name in GeneFits._fields:
            dtype = torch.float32 if name == "covariance" else torch.float64
            self.register_buffer(name, torch.empty(n_fits, *shapes.get(name, ()), dtype=dtype))

    def store_fit(self, offset: int, fit: GeneFits) -> None:
        for name, values in zip(GeneFits._fields, fit, strict=True):
            self.get_buffer(name)[offset : offset + len(values)] = values

    def get_array(self, name: str) -> np.ndarray:
        return self.get_buffer(name).cpu().numpy()

    def predict(self, kernel: Kernel, fits: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the mean and variance of the spatial term, with shape (2, points, `fits`)."""
        moments = np.empty((2, len(points), len(fits)), np.float32)
        n_inducing = self.get_buffer("mean").shape[1]
        values_per_gene = n_inducing * min(len(points), _SPOTS_PER_STEP)
        chunk_size = max(_MAX_KERNEL_VALUES[kernel.device.type] // values_per_gene, 1)
        for start in range(0, len(fits), chunk_size):
            genes = slice(start, start + chunk_size)
            fit = GeneFits(*(self.get_buffer(name)[fits[genes]] for name in GeneFits._fields))
            for offset in range(0, len(points), _SPOTS_PER_STEP):
                rows = slice(offset, offset + _SPOTS_PER_STEP)
                locations = torch.tensor(points[rows]).to(fit.mean)
                features = kernel.compute_features(fit.inducing, fit.log_scale, locations)
                shrunk = fit.covariance.double() @ features - features
                variance = (1 + (features * shrunk).sum(dim=1)).clamp(min=0)
                variance *= (fit.noise * fit.log_ratio.exp())[:, None]
                mean = (fit.mean[:, None] @ features)[:, 0]
                moments[:, rows, genes] = torch.stack([mean.T, variance.T]).cpu()
        return moments
