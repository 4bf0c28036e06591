"""The defaults and checks of `simulate`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from ...core.limits import MAX_DOMAINS, MAX_GENES, MAX_SAMPLES, MAX_SIMULATED_SPOTS
from ...core.parameters import Parameters
from ...core.validation import InputError, check_integer, check_positive, check_unused_options

type SimulationKind = Literal["spots", "cells"]

DEFAULT_DEPTHS = {"spots": 1000.0, "cells": 250.0}
_MAX_DEPTH = 1e7  # keeps every count within 32 bits
_MAX_DENSITY = 0.95


def _check_positive_at_most(name: str, value: object, maximum: float) -> float:
    number = check_positive(name, value)
    if number > maximum:
        raise InputError(f"{name} must be at most {maximum:,.10g}, not {number:g}.")
    return number


@dataclass(frozen=True, kw_only=True)
class SimulationParameters(Parameters):
    """The options of `simulate`. The minimum of `n_spots` is checked by `simulate_dataset`."""

    n_spots: Annotated[int, partial(check_integer, maximum=MAX_SIMULATED_SPOTS)] = 3000
    n_genes: Annotated[int, partial(check_integer, minimum=10, maximum=MAX_GENES)] = 500
    n_domains: Annotated[int, partial(check_integer, minimum=1, maximum=MAX_DOMAINS)] = 5
    kind: SimulationKind = "spots"
    n_sections: Annotated[int, partial(check_integer, minimum=1, maximum=MAX_SAMPLES)] = 1
    depth: Annotated[float, partial(_check_positive_at_most, maximum=_MAX_DEPTH)] | None = None
    """By default it follows from `density`, or else is `DEFAULT_DEPTHS[kind]`."""
    density: Annotated[float, partial(_check_positive_at_most, maximum=_MAX_DENSITY)] | None = None
    random_state: Annotated[int, check_integer] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("n_genes", self.n_genes, 2 * self.n_domains)
        if self.density is not None:
            check_unused_options("density, which sets the depth", depth=self.depth)
