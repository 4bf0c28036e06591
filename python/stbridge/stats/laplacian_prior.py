"""StaR's prior: principal components smoothed by the graph Laplacian."""

import numpy as np
from scipy import sparse

from ..core.counts import Counts, column_sums, replace_values
from ..core.spatial_graph import SpatialGraph
from ..core.validation import InputError
from .hvg import select_highly_variable_genes
from .kmeans import renumber_labels
from .normalization import compute_depth_factors, log_normalize
from .pca import compute_within_group_axes

TARGET_DEPTH = 10_000
_MAX_SCALED_VALUE = 10
_HEADROOM = 3  # standard deviations above a gene's mean
_MAX_PCA_SPOTS = 20_000
_ROUNDING_TOLERANCE = 1e-4  # in standard deviations


def compute_log_expression(
    counts: Counts, genes: np.ndarray, depth: float = TARGET_DEPTH
) -> sparse.csr_array:
    """Return log1p of the `genes` columns, with each spot scaled to `depth` counts in all genes."""
    return log_normalize(
        counts.get_columns(genes), compute_depth_factors(counts.totals.spot_counts, depth)
    )


def compute_gene_scales(logged: sparse.csr_array) -> np.ndarray:
    """Return the reciprocal of each gene's standard deviation, or 0 for a constant gene."""
    n_spots = logged.shape[0]
    mean = column_sums(logged, logged.data) / n_spots
    variance = (column_sums(logged, logged.data**2) - n_spots * mean**2) / (n_spots - 1)
    is_variable = variance > 1e-6 * mean**2
    if not is_variable.any():
        raise InputError("No gene varies between spots once depth is allowed for.")
    scales = np.where(is_variable, np.maximum(variance, 1e-30) ** -0.5, 0)
    # Values are not centered, so in a panel of abundant genes clipping would make them constant.
    upper_values = mean * scales + _HEADROOM
    if np.median(upper_values[is_variable]) > _MAX_SCALED_VALUE:
        scales *= np.minimum(_MAX_SCALED_VALUE / upper_values, 1)
    return scales.astype(np.float32)


def scale_genes(logged: sparse.csr_array, scales: np.ndarray) -> sparse.csr_array:
    return replace_values(
        logged, np.minimum(logged.data * scales[logged.indices], _MAX_SCALED_VALUE)
    )


def compute_scaled_expression(counts: Counts, n_genes: int) -> sparse.csr_array:
    """Return StaR's input: log-normalized variable genes at unit variance, clipped at 10."""
    logged = compute_log_expression(counts, select_highly_variable_genes(counts, n_genes))
    return scale_genes(logged, compute_gene_scales(logged))


def compute_principal_components(
    values: sparse.csr_array, spatial_graph: SpatialGraph, n_axes: int
) -> np.ndarray:
    """Return principal component scores, centered per batch and not whitened."""
    return spatial_graph.center_batches(
        values @ compute_batch_centered_axes(values, spatial_graph, n_axes)
    )


def compute_batch_centered_axes(
    values: sparse.csr_array, spatial_graph: SpatialGraph, n_axes: int
) -> np.ndarray:
    """Return the principal axes of the within-batch variation."""
    spots = np.sort(spatial_graph.subsample_spots(_MAX_PCA_SPOTS))
    subsample, batches = values[spots], spatial_graph.batches[spots]
    first_indices = np.unique(batches, return_index=True)[1]
    if (
        abs(subsample - subsample[first_indices[renumber_labels(batches)]]).max()
        < _ROUNDING_TOLERANCE
    ):
        raise InputError("No gene varies within a section or batch once depth is allowed for.")
    return compute_within_group_axes(subsample, batches, n_axes)


def smooth_laplacian(values: np.ndarray, graph: sparse.csr_array, alpha: float) -> np.ndarray:
    """Solve (I + alpha L) M = values, for the symmetric normalized Laplacian L.

    Conjugate gradients run on all columns at once, which SciPy's solver cannot do. The
    eigenvalues lie in [1, 1 + 2 alpha], so a few steps reach single precision.
    """
    degree = graph.sum(axis=1)
    scale = sparse.diags_array(np.where(degree > 0, np.maximum(degree, 1) ** -0.5, 0))
    system = (1 + alpha) * sparse.eye_array(len(degree)) - alpha * (scale @ graph @ scale)
    system = system.tocsr().astype(np.float32)

    def compute_column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", left, right, dtype=np.float64) + 1e-300

    solution, residual, direction = np.zeros_like(values), values.copy(), values.copy()
    squared_norm = compute_column_dots(residual, residual)
    tolerance = 1e-12 * squared_norm + 1e-290
    while (squared_norm > tolerance).any():
        product = system @ direction
        step = (squared_norm / compute_column_dots(direction, product)).astype(np.float32)
        solution += step * direction
        residual -= step * product
        previous_norm, squared_norm = squared_norm, compute_column_dots(residual, residual)
        direction = residual + (squared_norm / previous_norm).astype(np.float32) * direction
    return solution
