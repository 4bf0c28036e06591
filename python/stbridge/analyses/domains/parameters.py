"""The defaults and checks of `find_domains` and of its untrained methods."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from ...core.limits import MAX_DOMAINS
from ...core.parameters import (
    GeneCount,
    NeighborCount,
    Parameters,
    PositiveFloat,
    PositiveInt,
    Seed,
)
from ...core.validation import check_integer, check_range

type DomainMethod = Literal["consensus", "prior", "star", "spot2vector"]
type ClusteringMethod = Literal["consensus", "mixture", "mclust", "bayesian", "leiden", "louvain"]
type DomainCount = Annotated[int, partial(check_integer, minimum=1, maximum=MAX_DOMAINS)]
type SmoothingStrength = Annotated[float, partial(check_range, minimum=0, maximum=1000)]


@dataclass(frozen=True, kw_only=True)
class DomainParameters(Parameters):
    """The options of `find_domains`.

    `cluster`, `n_genes`, `pool_size` and `alpha` default to None because `method` determines their
    values, and whether they are accepted. So does `radius` for `n_neighbors`.
    """

    n_domains: DomainCount | None = None
    method: DomainMethod = "consensus"
    cluster: ClusteringMethod | None = None
    smooth: bool = True
    n_genes: GeneCount | None = None
    pool_size: PositiveInt | None = None
    alpha: SmoothingStrength | None = None
    use_rep: str | None = None
    batch_key: str | None = None
    n_neighbors: NeighborCount | None = None
    radius: PositiveFloat | None = None
    key_added: str = "domain"
    random_state: Seed = 0


@dataclass(frozen=True, kw_only=True)
class ConsensusParameters(Parameters):
    """The options of `method="consensus"`."""

    n_genes: GeneCount = 2000
    pool_size: PositiveInt | None = None


@dataclass(frozen=True, kw_only=True)
class PriorParameters(Parameters):
    """The options of `method="prior"`."""

    n_genes: GeneCount = 3000
    alpha: SmoothingStrength = 0.5
