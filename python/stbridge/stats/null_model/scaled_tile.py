"""A tile of scaled counts, in the layouts that all null models of a sample share."""

from functools import cached_property

import numpy as np
from scipy import sparse

# The sparse path's cost per non-zero and per gene, relative to the dense path's cost per spot.
_ENTRY_COST = 30
_GENE_COST = 5000


class ScaledTile:
    """The result of `NullModel.scale_counts`, split into rare and common genes."""

    def __init__(self, scaled: sparse.csr_array) -> None:
        self._scaled = scaled
        self.is_rare = _ENTRY_COST * np.diff(scaled.indptr) + _GENE_COST < scaled.shape[1]

    @cached_property
    def rare(self) -> sparse.csr_array:
        """Rare genes by spots."""
        return self._select_genes(self.is_rare)

    @cached_property
    def common(self) -> np.ndarray:
        """Spots by the other genes."""
        return self._select_genes(~self.is_rare).T.tocoo(copy=False).toarray(order="C")

    def _select_genes(self, mask: np.ndarray) -> sparse.csr_array:
        return self._scaled if mask.all() else self._scaled[mask]
