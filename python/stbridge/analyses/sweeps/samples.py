"""The samples of a sweep, each of which is analyzed separately."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.counts import Counts
from ...core.dataset import SpatialDataset
from ...core.neighbors import get_group_indices
from ...core.validation import InputError, format_names
from ..metrics import POOLED_ROW_NAME
from .methods import SweepMethod


@dataclass
class SweepSample:
    name: str
    input_name: str
    dataset: SpatialDataset
    spots: np.ndarray
    truth: np.ndarray | None
    """Codes, with -1 for a spot without a label."""
    n_domains: int | None

    @property
    def coords(self) -> np.ndarray | None:
        return None if self.dataset.positions is None else self.dataset.coords[self.spots]

    def extract_dataset(self, method: SweepMethod) -> SpatialDataset:
        """Return only the data of this sample that `method` reads, to be sent to a worker."""
        dataset, spots = self.dataset, self.spots
        columns, embeddings = _get_method_inputs(dataset, method)
        return SpatialDataset(
            matrix=None if embeddings else dataset.counts.get_rows(spots),
            positions=self.coords,
            obs=pd.DataFrame({k: v[spots] for k, v in columns.items()}, dataset.obs.index[spots]),
            var=pd.DataFrame(index=dataset.var.index),
            allow_fractional=dataset.allow_fractional,
            embeddings={name: values[spots] for name, values in embeddings.items()},
        )

    def compute_checksum(self, methods: Sequence[SweepMethod]) -> str:
        """Return a SHA-256 digest that does not depend on the storage format or dtype."""
        digest = hashlib.sha256()
        for values in self._iter_arrays(methods):
            digest.update(np.ascontiguousarray(values, np.float64).data)
        digest.update(repr([str(name) for name in self.dataset.var.index]).encode())
        return digest.hexdigest()

    def _iter_arrays(self, methods: Sequence[SweepMethod]) -> Iterator[np.ndarray]:
        if self.dataset.matrix is not None:
            # Unchecked, since a user's function may take values that are not counts.
            counts = Counts(self.dataset.matrix).subset(self.spots)
            for block in map(counts.get_block, counts.slices):
                yield from (block.indptr, block.indices, block.data)
        yield from (values for values in (self.coords, self.truth) if values is not None)
        for method in methods:
            for arrays in _get_method_inputs(self.dataset, method):
                yield from (values[self.spots] for values in arrays.values())


def split_samples(
    inputs: Mapping[str, SpatialDataset],
    methods: Sequence[SweepMethod],
    truth: str | None,
    n_domains: int | None,
) -> list[SweepSample]:
    """Split `inputs` into samples. Raises, before any run, for data that would fail every run."""
    samples = []
    for input_name, dataset in inputs.items():
        for method in methods:
            _, embeddings = _get_method_inputs(dataset, method)
            if method.function is None:
                _ = dataset.coords, embeddings or dataset.counts
        if dataset.positions is not None:
            _ = dataset.coords
        truth_codes = (
            None if truth is None else dataset.get_groups("truth", truth, allow_missing=True).codes
        )
        sample_labels = dataset.samples
        for category, spots in zip(
            sample_labels.categories, get_group_indices(sample_labels.codes), strict=True
        ):
            name = str(category)
            if input_name and dataset.sample_key is None:
                name = input_name
            elif len(inputs) > 1:
                name = f"{input_name}/{category}"
            codes, sample_n_domains = None, n_domains
            if truth_codes is not None:
                codes = truth_codes[spots]
                if (n_labels := len(np.unique(codes[codes >= 0]))) < 2:
                    raise InputError(f"truth={truth!r} has under two labels in section {name!r}.")
                sample_n_domains = n_domains or n_labels
            samples.append(SweepSample(name, input_name, dataset, spots, codes, sample_n_domains))
    names = pd.Index([sample.name for sample in samples] + [POOLED_ROW_NAME] * (len(samples) > 1))
    if not samples:
        raise InputError("There is no section to sweep.")
    if names.has_duplicates:
        raise InputError(
            f"The name {format_names(names[names.duplicated()])} is taken by more than one sample: "
            "rename one."
        )
    return samples


def _get_method_inputs(
    dataset: SpatialDataset, method: SweepMethod
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `batch_key` column and the `use_rep` embedding that `method` uses, by name."""
    column, embedding = method.options.get("batch_key"), method.options.get("use_rep")
    return (
        {} if column is None else {column: dataset.get_groups("batch_key", column).codes},
        {} if embedding is None else {embedding: dataset.get_embedding("use_rep", embedding)},
    )
