"""Names for the domains in an AnnData."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from ..analyses import renaming
from ..io.anndata_adapter import to_dataset


def rename_domains(
    adata: AnnData, mapping: Mapping[Any, str | int], *, key: str = "domain", copy: bool = False
) -> AnnData | None:
    """Name domains, and merge those that get the same name.

    Markers, plots and sums that are computed afterward use the new labels. The labels count as
    your own data, so `find_domains` does not replace them.

    Parameters
    ----------
    adata
        Spots with labels.
    mapping
        The new name of each label to change. The keys ``1`` and ``"1"`` are equal, and a key that
        is not a label raises an error. All labels change at once, so two can be swapped.
    key
        The column of ``obs`` with the labels.
    copy
        Return a new AnnData instead of modifying `adata`.

    Returns
    -------
    anndata.AnnData or None
        The copy, if `copy` is set. ``obs[key]`` has the new labels, and ``uns[key + "_colors"]``
        their colors. The ``description`` in ``uns[key]`` lists the changes.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(400, 60, 3)
    >>> stbridge.find_domains(adata, 3)
    >>> stbridge.rename_domains(adata, {1: "tumor", 2: "stroma", 3: "tumor"})
    >>> list(adata.obs["domain"].cat.categories)
    ['tumor', 'stroma']
    """
    dataset = to_dataset(adata, in_place=not copy, detect_samples=False, select=False)
    colors_key = f"{key}_colors"
    renamed = renaming.rename_domains(
        dataset, mapping, key=key, stored_colors=adata.uns.get(colors_key, ())
    )
    if copy:
        adata = adata.to_memory(copy=True)
    for name, values in renamed.obs.items():
        adata.obs[name] = values
    adata.uns[colors_key] = renamed.colors
    if key in adata.uns and renamed.record_updates:
        adata.uns[key] = {**adata.uns[key], **renamed.record_updates["0"]}
    return adata if copy else None
