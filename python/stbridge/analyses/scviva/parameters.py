"""The defaults and value ranges of scVIVA and of its differential expression."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from ...core.parameters import Fraction, NeighborCount, Parameters, PositiveFloat, PositiveInt, Seed
from ...core.validation import check_integer, check_positive, check_range
from ..base_model.parameters import Coefficient, LayerWidth, ModelParameters, Precision


def _check_elements(check: Callable[[str, object], float], name: str, value: Any) -> list[float]:
    """Apply `check` to a number, or to each element of a sequence or array."""
    values = value.tolist() if hasattr(value, "tolist") else value
    is_sequence = isinstance(values, Sequence) and not isinstance(values, str | bytes)
    return [check(name, element) for element in (values if is_sequence else [values])]


type Likelihood = Literal["poisson", "nb"]
type LatentPrior = Literal["standard", "mixture"]
type TrainingFraction = Annotated[float, partial(check_range, minimum=0.1, maximum=1)]
type DrawCount = Annotated[int, partial(check_integer, minimum=10, maximum=1_000_000)]
type PositiveFloats = Annotated[float | Sequence[float], partial(_check_elements, check_positive)]
type Fractions = Annotated[
    float | Sequence[float], partial(_check_elements, partial(check_range, minimum=0, maximum=1))
]


@dataclass(frozen=True, kw_only=True)
class ScvivaParameters(ModelParameters):
    PUBLISHED_DEFAULTS: ClassVar[Mapping[str, Any]] = {
        "batch_size": 128,
        "learning_rate": 1e-3,
        "precision": "float32",
    }

    n_neighbors: NeighborCount = 20
    n_components: LayerWidth = 10
    n_hidden: LayerWidth = 128
    n_latent: LayerWidth = 10
    likelihood: Likelihood = "poisson"
    latent_prior: LatentPrior = "standard"
    classifier: bool = True
    niche_weight: Coefficient = 10.0
    n_epochs: PositiveInt | None = None
    patience: PositiveInt | None = None
    train_share: TrainingFraction = 0.9
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-3
    weight_decay: Coefficient = 1e-6
    precision: Precision = "auto"


@dataclass(frozen=True, kw_only=True)
class DifferentialExpressionParameters(Parameters):
    """`n_neighbors`, `radius` and `min_local` apply only to the niche-aware test."""

    n_draws: DrawCount = 5000
    delta: PositiveFloats = 0.15
    fdr: Fractions = 0.05
    pseudocount: PositiveFloat | None = None
    batch_correction: bool = False
    n_neighbors: NeighborCount = 6
    radius: PositiveFloat | None = None
    min_local: Fraction = 0.5
    random_state: Seed = 0
