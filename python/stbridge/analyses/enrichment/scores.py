"""A score for each spot and gene set, whose expectation does not depend on depth."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.counts import Counts, column_sums, repeat_per_entry, replace_values
from ...core.dataset import SpatialDataset
from ...core.limits import check_dense_size, check_limit
from ...core.notes import log_note
from ...core.result import Result
from ...core.row_operations import iter_row_chunks
from ...core.validation import InputError, format_names
from .gene_sets import GeneSets
from .matching import check_gene_overlap, select_gene_names
from .parameters import ScoreParameters

_MAX_SETS = 4000  # an .h5ad file lists a data frame's columns in one attribute of at most 64 KiB


def score_gene_sets(
    dataset: SpatialDataset,
    gene_sets: object,
    *,
    min_size: int = ScoreParameters.min_size,
    key_added: str = ScoreParameters.key_added,
) -> Result:
    """Score each set by the mean z-score of its genes' fractions of a spot's counts.

    The score is linear in count / depth, so binomial thinning leaves its expectation unchanged.
    A logarithm or a rank does not have that property.
    """
    parameters = ScoreParameters(min_size=min_size, key_added=key_added)
    dataset.check_output_keys(key_added, obsm=[key_added])
    sets, counts = GeneSets.from_source(gene_sets), dataset.counts
    names = select_gene_names(dataset, sets)
    check_gene_overlap(sets, set(names))
    mean, std = _compute_fraction_moments(counts)
    variable_names = set(names[std > 0])
    members = {term: genes & variable_names for term, genes in sets.members.items()}
    scored = {term: genes for term, genes in members.items() if len(genes) >= parameters.min_size}
    if not scored:
        raise InputError(
            f"No gene set has min_size={parameters.min_size:,} genes that vary between the spots; "
            f"the largest has {max(map(len, members.values())):,}."
        )
    check_limit(len(scored), _MAX_SETS, "gene sets", "score fewer at a time, or raise min_size")
    check_dense_size(len(dataset.spot_selection.names), len(scored), "fewer gene sets at a time")
    scores = _compute_scores(counts, _build_weights(scored, names, std), mean)
    set_genes = set().union(*sets.members.values())
    details = {
        "n_sets": len(scored),
        "n_small_sets": len(members) - len(scored),
        "n_set_genes": len(set_genes),
        "n_missing_genes": len(set_genes.difference(names)),
        "n_constant_genes": len(set_genes.intersection(names) - variable_names),
        "n_empty_spots": int((counts.totals.spot_counts == 0).sum()),
    }
    _log_exclusions(details, [term for term in members if term not in scored], parameters.min_size)
    return Result(
        key_added,
        dict(vars(parameters)),
        obsm={key_added: pd.DataFrame(scores, dataset.obs.index, list(scored), copy=False)},
        details=details | {"set_sizes": np.array([len(genes) for genes in scored.values()])},
    )


def _divide_by_depth(block: sparse.csr_array, depth: np.ndarray) -> sparse.csr_array:
    return replace_values(block, block.data / repeat_per_entry(block, depth))


def _compute_fraction_moments(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each gene's fraction, with spots weighted by depth."""
    depth, total = counts.totals.spot_counts, counts.totals.spot_counts.sum()
    mean = counts.totals.gene_counts / total
    sum_of_squares = counts.sum(
        lambda block, rows: column_sums(
            block, block.data * _divide_by_depth(block, depth[rows]).data
        )
    )
    variance = sum_of_squares / total - mean**2
    return mean, np.sqrt(np.where(variance > 1e-10 * mean**2, variance, 0))


def _build_weights(
    members: Mapping[str, set[str]], names: np.ndarray, std: np.ndarray
) -> sparse.csr_array:
    """Genes by sets: 1 / (`std` times the set's size). Features that share a name all count."""
    indices_by_name = defaultdict(list)
    for index in np.flatnonzero(std):
        indices_by_name[names[index]].append(index)
    set_indices = [
        sorted(index for name in genes for index in indices_by_name[name])
        for genes in members.values()
    ]
    sizes, genes = np.array(list(map(len, set_indices))), np.concatenate(set_indices)
    columns = np.repeat(np.arange(len(sizes)), sizes)
    weights = 1 / (std[genes] * sizes[columns])
    return sparse.csr_array((weights, (genes, columns)), shape=(len(names), len(sizes)))


def _compute_scores(counts: Counts, weights: sparse.csr_array, mean: np.ndarray) -> np.ndarray:
    depth, offsets = counts.totals.spot_counts, weights.T @ mean

    def score_block(block: sparse.csr_array, rows: slice) -> np.ndarray:
        scores = np.empty((block.shape[0], len(offsets)), np.float32)
        fractions = _divide_by_depth(block, depth[rows])
        for chunk in iter_row_chunks(*scores.shape):
            scores[chunk] = (fractions[chunk] @ weights).toarray() - offsets
        return scores

    scores = np.empty((len(depth), len(offsets)), np.float32)
    for rows, block_scores in zip(counts.slices, counts.map(score_block, "Gene sets"), strict=True):
        scores[rows] = block_scores
    scores[depth == 0] = np.nan
    return scores


def _log_exclusions(details: Mapping[str, int], small_sets: list[str], min_size: int) -> None:
    n_set_genes = details["n_set_genes"]
    notes = {
        "n_missing_genes": f"of the sets' {n_set_genes:,} genes are not in the data",
        "n_constant_genes": f"of the sets' {n_set_genes:,} genes do not vary, and are not used",
        "n_small_sets": (
            f"gene sets have fewer than min_size={min_size} usable genes, and are not scored: "
            f"{format_names(small_sets)}"
        ),
        "n_empty_spots": "spots have no counts, and so no scores",
    }
    for name, note in notes.items():
        if details[name]:
            log_note(f"{details[name]:,} {note}.")
