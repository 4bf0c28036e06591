"""The defaults and checks of `ripley`."""

from dataclasses import dataclass
from numbers import Real
from typing import Annotated

from ...core.parameters import Parameters
from ...core.validation import InputError, check_integer

_RADIUS_LIMIT = 100


def _check_max_radius(name: str, value: object) -> int:
    radius = check_integer(name, value, 1)
    if radius > _RADIUS_LIMIT:
        raise InputError(
            f"{name} counts spacings between spots, at most {_RADIUS_LIMIT}, not {radius:,}."
        )
    return radius


def _check_min_peak(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 0.5:
        raise InputError(f"{name} must be a fraction from 0 to under 0.5, not {value!r}.")
    return float(value)


@dataclass(frozen=True, kw_only=True)
class RipleyParameters(Parameters):
    max_radius: Annotated[int, _check_max_radius] = 10
    min_peak: Annotated[float, _check_min_peak] = 0.01
