"""The defaults and value ranges of StaR."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ...core.parameters import GeneCount
from ..base_model.parameters import Coefficient, LayerWidth
from .parameters import EpochCount, GraphModelParameters


@dataclass(frozen=True, kw_only=True)
class StarParameters(GraphModelParameters):
    PUBLISHED_DEFAULTS: ClassVar[Mapping[str, Any]] = {"n_epochs": 800, "learning_rate": 1e-3}

    n_genes: GeneCount = 3000
    n_latent: LayerWidth = 30
    prior: bool = True
    alpha: Coefficient = 0.5
    beta: Coefficient = 0.05
    anneal: bool = True
    swa: bool = True
    n_epochs: EpochCount = 80
