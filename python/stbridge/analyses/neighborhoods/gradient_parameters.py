"""The defaults and checks of `find_gradients`."""

from dataclasses import dataclass
from numbers import Real
from typing import Annotated

from ...core.parameters import Parameters, PositiveFloat
from ...core.validation import InputError, check_positive


def _check_min_distance(name: str, value: object) -> float:
    if value is not False and isinstance(value, Real) and value == 0:
        return 0.0
    try:
        return check_positive(name, value)
    except InputError:
        raise InputError(f"{name} must be 0 or a positive number, not {value!r}.") from None


@dataclass(frozen=True, kw_only=True)
class GradientParameters(Parameters):
    min_distance: Annotated[float, _check_min_distance] | None = None
    max_distance: PositiveFloat | None = None
    key_added: str = "distance"
