"""Scores of the domains in an AnnData."""

import pandas as pd
from anndata import AnnData

from ..analyses import metrics
from ..io.anndata_adapter import to_dataset


def score_domains(
    adata: AnnData,
    truth: str,
    *,
    key: str = "domain",
    sample_key: str | None = None,
    spatial_key: str | None = None,
) -> pd.DataFrame:
    """Score domains against an annotation, section by section.

    Parameters
    ----------
    adata
        Spots with both label columns in ``obs``. Spots that lack either label are left out.
    truth
        The column with the annotation.
    key
        The column with the domains.
    sample_key
        The column that names each spot's section. The default is the one the domains were found
        with.
    spatial_key
        The key of ``obsm`` with the coordinates. The default is the one recorded with `key`.

    Returns
    -------
    pandas.DataFrame
        A row for each section, and one named ``"pooled"`` when there are several, with ``sample``,
        ``n_spots`` (those scored), ``ARI``, ``NMI`` (over the arithmetic mean of the entropies) and
        ``spARI``. Without R, spARI is left out, with a logged warning. Beside each score, a column
        such as ``ARI_tiles`` has the mean score of as many random contiguous tiles as there are
        domains. A section with fewer than two labeled spots has missing scores.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> stbridge.find_domains(adata, 3)
    >>> scores = stbridge.score_domains(adata, "annotation")
    >>> scores["n_spots"].tolist()
    [600]
    """
    dataset = to_dataset(adata, spatial_key=spatial_key, sample_key=sample_key, defaults_from=key)
    return metrics.score_domains(dataset, truth, key=key)
