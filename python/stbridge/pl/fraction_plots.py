"""Maps of the columns of a table in `obsm`."""

from collections.abc import Iterable

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from ..core.validation import InputError, format_names
from ..io.anndata_adapter import to_recorded_dataset
from .canvas import Canvas
from .spatial import MapPlotter, create_map_plotter

MAX_COLUMNS = 60


def fractions(
    adata: AnnData,
    key: str = "cell_fractions",
    columns: str | Iterable[str] | None = None,
    *,
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> Figure:
    """Map the fraction of each cell type, or the columns of another table, such as gene set scores.

    Each column has its own color scale. It starts at zero, or is centered on zero if the table has
    negative values. Spots without a value are gray.

    Parameters
    ----------
    adata
        Spots with coordinates.
    key
        The `obsm` key of the table.
    columns
        The columns to draw, at most 60. By default, all.
    sample_key, spatial_key
        The `obs` column with the samples and the `obsm` key with the coordinates. By default, those
        recorded by an earlier analysis.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per column and sample.

    Examples
    --------
    >>> import pandas as pd
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> adata.obsm["cell_fractions"] = pd.get_dummies(adata.obs["cell_type"], dtype=float)
    >>> figure = stbridge.pl.fractions(adata)
    """
    dataset = to_recorded_dataset(adata, key, sample_key=sample_key, spatial_key=spatial_key)
    table = dataset.get_table("key", key)
    if columns is None:
        columns = table.columns
    names = [columns] if isinstance(columns, str) else list(map(str, columns))
    if missing := [name for name in names if name not in table]:
        raise InputError(
            f"{key!r} has no column {format_names(missing)}; "
            f"it has {format_names(table.columns, 20)}."
        )
    if not 1 <= len(names) <= MAX_COLUMNS:
        raise InputError(f"Set columns to between 1 and {MAX_COLUMNS} names, not {len(names):,}.")
    return draw_table_maps(create_map_plotter(adata, dataset), table, names)


def draw_table_maps(plotter: MapPlotter, table: pd.DataFrame, names: list[str]) -> Canvas:
    """Map the columns `names`. The whole `table` determines the kind of color scale."""
    is_signed = (table.to_numpy() < 0).any()
    draw = plotter.draw_signed_values if is_signed else plotter.draw_nonnegative_values
    return draw(table[names].to_numpy(), names)
