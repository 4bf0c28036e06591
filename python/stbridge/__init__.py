"""Domains, variable genes, ligand-receptor pairs and niches in spatial transcriptomics.

`read` or `simulate` gives an AnnData of raw counts. The `find_*` functions analyze it, `StaR`,
`Spot2vector`, `VISGP` and `ScVIVA` are models to fit to it, and `pl` draws the results.
`cluster_cells`, `annotate_cells` and `deconvolve_spots` give cell types.
`score_domains` and `seed_sweep` judge domains, and `compare_conditions` tests between samples.
`write_report` puts the results in one HTML file.

Public names are imported on first use, so that `import stbridge` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._version import __version__

_LAZY_IMPORTS = {
    "InputError": "core.validation",
    "ScVIVA": "api.scviva",
    "Spot2vector": "api.spot2vector",
    "StaR": "api.star",
    "VISGP": "api.visgp",
    "annotate_cells": "api.cell_types",
    "annotate_domains": "api.regions",
    "cluster_cells": "api.cell_clusters",
    "compare_conditions": "api.conditions",
    "composition": "api.aggregation",
    "deconvolve_spots": "api.cell_types",
    "enrich": "api.enrichment",
    "find_colocalization": "api.colocalization",
    "find_domains": "api.domains",
    "find_gradients": "api.gradients",
    "find_interactions": "api.interactions",
    "find_markers": "api.markers",
    "find_patterns": "api.patterns",
    "find_svgs": "api.svgs",
    "from_spe": "api.conversion",
    "mclust": "api.mclust",
    "perm_test": "api.spari",
    "pseudobulk": "api.aggregation",
    "read": "io",
    "read_samples": "io.sample_sheet",
    "rename_domains": "api.renaming",
    "ripley": "api.ripley",
    "score_domains": "api.scores",
    "score_gene_sets": "api.gene_set_scores",
    "seed_sweep": "api.sweeps",
    "simulate": "api.simulation",
    "spari": "api.spari",
    "star_prior": "api.star",
    "to_spe": "api.conversion",
    "write_report": "report.writer",
}

__all__ = [
    "VISGP",
    "InputError",
    "ScVIVA",
    "Spot2vector",
    "StaR",
    "__version__",
    "annotate_cells",
    "annotate_domains",
    "cluster_cells",
    "compare_conditions",
    "composition",
    "deconvolve_spots",
    "enrich",
    "find_colocalization",
    "find_domains",
    "find_gradients",
    "find_interactions",
    "find_markers",
    "find_patterns",
    "find_svgs",
    "from_spe",
    "mclust",
    "perm_test",
    "pl",
    "pseudobulk",
    "read",
    "read_samples",
    "rename_domains",
    "ripley",
    "score_domains",
    "score_gene_sets",
    "seed_sweep",
    "simulate",
    "spari",
    "star_prior",
    "to_spe",
    "write_report",
]

if TYPE_CHECKING:
    from . import pl
    from .api.aggregation import composition, pseudobulk
    from .api.cell_clusters import cluster_cells
    from .api.cell_types import annotate_cells, deconvolve_spots
    from .api.colocalization import find_colocalization
    from .api.conditions import compare_conditions
    from .api.conversion import from_spe, to_spe
    from .api.domains import find_domains
    from .api.enrichment import enrich
    from .api.gene_set_scores import score_gene_sets
    from .api.gradients import find_gradients
    from .api.interactions import find_interactions
    from .api.markers import find_markers
    from .api.mclust import mclust
    from .api.patterns import find_patterns
    from .api.regions import annotate_domains
    from .api.renaming import rename_domains
    from .api.ripley import ripley
    from .api.scores import score_domains
    from .api.scviva import ScVIVA
    from .api.simulation import simulate
    from .api.spari import perm_test, spari
    from .api.spot2vector import Spot2vector
    from .api.star import StaR, star_prior
    from .api.svgs import find_svgs
    from .api.sweeps import seed_sweep
    from .api.visgp import VISGP
    from .core.validation import InputError
    from .io import read
    from .io.sample_sheet import read_samples
    from .report.writer import write_report
else:
    # Hidden from type checkers, so that they reject a misspelled name.
    def __getattr__(name: str) -> object:
        if name == "pl":
            return import_module(".pl", __name__)
        if name in _LAZY_IMPORTS:
            return getattr(import_module(f".{_LAZY_IMPORTS[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
