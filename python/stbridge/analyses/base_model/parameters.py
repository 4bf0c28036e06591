"""The parameters and value ranges that the trained models share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from ...core.parameters import Parameters, Seed
from ...core.validation import check_integer, check_range

type Recipe = Literal["fast", "published"]
type Precision = Literal["auto", "float32", "bfloat16"]
type LayerWidth = Annotated[int, partial(check_integer, minimum=2, maximum=4096)]
type Coefficient = Annotated[float, partial(check_range, minimum=0, maximum=1000)]


@dataclass(frozen=True, kw_only=True)
class ModelParameters(Parameters):
    """The base of each model's parameters. The field defaults are those of the fast recipe."""

    PUBLISHED_DEFAULTS: ClassVar[Mapping[str, Any]]
    """The defaults that differ with `recipe="published"`."""

    recipe: Recipe = "fast"
    random_state: Seed = 0

    @classmethod
    def from_user_options(cls, user_options: Mapping[str, Any]) -> Self:
        """Complete `user_options` with the defaults of the recipe that they select."""
        is_published = user_options.get("recipe") == "published"
        return cls(**{**(cls.PUBLISHED_DEFAULTS if is_published else {}), **user_options})
