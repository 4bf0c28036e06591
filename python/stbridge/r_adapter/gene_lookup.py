"""The lookup of genes by name, symbol or id, for the plots of the R package."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.feature_types import flag_non_gene_features
from ..core.gene_names import find_genes, get_gene_labels
from ..core.validation import InputError
from .messages import translate_message
from .serialization import decode_table


def describe_genes(encoded_var: Mapping[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    """Return a reply with each row's label and `is_gene` flag, and the one-based rows of `names`.

    A gene has priority over an antibody or a control with the same name.
    """
    var = decode_table(encoded_var)
    var.index = var.index.astype(str)
    is_gene = ~flag_non_gene_features(var)
    if not is_gene.any():
        is_gene = ~is_gene
    gene_rows, gene_table, rows = is_gene.nonzero()[0], var[is_gene], []
    for name in names or ():
        try:
            rows.append(gene_rows[find_genes(gene_table, name)[0]])
        except InputError:
            try:
                rows.append(find_genes(var, name)[0])
            except InputError as error:
                return {"error": translate_message(str(error))}
    return {
        "rows": [int(row) + 1 for row in rows],
        "labels": get_gene_labels(var).tolist(),
        "is_gene": is_gene.tolist(),
    }
