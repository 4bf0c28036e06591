"""The methods of a sweep: built-in methods with their options, and users' functions."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ...core.graph_builder import resolve_graph_options
from ...core.validation import InputError, check_choice, check_unused_options, format_names
from ..domains import labeling
from ..domains.embeddings import METHODS, MODELS
from ..domains.parameters import DomainParameters

_COMMON_OPTIONS = ("n_domains", "cluster", "use_rep", "batch_key", "n_neighbors", "radius")
_STRING_OPTIONS = ("use_rep", "batch_key", "device")
_ON_CPU = {"device": "cpu"}  # for validating options where the run's device may be absent


@dataclass
class RFunction:
    """A user's function in R. `call` takes the sample's 1-based spot indices and the seed."""

    call: Callable[[np.ndarray, int], Mapping[str, Any]]
    source: str

    def __call__(self, spots: np.ndarray, seed: int) -> Any:
        reply = self.call(spots + 1.0, seed)
        if "error" in reply:
            raise InputError(reply["error"])
        return reply["labels"]


@dataclass
class SweepMethod:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `find_domains`, for a built-in method."""
    function: Callable[[Any, int], Any] | None = None

    @property
    def needs_r(self) -> bool:
        return isinstance(self.function, RFunction) or self.options.get("cluster") == "mclust"

    def check_runnable(self, is_local: bool) -> None:
        """Raise for a missing torch or GPU now, because a failed run is stored and not retried."""
        if (method := self.options.get("method", "")) in MODELS:
            _create_model(method, self.options if is_local else self.options | _ON_CPU)

    def get_settings(self) -> tuple[str, dict[str, Any]]:
        if self.function is None:
            return self.name, self.options
        digest = hashlib.sha256(repr(_compute_fingerprint(self.function)).encode()).hexdigest()
        return self.name, {"function": digest}


def parse_methods(methods: Iterable[tuple[str | None, Any]]) -> list[SweepMethod]:
    """Parse pairs of an optional name and a method name, a mapping of options or a function."""
    parsed = [_parse_method(name, spec) for name, spec in methods]
    names = [method.name for method in parsed]
    if not names:
        raise InputError("methods is empty.")
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Several methods are called {format_names(duplicates)}: give each its own name."
        )
    return parsed


def _parse_method(name: str | None, spec: Any) -> SweepMethod:
    if callable(spec):
        return SweepMethod(name or str(getattr(spec, "__name__", "function")), function=spec)
    options = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
    method = check_choice("method", options.pop("method", None), METHODS)
    valid_names = (*METHODS[method].option_names, *_COMMON_OPTIONS)
    if "random_state" in options:
        raise InputError("A sweep sets each run's seed itself: use seeds.")
    # Keep n_domains=None, which requests that the number be selected from the data.
    options = {k: v for k, v in options.items() if v is not None or k == "n_domains"}
    unknown = {str(k): v for k, v in options.items() if k not in valid_names}
    check_unused_options(f"method={method!r}", **unknown)
    resolve_graph_options(options.get("n_neighbors"), options.get("radius"))
    return SweepMethod(name or method, {"method": method} | _normalize_options(method, options))


def _normalize_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """Validate `options` before any run. R's 7.0 and Python's 7 become the same stored setting."""
    field_names = {parameter.name for parameter in fields(DomainParameters)}
    values = DomainParameters.check_options({k: v for k, v in options.items() if k in field_names})
    labeling.check_dependencies(values.get("cluster"))
    if model_class := MODELS.get(method):
        check_unused_options(model_class.NAME, use_rep=options.get("use_rep"))
        values = {**_create_model(method, options | _ON_CPU).options, **values}
    return {k: str(v) if k in _STRING_OPTIONS else values[k] for k, v in options.items()}


def _create_model(method: str, options: Mapping[str, Any]) -> Any:
    model_class = MODELS[method]
    option_names = model_class.get_option_names()
    return model_class(**{k: v for k, v in options.items() if k in option_names})


def _compute_fingerprint(value: Any) -> Any:
    """Return a representation that identifies a function and is the same in every process."""
    if isinstance(value, RFunction):
        return value.source
    if isinstance(value, partial):
        return _compute_fingerprint([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        closure_values = _select_immutable_values(
            cell.cell_contents for cell in value.__closure__ or ()
        )
        return _compute_fingerprint(
            [value.__code__, value.__defaults__, value.__kwdefaults__, closure_values]
        )
    if isinstance(value, MethodType):
        return _compute_fingerprint([value.__func__, value.__self__])
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _compute_fingerprint(value.co_consts)
    if isinstance(value, np.ndarray):
        return _compute_fingerprint(value.tolist())
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return sorted(repr(_compute_fingerprint(item)) for item in items)
    if isinstance(value, list | tuple):
        return [_compute_fingerprint(item) for item in value]
    if isinstance(value, Number | str | None):
        return value
    attributes = [*getattr(value, "__dict__", {}).values(), vars(type(value)).get("__call__")]
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return name, _compute_fingerprint(_select_immutable_values(attributes))


def _select_immutable_values(values: Iterable[Any]) -> list[Any]:
    """Keep numbers, strings and code. Other values, such as a call log, may change during a run."""
    values = [item.__code__ if isinstance(item, FunctionType) else item for item in values]
    return [item for item in values if isinstance(item, Number | str | CodeType)]
