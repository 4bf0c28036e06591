"""scVIVA's differential expression, plain and niche-aware."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import get_gene_labels
from ...core.graph_builder import build_spatial_graph
from ...core.groups import find_group
from ...core.label_provenance import check_labels_comparable
from ...core.neighbors import build_neighbor_graph
from ...core.result import create_record
from ...core.validation import InputError, check_unused_options, format_names
from ..markers.replicates import check_undeclared_samples, make_pseudoreplication_error
from . import gp_classifier, lvm_de
from .cell_data import format_labels, prepare_inference_cells
from .neighbor_search import find_nearest_neighbors
from .parameters import DifferentialExpressionParameters

if TYPE_CHECKING:
    from .model import ScvivaModel

# The cell sets: the group, the reference, and the neighbors of each.
_CELL_SETS = ("group", "reference", "neighbors", "reference_neighbors")
_COMPARISONS = {"": (0, 1), "vs_neighbors_": (0, 2), "neighbors_": (2, 1), "niches_": (2, 3)}
_MIN_CELLS = 3
_MIN_MARKER_PROBABILITY = 0.8


def compute_differential_expression(
    model: ScvivaModel,
    dataset: SpatialDataset,
    niche_aware: bool,
    /,
    groupby: str | None = None,
    group: object = None,
    reference: object = None,
    *,
    cell_type: object = None,
    **user_options: Any,
) -> pd.DataFrame:
    """Run lvm-DE. `user_options` are fields of `DifferentialExpressionParameters`."""
    parameters = _resolve_parameters(user_options, niche_aware)
    n_draws, seed = parameters.n_draws, parameters.random_state
    deltas = _broadcast_option("delta", parameters.delta, niche_aware)
    fdrs = _broadcast_option("fdr", parameters.fdr, niche_aware)
    cells, genes = prepare_inference_cells(model, dataset, batches=True), model.match_genes(dataset)
    from .posterior_sampling import GroupDraws

    batches = None
    if parameters.batch_correction:
        batches = np.resize(np.unique(cells.batches), n_draws)
    type_key = model.metadata["chosen"]["cell_type_key"]
    groupby = type_key if groupby is None else groupby
    comparisons = list(_iter_comparisons(dataset, groupby, group, reference, type_key, cell_type))
    order = build_spatial_graph(dataset).order
    niche_options: dict[str, Any] = {}
    if niche_aware:
        graph_option = "n_neighbors" if parameters.radius is None else "radius"
        niche_options[graph_option] = getattr(parameters, graph_option)
        edges = _find_heterotypic_edges(dataset, type_key, order, **niche_options)
        niche_options["min_local"] = parameters.min_local

    tables = []
    for name, cell_sets, is_restricted in comparisons:
        if niche_aware:
            cell_sets += [
                _get_neighbor_mask(edges, cell_set) for cell_set in cell_sets[: 1 + is_restricted]
            ]
            if cell_sets[2].sum() < _MIN_CELLS:
                _report_small_group(
                    f"The group {name!r} has {cell_sets[2].sum()} neighbours of another type, and "
                    f"needs {_MIN_CELLS}: raise n_neighbors or radius, or use plain DE.",
                    group is not None,
                )
                continue
        sizes = {
            f"n_{cell_set}": int(mask.sum())
            for cell_set, mask in zip(_CELL_SETS, cell_sets, strict=False)
        }
        rng = np.random.default_rng(seed)
        draws = [
            GroupDraws(model.network, cells, order[cell_set[order]], n_draws, batches, rng)
            for cell_set in cell_sets
            if cell_set.sum() >= _MIN_CELLS
        ]
        columns = _compare_draws(draws, deltas, fdrs, parameters.pseudocount)
        table = pd.DataFrame({name: values[genes >= 0] for name, values in columns.items()})
        if niche_aware:
            _add_marker_columns(table, name, deltas[1], parameters.min_local)
        rows = genes[genes >= 0]
        names = {"gene": dataset.var.index[rows], "symbol": get_gene_labels(dataset.var)[rows]}
        names["gene_index"] = dataset.gene_selection.indices[rows]
        table = pd.DataFrame({"group": name, **names, **table, **sizes})
        sort_keys = ["is_marker"] if niche_aware else []
        tables.append(table.sort_values([*sort_keys, "probability", "lfc_median"], ascending=False))

    if not tables:
        raise InputError(f"No group in {groupby!r} has enough cells to compare.")
    result = pd.concat(tables, ignore_index=True)
    options = {"groupby": groupby, "group": group, "reference": reference, "cell_type": cell_type}
    options |= {"n_draws": n_draws, "delta": deltas, "fdr": fdrs}
    options |= {"pseudocount": parameters.pseudocount}
    options |= {"batch_correction": parameters.batch_correction, "random_state": seed}
    result.attrs = create_record(dataset, options | niche_options)
    return result


def _resolve_parameters(
    options: dict[str, Any], niche_aware: bool
) -> DifferentialExpressionParameters:
    """Validate `options`, in which `None` selects the default."""
    valid_names = {field.name for field in fields(DifferentialExpressionParameters)}
    if unknown := options.keys() - valid_names:
        raise InputError(f"Differential expression has no option {format_names(sorted(unknown))}.")
    if not niche_aware:
        names = ("n_neighbors", "radius", "min_local")
        check_unused_options("plain DE", **{name: options.get(name) for name in names})
    elif options.get("radius") is not None:
        check_unused_options("radius", n_neighbors=options.get("n_neighbors"))
    return DifferentialExpressionParameters(
        **{name: value for name, value in options.items() if value is not None}
    )


def _broadcast_option(name: str, value: float | Sequence[float], niche_aware: bool) -> list[float]:
    """Broadcast `value` to one number per comparison."""
    n_comparisons = len(_COMPARISONS) if niche_aware else 1
    values: list[float] = np.atleast_1d(value).tolist()
    if len(values) not in (1, n_comparisons):
        raise InputError(
            f"{name} must be one number, or one for each comparison ({n_comparisons})."
        )
    return values * (n_comparisons // len(values))


def _report_small_group(message: str, is_fatal: bool) -> None:
    """Raise for a group that the user requested; otherwise warn, so that the others still run."""
    if is_fatal:
        raise InputError(message)
    logging.getLogger("stbridge").warning("%s It is left out.", message)


def _iter_comparisons(
    dataset: SpatialDataset,
    groupby: str,
    group: object,
    reference: object,
    type_key: str,
    cell_type: object,
) -> Iterator[tuple[str, list[np.ndarray], bool]]:
    """Yield each comparison's name, its two masks, and whether the reference is restricted."""
    groups = dataset.get_groups("groupby", groupby, allow_missing=True)
    check_labels_comparable(dataset, groupby)
    usable = (groups.codes >= 0) & (dataset.counts.totals.spot_counts > 0)
    if cell_type is not None:
        types = dataset.get_groups("cell_type_key", type_key, allow_missing=True)
        usable &= types.codes == find_group("cell_type", cell_type, types.categories)
    if group is None and reference is not None:
        raise InputError("reference needs a group to compare with it: set group too.")
    present = groups.categories[np.unique(groups.codes[usable])]
    requested = present if group is None else np.atleast_1d(np.asarray(group, object))
    for name in requested:
        code = find_group("group", name, groups.categories)
        in_group, in_reference = usable & (groups.codes == code), usable & (groups.codes != code)
        if reference is not None:
            in_reference &= groups.codes == find_group("reference", reference, groups.categories)
        if min(in_group.sum(), in_reference.sum()) < _MIN_CELLS:
            message = (
                f"The group {format_labels(groups)[code]!r} has {in_group.sum():,} cells and "
                f"its reference {in_reference.sum():,} others; each needs {_MIN_CELLS}."
            )
            _report_small_group(message, group is not None or not in_reference.any())
            continue
        samples = dataset.samples.codes
        if dataset.sample_key is None:
            cell_sets = np.select([in_group, in_reference], [0, 1], -1)
            check_undeclared_samples(dataset, groupby, groups.codes, cell_sets)
        elif not len(np.intersect1d(samples[in_group], samples[in_reference])):
            raise make_pseudoreplication_error(
                groupby, f"no section in {dataset.sample_key!r} has two of them"
            )
        is_restricted = reference is not None or cell_type is not None
        yield format_labels(groups)[code], [in_group, in_reference], is_restricted


