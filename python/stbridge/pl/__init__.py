"""Plots of results. Each function returns a matplotlib `Figure` and needs no display.

The module of each feature ends in `_plots`, so that it does not shadow a public function.
"""

from .colocalization_plots import colocalization
from .composition_plots import composition
from .condition_plots import conditions
from .domain_plots import confidence, domains, evidence
from .embedding_plots import embedding
from .enrichment_plots import enrichment
from .fraction_plots import fractions
from .gene_plots import genes
from .gradient_plots import gradients
from .interaction_plots import interaction, interaction_null
from .labels import domain_colors
from .marker_plots import markers
from .pattern_plots import patterns
from .pvalue_plots import qq
from .quality_plots import quality
from .ripley_plots import high_spots, ripley, threshold
from .scviva_plots import composition_correlations, niche_de
from .spot2vector_plots import domains_by_mix
from .sweep_plots import sweep, sweep_cdf
from .typed_interaction_plots import typed_interactions
from .value_plots import values
from .violin_plots import violins
from .visgp_plots import posterior

__all__ = [
    "colocalization",
    "composition",
    "composition_correlations",
    "conditions",
    "confidence",
    "domain_colors",
    "domains",
    "domains_by_mix",
    "embedding",
    "enrichment",
    "evidence",
    "fractions",
    "genes",
    "gradients",
    "high_spots",
    "interaction",
    "interaction_null",
    "markers",
    "niche_de",
    "patterns",
    "posterior",
    "qq",
    "quality",
    "ripley",
    "sweep",
    "sweep_cdf",
    "threshold",
    "typed_interactions",
    "values",
    "violins",
]
