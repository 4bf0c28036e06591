"""Identifies features that are not genes: control probes, antibodies and other modalities."""

import numpy as np
import pandas as pd

from .gene_names import get_gene_labels, to_string_index
from .text import normalize_column_name

# MERSCOPE, CosMx and Xenium controls, Space Ranger's deprecated probes, and HTSeq's counters of
# unassigned reads.
_CONTROL_PATTERN = (
    r"(?i)(blank|negprb|negative|systemcontrol|falsecode)[-_. ]?\d+$"
    r"|negcontrol|(unassigned|deprecated)codeword|intergenic_region|deprecated_|antisense_|__"
)
_NEGATIVE_CONTROL_PATTERNS = {
    "control_probe_counts": r"(?i)(negprb|negative)[-_. ]?\d+$|negcontrolprobe|antisense_",
    "control_codeword_counts": (
        r"(?i)(blank|systemcontrol|falsecode)[-_. ]?\d+$|negcontrolcodeword"
    ),
}
# Antibody-derived tags, and their isotype controls.
_ANTIBODY_PATTERN = r"(?i)adt[-_]|.*[-_.](adt|totalseq[-_]?[a-d]?)$|(mouse|rat)[-_ .]igg\d"
_TYPE_COLUMNS = ("feature_types", "feature_type", "type", "feature_biotype", "codeword_category")
# These columns also hold biotypes such as protein_coding, so the other types are listed.
_TYPE_PATTERN = (
    r"(?i).*(antibody|antigen|crispr|multiplexing|control|codeword|negative|falsecode|blank).*"
    r"|protein([ _]expression)?|adt|peaks|custom|spike-in"
)


def flag_control_names(names: pd.Index) -> np.ndarray:
    return np.asarray(names.str.match(_CONTROL_PATTERN), bool)


def flag_negative_controls(names: pd.Index) -> dict[str, np.ndarray]:
    """A mask of each kind of negative control, by the name of Xenium's column for its sum."""
    return {
        column: np.asarray(names.astype("str").str.match(pattern), bool)
        for column, pattern in _NEGATIVE_CONTROL_PATTERNS.items()
    }


def flag_non_gene_features(var: pd.DataFrame) -> np.ndarray:
    """Whether each feature's name, symbol or type shows that it is not a gene."""
    is_non_gene = np.zeros(len(var), bool)
    for names in (to_string_index(var.index), pd.Index(get_gene_labels(var))):
        names = names.astype("str")  # Arrow matches much faster than Python
        is_non_gene |= flag_control_names(names) | names.str.match(_ANTIBODY_PATTERN)
    for name, column in var.items():
        if normalize_column_name(str(name)) in _TYPE_COLUMNS:
            codes, types = pd.factorize(column)
            is_listed = np.asarray(to_string_index(types).str.fullmatch(_TYPE_PATTERN), bool)
            is_non_gene |= np.append(is_listed, False)[codes]
    return is_non_gene
