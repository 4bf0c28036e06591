"""Per-spot colocalization of a ligand and its receptor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_labels
from ...core.validation import InputError, format_names
from ...stats.null_model.covariates import parse_covariate_names
from .analysis import MIN_GENE_COUNTS, fit_samples
from .pair_table import GeneComplex, make_complex_resolver, require_unambiguous


def compute_colocalization(
    dataset: SpatialDataset,
    ligand: str,
    receptor: str,
    covariates: str | Sequence[str] | None = None,
) -> dict[str, np.ndarray]:
    """For each spot, the two profiles and their geometric mean (under the key "meeting").

    A profile has mean 1 in each sample. Spots without counts get NaN, and so do samples that
    lack the gene.
    """
    complexes = [
        _resolve_complex(dataset, "ligand", ligand),
        _resolve_complex(dataset, "receptor", receptor),
    ]
    profiles = np.full((dataset.n_spots, 2), np.nan)
    for fit in fit_samples(dataset, complexes, parse_covariate_names(covariates)):
        rates = np.exp(fit.profiles.compute_log_profiles(slice(None), fit.subunits))
        profiles[fit.spots] = np.where(fit.varies, rates / rates.mean(axis=0), np.nan)
    for name, profile in zip((ligand, receptor), profiles.T, strict=True):
        if np.isnan(profile).all():
            raise InputError(
                f"{name!r} is too rare or too even to have a profile: it has under "
                f"{MIN_GENE_COUNTS} counts, or does not vary given depth."
            )
    geometric_mean = np.sqrt(profiles.prod(axis=1))
    return {"ligand": profiles[:, 0], "receptor": profiles[:, 1], "meeting": geometric_mean}


def compute_colocalization_for_r(dataset: SpatialDataset, **options: Any) -> dict[str, np.ndarray]:
    """As `compute_colocalization`, with a value for every spot of the user's object."""
    columns = compute_colocalization(dataset, **options)
    return {name: dataset.spot_selection.expand(values) for name, values in columns.items()}


def _resolve_complex(dataset: SpatialDataset, option: str, name: object) -> GeneComplex:
    if not isinstance(name, str):
        raise InputError(f"{option} must be one name, such as 'ITGB4' or 'ITGA6_ITGB4'.")
    if gene_complex := make_complex_resolver(dataset)(name):
        return require_unambiguous(dataset, gene_complex)
    raise InputError(
        f"{option}={name!r} is neither a gene with counts nor a complex of such genes; "
        f"the data has {format_names(get_gene_labels(dataset.var))}."
    )