def _find_heterotypic_edges(
    dataset: SpatialDataset,
    type_key: str,
    order: np.ndarray,
    n_neighbors: int = 0,
    radius: float = 0,
) -> np.ndarray:
    """Return the edges from each cell to its nonempty neighbors of another, known type."""
    types = dataset.get_groups("cell_type_key", type_key, allow_missing=True).codes
    if radius:
        cells, others = build_neighbor_graph(
            dataset.coords, dataset.samples.codes, radius=radius
        ).nonzero()
    else:
        all_cells = np.ones(dataset.n_spots, bool)
        table = find_nearest_neighbors(
            dataset.coords, dataset.samples.codes, n_neighbors, all_cells, order
        )
        cells, others = np.nonzero(table >= 0)[0], table[table >= 0]
    is_eligible = (types >= 0) & (dataset.counts.totals.spot_counts > 0)
    is_heterotypic = is_eligible[others] & (types[cells] >= 0) & (types[cells] != types[others])
    return np.stack([cells, others])[:, is_heterotypic]


def _get_neighbor_mask(edges: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.bincount(edges[1, cells[edges[0]]], minlength=len(cells)) > 0


def _compare_draws(
    draws: list[Any], deltas: list[float], fdrs: list[float], pseudocount: float | None
) -> dict[str, np.ndarray]:
    pseudocounts = [pseudocount or lvm_de.estimate_pseudocount(group) for group in draws]
    comparisons = [
        (a, b, delta, max(pseudocounts[a], pseudocounts[b]))
        for (a, b), delta in zip(_COMPARISONS.values(), deltas, strict=False)
        if max(a, b) < len(draws)
    ]
    columns: dict[str, np.ndarray] = {}
    for prefix, statistics, fdr in zip(
        _COMPARISONS, lvm_de.compare_groups(draws, comparisons), fdrs, strict=False
    ):
        statistics["is_de"] = lvm_de.select_by_fdr(statistics["probability"], fdr)
        names = dict.fromkeys(
            ["lfc_median", "probability", "is_de", *(() if prefix else statistics)]
        )
        columns |= {prefix + name: statistics[name] for name in names}
        if prefix == "neighbors_":
            columns["share_neighbors"] = statistics["share_group"]
    return columns


def _add_marker_columns(table: pd.DataFrame, name: str, delta: float, min_local: float) -> None:
    """Add the columns that distinguish the group's markers from spill-over from its neighbors.

    `delta` is the minimum log2 fold change of the group over its neighbors.
    """
    is_upregulated = (table["lfc_median"] > 0).to_numpy()
    # Spill-over dilutes a gene, so its mean fraction is higher in the source than in the recipient.
    positive = is_upregulated & (table["share_group"] > 2**delta * table["share_neighbors"])
    local_probability = np.zeros(len(table))
    if 0 < positive.sum() < is_upregulated.sum():
        features = table.loc[is_upregulated, ["lfc_median", "neighbors_lfc_median"]].to_numpy(
            np.float64
        )
        local_probability[is_upregulated] = gp_classifier.predict_probabilities(
            features, positive[is_upregulated].to_numpy()
        )
    else:
        local_probability[is_upregulated] = np.nan
        logging.getLogger("stbridge").warning(
            "%s of the genes upregulated in %r have a higher mean than in its neighbors, so no "
            "classifier could be fitted, and local_probability is missing.",
            "All" if positive.any() else "None",
            name,
        )
    table["local_probability"] = local_probability
    # Some neighbors of a compact group receive enough of its transcripts to match it, which limits
    # vs_neighbors_probability. So significance at the FDR is sufficient, but not necessary.
    exceeds_neighbors = (table["vs_neighbors_lfc_median"] > 0) & (
        table["vs_neighbors_is_de"] | (table["vs_neighbors_probability"] > _MIN_MARKER_PROBABILITY)
    )
    table["is_marker"] = (
        positive
        & exceeds_neighbors
        & table["is_de"]
        & (table["probability"] > _MIN_MARKER_PROBABILITY)
        & ~(local_probability <= min_local)
    )
