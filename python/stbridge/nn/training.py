"""The training loop that the models share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, repeat
from math import isfinite
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..core.progress import Progress
from ..core.validation import InputError
from .adam import DirectAdam
from .batching import iter_shuffled_batches
from .cuda_graph import CapturedPass

_GLOBAL_STATE_LOCK = threading.RLock()
_GPU_SYNC_INTERVAL = 50  # steps between reads of the loss, each of which waits for the GPU
_FORK_MESSAGE = (
    "torch initialized CUDA before this process was forked, and cannot run this model here. Start "
    "workers with BiocParallel::SnowParam() in R, or multiprocessing's 'spawn' method in Python."
)


@dataclass(frozen=True)
class TrainingConfig:
    label: str
    n_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: str = "constant"
    """"constant", "plateau" (times 0.9 after 50 steps without improvement) or "ramp" (linear
    warm-up, then linear decay).
    """
    average_from: float = 1.0
    """The fraction of the steps after which stochastic weight averaging starts."""
    rate_factors: Mapping[str, float] = field(default_factory=dict)
    """Learning rate multipliers, by submodule name."""
    epsilon: float = 1e-8
    tiled: bool = True
    """Whether a batch consists of contiguous slices of `order`, which keeps subgraphs small."""
    use_cuda_graph: bool = False
    """Whether to replay each step as a `CapturedPass`. A batch is then a tensor of indices."""


def resolve_device(name: object) -> torch.device:
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device_type, _, index = str(name).partition(":")
    if device_type not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or such as 'cuda:1', not {name!r}.")
    if device_type == "cuda" and torch.cuda._is_in_bad_fork():
        raise InputError(_FORK_MESSAGE)
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name!r}, but torch sees {torch.cuda.device_count()} GPUs.")
    return torch.device(str(name))


def resolve_precision(name: str, device: torch.device) -> str:
    """Resolve "auto". bfloat16 is several times faster on a CPU that supports it, else slower."""
    if name != "auto":
        return name
    has_bfloat16 = any(
        is_supported
        for feature, is_supported in torch.cpu.get_capabilities().items()
        if feature.endswith("bf16")
    )
    return "bfloat16" if has_bfloat16 and device.type == "cpu" else "float32"


@contextmanager
def use_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch, and restore its global state on exit.

    Random numbers are drawn on the CPU for every device, so only the CPU generator is seeded.
    Threads share that generator, so they are serialized by a lock.
    """
    with (
        _GLOBAL_STATE_LOCK,
        torch.random.fork_rng(devices=[]),
        use_deterministic_algorithms(device),
    ):
        torch.default_generator.manual_seed(seed)
        try:
            yield
        except RuntimeError as error:
            # With a GPU visible, a backward pass in the parent disables autograd even on the CPU.
            if "Autograd-and-Fork" in str(error):
                raise InputError(_FORK_MESSAGE) from error
            raise


@contextmanager
def use_deterministic_algorithms(device: torch.device) -> Iterator[None]:
    """Make a GPU sum over edges in a fixed order, as a CPU always does."""
    if device.type == "cpu":
        yield
        return
    with _GLOBAL_STATE_LOCK:
        was_enabled = torch.are_deterministic_algorithms_enabled()
        was_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        settings: Any = torch.utils.deterministic
        was_filling = settings.fill_uninitialized_memory
        settings.fill_uninitialized_memory = False  # a kernel per allocation
        torch.use_deterministic_algorithms(True, warn_only=was_warn_only or not was_enabled)
        try:
            yield
        finally:
            settings.fill_uninitialized_memory = was_filling
            torch.use_deterministic_algorithms(was_enabled, warn_only=was_warn_only)


