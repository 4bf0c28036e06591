"""The stored gradients of an object, if they are current."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.data_checksum import compute_spot_checksum
from ..core.dataset import SpatialDataset


def list_gradient_inputs(options: Mapping[str, Any]) -> list[str]:
    """The keys in obs or obsm that `find_gradients` read, given its recorded `options`."""
    covariates = options.get("covariates")
    names = [] if covariates is None else np.atleast_1d(covariates).tolist()
    return [options["groupby"], options["cell_type_key"], *names]


def are_gradients_current(dataset: SpatialDataset, record: Mapping[str, Any]) -> bool:
    checksum = compute_spot_checksum(dataset, list_gradient_inputs(record["params"]))
    return record.get("checksum") == checksum
