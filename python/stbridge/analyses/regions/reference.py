"""Joins a dataset and its annotated reference, on the genes that they share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.counts import Counts
from ...core.dataset import SpatialDataset
from ...core.gene_matching import match_genes


def join_reference(dataset: SpatialDataset, reference: SpatialDataset) -> SpatialDataset:
    """Return the spots of `dataset` and then of `reference`, as separate sections.

    It has the genes that they share, and the counts are not copied.
    """
    parts, genes = (dataset, reference), match_genes(dataset.var, reference.var)
    samples = pd.Categorical.from_codes(
        np.concatenate(
            [
                dataset.samples.codes,
                reference.samples.codes + np.intp(len(dataset.samples.categories)),
            ]
        ),
        [
            *(f"data: {name!r}" for name in dataset.samples.categories),
            *(f"reference: {name!r}" for name in reference.samples.categories),
        ],
    )
    joined = SpatialDataset(
        None, None, pd.DataFrame({"sample": samples}), dataset.var.iloc[genes[0]], "sample"
    )
    # These were validated on each part.
    joined.counts = Counts(_StackedMatrix([part.counts for part in parts], genes))
    n_axes = max(part.coords.shape[1] for part in parts)
    joined.coords = joined.unchecked_coords = np.vstack(
        [np.pad(part.coords, [(0, 0), (0, n_axes - part.coords.shape[1])]) for part in parts]
    )
    return joined


class _StackedMatrix:
    """The rows of several `Counts`, with the columns `genes` of each, read lazily by slices."""

    dtype = np.float32

    def __init__(self, parts: Sequence[Counts], genes: Sequence[np.ndarray]) -> None:
        self._parts, self._genes = parts, genes
        self.shape = (sum(part.shape[0] for part in parts), len(genes[0]))

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        blocks, offset = [], 0
        for part, genes in zip(self._parts, self._genes, strict=True):
            start, stop = max(rows.start - offset, 0), min(rows.stop - offset, part.shape[0])
            if start < stop:
                blocks.append(part.get_block(slice(start, stop))[:, genes])
            offset += part.shape[0]
        return sparse.vstack(blocks, format="csr")
