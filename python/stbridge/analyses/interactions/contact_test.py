"""Score tests of a ligand in sender cells and a receptor in the receiver cells that they touch.

The correlation test sums, over contacts, the product of the two cells' residuals. The two induction
tests compare a gene between the cells that touch the other type and nearby cells that do not. Each
score is a weighted sum of one gene's residuals, with the null moments of `CovarianceBasis`, and is
reduced by the most that transcript spillover can add to it.
"""

from dataclasses import dataclass
from enum import IntEnum
from itertools import batched

import numpy as np
from scipy import sparse

from ...core.counts import repeat_per_entry, replace_values
from ...core.neighbors import build_neighbor_graph
from ...core.thread_pool import use_serial_blas
from ...stats.null_model.score_test import compute_gamma_tail
from .local_model import CovarianceBasis, LocalModel, compute_span, dot_columns, project_out

MIN_TYPE_CELLS = 20  # in a tile
_MIN_CONTRAST_CELLS = 5  # that touch a type, and that do not
# Of a cell's transcripts. With more from its neighbors, the cell would have their label.
_MAX_SPILLOVER = 0.5
# The induction test needs both genes to be significant, so it rarely uses its share of the level.
_INDUCTION_WEIGHT = 0.1
_BATCH_PAIRS = 128


class Score(IntEnum):
    """The first four rows of each test's sums."""

    VALUE = 0
    SPILLOVER = 1
    VARIANCE = 2
    THIRD_MOMENT = 3


class Side(IntEnum):
    """The further rows of the ligand's sums in senders, and of the receptor's in receivers."""

    SQUARES = 4
    """Of the residuals of the touching cells, over contacts."""
    TOUCHING_CELLS = 5
    DETECTED_CELLS = 6
    """The touching cells that have counts of the rarest subunit."""
    TOUCHING_COUNTS = 7
    TOUCHING_DEPTH = 8
    OTHER_COUNTS = 9
    OTHER_DEPTH = 10


@dataclass(frozen=True)
class ContactSums:
    """The statistics of one sender and receiver type, with a column per pair. All are additive."""

    n_contacts: int
    correlation: np.ndarray
    ligand: np.ndarray
    receptor: np.ndarray

    def __add__(self, other: ContactSums) -> ContactSums:
        return ContactSums(
            self.n_contacts + other.n_contacts,
            self.correlation + other.correlation,
            self.ligand + other.ligand,
            self.receptor + other.receptor,
        )


@dataclass(frozen=True)
class Tile:
    """A section, or a compact part of a large one."""

    coords: np.ndarray
    depth: np.ndarray
    types: np.ndarray
    """-1 for a cell without a label."""
    covariates: np.ndarray
    counts: sparse.csr_array
    """Cells by the genes of the complexes."""


@dataclass(frozen=True)
class _Population:
    """The cells of one type in a tile."""

    cells: np.ndarray
    model: LocalModel
    neighbor_weights: sparse.csr_array
    """The rows `cells` of the contact graph, each divided by its sum."""
    niche_basis: np.ndarray
    """Spans the residuals that the types of a cell's neighbors can explain."""


@dataclass(frozen=True)
class _Expression:
    """A population's cells by a batch's complexes."""

    counts: np.ndarray
    residuals: np.ndarray
    moments: np.ndarray
    spillover: np.ndarray
    """The change in counts over √depth under the largest spillover from other types."""
    niche_residuals: np.ndarray
    """The residuals of the compressed counts, adjusted for the types of the neighbors too."""


@dataclass(frozen=True)
class _Boundary:
    """The cells of one population that touch another, and their contacts."""

    cells: np.ndarray
    """Indices in the population."""
    contacts: sparse.csr_array
    """`cells` by the touching cells of the other population."""
    weights: sparse.csr_array
    """`contacts`, with the diagonal that cancels the filter's bias if both types are the same."""
    degrees: np.ndarray
    covariance: CovarianceBasis
    mean_basis: np.ndarray
    contrast: np.ndarray
    """For each cell of the population, the residual of the indicator of `cells`."""
    contrast_moments: np.ndarray