def train_network[Batch](
    network: nn.Module,
    order: np.ndarray,
    prepare_batch: Callable[[np.ndarray], Batch],
    compute_loss: Callable[[Batch, float], Tensor],
    config: TrainingConfig,
    should_stop: Callable[[int], bool] = lambda n_steps: False,
) -> np.ndarray:
    """Minimize `compute_loss(prepare_batch(spots), progress)` with Adam.

    `progress` is the fraction of the steps that are done. Returns the loss of each step.
    """
    if config.batch_size >= len(order):
        batches: Iterator[Batch] = repeat(prepare_batch(order))
    else:
        rng = np.random.default_rng(torch.initial_seed())
        batches = map(
            prepare_batch, iter_shuffled_batches(order, config.batch_size, config.tiled, rng)
        )
    weights = list(network.parameters())
    weights_by_factor = defaultdict(list)
    for name, weight in network.named_parameters():
        weights_by_factor[config.rate_factors.get(name.partition(".")[0], 1)].append(weight)
    groups = [
        {"params": group, "lr": config.learning_rate * factor}
        for factor, group in weights_by_factor.items()
    ]
    optimizer = DirectAdam(groups, eps=config.epsilon, weight_decay=config.weight_decay, fused=True)
    adjust_rate = _create_scheduler(optimizer, config)
    first_averaged_step = round(config.average_from * config.n_steps)
    averaged_weights: list[Tensor] = []
    run_pass = _create_pass(compute_loss, weights, config)
    losses = weights[0].new_zeros(config.n_steps, dtype=torch.float64)
    sync_interval = _GPU_SYNC_INTERVAL if losses.is_cuda else 1
    with Progress(
        range(config.n_steps), config.label, disable=None, leave=False, unit="step"
    ) as steps:
        for step in steps:
            losses[step] = loss = run_pass(next(batches), step / config.n_steps)
            if step % sync_interval == 0:
                if not isfinite(loss_value := loss.item()):
                    _check_losses(losses, config)
                steps.set_postfix_str(f"loss {loss_value:.4f}", refresh=False)
            optimizer.update_weights()
            adjust_rate(loss)
            if step == first_averaged_step:
                averaged_weights = [weight.detach().clone() for weight in weights]
            for mean, weight in zip(averaged_weights, weights, strict=False):
                mean.lerp_(weight.detach(), 1 / (step - first_averaged_step + 1))
            if should_stop(step + 1):
                losses = losses[: step + 1]
                break
    for mean, weight in zip(averaged_weights, weights, strict=False):
        weight.detach().copy_(mean)
    weight_sum = torch.stack([weight.detach().sum() for weight in weights]).sum()
    _check_losses(torch.cat([losses, weight_sum[None]]), config)
    return losses.cpu().numpy()


def _create_pass(
    compute_loss: Callable[[Any, Any], Tensor], weights: list[nn.Parameter], config: TrainingConfig
) -> Callable[[Any, float], Tensor]:
    """Return a function of (batch, progress) that sets the gradients and returns the loss."""
    if config.use_cuda_graph:
        passes: dict[int, CapturedPass] = defaultdict(lambda: CapturedPass(compute_loss, weights))
        return lambda indices, progress: passes[len(indices)](indices, progress)

    def run_eager_pass(batch: Any, progress: float) -> Tensor:
        for weight in weights:
            weight.grad = None
        loss = compute_loss(batch, progress)
        loss.backward()
        return loss.detach()

    return run_eager_pass


def _create_scheduler(
    optimizer: torch.optim.Optimizer, config: TrainingConfig
) -> Callable[[Tensor], None]:
    if config.schedule == "plateau":
        return ReduceLROnPlateau(
            optimizer, factor=0.9, patience=50, threshold=1e-4, min_lr=1e-5
        ).step

    peak_rates, step_numbers = [group["lr"] for group in optimizer.param_groups], count(1)

    def set_next_rates() -> None:
        progress = next(step_numbers) / (config.n_steps + 1)
        factor = min(10 * progress, 1, 3 * (1 - progress)) if config.schedule == "ramp" else 1
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * factor

    set_next_rates()
    return lambda _: set_next_rates()


def _check_losses(losses: Tensor, config: TrainingConfig) -> None:
    if len(failed_steps := losses.isfinite().logical_not().nonzero()):
        raise InputError(
            f"{config.label} stopped at step {int(failed_steps[0]) + 1}: the loss is not finite. "
            f"Try a learning_rate below {config.learning_rate:g}."
        )
