"""Quality-control filters for spots and genes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from ..core.dataset import MIN_SPOTS, SpatialDataset
from ..core.gene_names import get_gene_ids, get_gene_labels, to_string_index
from ..core.validation import InputError, check_integer, format_names

# Human (MT-), mouse (mt-), either after R's make.names (MT.), and fly (mt:).
_MITOCHONDRIAL_PREFIX = re.compile(r"mt[-.:]", re.IGNORECASE)


@dataclass
class FilterResult:
    reasons: pd.Categorical
    """For each spot of the input, the first filter that it fails, or NaN if it is kept."""
    genes: np.ndarray
    """For each feature of the user's object, whether it is excluded."""
    messages: list[str]
    """A summary of the result, for the log and the report."""


def sum_mitochondrial_counts(dataset: SpatialDataset) -> np.ndarray | None:
    """Each spot's total over the mitochondrial genes, or None if there are no such genes."""
    genes = np.array(
        [bool(_MITOCHONDRIAL_PREFIX.match(name)) for name in get_gene_labels(dataset.var)]
    )
    return _sum_gene_counts(dataset, genes) if genes.any() else None


def apply_filters(
    dataset: SpatialDataset,
    *,
    min_counts: int | None = None,
    max_counts: int | None = None,
    min_genes: int | None = None,
    max_mito: float | None = None,
    exclude_genes: Sequence[str] = (),
) -> FilterResult:
    """Select the spots and genes to drop.

    Spots are filtered on all genes, before `exclude_genes` is applied, so that `max_mito` also
    works when the mitochondrial genes are excluded.
    """
    totals, failures = dataset.counts.totals, {}
    if min_counts is not None:
        min_counts = check_integer("min_counts", min_counts, 1)
        failures[f"under {min_counts:,} counts"] = totals.spot_counts < min_counts
    if max_counts is not None:
        max_counts = check_integer("max_counts", max_counts, min_counts or 1)
        failures[f"over {max_counts:,} counts"] = totals.spot_counts > max_counts
    if min_genes is not None:
        min_genes = check_integer("min_genes", min_genes, 1)
        failures[f"under {min_genes:,} genes"] = totals.spot_genes < min_genes
    if max_mito is not None:
        reason = f"over {100 * max_mito:g}% mitochondrial counts"
        failures[reason] = _flag_high_mito_spots(dataset, max_mito)
    input_var = (dataset.unselected or dataset).var  # a pattern may name control probes
    genes = _match_genes(input_var, exclude_genes)
    is_gene_kept = ~dataset.gene_selection.select(genes)
    if not is_gene_kept.any():
        raise InputError("exclude_genes matches every gene.")
    if not is_gene_kept.all():
        emptied = (_sum_gene_counts(dataset, is_gene_kept) == 0) & (totals.spot_counts > 0)
        if emptied.any():
            failures["counts in excluded genes only"] = emptied
    codes = np.full(dataset.n_spots, -1)
    for code, failed in enumerate(failures.values()):
        codes[failed & (codes < 0)] = code
    reasons = pd.Categorical.from_codes(codes, pd.Index(failures))

    reason_counts = ", ".join(
        f"{n:,} with {reason}" for reason, n in reasons.value_counts().items()
    )
    spot_summary = (
        f"The filters dropped {(codes >= 0).sum():,} of {len(codes):,} spots: {reason_counts}."
    )
    messages = [spot_summary] if failures else []
    n_kept = pd.Series(codes < 0).groupby(dataset.samples, observed=True).sum()
    small_samples = n_kept.index[(n_kept < MIN_SPOTS) & (n_kept < dataset.samples.value_counts())]
    if small_samples.size:
        location = f" in {format_names(small_samples)}" if len(n_kept) > 1 else ""
        raise InputError(f"Under {MIN_SPOTS} spots are left{location}. {spot_summary}")
    if genes.any():
        names = format_names(get_gene_labels(input_var)[genes], 20)
        messages.append(f"{genes.sum():,} of {len(genes):,} genes were left out: {names}.")
    return FilterResult(reasons, genes, messages)


def _flag_high_mito_spots(dataset: SpatialDataset, max_mito: float) -> np.ndarray:
    if not 0 <= max_mito < 1:
        raise InputError(f"max_mito is a fraction below 1, such as 0.2 for 20%, not {max_mito:g}.")
    counts = sum_mitochondrial_counts(dataset)
    if counts is None:
        raise InputError(
            "max_mito needs genes whose symbols start with MT- or mt-, but the data has none; "
            f"its first are {format_names(get_gene_labels(dataset.var)[:3])}."
        )
    return counts / np.maximum(dataset.counts.totals.spot_counts, 1e-30) > max_mito


def _match_genes(var: pd.DataFrame, patterns: Sequence[str]) -> np.ndarray:
    """The genes whose name, symbol or id is one of `patterns`, in which * and ? are wildcards."""
    names = np.column_stack([to_string_index(var.index), get_gene_labels(var), get_gene_ids(var)])
    genes = np.zeros(len(var), bool)
    for pattern in patterns:
        matches = names == pattern
        if not matches.any():
            matches = np.vectorize(fnmatchcase)(names, pattern)
        if not matches.any():
            raise InputError(
                f"exclude_genes has {pattern!r}, which matches no gene; "
                f"the data has {format_names(names[:, 1])}."
            )
        genes |= matches.any(axis=1)
    return genes


def _sum_gene_counts(dataset: SpatialDataset, genes: np.ndarray) -> np.ndarray:
    return dataset.counts.stack(lambda block, _: block @ genes.astype(np.float64))