@use_serial_blas()
def compute_contact_sums(
    tile: Tile, subunits: sparse.csr_array, pairs: np.ndarray
) -> dict[tuple[int, int], ContactSums]:
    """The sums of each sender and receiver type that touch in `tile`.

    `subunits` has the weights of genes by complexes, and `pairs` two rows of complex indices.
    """
    graph = build_neighbor_graph(tile.coords, np.zeros(len(tile.depth), np.int8))
    graph = graph.astype(np.float64)
    populations = _build_populations(tile, graph)
    boundaries = {
        (own, other): _build_boundary(population, contacts, is_same_type=own == other)
        for own, population in populations.items()
        for other in populations
        if (contacts := graph[population.cells][:, populations[other].cells]).nnz
    }
    sums = {
        types: ContactSums(
            boundary.contacts.nnz,
            np.zeros((len(Score), pairs.shape[1])),
            *np.zeros((2, len(Score) + len(Side), pairs.shape[1])),
        )
        for types, boundary in boundaries.items()
    }
    is_detected, columns = tile.counts.sign(), subunits.tocsc()
    for (own, other), boundary in boundaries.items():
        gene_cells = is_detected[populations[own].cells[boundary.cells]].sum(axis=0)
        complex_cells = np.minimum.reduceat(gene_cells[columns.indices], columns.indptr[:-1])
        sums[own, other].ligand[Side.DETECTED_CELLS] = complex_cells[pairs[0]]
        sums[other, own].receptor[Side.DETECTED_CELLS] = complex_cells[pairs[1]]
    compressed_genes = _compress_counts(tile)
    for batch in map(list, batched(range(pairs.shape[1]), _BATCH_PAIRS, strict=False)):
        complexes, (ligands, receptors) = np.unique(pairs[:, batch], return_inverse=True)
        counts = (tile.counts @ subunits[:, complexes]).toarray()
        compressed = (compressed_genes @ subunits[:, complexes]).toarray()
        rates = counts / tile.depth[:, None]
        expression = {
            code: _compute_expression(population, counts, compressed, rates, tile.types != code)
            for code, population in populations.items()
        }
        for (own, other), boundary in boundaries.items():
            forward, backward = sums[own, other], sums[other, own]
            values = _get_boundary_residuals(boundary, expression[own])
            partners = _get_boundary_residuals(boundaries[other, own], expression[other])
            side = _compute_side_sums(populations[own], boundary, expression[own], values)
            forward.ligand[:, batch] += side[:, ligands]
            backward.receptor[:, batch] += side[:, receptors]
            halves = _compute_correlation_halves(boundary, values, partners, ligands, receptors)
            forward.correlation[:, batch] += halves[0]
            backward.correlation[:, batch] += halves[1]
    return sums


def compute_score_pvalues(sums: np.ndarray) -> np.ndarray:
    """The upper tail of each column of `sums`, whose rows are `Score`; 1 without variance."""
    has_variance = sums[Score.VARIANCE] > 0
    std = np.sqrt(np.where(has_variance, sums[Score.VARIANCE], 1))
    score = sums[Score.VALUE] - np.maximum(sums[Score.SPILLOVER], 0)
    pvalues = compute_gamma_tail(score / std, sums[Score.THIRD_MOMENT] / std**3)
    return np.where(has_variance, pvalues, 1)


def combine_pvalues(correlation: np.ndarray, induction: np.ndarray) -> np.ndarray:
    """The weighted Bonferroni combination, which is valid under any dependence."""
    scaled = np.minimum(correlation / (1 - _INDUCTION_WEIGHT), induction / _INDUCTION_WEIGHT)
    return np.asarray(np.minimum(scaled, 1))


def _compress_counts(tile: Tile) -> sparse.csr_array:
    """k·log(1 + count / k), where k is the expected count given type and depth, or at least 1.

    A few high counts would otherwise dominate a sum of products, and lengthen its null tail.
    """
    counts, (codes, rows) = tile.counts, np.unique(tile.types, return_inverse=True)
    indicators = sparse.eye_array(len(codes), format="csr")[rows].T
    rates = (indicators @ counts).toarray() / (indicators @ tile.depth)[:, None]
    expected = rates[repeat_per_entry(counts, rows), counts.indices]
    scales = np.maximum(expected * repeat_per_entry(counts, tile.depth), 1)
    return replace_values(counts, scales * np.log1p(counts.data / scales))


def _build_populations(tile: Tile, graph: sparse.csr_array) -> dict[int, _Population]:
    codes, columns, sizes = np.unique(tile.types, return_inverse=True, return_counts=True)
    indicators = sparse.eye_array(len(codes), format="csr")[columns]
    neighbor_weights = (sparse.diags_array(1 / np.maximum(graph.sum(axis=1), 1)) @ graph).tocsr()
    populations = {}
    for code in codes[(codes >= 0) & (sizes >= MIN_TYPE_CELLS)]:
        cells = np.flatnonzero(tile.types == code)
        covariates = tile.covariates[cells]
        covariates = covariates[:, np.ptp(covariates, axis=0) > 0]
        if len(cells) < MIN_TYPE_CELLS + covariates.shape[1]:
            continue
        model = LocalModel.from_cells(tile.coords[cells], tile.depth[cells], covariates)
        composition = (neighbor_weights[cells] @ indicators).toarray()
        composition = composition[:, np.count_nonzero(composition, axis=0) >= _MIN_CONTRAST_CELLS]
        niche_basis = compute_span(model.compute_residuals(model.root_depth[:, None] * composition))
        populations[int(code)] = _Population(cells, model, neighbor_weights[cells], niche_basis)
    return populations


