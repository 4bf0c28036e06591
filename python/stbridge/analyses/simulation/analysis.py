"""A simulated dataset, as the components of an AnnData or a SpatialExperiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core import limits
from ...core.dataset import MIN_SPOTS
from ...core.result import create_options_record
from ...core.validation import check_integer
from .experiment import draw_experiment
from .parameters import DEFAULT_DEPTHS, SimulationParameters
from .programs import N_CELL_TYPES, ROLES, GenePrograms


@dataclass(frozen=True)
class Simulation:
    counts: sparse.csr_matrix
    """Spots by genes."""
    coords: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame
    record: dict[str, Any]


def simulate_dataset(**options: Any) -> Simulation:
    """Simulate a dataset with a known ground truth. `options` are `SimulationParameters`."""
    parameters = SimulationParameters(**options)
    n_spots, n_genes, n_domains = parameters.n_spots, parameters.n_genes, parameters.n_domains
    kind, n_sections, seed = parameters.kind, parameters.n_sections, parameters.random_state
    depth, density = parameters.depth or DEFAULT_DEPTHS[kind], parameters.density
    check_integer("n_spots", n_spots, n_sections * max(MIN_SPOTS, 3 * n_domains))
    nonzeros_per_spot = min(depth, n_genes) if density is None else density * n_genes
    limits.check_limit(
        int(n_spots * nonzeros_per_spot),
        limits.MAX_SIMULATED_COUNTS,
        "possible non-zero counts",
        "simulate fewer spots or genes, or less depth",
    )
    # Each sample has its own mean for every gene in every domain and cell type.
    n_programs = n_sections * (n_domains + N_CELL_TYPES)
    limits.check_dense_size(n_programs, n_genes, "fewer sections, domains or genes")

    experiment = draw_experiment(
        n_spots, n_genes, n_domains, n_sections, kind, depth, density, seed
    )
    domains = _create_numbered_names("domain", n_domains)
    cell_types = _create_numbered_names("type", N_CELL_TYPES)
    obs = pd.DataFrame(
        {
            "annotation": pd.Categorical.from_codes(experiment.domain, domains),
            "cell_type": pd.Categorical.from_codes(experiment.cell_type, cell_types),
            "sample": pd.Categorical.from_codes(
                experiment.sample, _create_numbered_names("section", n_sections)
            ),
        },
        index=_create_numbered_names(kind.removesuffix("s"), n_spots),
    )
    params = {
        "kind": kind,
        "n_domains": n_domains,
        "n_sections": n_sections,
        "depth": experiment.depth,
        "random_state": seed,
        "density": density,
    }
    record = create_options_record(params)
    return Simulation(
        experiment.counts,
        experiment.coords,
        obs,
        _build_gene_table(experiment.programs, domains, cell_types),
        record,
    )


def _create_numbered_names(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}_{number}" for number in range(1, count + 1)], dtype=object)


def _build_gene_table(
    programs: GenePrograms, domains: pd.Index, cell_types: pd.Index
) -> pd.DataFrame:
    role = pd.Categorical.from_codes(programs.role, ROLES)
    marker_codes = np.select(
        [role == "domain", role == "cell_type"],
        [programs.target, len(domains) + programs.target],
        -1,
    )
    return pd.DataFrame(
        {
            "role": role,
            "marker_of": pd.Categorical.from_codes(marker_codes, domains.append(cell_types)),
            "fold_change": programs.fold_change,
        },
        index=_create_numbered_names("gene", len(role)),
    )
