"""The defaults and checks of `enrich` and `score_gene_sets`."""

from dataclasses import dataclass

from ...core.parameters import Parameters, PositiveInt
from ...core.validation import check_integer


@dataclass(frozen=True, kw_only=True)
class EnrichmentParameters(Parameters):
    min_size: PositiveInt = 5
    max_size: PositiveInt = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("max_size", self.max_size, self.min_size)


@dataclass(frozen=True, kw_only=True)
class ScoreParameters(Parameters):
    min_size: PositiveInt = 1
    key_added: str = "gene_set_scores"
