"""scVIVA: a niche-aware model of single cells."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..analyses.base_model.parameters import Precision, Recipe
from ..analyses.scviva.model import ScvivaModel
from ..analyses.scviva.parameters import LatentPrior, Likelihood
from ..core.gene_names import Genes
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset
from .base_model import FROM_FIT, FromFit, Label, Model, omit_defaults


class ScVIVA(Model[ScvivaModel]):
    """A variational autoencoder that decodes each cell's counts and its niche.

    Parameters
    ----------
    recipe
        ``"published"`` trains for more epochs at a constant learning rate, and changes the defaults
        to ``batch_size=128``, ``learning_rate=0.001`` and ``precision="float32"``. An option that
        is passed overrides the recipe.
    n_neighbors
        The number of cells in a niche.
    n_components
        The number of principal components that describe the cells of a niche.
    n_hidden, n_latent
        The widths of the hidden and latent layers.
    likelihood
        The distribution of the counts: Poisson or negative binomial.
    latent_prior
        A standard normal distribution or a Gaussian mixture.
    classifier
        Whether the loss includes a cell type classifier on the latent mean.
    niche_weight
        The weight of the niche terms in the loss.
    n_epochs
        The number of epochs. By default it is chosen from the number of cells, up to 400.
    patience
        Stop early once the loss of the held-out cells has not improved for this many epochs.
    train_share
        The fraction of the cells to train on. The others are held out.
    batch_size
        Cells per mini-batch.
    learning_rate, weight_decay, precision, random_state, device
        As in `Spot2vector`.

    Examples
    --------
    >>> import stbridge as sb
    >>> adata = sb.simulate(200, 50, 3, kind="cells")
    >>> sb.ScVIVA(n_epochs=2).fit(adata).embed(adata).shape
    (200, 10)
    """

    _MODEL_CLASS = ScvivaModel

    @omit_defaults
    def __init__(
        self,
        *,
        recipe: Recipe = "fast",
        n_neighbors: int = 20,
        n_components: int = 10,
        n_hidden: int = 128,
        n_latent: int = 10,
        likelihood: Likelihood = "poisson",
        latent_prior: LatentPrior = "standard",
        classifier: bool = True,
        niche_weight: float = 10.0,
        n_epochs: int | None = None,
        patience: int | None = None,
        train_share: float = 0.9,
        batch_size: int = 256,
        learning_rate: float = 5e-3,
        weight_decay: float = 1e-6,
        precision: Precision = "auto",
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self._create_model(locals())

    def fit(
        self,
        adata: AnnData,
        cell_type_key: str = "cell_type",
        batch_key: str | None = None,
        use_rep: str | None = None,
        *,
        layer: str | None = None,
        spatial_key: str = "spatial",
        sample_key: str | None = None,
        allow_fractional: bool = False,
        mask_var: GeneMask = None,
    ) -> Self:
        """Build the niches and train the model.

        Parameters
        ----------
        adata
            Raw counts and coordinates. It is not modified.
        cell_type_key
            The column of ``obs`` that holds the cell types. It may have missing values.
        batch_key
            The column of ``obs`` that holds the batches, if there are several.
        use_rep
            An expression embedding in ``obsm`` that describes the cells of a niche. By default a
            PCA is computed.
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
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> len(model.held_out)
        20
        """
        dataset = to_dataset(
            adata,
            layer=layer,
            spatial_key=spatial_key,
            sample_key=sample_key,
            allow_fractional=allow_fractional,
            mask_var=mask_var,
        )
        self._model.fit(dataset, cell_type_key, batch_key, use_rep)
        return self

    @property
    def cell_types(self) -> list[str]:
        """The cell types, in the order that all outputs use."""
        return self._model.cell_types

    @property
    def held_out(self) -> NDArray[np.int64]:
        """The indices of the rows of the fitted AnnData that were not trained on."""
        self._model.check_fitted()
        return self._model.arrays["held_out"].copy()

    def embed(
        self,
        adata: AnnData,
        n_draws: int | None = None,
        *,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute each cell's posterior mean, or sample from its posterior.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        n_draws
            The number of posterior draws to return instead of the mean.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        numpy.ndarray
            Cells by latent dimensions or, with `n_draws`, draws by cells by latent dimensions.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> model.embed(adata, n_draws=3).shape
        (3, 200, 10)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.embed(dataset, n_draws), axis=-2)

    def normalised(
        self,
        adata: AnnData,
        genes: Genes = None,
        *,
        batch: Label | None = None,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> pd.DataFrame:
        """Compute each gene's expected fraction of each cell's counts.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        genes
            The genes to return. Defaults to all of the model's.
        batch
            Decode every cell as if it were in this batch. Defaults to each cell's own.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        pandas.DataFrame
            Cells by genes.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> model.normalised(adata, list(model.genes[:2])).shape
        (200, 2)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.predict_expression(dataset, genes, batch))

    def log_likelihood(
        self,
        adata: AnnData,
        *,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute the posterior expectation of the log likelihood of each cell's counts.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        numpy.ndarray
            One value per cell.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> model.log_likelihood(adata).shape
        (200,)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.compute_log_likelihood(dataset))

    def niche_composition(
        self,
        adata: AnnData,
        *,
        observed: bool = False,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> pd.DataFrame:
        """Compute the fraction of each cell type among each cell's neighbors.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        observed
            Whether to return the observed fractions instead of the model's predictions.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        pandas.DataFrame
            Cells by cell types.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> list(model.niche_composition(adata).columns) == model.cell_types
        True
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.get_niche_composition(dataset, observed))

    def niche_state(
        self,
        adata: AnnData,
        *,
        observed: bool = False,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute the mean expression embedding of each cell's neighbors of each type.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        observed
            Whether to return the observed means instead of the model's predictions. The observed
            mean of a type that is absent from a niche is zero.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        numpy.ndarray
            Cells by cell types by components.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> model.niche_state(adata).shape == (200, len(model.cell_types), 10)
        True
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.get_niche_state(dataset, observed))

    def differential_expression(
        self,
        adata: AnnData,
        groupby: str | None = None,
        group: Label | Sequence[Label] | None = None,
        reference: Label | None = None,
        *,
        cell_type: Label | None = None,
        n_draws: int = 5000,
        delta: float = 0.15,
        fdr: float = 0.05,
        pseudocount: float | None = None,
        batch_correction: bool = False,
        random_state: int = 0,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> pd.DataFrame:
        """Run lvm-DE: the probability that a cell of `group` differs from one of `reference`.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        groupby
            The column of ``obs`` that holds the groups. Defaults to the cell types.
        group
            One or several groups, each tested separately. Defaults to all.
        reference
            The group to compare with. Defaults to all other cells.
        cell_type
            Use only cells of this type, for example to compare it between domains.
        n_draws
            The number of pairs of posterior draws.
        delta
            The minimum log2 fold change that counts as a difference.
        fdr
            The posterior expected false discovery rate of ``is_de``.
        pseudocount
            Added to both expression fractions. By default it is estimated from the genes that are
            nearly absent from a group.
        batch_correction
            Whether to distribute the draws evenly over the batches, instead of using each cell's.
        random_state
            The random seed of the draws.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        pandas.DataFrame
            A row per group and gene, with ``probability``, ``is_de`` and fold change statistics.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> table = model.differential_expression(adata, n_draws=100)
        >>> bool(table["probability"].between(0, 1).all())
        True
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return self._model.compute_lvm_de(
            dataset,
            groupby=groupby,
            group=group,
            reference=reference,
            cell_type=cell_type,
            n_draws=n_draws,
            delta=delta,
            fdr=fdr,
            pseudocount=pseudocount,
            batch_correction=batch_correction,
            random_state=random_state,
        )

    @omit_defaults
    def niche_de(
        self,
        adata: AnnData,
        groupby: str | None = None,
        group: Label | Sequence[Label] | None = None,
        reference: Label | None = None,
        *,
        cell_type: Label | None = None,
        n_draws: int = 5000,
        delta: float | Sequence[float] = 0.15,
        fdr: float | Sequence[float] = 0.05,
        pseudocount: float | None = None,
        batch_correction: bool = False,
        n_neighbors: int = 6,
        radius: float | None = None,
        min_local: float = 0.5,
        random_state: int = 0,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> pd.DataFrame:
        """Run lvm-DE, and distinguish a group's markers from spill-over from its neighbors.

        Parameters
        ----------
        adata, groupby, group, reference, cell_type, n_draws, pseudocount, batch_correction
            As in `differential_expression`.
        delta, fdr
            As in `differential_expression`, or one value for each of four comparisons: the group
            with the reference, the group with its neighbors, those neighbors with the reference,
            and those neighbors with the reference's.
        n_neighbors, radius
            A cell's neighbors are the cells of other types among its `n_neighbors` nearest, or
            within `radius`. Pass at most one of them.
        min_local
            The ``local_probability`` that a marker must exceed.
        random_state
            The random seed of the draws.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        pandas.DataFrame
            The table of `differential_expression`, with the results of the other comparisons,
            ``share_neighbors``, ``local_probability`` and ``is_marker``. A marker is upregulated,
            has ``is_de``, and is higher in the group than in its neighbors.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> table = model.niche_de(adata, group=model.cell_types[0], n_draws=100)
        >>> table["is_marker"].dtype
        dtype('bool')
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return self._model.compute_niche_de(
            dataset,
            groupby=groupby,
            group=group,
            reference=reference,
            cell_type=cell_type,
            n_draws=n_draws,
            delta=delta,
            fdr=fdr,
            pseudocount=pseudocount,
            batch_correction=batch_correction,
            n_neighbors=n_neighbors,
            radius=radius,
            min_local=min_local,
            random_state=random_state,
        )

    def map_query(
        self,
        adata: AnnData,
        *,
        cell_type_key: str | None = None,
        batch_key: str | None = None,
        n_epochs: int | None = None,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> Self:
        """Map a query into this model's latent space, learning only its batch effects.

        Parameters
        ----------
        adata
            The query. It may lack some genes, which count as zero, and some or all cell types.
        cell_type_key
            The column of ``obs`` that holds the cell types. Defaults to that of the fit.
        batch_key
            The column of ``obs`` that holds the batches. By default the query is one new batch.
        n_epochs
            The number of epochs. By default it is chosen from the number of cells.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        Self
            A new model. This one is not modified.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3, kind="cells")
        >>> model = sb.ScVIVA(n_epochs=2).fit(adata)
        >>> query = adata[:100].copy()
        >>> model.map_query(query, n_epochs=2).embed(query).shape
        (100, 10)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return self._wrap_model(self._model.map_query(dataset, cell_type_key, batch_key, n_epochs))
