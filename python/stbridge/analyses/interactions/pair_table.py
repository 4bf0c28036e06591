"""Resolution of the names in a ligand-receptor table to genes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_ids, get_gene_labels
from ...core.notes import log_note
from ...core.validation import InputError, format_names
from .pair_layouts import Pairs, read_pairs

type GeneComplex = tuple[int, ...]
"""A ligand or a receptor: the gene indices of its subunits, in increasing order."""


@dataclass(frozen=True)
class MatchedPairs:
    names: dict[tuple[GeneComplex, GeneComplex], tuple[str, str]]
    """The first names in the table of each distinct pair whose genes all have counts."""
    n_listed: int
    n_missing: int
    """The number of distinct pairs with a gene that is absent or has no counts."""
    missing_names: list[str]
    """The ligands and receptors with such a gene."""

    def index_complexes(self) -> tuple[list[GeneComplex], np.ndarray]:
        """The distinct complexes, and two rows with the indices of each pair's two complexes."""
        complexes = sorted({gene_complex for pair in self.names for gene_complex in pair})
        indices = {gene_complex: index for index, gene_complex in enumerate(complexes)}
        return complexes, np.array([[indices[side] for side in pair] for pair in self.names]).T

    def count_rows(self, is_tested: np.ndarray, is_disjoint: np.ndarray) -> dict[str, Any]:
        """Partition the table's `n_listed` rows into repeated, missing, untested and tested pairs.

        `is_tested` and `is_disjoint` have one value per distinct pair.
        """
        return {
            "n_listed": self.n_listed,
            "n_repeated": self.n_listed - self.n_missing - len(is_tested),
            "n_missing": self.n_missing,
            "n_untested": int((~is_tested).sum()),
            "n_tested": int(is_tested.sum()),
            "missing_names": self.missing_names,
            "untested_reasons": {
                "shared_gene": int((~is_disjoint).sum()),
                "rare_gene": int((is_disjoint & ~is_tested).sum()),
            },
        }

    def log_missing(self) -> None:
        if self.n_missing:
            log_note(
                f"{self.n_missing:,} of {self.n_listed:,} pairs are left out, since a gene is "
                f"missing or has no counts: {format_names(self.missing_names)}."
            )


def match_pairs(dataset: SpatialDataset, pairs: Pairs) -> MatchedPairs:
    """Read `pairs`, and resolve its names to genes with counts."""
    resolve = make_complex_resolver(dataset)
    resolve_ignoring_case = make_complex_resolver(dataset, str.upper)
    rows = read_pairs(pairs, resolve)
    named_pairs = list(dict.fromkeys(rows))
    matched: dict[tuple[GeneComplex, GeneComplex], tuple[str, str]] = {}
    for ligand, receptor in named_pairs:
        if resolve(ligand) and resolve(receptor):
            matched.setdefault((resolve(ligand), resolve(receptor)), (ligand, receptor))
    # A few symbols, such as C3 and F2, are the same in mouse and human.
    n_exact, n_ignoring_case = (
        sum(all(map(resolver, names)) for names in named_pairs)
        for resolver in (resolve, resolve_ignoring_case)
    )
    if not matched or n_ignoring_case > 2 * n_exact:
        case_hint = f" ({n_ignoring_case:,} would if case were ignored)" if n_ignoring_case else ""
        raise InputError(
            f"{n_exact:,} of {len(named_pairs):,} pairs match genes with counts{case_hint}. Is the "
            f"table for another species? It has {format_names(named_pairs[0])}, and the data has "
            f"{format_names(get_gene_labels(dataset.var), 3)}."
        )
    unambiguous = {
        (
            require_unambiguous(dataset, ligand_genes),
            require_unambiguous(dataset, receptor_genes),
        ): names
        for (ligand_genes, receptor_genes), names in matched.items()
    }
    missing_names = sorted({name for names in named_pairs for name in names if not resolve(name)})
    return MatchedPairs(unambiguous, len(rows), len(named_pairs) - n_exact, missing_names)


def make_complex_resolver(
    dataset: SpatialDataset, normalize_name: Callable[[str], str] = str
) -> Callable[[str], GeneComplex]:
    """Return a function from a name to its gene indices, or to () unless all have counts.

    Names are compared after `normalize_name`. A name that several genes share resolves to a
    negative index, for which `require_unambiguous` raises.
    """
    var, detected = dataset.var, np.flatnonzero(dataset.counts.totals.gene_counts)
    gene_indices: dict[str, int] = {}
    # Names take precedence over symbols, and symbols over ids.
    for names in (get_gene_ids(var), get_gene_labels(var), var.index.astype(str).to_numpy()):
        normalized = pd.Index([normalize_name(str(name)) for name in names[detected]], dtype=object)
        indices = np.where(normalized.duplicated(keep=False), ~detected, detected)
        gene_indices.update(zip(normalized.tolist(), indices.tolist(), strict=True))

    @cache
    def resolve_name(name: str) -> GeneComplex:
        tokens = normalize_name(name).split("_")
        # Try the longest prefix first, since a gene name may contain an underscore.
        for prefix_length in range(len(tokens), 0, -1):
            gene, suffix = "_".join(tokens[:prefix_length]), "_".join(tokens[prefix_length:])
            # R's make.names replaces "-" with ".".
            index = gene_indices.get(gene, gene_indices.get(gene.replace("-", ".")))
            if index is not None and (not suffix or resolve_name(suffix)):
                return tuple(sorted({index, *(resolve_name(suffix) if suffix else ())}))
        return ()

    return resolve_name


def require_unambiguous(dataset: SpatialDataset, gene_complex: GeneComplex) -> GeneComplex:
    """Return `gene_complex`, or raise if one of its names matches several genes."""
    if gene_complex[0] < 0:
        name = get_gene_labels(dataset.var)[~gene_complex[0]]
        raise InputError(
            f"The gene name {name!r} is ambiguous: several genes with counts have it. "
            "Keep one of them, or leave out its pairs."
        )
    return gene_complex


def build_subunit_matrix(complexes: Sequence[GeneComplex]) -> tuple[np.ndarray, sparse.csr_array]:
    """The genes of all `complexes`, and the matrix that averages them by complex."""
    genes, rows = np.unique(np.concatenate(complexes), return_inverse=True)
    sizes = np.array([len(gene_complex) for gene_complex in complexes])
    columns = np.repeat(np.arange(len(complexes)), sizes)
    return genes, sparse.csr_array((1 / sizes[columns], (rows, columns)))
