"""The defaults and checks of `cluster_cells`."""

from dataclasses import dataclass

from ...core.parameters import GeneCount, Parameters, PositiveFloat, Seed


@dataclass(frozen=True, kw_only=True)
class ClusterParameters(Parameters):
    resolution: PositiveFloat = 1.0
    n_genes: GeneCount = 2000
    use_rep: str | None = None
    batch_key: str | None = None
    key_added: str = "cell_cluster"
    random_state: Seed = 0
