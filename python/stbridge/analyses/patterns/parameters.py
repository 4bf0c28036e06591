"""The defaults and checks of `find_patterns`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from ...core.limits import MAX_PATTERNS
from ...core.parameters import Parameters
from ...core.validation import check_integer
from ..svgs.parameters import SvgParameters

type PatternCount = Annotated[int, partial(check_integer, minimum=1, maximum=MAX_PATTERNS)]


@dataclass(frozen=True, kw_only=True)
class PatternParameters(Parameters):
    n_patterns: PatternCount | None = None
    svg_key: str = SvgParameters.key_added
    key_added: str = "pattern"
