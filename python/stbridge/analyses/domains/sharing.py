"""Which domains several sections share, and which belong to one."""

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.graph_builder import get_batches

# A domain is present in a section if its fraction of the spots there is at least this multiple of
# its highest fraction in any section. Stray labels therefore do not count.
MIN_RELATIVE_FRACTION = 0.1


def select_sharing_groups(dataset: SpatialDataset, batch_key: str | None) -> pd.Categorical:
    """Return each spot's batch, or its section if there is only one batch."""
    batches = get_batches(dataset, batch_key)
    return batches if len(batches.categories) > 1 else dataset.samples


def compute_domain_sharing(domains: pd.Categorical, groups: pd.Categorical) -> pd.DataFrame:
    """Return, for each domain, the number of `groups` that have it and the group if only one does.

    `groups` are sections or batches. The column `specific_to` is empty for a shared domain.
    """
    fractions = pd.crosstab(domains, groups, normalize="columns")
    is_present = fractions.ge(MIN_RELATIVE_FRACTION * fractions.max(axis=1), axis=0)
    n_groups = is_present.sum(axis=1).to_numpy()
    return pd.DataFrame(
        {
            "domain": fractions.index.astype(str),
            "n_groups": n_groups,
            "specific_to": np.where(n_groups == 1, fractions.idxmax(axis=1).astype(str), ""),
        }
    )
