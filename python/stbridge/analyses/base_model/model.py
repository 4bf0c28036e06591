"""The base class of the trained models: options, device, genes and serialization."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...core.dataset import SpatialDataset
from ...core.gene_names import to_string_index
from ...core.result import create_record
from ...core.validation import InputError, format_install_hint, format_names
from .parameters import ModelParameters

_WEIGHT_PREFIX = "network."


def sort_genes_canonically(dataset: SpatialDataset, genes: np.ndarray) -> np.ndarray:
    """Sort `genes` by totals and name, so that initial weights do not depend on column order."""
    totals, names = dataset.counts.totals, to_string_index(dataset.var.index)
    keys = (names.to_numpy(str), totals.gene_spots, totals.gene_counts)
    return np.asarray(genes[np.lexsort([key[genes] for key in keys])])


class BaseModel(ABC):
    """A model of a `SpatialDataset`. torch is imported only after the options are validated."""

    NAME: ClassVar[str]
    REQUIRED_MODULES: ClassVar[tuple[str, ...]] = ()
    PARAMETERS: ClassVar[type[ModelParameters]]
    FIT_OPTIONS: ClassVar[tuple[str, ...]] = ()
    """The options that describe the data, which are passed to `fit`."""
    R_PROPERTIES: ClassVar[tuple[str, ...]] = ("genes",)
    """The properties that R stores beside the serialized model."""

    def __init__(self, *, device: str | None = None, **options: Any) -> None:
        user_options = {name: value for name, value in options.items() if value is not None}
        if unknown := set(user_options) - set(self.get_option_names()):
            raise InputError(f"{self.NAME} has no option {format_names(sorted(unknown))}.")
        self.user_options = self.PARAMETERS.check_options(user_options)
        self.options = asdict(self.PARAMETERS.from_user_options(self.user_options))
        self._check_option_conflicts()
        for module in ("torch", "safetensors", *self.REQUIRED_MODULES):
            if find_spec(module) is None:
                raise InputError(f"{self.NAME} needs {module}: {format_install_hint('models')}")
        from ...nn.training import resolve_device

        self.device = resolve_device(device)
        self.network: Any = None
        self.arrays: dict[str, np.ndarray] = {}
        self.metadata: dict[str, Any] = {}

    @classmethod
    def get_option_names(cls) -> list[str]:
        return [*(field.name for field in fields(cls.PARAMETERS)), "device"]

    @abstractmethod
    def fit(self, dataset: SpatialDataset) -> object: ...

    @abstractmethod
    def embed(self, dataset: SpatialDataset) -> np.ndarray: ...

    def _check_option_conflicts(self) -> None:
        """Raise `InputError` for user options that other options leave without effect."""
        return

    @abstractmethod
    def _build_network(self) -> Any:
        """Create the untrained network from the options, `arrays` and `metadata` alone."""

    @contextmanager
    def _start_fit(self, dataset: SpatialDataset, genes: np.ndarray) -> Iterator[None]:
        """Seed torch for a fit, and restore the model's state if it fails or is interrupted."""
        from ...nn.training import use_seed

        names = to_string_index(dataset.var.index)
        previous_state = self.network, self.arrays, self.metadata
        self.arrays = {"genes": genes}
        record = create_record(dataset, {})
        self.metadata = {"source": record.pop("params"), "gene_names": list(names), "chosen": {}}
        self.metadata |= record
        if dataset.gene_selection.excluded_count:
            all_names = to_string_index(dataset.gene_selection.names)
            self.metadata["excluded_genes"] = list(all_names.difference(names))
        try:
            with use_seed(self.options["random_state"], self.device):
                yield
        except BaseException:
            self.network, self.arrays, self.metadata = previous_state
            raise

    def select_fitted_genes(self, dataset: SpatialDataset) -> SpatialDataset:
        """`dataset` with the features that the fit counted as genes, so that depths agree."""
        excluded_genes = self.metadata.get("excluded_genes", [])
        if dataset.unselected is None and not excluded_genes:
            return dataset
        unselected = dataset.unselected or dataset
        return replace(
            unselected,
            gene_mask=~to_string_index(unselected.var.index).isin(excluded_genes),
            sample_key=dataset.sample_key,
            detection_note=dataset.detection_note,
        ).apply_selection(self.metadata["gene_names"])

    def check_fitted(self) -> None:
        if self.network is None:
            raise InputError(f"This {self.NAME} is not fitted yet: call fit first.")

    @property
    def genes(self) -> pd.Index:
        self.check_fitted()
        return pd.Index(self.metadata["gene_names"])[self.arrays["genes"]]

    def summarize_fit(self) -> pd.DataFrame:
        """Return a table that describes the fit."""
        self.check_fitted()
        return pd.DataFrame({"loss": self.arrays["losses"]})

    def get_resolved_options(self) -> dict[str, Any]:
        options = self.options | self.metadata.get("chosen", {}) | {"device": str(self.device)}
        return {name: value for name, value in options.items() if value is not None}

    def to_bytes(self) -> bytes:
        from ...nn import serialization

        self.check_fitted()
        state = self.network.state_dict()
        weights = {_WEIGHT_PREFIX + name: tensor.cpu().numpy() for name, tensor in state.items()}
        metadata = self.metadata | {"options": self.options, "given": self.user_options}
        return serialization.serialize_model(self.NAME, self.arrays | weights, metadata)

    def save(self, path: Path) -> None:
        from ...nn import serialization

        serialization.write_model_file(path.expanduser(), self.to_bytes())

    @classmethod
    def load(cls, path: Path, device: str | None = None) -> Self:
        if not path.expanduser().is_file():
            raise InputError(f"There is no file {str(path)!r}.")
        return cls.from_bytes(path.expanduser().read_bytes(), repr(str(path)), device)

    @classmethod
    def from_bytes(cls, data: bytes, source: str, device: str | None = None) -> Self:
        model = cls(device=device)
        from ...nn import serialization

        arrays, metadata = serialization.deserialize_model(cls.NAME, data, source)
        try:
            # Use the stored options, so that a later change of defaults cannot alter the model.
            model.options = asdict(cls.PARAMETERS(**metadata.pop("options")))
            model.user_options = cls.PARAMETERS.check_options(metadata.pop("given"))
            names = [name for name in arrays if name.startswith(_WEIGHT_PREFIX)]
            weights = {name.removeprefix(_WEIGHT_PREFIX): arrays.pop(name) for name in names}
            model.arrays, model.metadata = arrays, metadata
            network = serialization.restore_network(model._build_network, weights)
        except AttributeError, KeyError, RuntimeError, TypeError:
            raise InputError(f"{source} is not a whole stbridge model.") from None
        model.network = network.to(model.device).eval()
        return model

    def _get_gene_indices(self, dataset: SpatialDataset, allow_absent: bool = False) -> np.ndarray:
        """Match the model's genes to `dataset.var` by name; -1 marks an absent gene."""
        model_genes, names = self.genes, to_string_index(dataset.var.index)
        if list(names) == self.metadata["gene_names"]:
            return self.arrays["genes"]
        if len(absent := model_genes.difference(names)) and not allow_absent:
            raise InputError(
                f"{len(absent):,} of the model's {len(model_genes):,} genes are not in the data: "
                f"{format_names(absent)}. Fit it on the genes that both have."
            )
        duplicates = names[names.duplicated()].intersection(model_genes)
        duplicates = duplicates.union(model_genes[model_genes.duplicated()])
        if len(duplicates):
            raise InputError(
                f"The gene names {format_names(duplicates)} are ambiguous: they repeat."
            )
        return np.asarray(names.get_indexer_for(model_genes))
