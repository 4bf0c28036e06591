"""Maps of Spot2vector's domains at several values of `mix`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from ..analyses.domains.analysis import find_domains
from ..api.base_model import create_model_dataset
from ..api.spot2vector import Spot2vector
from ..core.palette import assign_label_colors
from ..core.validation import InputError, check_integer, check_range
from .spatial import create_map_plotter


def domains_by_mix(
    adata: AnnData,
    model: Spot2vector,
    n_domains: int,
    mixes: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1),
    *,
    truth: str | None = None,
    **options: Any,
) -> Figure:
    """Map the domains of a Spot2vector embedding at each `mix`, the paper's lambda.

    Each map is `stbridge.find_domains` with ``model.embed(adata, mix)`` as `use_rep`. Its domains
    are renumbered for the largest overlap with the previous map.

    Parameters
    ----------
    adata
        Raw counts with coordinates. It is not modified.
    model
        A fitted `stbridge.Spot2vector`.
    n_domains
        The number of domains in each map.
    mixes
        The weights of the expression encoder, from 0 to 1.
    truth
        An `obs` column with reference labels. Each title then has the ARI over all labeled spots.
    **options
        Options of `stbridge.find_domains` for the clustering, such as `cluster` and `batch_key`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per value of `mixes` and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(200, 50, 3)
    >>> model = stbridge.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
    >>> figure = stbridge.pl.domains_by_mix(adata, model, 3, [0, 1], truth="annotation")
    """
    from sklearn.metrics import adjusted_rand_score

    if not isinstance(model, Spot2vector):
        raise InputError(f"model must be a fitted Spot2vector, not {type(model).__name__}.")
    n_domains = check_integer("n_domains", n_domains, 1)
    if np.ndim(mixes) != 1 or not len(mixes):
        raise InputError(f"mixes must be a list of numbers from 0 to 1, not {mixes!r}.")
    mixes = [check_range("mixes", mix, 0, 1) for mix in mixes]
    dataset = create_model_dataset(model, adata)
    reference = None if truth is None else dataset.get_groups("truth", truth, allow_missing=True)
    if reference is not None and reference.isna().all():
        raise InputError(f"truth={truth!r} has no value for any spot.")
    labelings: list[pd.Categorical] = []
    titles = []
    for mix in mixes:
        embedding = dataset.spot_selection.select(model.embed(adata, mix))
        embedded = replace(dataset, embeddings={"model": embedding}, reserved_keys={})
        result = find_domains(embedded, n_domains, use_rep="model", check_support=False, **options)
        domains = pd.Categorical(result.obs[result.key])
        labelings.append(_match_labels(domains, labelings[-1]) if labelings else domains)
        titles.append(f"λ = {mix:g}")
        if reference is not None:
            is_labeled = reference.codes >= 0
            score = adjusted_rand_score(reference.codes[is_labeled], domains.codes[is_labeled])
            titles[-1] += f", ARI {score:.2f}"
    colors = assign_label_colors(labelings[0].categories)
    return create_map_plotter(adata, dataset).draw_labelings(labelings, titles, colors, "domain")


def _match_labels(labels: pd.Categorical, previous: pd.Categorical) -> pd.Categorical:
    """Permute the codes of `labels` to maximize the number of spots that equal `previous`."""
    overlaps = np.zeros((len(labels.categories), len(previous.categories)))
    np.add.at(overlaps, (labels.codes, previous.codes), 1)
    new_codes = linear_sum_assignment(overlaps, maximize=True)[1]
    return pd.Categorical.from_codes(new_codes[labels.codes], previous.categories)
