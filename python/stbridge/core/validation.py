"""`InputError`, and the checks of option values that raise it."""

from collections.abc import Collection, Iterable
from math import inf
from numbers import Integral, Real


class InputError(ValueError):
    """Invalid input or options. The message is one line and names the cause."""


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Quote the first few names for a message."""
    items = list(names)
    text = ", ".join(repr(str(name)) for name in items[:max_count]) or "none"
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count:,} more"


def collapse_whitespace(text: object) -> str:
    return " ".join(str(text).split())


def check_integer(name: str, value: object, minimum: int = 0, maximum: float = inf) -> int:
    """Accept 7 and 7.0 alike, since R sends doubles."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    number = int(value) if isinstance(value, Integral) else int(float(value))
    if number < minimum:
        raise InputError(f"{name} must be at least {minimum}, not {number}.")
    if number > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {number:,}.")
    return number


def check_positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1e300:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def check_range(name: str, value: object, minimum: float, maximum: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not minimum <= float(value) <= maximum
    ):
        raise InputError(f"{name} must be a number from {minimum:g} to {maximum:g}, not {value!r}.")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    # NumPy's boolean scalar has the same type name, and this module must not import NumPy.
    if type(value).__name__ != "bool":
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{name} must be one of {format_names(choices, len(choices))}, not {value!r}."
        )
    return value


def check_unused_options(reason: str, **options: object) -> None:
    """Raise if any of `options` is not `None`, since `reason` leaves it without effect."""
    unused_names = [name for name, value in options.items() if value is not None]
    if unused_names:
        raise InputError(f"{' and '.join(unused_names)} cannot be used with {reason}.")


def format_install_hint(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in the stbridge source directory.'
