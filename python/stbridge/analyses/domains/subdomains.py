"""Subclustering of one domain, and the markers of its subdomains."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.dataset import MIN_SPOTS, SpatialDataset
from ...core.groups import find_group
from ...core.label_provenance import check_labels_comparable, create_provenance
from ...core.result import Result
from ...core.sample_overlap import PROVENANCE_SUFFIX
from ...core.validation import InputError, check_integer
from ..graph_models.spot2vector import Spot2vectorModel
from ..markers import analysis as markers
from . import analysis as domains
from .support import describe_unsupported, find_patterned_genes

_N_MARKERS = 100


def find_subdomains(
    model: Spot2vectorModel,
    dataset: SpatialDataset,
    domain: object,
    n_subdomains: int = 2,
    groupby: str = "domain",
    mix: float | None = None,
    key_added: str = "subdomain",
) -> Result:
    embedding, seed = model.embed(dataset, mix), model.options["random_state"]
    groups = dataset.get_groups("groupby", groupby, allow_missing=True)
    check_labels_comparable(dataset, groupby)
    code = find_group("domain", domain, groups.categories)
    name, n_subdomains = (
        str(groups.categories[code]),
        check_integer("n_subdomains", n_subdomains, 2),
    )
    if key_added == groupby:
        raise InputError(f"key_added={key_added!r} would replace the domains themselves.")
    dataset.check_output_keys(key_added, obs=[key_added])
    spots = np.flatnonzero(groups.codes == code)
    if len(spots) < MIN_SPOTS:
        raise InputError(f"Domain {name!r} has {len(spots)} spots; {MIN_SPOTS} are needed.")

    subset = dataset.subset(spots)
    subset.embeddings, subset.reserved_keys, subset.source = {"model": embedding[spots]}, {}, {}
    result = domains.find_domains(
        subset, n_subdomains, use_rep="model", random_state=seed, check_support=False
    )
    subset_labels = result.obs["domain"].rename_categories(lambda label: f"{name}.{label}")
    codes = np.full(dataset.n_spots, -1)
    codes[spots] = subset_labels.codes
    labels = pd.Categorical.from_codes(codes, subset_labels.categories)

    columns = {key_added: labels, key_added + PROVENANCE_SUFFIX: create_provenance(labels, seed)}
    labeled = replace(dataset, obs=dataset.obs.assign(**columns))
    labeled.counts = dataset.counts
    details: dict[str, Any] = {"supported": bool(find_patterned_genes(subset).any())}
    if not details["supported"]:
        logging.getLogger("stbridge").warning(describe_unsupported(n_subdomains, "subdomains"))
    try:
        details["markers"] = markers.find_markers(labeled, key_added, n_genes=_N_MARKERS)
        details["markers"].attrs = {}
    except InputError as error:  # subdomains that are whole samples
        logging.getLogger("stbridge").warning("There are no markers. %s", error)
    options = {"domain": name, "n_subdomains": n_subdomains, "groupby": groupby}
    options["mix"] = model.mix if mix is None else mix
    return Result(key_added, options, obs={key_added: labels}, details=details)
