"""Detection of replicates that are sections of one patient or animal."""

import re

import numpy as np
import pandas as pd

from ...core.validation import InputError, format_names

_SUBJECT_NAME = re.compile(
    r"(patient|donor|subject|participant|individual|animal|mouse|rat|embryo)s?"
    r"([ _.-]?(id|name|key|code|number|no))?",
    re.IGNORECASE,
)


def check_replicates_independent(
    obs: pd.DataFrame,
    condition_key: str,
    replicate_key: str,
    spot_units: np.ndarray,
    unit_conditions: np.ndarray,
) -> None:
    """Raise if a subject column of `obs` has several replicates of a subject in one condition."""
    if _SUBJECT_NAME.fullmatch(replicate_key):
        return
    first_spots = np.unique(spot_units, return_index=True)[1]
    for name, column in obs.items():
        if name == condition_key or not _SUBJECT_NAME.fullmatch(str(name)):
            continue
        codes, subjects = pd.factorize(column)
        unit_subjects = codes[first_spots]
        if (codes != unit_subjects[spot_units]).any():
            continue
        units = pd.DataFrame({"subject": unit_subjects, "condition": unit_conditions})
        repeated = np.unique(unit_subjects[units.duplicated().to_numpy() & (unit_subjects >= 0)])
        if len(repeated):
            raise InputError(
                f"replicate_key={replicate_key!r} has several values in one condition for "
                f"{format_names(subjects[repeated])} of the column {name!r}, and sections of one "
                f"patient or animal are not replicates. Set replicate_key (--replicates) to "
                f"{name!r}, which pools them. If they are independent, rename that column."
            )
