"""The defaults and checks of `find_svgs`."""

from dataclasses import dataclass
from typing import Literal

from ...core.parameters import Parameters
from ...core.validation import check_unused_options
from ..visgp.parameters import KernelName

type SvgTest = Literal["adjusted", "published"]


@dataclass(frozen=True, kw_only=True)
class SvgParameters(Parameters):
    test: SvgTest = "adjusted"
    kernel: KernelName | None = None
    """Only the published test has a kernel. For that test, None resolves to "rbf"."""
    key_added: str = "svg"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test == "adjusted":
            check_unused_options("test='adjusted', which tries every scale", kernel=self.kernel)
        elif self.kernel is None:
            object.__setattr__(self, "kernel", "rbf")
