"""Matching the members of gene sets to the genes of a dataset."""

import numpy as np

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_ids, get_gene_labels
from ...core.validation import InputError, format_names
from .gene_sets import GeneSets

_MIN_MATCHED_FRACTION = 0.02  # of the genes or of the sets' genes, whichever are fewer


def select_gene_names(dataset: SpatialDataset, sets: GeneSets) -> np.ndarray:
    """The genes' symbols, or their ids if the sets use those."""
    set_genes = set().union(*sets.members.values())
    candidates = [get_gene_labels(dataset.var), get_gene_ids(dataset.var)]
    return max(candidates, key=lambda names: len(set_genes.intersection(names)))


def check_gene_overlap(sets: GeneSets, tested: set[str]) -> None:
    """Raise if so few of `tested` are in `sets` that the species or kind of name must differ."""
    set_genes = set().union(*sets.members.values())
    n_matched = len(tested & set_genes)
    n_ignoring_case = len({name.upper() for name in tested} & {name.upper() for name in set_genes})
    if n_matched <= max(
        _MIN_MATCHED_FRACTION * min(len(tested), len(set_genes)), n_ignoring_case / 2
    ):
        cause = "another species or kind of name"
        if n_ignoring_case > n_matched:
            cause = f"another species or case ({n_ignoring_case:,} match if case is ignored)"
        raise InputError(
            f"Only {n_matched:,} of {len(tested):,} genes are in a gene set, so the sets may be of "
            f"{cause}. The genes are {format_names(sorted(tested), 3)}; the sets have "
            f"{format_names(sorted(set_genes), 3)}."
        )
