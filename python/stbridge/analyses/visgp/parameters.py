"""The defaults and value ranges of VISGP."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from ...core.parameters import PositiveInt
from ...core.validation import check_integer
from ..base_model.parameters import ModelParameters

type KernelName = Literal["rbf", "matern", "sum"]
type InducingPointCount = Annotated[int, partial(check_integer, minimum=1, maximum=1000)]

LEARNED_POINT_OPTIONS = {"n_inducing": 20, "learn_inducing": True, "n_steps": 25}


@dataclass(frozen=True, kw_only=True)
class VisgpParameters(ModelParameters):
    """The options that are `None` are chosen from the length scales in the data."""

    PUBLISHED_DEFAULTS: ClassVar[Mapping[str, Any]] = LEARNED_POINT_OPTIONS

    kernel: KernelName = "rbf"
    n_inducing: InducingPointCount | None = None
    learn_inducing: bool | None = None
    n_steps: PositiveInt | None = None
