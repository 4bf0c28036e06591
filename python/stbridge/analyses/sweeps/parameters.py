"""The defaults and checks of `seed_sweep`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from ...core.parameters import Parameters, PositiveInt
from ...core.validation import InputError, check_integer

_MAX_SEED = 2**31 - 1  # R's largest integer; a user's function may be in R
_MAX_SEED_COUNT = 1_000_000


def _check_seeds(name: str, value: object) -> int | tuple[int, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        if (count := check_integer(name, value, 1)) > _MAX_SEED_COUNT:
            raise InputError(f"{name}={count} is a number of seeds; give one seed in a list.")
        return count
    seeds = tuple(check_integer("A seed", seed) for seed in value)
    if not seeds or len(set(seeds)) < len(seeds) or max(seeds) > _MAX_SEED:
        raise InputError(f"{name} must be a count, or different numbers up to {_MAX_SEED}.")
    return seeds


def _check_path(name: str, value: object) -> str | os.PathLike[str]:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise InputError(f"{name} must be a path, not {value!r}.")
    return value


@dataclass(frozen=True, kw_only=True)
class SweepParameters(Parameters):
    """The options of `seed_sweep`."""

    seeds: Annotated[int | Iterable[int], _check_seeds] = 10
    truth: str | None = None
    n_domains: PositiveInt | None = None
    folder: Annotated[str | os.PathLike[str], _check_path] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.truth is None and len(self.list_seeds()) < 2:
            raise InputError(
                "Without truth, seeds are compared with each other: give at least two."
            )

    def list_seeds(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else self.seeds)
