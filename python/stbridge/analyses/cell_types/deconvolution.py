"""The fractions of cell types in each spot."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.counts import Counts
from ...core.dataset import SpatialDataset
from ...core.neighbors import build_averaging_matrix, build_neighbor_graph
from ...core.notes import log_note
from ...core.result import Result
from ...core.sampling import compute_canonical_order, subsample_evenly
from ...core.thread_pool import use_serial_blas
from ...core.validation import InputError
from .count_model import CountModel, TypeRates, fit_count_model, select_type_rates
from .profiles import compute_profiles
from .spot_fractions import solve_fractions

_MAX_FIT_SPOTS = 2048
_GLOBAL_PRIOR_COUNTS = 1.0
_NEIGHBOR_PRIOR_COUNTS = 8.0


def deconvolve_spots(
    dataset: SpatialDataset,
    reference: SpatialDataset,
    label_key: str = "cell_type",
    key_added: str = "cell_fractions",
) -> Result:
    """Estimate the fraction of each spot's cells that has each type of `reference`."""
    dataset.check_output_keys(key_added, obsm=[key_added])
    counts = dataset.counts
    average = build_averaging_matrix(build_neighbor_graph(dataset.coords, dataset.samples.codes))
    profiles = compute_profiles(dataset, reference, label_key)
    type_rates = select_type_rates(profiles, counts.totals.gene_counts / dataset.n_spots)
    if len(type_rates.gene_indices) < len(profiles.types):
        raise InputError(
            f"Only {len(type_rates.gene_indices)} genes have counts in both the data and the "
            f"reference, too few to distinguish {len(profiles.types)} cell types."
        )
    depths = counts.stack(partial(_sum_genes, type_rates.gene_indices))
    model = _fit_subsample(dataset, type_rates, depths, average)

    global_prior = (_GLOBAL_PRIOR_COUNTS * model.rna_proportions).astype(np.float32)
    shape = (dataset.n_spots, len(profiles.types))
    uniform = np.broadcast_to(np.float32(1 / shape[1]), shape)
    rna = _solve_spots(counts, model, uniform, np.broadcast_to(global_prior, shape))
    prior = global_prior + _NEIGHBOR_PRIOR_COUNTS * (average @ rna)
    rna = _solve_spots(counts, model, rna, prior)
    fractions = rna / model.rates.sum(axis=1)
    fractions /= fractions.sum(axis=1, keepdims=True)

    if empty_count := int((depths == 0).sum()):
        log_note(
            f"{empty_count:,} of {dataset.n_spots:,} spots have no counts of the "
            f"{len(model.gene_indices)} genes used. Their fractions are estimated from their "
            "neighbors and the overall proportions."
        )
    return Result(
        key_added,
        {"label_key": label_key},
        obsm={key_added: pd.DataFrame(fractions, columns=profiles.types, copy=False)},
        details=profiles.details
        | {"n_used_genes": len(model.gene_indices), "n_empty_spots": empty_count},
    )


def _sum_genes(genes: np.ndarray, block: sparse.csr_array, _: slice) -> np.ndarray:
    return block @ np.bincount(genes, minlength=block.shape[1]).astype(np.float32)


def _fit_subsample(
    dataset: SpatialDataset, type_rates: TypeRates, depths: np.ndarray, average: sparse.csr_array
) -> CountModel:
    """Fit the model to non-empty spots at evenly spaced quantiles of `depths`."""
    order = compute_canonical_order(depths, average, dataset.coords)
    spots = subsample_evenly(order[depths[order] > 0], _MAX_FIT_SPOTS)
    sorted_spots = np.sort(spots)
    counts = dataset.counts.get_rows(sorted_spots)[:, type_rates.gene_indices].toarray()
    with use_serial_blas():
        return fit_count_model(counts[np.searchsorted(sorted_spots, spots)], type_rates)


def _solve_spots(
    counts: Counts, model: CountModel, start: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The RNA fractions of all spots, from the fractions `start` and the pseudocounts `prior`."""
    tasks = [(rows, (start[rows], prior[rows])) for rows in counts.slices]
    return np.concatenate(
        list(counts.map_slices(partial(_solve_block, model), tasks, "Deconvolving"))
    )


def _solve_block(
    model: CountModel, block: sparse.csr_array, start_and_prior: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    start, prior = start_and_prior
    shares = (model.rates / model.rates.sum(axis=1, keepdims=True)).astype(np.float32)
    return solve_fractions(block[:, model.gene_indices], shares, start, prior)
