"""The two-dimensional scatter plot of an embedding."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from ..core.palette import MISSING_COLOR
from ..core.sampling import subsample_evenly
from ..core.validation import InputError, check_choice, check_integer, format_install_hint
from ..io.anndata_adapter import to_dataset
from ..stats.pca import compute_principal_axes
from .canvas import TEXT_STYLE, Canvas, truncate_label
from .label_legend import LabelLegend
from .labels import get_colorable_groups, resolve_colors

_AXIS_PREFIXES = {"umap": "UMAP", "pca": "PC", "precomputed": "Dimension"}
_MIN_SPOTS = 4
_UMAP_NEIGHBORS = 15
_PANEL_SIZE = 4.0  # inches


def embedding(
    adata: AnnData,
    key: str = "domain",
    *,
    use_rep: str = "X_domain",
    method: Literal["umap", "pca", "precomputed"] = "umap",
    max_spots: int = 20_000,
    random_state: int = 0,
    palette: Mapping[str, str] | None = None,
) -> Figure:
    """Plot an embedding in two dimensions, colored by label.

    The figure is deterministic, and does not depend on the order of the spots.

    Parameters
    ----------
    adata
        Spots with labels and an embedding. It is not modified.
    key
        The `obs` column with the labels. Missing labels are gray.
    use_rep
        The entry of `obsm` with the embedding.
    method
        ``"umap"``, which needs the ``umap`` extra; ``"pca"`` for the first two principal
        components; or ``"precomputed"`` to draw an embedding of two columns as it is.
    max_spots
        A larger input is subsampled to this size before the projection, and the title says so.
    random_state
        The seed of UMAP.
    palette
        Colors by label, which override those of `domain_colors`.

    Returns
    -------
    matplotlib.figure.Figure
        One scatter plot.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_domains(adata, 3)
    >>> figure = stbridge.pl.embedding(adata, method="pca")
    """
    check_choice("method", method, _AXIS_PREFIXES)
    max_spots = check_integer("max_spots", max_spots, _MIN_SPOTS)
    random_state = check_integer("random_state", random_state, 0, 2**32 - 1)
    dataset = to_dataset(adata, detect_samples=False)
    groups, values = get_colorable_groups(dataset, key), dataset.get_embedding("use_rep", use_rep)
    legend = LabelLegend([groups], resolve_colors(adata, key, palette), key)
    spot_count, column_count = values.shape
    if column_count < 2 or (method == "precomputed" and column_count > 2):
        raise InputError(
            f"method={method!r} needs {'exactly' if method == 'precomputed' else 'at least'} 2 "
            f"columns, and use_rep={use_rep!r} has {column_count}."
        )
    order = np.lexsort((groups.codes, values[:, 0], np.linalg.norm(values, axis=1)))
    # The fixed permutation keeps one label from being drawn over all the others.
    spot_indices = np.random.default_rng(0).permutation(subsample_evenly(order, max_spots))
    points = values[spot_indices]
    if method != "precomputed":
        if spot_count < _MIN_SPOTS or not np.ptp(points, axis=0).any():
            raise InputError(
                f"method={method!r} needs at least {_MIN_SPOTS} spots, and an embedding that "
                f"varies: check use_rep={use_rep!r}."
            )
        points = _compute_umap(points, random_state) if method == "umap" else _compute_pca(points)

    right = 0.75 + _PANEL_SIZE + 0.1
    figure = Canvas(right + legend.width, max(_PANEL_SIZE + 0.85, legend.height))
    axes = figure.add_panel(0.75, 0.3, _PANEL_SIZE, _PANEL_SIZE)
    color_table = to_rgba_array([*legend.colors, MISSING_COLOR])
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=np.clip(20_000 / len(points), 1, 20),
        c=color_table[groups.codes[spot_indices]],
        linewidths=0,
        rasterized=len(points) > 50_000,
    )
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_xlabel(f"{_AXIS_PREFIXES[method]} 1", **TEXT_STYLE)
    axes.set_ylabel(f"{_AXIS_PREFIXES[method]} 2", **TEXT_STYLE)
    prefix = f"subsample of {len(points):,} of " if len(points) < spot_count else ""
    axes.set_title(f"{truncate_label(use_rep)}: {prefix}{spot_count:,} spots", **TEXT_STYLE)
    legend.draw(figure, right, 0.3)
    return figure


def _compute_pca(values: np.ndarray) -> np.ndarray:
    """Return the first two principal components. The second is zero if `values` has rank 1."""
    centered = values - values.mean(axis=0)
    components = centered @ compute_principal_axes([centered], 2)
    return np.pad(components, [(0, 0), (0, 2 - components.shape[1])])


def _compute_umap(values: np.ndarray, random_state: int) -> np.ndarray:
    try:
        from umap import UMAP
    except ImportError as error:
        raise InputError(
            f"method='umap' cannot import umap-learn ({error}). Set method='pca', or "
            f"{format_install_hint('umap')}"
        ) from error
    reducer = UMAP(
        n_neighbors=min(_UMAP_NEIGHBORS, len(values) - 1),
        init="pca",
        compatibility_layout=True,  # the default is due to change, and with it every figure
        random_state=random_state,
        n_jobs=1,
    )
    # UMAP computes in float32, where a large offset would lose precision.
    return np.asarray(reducer.fit_transform(values - values.mean(axis=0)))
