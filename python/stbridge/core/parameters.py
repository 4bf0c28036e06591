"""The base of each method's parameter dataclass, whose annotations are also its checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from .limits import MAX_NEIGHBORS
from .validation import check_choice, check_flag, check_integer, check_positive, check_range


def _check_seed(name: str, value: object) -> int:
    return check_integer(name, value) % 2**32


type PositiveInt = Annotated[int, partial(check_integer, minimum=1)]
type PositiveFloat = Annotated[float, check_positive]
type Fraction = Annotated[float, partial(check_range, minimum=0, maximum=1)]
type Seed = Annotated[int, _check_seed]
type NeighborCount = Annotated[int, partial(check_integer, minimum=1, maximum=MAX_NEIGHBORS)]
type GeneCount = Annotated[int, partial(check_integer, minimum=2)]


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Validates each field on construction, and normalizes it: R's `7.0` becomes `7`.

    A `Literal` is checked against its choices, a `bool` must be one, and `Annotated[T, check]`
    calls `check(name, value)`. Each may be optional. Fields of other types are not checked.
    """

    def __post_init__(self) -> None:
        for name, value in self.check_options(vars(self)).items():
            object.__setattr__(self, name, value)

    @classmethod
    def check_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Validate and normalize some of the fields, which are the keys of `options`."""
        hints = get_type_hints(cls, include_extras=True)
        return {name: _check_value(name, value, hints[name]) for name, value in options.items()}


def _check_value(name: str, value: Any, hint: Any) -> Any:
    if isinstance(hint, TypeAliasType):
        return _check_value(name, value, hint.__value__)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Union and arguments[1:] == (type(None),):
        return None if value is None else _check_value(name, value, arguments[0])
    if origin is Annotated:
        return arguments[1](name, value)
    if origin is Literal:
        return check_choice(name, value, arguments)
    return check_flag(name, value) if hint is bool else value
