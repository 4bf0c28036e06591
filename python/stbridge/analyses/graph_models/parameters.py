"""The defaults and value ranges of Spot2vector, and those that StaR shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from ...core.parameters import Fraction, GeneCount, NeighborCount, PositiveFloat, PositiveInt
from ...core.validation import check_integer
from ..base_model.parameters import Coefficient, LayerWidth, ModelParameters, Precision

type EpochCount = Annotated[int, partial(check_integer, minimum=0)]  # 0 is the untrained model
type ReconstructionLoss = Literal["counts", "published", "zinb"]
type DecodedQuantity = Literal["expression", "inverse_dispersion", "dropout"]


@dataclass(frozen=True, kw_only=True)
class GraphModelParameters(ModelParameters):
    n_hidden: LayerWidth = 512
    learning_rate: PositiveFloat = 2e-3
    weight_decay: Coefficient = 1e-4
    batch_size: PositiveInt | None = None
    n_neighbors: NeighborCount = 6
    radius: PositiveFloat | None = None


@dataclass(frozen=True, kw_only=True)
class Spot2vectorParameters(GraphModelParameters):
    PUBLISHED_DEFAULTS: ClassVar[Mapping[str, Any]] = {
        "loss": "published",
        "reverse_edges": True,
        "genes_per_step": None,
        "precision": "float32",
        "n_epochs": 1500,
        "learning_rate": 1e-4,
    }

    n_genes: GeneCount = 8000
    n_latent: LayerWidth = 32
    n_similar: NeighborCount = 4
    reverse_edges: bool = False
    loss: ReconstructionLoss = "counts"
    epsilon: PositiveFloat = 0.01
    theta_penalty: Coefficient = 1e-4
    train_mix: Fraction = 0.5
    mix: Fraction | None = None
    prior: bool = False
    beta: Coefficient = 0.01
    genes_per_step: PositiveInt | None = 512
    """`None` decodes all genes in every step."""
    precision: Precision = "auto"
    n_epochs: EpochCount = 100

    @classmethod
    def from_user_options(cls, user_options: Mapping[str, Any]) -> Self:
        """Only the published loss has an `epsilon`, so passing one makes it the default `loss`."""
        implied_options = {"loss": "published"} if "epsilon" in user_options else {}
        return super().from_user_options({**implied_options, **user_options})
