"""The pipeline step that tests gene sets for enrichment, and scores them in each spot."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

from ..analyses.enrichment import analysis as enrichment
from ..analyses.enrichment.gene_sets import GeneSets
from ..analyses.enrichment.scores import score_gene_sets
from ..core.limits import check_limit
from ..io.anndata_adapter import write_result
from ..report.notes import skip_on_input_error
from ..report.stored_tables import TableStore

_MAX_SCORED_SETS = 100  # the scores are dense, so a large library would dominate result.h5ad


def add_enrichment(
    store: TableStore,
    parsed_gene_sets: GeneSets,
    path: Path,
    svg_key: str,
    pattern_key: str | None,
    covariates: Sequence[str],
) -> None:
    table = enrichment.compute_enrichment(
        store.dataset, gene_sets=parsed_gene_sets, svg_key=svg_key, pattern_key=pattern_key
    )
    attrs = table.attrs | {"input_file": path.name}
    if pattern_key is None:  # other groups would be from an earlier run
        table = table[table["group"] == enrichment.SVG_GROUP]
    if (pairs := store.load_table("interactions")) is not None:
        with skip_on_input_error("The pairs were not tested for gene sets.", store.notes):
            table = pd.concat(
                [table, enrichment.compute_enrichment(genes=pairs, gene_sets=parsed_gene_sets)]
            )
    table.attrs = attrs
    store.save_table("enrichment", table, covariates, [f"{svg_key}_qvalue", pattern_key])


def add_gene_set_scores(adata: AnnData, store: TableStore, parsed_gene_sets: GeneSets) -> None:
    with skip_on_input_error("The gene sets were not scored.", store.notes):
        set_count = len(parsed_gene_sets.members)
        check_limit(set_count, _MAX_SCORED_SETS, "gene sets", "use score_gene_sets")
        result = score_gene_sets(store.dataset, parsed_gene_sets)
        write_result(adata, store.dataset, result, copy=False)
