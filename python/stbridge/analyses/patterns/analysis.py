"""Spatial patterns: groups of variable genes, each with a map."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import find_genes, get_gene_labels
from ...core.result import Result
from ...core.spatial_graph import count_isolated_spots
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError, format_names
from ...stats.multiple_testing import FDR
from ...stats.null_model.covariates import iter_adjusted_samples, parse_covariate_names
from ...stats.null_model.exclusions import count_incomplete_spots
from ..svgs.analysis import get_svg_qvalues
from .gene_clustering import cluster_genes
from .moran import SampleGraph
from .parameters import PatternParameters

_MIN_GENES = 3


@use_serial_blas()
def find_patterns(
    dataset: SpatialDataset,
    n_patterns: int | None = None,
    *,
    genes: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    svg_key: str = PatternParameters.svg_key,
    key_added: str = PatternParameters.key_added,
) -> Result:
    """Cluster `genes`, by default the significant genes of the result `svg_key`."""
    columns = [key_added, f"{key_added}_correlation", f"{key_added}_moran"]
    dataset.check_output_keys(key_added, var=columns, obsm=[f"X_{key_added}"])
    if covariates is None and genes is None:
        covariates = dataset.recorded_covariates.get(svg_key)
    covariate_names = parse_covariate_names(covariates)
    n_patterns = PatternParameters(n_patterns=n_patterns).n_patterns
    is_selected = _select_genes(dataset, genes, svg_key, max(n_patterns or 0, _MIN_GENES))

    graphs = [
        SampleGraph.from_sample(sample, dataset.coords)
        for sample in iter_adjusted_samples(dataset, covariate_names)
    ]
    sums, scaled = zip(*(graph.compute_moran_sums() for graph in graphs), strict=True)
    pairs, squares = np.sum(sums, axis=0)
    moran = pairs / np.where(squares > 0, squares, np.nan)
    if (is_constant := is_selected & np.isnan(moran)).any():
        labels = format_names(get_gene_labels(dataset.var)[is_constant])
        raise InputError(f"The genes {labels} do not vary, so they have no pattern.")
    gene_indices, gene_scales = np.flatnonzero(is_selected), squares[is_selected] ** -0.5
    clusters = cluster_genes(
        graphs, scaled, gene_indices, gene_scales, moran[is_selected], n_patterns
    )

    n_clusters = int(clusters.labels.max() + 1)
    codes, correlations = np.full(len(is_selected), -1), np.full(len(is_selected), np.nan)
    codes[is_selected], correlations[is_selected] = clusters.labels, clusters.correlations
    maps = np.full((dataset.n_spots, n_clusters), np.nan, np.float32)
    for graph, sample_maps in zip(graphs, clusters.maps, strict=True):
        maps[graph.sample.counts.spots] = sample_maps
    patterns = pd.Categorical.from_codes(codes, [str(index + 1) for index in range(n_clusters)])
    return Result(
        key=key_added,
        options={
            "n_patterns": n_patterns,
            "covariates": covariate_names or None,
            "svg_key": svg_key if genes is None else None,
        },
        var=dict(zip(columns, [patterns, correlations, moran], strict=True)),
        obsm={f"X_{key_added}": maps},
        details={
            "n_patterns": n_clusters,
            "n_genes": int(is_selected.sum()),
            "n_isolated_spots": sum(count_isolated_spots(graph.graph) for graph in graphs),
            **count_incomplete_spots(dataset, covariate_names),
        },
    )


def _select_genes(
    dataset: SpatialDataset, genes: str | Sequence[str] | None, svg_key: str, min_genes: int
) -> np.ndarray:
    if genes is None:
        is_selected = get_svg_qvalues(dataset, svg_key) < FDR
    else:
        is_selected = np.isin(np.arange(len(dataset.var)), find_genes(dataset.var, genes))
    if is_selected.sum() < min_genes:
        kind = "spatially variable" if genes is None else "named"
        raise InputError(
            f"The patterns need {min_genes} {kind} genes, and there are {is_selected.sum()}."
        )
    return is_selected