def _build_boundary(
    population: _Population, contacts: sparse.csr_array, is_same_type: bool
) -> _Boundary:
    model, is_touching = population.model, np.diff(contacts.indptr) > 0
    cells = np.flatnonzero(is_touching)
    contacts = weights = contacts[cells][:, np.unique(contacts.indices)]
    covariance = model.build_covariance(is_touching)
    if is_same_type:
        # The filter spreads the covariance of two genes within a cell to its neighbors.
        identity, noise = covariance.matrices[:2]
        weights = contacts - identity * (contacts.multiply(noise).sum() / max(noise.trace(), 1))
    has_contrast = _MIN_CONTRAST_CELLS <= len(cells) <= len(is_touching) - _MIN_CONTRAST_CELLS
    contrast = model.compute_residuals((model.root_depth * is_touching * has_contrast)[:, None])
    contrast *= np.linalg.norm(contrast) > 1e-6  # a covariate may equal the indicator
    degrees = np.diff(population.neighbor_weights.indptr)[cells]
    mean_basis = compute_span(model.root_depth[cells, None])
    moments = model.covariance.compute_moments(contrast)
    return _Boundary(cells, contacts, weights, degrees, covariance, mean_basis, contrast, moments)


def _compute_expression(
    population: _Population,
    counts: np.ndarray,
    compressed: np.ndarray,
    rates: np.ndarray,
    is_other_type: np.ndarray,
) -> _Expression:
    model, counts = population.model, counts[population.cells]
    root_depth = model.root_depth[:, None]
    residuals = model.compute_residuals(counts / root_depth)
    foreign_weights = population.neighbor_weights @ sparse.diags_array(is_other_type, dtype=float)
    own_rates = counts.sum(axis=0) / np.square(root_depth).sum()
    excess_rates = foreign_weights @ rates - np.outer(foreign_weights.sum(axis=1), own_rates)
    return _Expression(
        counts,
        residuals,
        model.covariance.compute_moments(residuals),
        model.compute_residuals(_MAX_SPILLOVER * root_depth * excess_rates),
        project_out(
            population.niche_basis,
            model.compute_residuals(compressed[population.cells] / root_depth),
        ),
    )


def _get_boundary_residuals(boundary: _Boundary, expression: _Expression) -> np.ndarray:
    return project_out(boundary.mean_basis, expression.niche_residuals[boundary.cells])


def _compute_side_sums(
    population: _Population, boundary: _Boundary, expression: _Expression, values: np.ndarray
) -> np.ndarray:
    """The rows `Score` of the induction test and the rows `Side`, for each complex."""
    covariance, contrast = population.model.covariance, boundary.contrast
    depth = np.square(population.model.root_depth)
    is_other = np.ones(len(depth))
    is_other[boundary.cells] = 0
    sums = np.zeros((len(Score) + len(Side), values.shape[1]))
    sums[Score.VALUE] = contrast[:, 0] @ expression.residuals
    sums[Score.SPILLOVER] = contrast[:, 0] @ expression.spillover
    sums[[Score.VARIANCE, Score.THIRD_MOMENT]] = covariance.compute_cumulants(
        boundary.contrast_moments, expression.moments
    )
    sums[Side.SQUARES] = np.diff(boundary.contacts.indptr) @ np.square(values)
    sums[Side.TOUCHING_CELLS] = len(boundary.cells)
    sums[Side.TOUCHING_COUNTS] = (1 - is_other) @ expression.counts
    sums[Side.TOUCHING_DEPTH] = (1 - is_other) @ depth
    sums[Side.OTHER_COUNTS] = is_other @ expression.counts
    sums[Side.OTHER_DEPTH] = is_other @ depth
    return sums


def _compute_correlation_halves(
    boundary: _Boundary,
    values: np.ndarray,
    partners: np.ndarray,
    ligands: np.ndarray,
    receptors: np.ndarray,
) -> list[np.ndarray]:
    """One population's half of the rows `Score`, as the sender and as the receiver.

    Its null moments are conditional on the residuals of the other population, `partners`. The sum
    of both halves is the same for a pair and for its reverse.
    """
    weights = project_out(boundary.mean_basis, boundary.weights @ partners)
    weight_moments = boundary.covariance.compute_moments(weights)
    value_moments = boundary.covariance.compute_moments(values)
    # If two genes covary within cells, spillover of either one correlates it with the other.
    spilled_fractions = _MAX_SPILLOVER * np.diff(boundary.contacts.indptr) / boundary.degrees
    spillover = spilled_fractions @ (values.take(ligands, 1) * values.take(receptors, 1))
    return [
        np.array(
            [
                dot_columns(values.take(own, 1), weights.take(other, 1)) / 2,
                spillover,
                *boundary.covariance.compute_cumulants(
                    weight_moments[:, other], value_moments[:, own]
                )
                / 2,
            ]
        )
        for own, other in ((ligands, receptors), (receptors, ligands))
    ]
