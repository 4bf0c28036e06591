"""The defaults and checks of `find_markers`."""

from dataclasses import dataclass

from ...core.parameters import Parameters, PositiveInt
from ...core.validation import InputError


@dataclass(frozen=True, kw_only=True)
class MarkerParameters(Parameters):
    groupby: str = "domain"
    group: object = None
    reference: object = None
    n_genes: PositiveInt | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group is None and self.reference is not None:
            raise InputError("reference needs a group to compare with it: set group too.")
