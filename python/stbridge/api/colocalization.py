"""Colocalization of the cell types of an AnnData."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from ..analyses.neighborhoods import colocalization
from ..io.anndata_adapter import to_dataset


def find_colocalization(
    adata: AnnData,
    groupby: str,
    *,
    radii: float | Sequence[float] | None = None,
    within: str | None = None,
    sample_key: str | None = None,
    spatial_key: str = "spatial",
) -> pd.DataFrame:
    """Test each pair of cell types for attraction or avoidance, given each type's own clustering.

    The test is deterministic and reads no counts, and `adata` is not modified.

    Parameters
    ----------
    adata
        Cells or spots, with coordinates in ``obsm[spatial_key]``.
    groupby
        A column of ``obs`` with labels, or an entry of ``obsm`` with fractions, of at least three
        types. Spots without a value are excluded.
    radii
        The distances to test, in the unit of the coordinates. By default, 1, 2, 4 and 8 times the
        contact radius, which is 1.2 times the median distance to the sixth nearest neighbor.
    within
        A column of ``obs`` with domains. Each is analyzed separately and the counts are summed, so
        two types are not called for sharing a domain.
    sample_key
        The column of ``obs`` that names each spot's section. Sections are analyzed separately, and
        their counts are summed into one p-value.
    spatial_key
        The entry of ``obsm`` that holds the coordinates.

    Returns
    -------
    pandas.DataFrame
        A row for each unordered pair of different types, by ascending ``pvalue``. A pair with a
        type of under 5 spots has NaN. ``attrs`` has the options, the ``radii`` and the counts
        ``n_untested``, ``n_unlabeled_spots`` and ``n_isolated_spots``.

        ``source``, ``target``
            The two types. The result is symmetric in them.
        ``log2_enrichment``
            The observed over the expected number of pairs within ``radius``: positive for
            attraction, and negative for avoidance.
        ``radius``
            The most significant of the radii.
        ``pvalue``, ``qvalue``
            Two-sided and adjusted for the choice of radius, and its Benjamini-Hochberg adjustment.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 60, 4)
    >>> stbridge.find_colocalization(adata, "cell_type").columns.tolist()
    ['source', 'target', 'log2_enrichment', 'radius', 'pvalue', 'qvalue']
    """
    dataset = to_dataset(adata, spatial_key=spatial_key, sample_key=sample_key)
    return colocalization.find_colocalization(dataset, groupby, radii, within)
