"""The base class of the public models, which adapts a model of `analyses` to AnnData."""

import os
from collections.abc import Callable, Mapping
from enum import Enum
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Final, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..analyses.base_model.model import BaseModel
from ..core.dataset import SpatialDataset
from ..core.result import SOURCE_OPTIONS
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset

type Label = str | int | float


class FromFit(Enum):
    """The default of an option that takes its value from `fit`.

    `None` cannot serve, because ``layer=None`` selects ``X`` after a fit on a layer.
    """

    FROM_FIT = "from fit"

    def __repr__(self) -> str:
        return f"<{self.value}>"


FROM_FIT: Final = FromFit.FROM_FIT


def omit_defaults[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Pass `None` for each keyword-only option that the caller omits.

    The signature then shows the real defaults, while the analysis can still tell an omitted option
    from one set to its default value. Only the latter overrides a recipe or can cause a conflict.
    """
    defaults = function.__kwdefaults__ or {}
    omitted: dict[str, Any] = {
        name: None for name, default in defaults.items() if default is not FROM_FIT
    }

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in omitted.items():
            kwargs.setdefault(name, value)
        return function(*args, **kwargs)

    return call_function


class Model[AnalysisModel: BaseModel]:
    """The methods that all models share."""

    _MODEL_CLASS: ClassVar[Any]
    _model: AnalysisModel

    def fit(
        self,
        adata: AnnData,
        *,
        layer: str | None = None,
        spatial_key: str = "spatial",
        sample_key: str | None = None,
        allow_fractional: bool = False,
        mask_var: GeneMask = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        adata
            Raw counts and coordinates. It is not modified.
        layer, spatial_key, sample_key, allow_fractional
            As in `find_domains`. The other methods default to the values given here.
        mask_var
            The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
            others do not count toward a spot's depth.

        Returns
        -------
        Self
            This model.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.StaR(n_hidden=16, n_epochs=2).fit(adata)
        >>> len(model.losses)
        2
        """
        dataset = to_dataset(
            adata,
            layer=layer,
            spatial_key=spatial_key,
            sample_key=sample_key,
            allow_fractional=allow_fractional,
            mask_var=mask_var,
        )
        self._model.fit(dataset)
        return self

    def embed(
        self,
        adata: AnnData,
        *,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute the latent embedding.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        numpy.ndarray
            Spots by latent dimensions.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.StaR(n_hidden=16, n_epochs=2).fit(adata)
        >>> model.embed(adata).shape
        (200, 30)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.embed(dataset))

    @property
    def options(self) -> dict[str, Any]:
        """The options in effect, including those that `fit` chose from the data."""
        return self._model.get_resolved_options()

    @property
    def genes(self) -> pd.Index:
        """The names of the genes that the model was fitted on."""
        return self._model.genes

    @property
    def losses(self) -> NDArray[np.float64]:
        """The loss over the course of training."""
        return self._model.summarize_fit()["loss"].to_numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one safetensors file.

        Parameters
        ----------
        path
            The output file. An existing file is replaced only if it is an stbridge model.

        Examples
        --------
        >>> import stbridge as sb
        >>> import os, tempfile
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.StaR(n_hidden=16, n_epochs=2).fit(adata)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     model.save(f"{directory}/star.safetensors")
        ...     os.listdir(directory)
        ['star.safetensors']
        """
        self._model.save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read a model that was saved from Python or R. No code in the file is executed.

        Parameters
        ----------
        path
            A file written by `save` or by R's ``saveModel()``.
        device
            As in the constructor.

        Returns
        -------
        Self
            The fitted model.

        Examples
        --------
        >>> import stbridge as sb
        >>> import tempfile
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.StaR(n_hidden=16, n_epochs=2).fit(adata)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     model.save(f"{directory}/star.safetensors")
        ...     sb.StaR.load(f"{directory}/star.safetensors").options == model.options
        True
        """
        return cls._wrap_model(cls._MODEL_CLASS.load(Path(path), device))

    def __repr__(self) -> str:
        state = "not fitted" if self._model.network is None else f"{len(self.genes):,} genes"
        return f"<{self._model.NAME}: {state}>"

    def _create_model(self, arguments: Mapping[str, Any]) -> None:
        """Create the underlying model from the `locals()` of a constructor."""
        options = {name: value for name, value in arguments.items() if name != "self"}
        self._model = self._MODEL_CLASS(**options)

    @classmethod
    def _wrap_model(cls, model: AnalysisModel) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._model = model
        return wrapper

    def _to_dataset(
        self,
        adata: AnnData,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
        in_place: bool = False,
    ) -> SpatialDataset:
        self._model.check_fitted()
        source = {key: self._model.metadata["source"].get(key) for key in SOURCE_OPTIONS}
        if source["sample_key"] not in getattr(adata, "obs", ()):
            source["sample_key"] = None
        overrides = {
            "layer": layer,
            "spatial_key": spatial_key,
            "sample_key": sample_key,
            "allow_fractional": allow_fractional,
        }
        source |= {key: value for key, value in overrides.items() if value is not FROM_FIT}
        return self._model.select_fitted_genes(to_dataset(adata, **source, in_place=in_place))


def create_model_dataset(model: Model[Any], adata: AnnData) -> SpatialDataset:
    """Convert `adata` with the `layer`, `spatial_key` and `sample_key` of the model's fit."""
    return model._to_dataset(adata)
