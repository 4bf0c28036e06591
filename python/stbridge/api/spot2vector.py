"""Spot2vector: embeddings, denoised expression and subdomains."""

from collections.abc import Iterator
from typing import Literal, overload

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..analyses.base_model.parameters import Precision, Recipe
from ..analyses.domains import subdomains
from ..analyses.graph_models.parameters import DecodedQuantity, ReconstructionLoss
from ..analyses.graph_models.spot2vector import Spot2vectorModel
from ..core.gene_names import Genes
from ..io.anndata_adapter import write_result
from .base_model import FROM_FIT, FromFit, Label, Model, omit_defaults


class Spot2vector(Model[Spot2vectorModel]):
    """An autoencoder with one encoder on the spatial graph and one on the expression graph.

    Parameters
    ----------
    recipe
        ``"fast"`` initializes the encoders from a PCA. ``"published"`` initializes them randomly,
        decodes all genes in every step, and changes the defaults to ``loss="published"``,
        ``n_epochs=1500``, ``learning_rate=0.0001``, ``reverse_edges=True`` and
        ``precision="float32"``. An option that is passed overrides the recipe.
    n_genes
        The number of highly variable genes, among those with over 100 counts.
    n_hidden, n_latent
        The widths of the hidden and latent layers.
    n_similar
        The number of nearest neighbors of each spot in the expression graph.
    reverse_edges
        Whether a spot aggregates over the spots that have it as a neighbor in the expression graph,
        instead of over its own neighbors.
    loss
        ``"counts"`` is the zero-inflated negative binomial likelihood of the counts, given each
        spot's depth. ``"zinb"`` applies that likelihood to log-normalized values, and
        ``"published"`` is the authors' surrogate for it.
    epsilon
        The offset in the published loss. Passing it changes the default `loss` to that one.
    theta_penalty
        The penalty on the inverse dispersions.
    train_mix, mix
        The paper's lambda, the weight of the expression encoder, in training and in the embedding.
        By default `mix` is chosen from the data.
    prior, beta
        Whether to anchor the encoders to StaR's prior, and the weight of that term.
    genes_per_step
        The number of genes decoded in each step.
    precision
        The type of the decoders' matrix products in training. ``"auto"`` selects bfloat16 on a CPU
        that has instructions for it.
    n_epochs, learning_rate, weight_decay, batch_size, n_neighbors, radius, random_state, device
        As in `StaR`.

    Examples
    --------
    >>> import stbridge as sb
    >>> adata = sb.simulate(200, 50, 3)
    >>> sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata).embed(adata).shape
    (200, 32)
    """

    _MODEL_CLASS = Spot2vectorModel

    @omit_defaults
    def __init__(
        self,
        *,
        recipe: Recipe = "fast",
        n_genes: int = 8000,
        n_hidden: int = 512,
        n_latent: int = 32,
        n_similar: int = 4,
        reverse_edges: bool = False,
        loss: ReconstructionLoss = "counts",
        epsilon: float = 0.01,
        theta_penalty: float = 1e-4,
        train_mix: float = 0.5,
        mix: float | None = None,
        prior: bool = False,
        beta: float = 0.01,
        genes_per_step: int = 512,
        precision: Precision = "auto",
        n_epochs: int = 100,
        learning_rate: float = 2e-3,
        weight_decay: float = 1e-4,
        batch_size: int | None = None,
        n_neighbors: int = 6,
        radius: float | None = None,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self._create_model(locals())

    def embed(
        self,
        adata: AnnData,
        mix: float | None = None,
        *,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> NDArray[np.float32]:
        """Compute the weighted mean of the spatial and expression embeddings.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        mix
            The weight of the expression encoder, from 0 to 1. Defaults to ``options["mix"]``.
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
        >>> model = sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
        >>> model.embed(adata, mix=0.25).shape
        (200, 32)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.embed(dataset, mix))

    def denoise(
        self,
        adata: AnnData,
        genes: Genes = None,
        *,
        quantity: DecodedQuantity = "expression",
        mix: float | None = None,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> pd.DataFrame:
        """Decode denoised expression.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        genes
            The genes to decode. Defaults to all of the model's.
        quantity
            ``"expression"``, or another parameter of the decoded distribution:
            ``"inverse_dispersion"`` (theta) or ``"dropout"`` (the probability of an excess zero).
        mix
            As in `embed`. Defaults to `train_mix`, which the decoders were trained on.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        pandas.DataFrame
            Spots by genes. Expression is log(1 + counts per 10,000).

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
        >>> model.denoise(adata, list(model.genes[:2])).shape
        (200, 2)
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return dataset.spot_selection.expand(self._model.denoise(dataset, genes, mix, quantity))

    def denoise_blocks(
        self,
        adata: AnnData,
        genes: Genes = None,
        *,
        quantity: DecodedQuantity = "expression",
        mix: float | None = None,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> Iterator[pd.DataFrame]:
        """Decode denoised expression in blocks, for output that does not fit in memory.

        Parameters
        ----------
        adata, genes, quantity, mix, layer, spatial_key, sample_key, allow_fractional
            As in `denoise`.

        Returns
        -------
        iterator of pandas.DataFrame
            Consecutive row blocks of the result of `denoise`.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
        >>> sum(len(block) for block in model.denoise_blocks(adata))
        200
        """
        dataset = self._to_dataset(adata, layer, spatial_key, sample_key, allow_fractional)
        return self._model.iter_denoised_blocks(dataset, genes, mix, quantity)

    @overload
    def subdomains(
        self,
        adata: AnnData,
        domain: Label,
        n_subdomains: int = 2,
        *,
        groupby: str = "domain",
        mix: float | None = None,
        key_added: str = "subdomain",
        copy: Literal[False] = False,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> None: ...

    @overload
    def subdomains(
        self,
        adata: AnnData,
        domain: Label,
        n_subdomains: int = 2,
        *,
        groupby: str = "domain",
        mix: float | None = None,
        key_added: str = "subdomain",
        copy: Literal[True],
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> AnnData: ...

    @overload
    def subdomains(
        self,
        adata: AnnData,
        domain: Label,
        n_subdomains: int = 2,
        *,
        groupby: str = "domain",
        mix: float | None = None,
        key_added: str = "subdomain",
        copy: bool,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> AnnData | None: ...

    def subdomains(
        self,
        adata: AnnData,
        domain: Label,
        n_subdomains: int = 2,
        *,
        groupby: str = "domain",
        mix: float | None = None,
        key_added: str = "subdomain",
        copy: bool = False,
        layer: str | FromFit | None = FROM_FIT,
        spatial_key: str | FromFit = FROM_FIT,
        sample_key: str | FromFit | None = FROM_FIT,
        allow_fractional: bool | FromFit = FROM_FIT,
    ) -> AnnData | None:
        """Split one domain by clustering the embedding of its spots.

        Writes ``obs[key_added]``, with labels such as ``"3.1"`` and ``"3.2"`` and missing values
        outside `domain`, and ``uns[key_added]["markers"]``, the top 100 markers of each subdomain
        against the others.

        Parameters
        ----------
        adata
            Raw counts and coordinates. Genes are matched to the model's by name.
        domain
            The value of ``obs[groupby]`` to split.
        n_subdomains
            The number of subdomains.
        groupby
            The column of ``obs`` that holds the domains.
        mix
            As in `embed`.
        key_added
            The key of the results in ``obs`` and ``uns``.
        copy
            Whether to return an annotated copy instead of modifying `adata`.
        layer, spatial_key, sample_key, allow_fractional
            As in `fit`. Each defaults to the value that the model was fitted with.

        Returns
        -------
        AnnData or None
            The copy if `copy` is true.

        Examples
        --------
        >>> import stbridge as sb
        >>> adata = sb.simulate(200, 50, 3)
        >>> model = sb.Spot2vector(n_hidden=16, n_epochs=2).fit(adata)
        >>> adata.obs["domain"] = ["a", "b"] * 100
        >>> model.subdomains(adata, "a")
        >>> list(adata.obs["subdomain"].cat.categories)
        ['a.1', 'a.2']
        """
        dataset = self._to_dataset(
            adata, layer, spatial_key, sample_key, allow_fractional, in_place=not copy
        )
        result = subdomains.find_subdomains(
            self._model, dataset, domain, n_subdomains, groupby, mix, key_added
        )
        return write_result(adata, dataset, result, copy)
