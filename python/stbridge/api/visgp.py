"""VISGP: a Gaussian process for each gene."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from ..analyses.base_model.parameters import Recipe
from ..analyses.visgp.model import Posterior, VisgpModel
from ..analyses.visgp.parameters import KernelName
from ..core.gene_names import Genes
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset
from .base_model import FROM_FIT, FromFit, Label, Model, omit_defaults


class VISGP(Model[VisgpModel]):
    """A sparse variational Gaussian process for each gene in each sample.

    Parameters
    ----------
    recipe
        ``"fast"`` fits the depth-adjusted residuals of `find_svgs`. ``"published"`` fits raw
        counts, by default with 20 learned inducing points and 25 steps. Both standardize each gene.
    kernel
        ``"rbf"``, ``"matern"`` (smoothness 5/2), or ``"sum"`` for their mean.
    n_inducing, learn_inducing, n_steps
        The number of inducing points, whether their locations are optimized for each gene, and the
        number of gradient steps after a grid search over length scales. The defaults are 20 learned
        points and 25 steps or, if the length scales in the data are too short for those, up to 256
        fixed points and 2 steps.
    random_state
        The random seed.
    device
        ``"cpu"``, ``"cuda"`` or an indexed device such as ``"cuda:1"``. ``"auto"`` uses a GPU if
        there is one.

    Examples
    --------
    >>> import stbridge as sb
    >>> adata = sb.simulate(200, 50, 3)
    >>> model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=list(adata.var_names[:3]))
    >>> model.table[["length_scale", "spatial_share"]].shape
    (3, 2)
    """

    _MODEL_CLASS = VisgpModel

    @omit_defaults
    def __init__(
        self,
        *,
        recipe: Recipe = "fast",
        kernel: KernelName = "rbf",
        n_inducing: int | None = None,
        learn_inducing: bool | None = None,
        n_steps: int | None = None,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self._create_model(locals())

    def fit(
        self,
        adata: AnnData,
        genes: Genes = None,
        covariates: str | Sequence[str] | None = None,
        *,
        scheduler: object = None,
        layer: str | None = None,
        spatial_key: str = "spatial",
        sample_key: str | None = None,
        allow_fractional: bool = False,
        mask_var: GeneMask = None,
    ) -> Self:
        """Fit a Gaussian process to each gene in each sample.

        Parameters
        ----------
        adata
            Raw counts and coordinates. It is not modified.
        genes
            The genes to fit. Defaults to all with at least 10 counts.
        covariates
            The covariates to adjust for, as in `find_svgs`. Requires ``recipe="fast"``.
        scheduler
            A Dask ``Client`` or scheduler address, whose workers then fit the genes.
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
        >>> model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=list(adata.var_names[:3]))
        >>> model
        <VISGP: 3 genes>
        """
        dataset = to_dataset(
            adata,
            layer=layer,
            spatial_key=spatial_key,
            sample_key=sample_key,
            allow_fractional=allow_fractional,
            mask_var=mask_var,
        )
        self._model.fit(dataset, genes=genes, covariates=covariates, scheduler=scheduler)
        return self

    @property
    def table(self) -> pd.DataFrame:
        """The fitted hyperparameters, with a row for each sample and gene.

        ``length_scale`` is in the unit of the coordinates, and ``spatial_share`` is the fraction of
        the variance that is spatial. Where ``fitted`` is false, the numbers are missing.
        """
        return self._model.summarize_fit()

    @property
    def losses(self) -> NDArray[np.float64]:
        """The negative ELBO of each row of `table`."""
        return -self.table["elbo"].to_numpy()

    def predict(
        self, coords: ArrayLike, genes: Genes = None, sample: Label | None = None
    ) -> Posterior:
        """Compute the posterior of the spatial term at any locations.

        Parameters
        ----------
        coords
            Locations by axes, in the coordinate system of the fit.
        genes
            The genes to predict. Defaults to all of the model's.
        sample
            The sample that contains the locations. Required if several were fitted.

        Returns
        -------
        Posterior
            The data frames ``mean`` and ``variance``, as locations by genes. The unit is the gene's
            standard deviation.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=list(adata.var_names[:3]))
        >>> model.predict(adata.obsm["spatial"][:10]).mean.shape
        (10, 3)
        """
        return self._model.predict(coords, genes, sample)

    def embed(
        self,
        adata: AnnData,
        genes: Genes = None,
        *,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute the posterior means at the spots of `adata`.

        Parameters
        ----------
        adata
            Spots of the samples that were fitted.
        genes
            The genes to predict. Defaults to all of the model's.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        numpy.ndarray
            Spots by genes.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=list(adata.var_names[:3]))
        >>> model.embed(adata).shape
        (200, 3)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.embed(dataset, genes))

    def inducing_points(self, gene: str, sample: Label | None = None) -> NDArray[np.float64]:
        """Return the inducing points of one gene.

        Parameters
        ----------
        gene
            One of the model's genes.
        sample
            The sample. Required if several were fitted.

        Returns
        -------
        numpy.ndarray
            Points by axes, in the coordinate system of the fit.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.VISGP(n_inducing=5, n_steps=2).fit(adata, genes=list(adata.var_names[:3]))
        >>> model.inducing_points(model.genes[0]).shape
        (5, 2)
        """
        return self._model.get_inducing_points(gene, sample)
