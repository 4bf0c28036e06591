"""StaR, and its prior as a loss term for other networks."""

from typing import TYPE_CHECKING

from anndata import AnnData

from ..analyses.base_model.parameters import Recipe
from ..analyses.graph_models.star import StarModel, create_anchor_loss
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset
from .base_model import Model, omit_defaults

if TYPE_CHECKING:
    from ..analyses.graph_models.anchor_loss import AnchorLoss


class StaR(Model[StarModel]):
    """A graph variational autoencoder whose prior, a smoothed PCA, is the same for every seed.

    ``find_domains(adata, method="star")`` fits this model and clusters its embedding.

    Parameters
    ----------
    recipe
        ``"fast"`` initializes the encoder from a PCA. ``"published"`` initializes it randomly, and
        changes the defaults to ``n_epochs=800`` and ``learning_rate=0.001``. An option that is
        passed overrides the recipe.
    n_genes
        The number of highly variable genes.
    n_hidden, n_latent
        The widths of the hidden and latent layers.
    prior
        ``False`` replaces the smoothed PCA with N(0, I).
    alpha
        The strength of the prior's Laplacian smoothing.
    beta
        The weight of the KL term.
    anneal
        Whether the weight of the KL term rises from 0 to `beta` during training.
    swa
        Whether the weights are averaged over the last quarter of training.
    n_epochs
        The number of epochs. If it is omitted and the fast recipe uses mini-batches, the default is
        a number of steps instead, with a minimum of two epochs. 0 gives the untrained model.
    learning_rate, weight_decay
        The settings of the Adam optimizer.
    batch_size
        Spots per mini-batch. By default all spots form one batch, unless there are more than 16,384
        or their activations would exceed 2 GB.
    n_neighbors, radius
        The spatial graph, as in `find_domains`. Pass at most one of them.
    random_state
        The random seed.
    device
        ``"cpu"``, ``"cuda"`` or an indexed device such as ``"cuda:1"``. ``"auto"`` uses a GPU if
        there is one.

    Examples
    --------
    >>> import stbridge as sb
    >>> adata = sb.simulate(200, 50, 3)
    >>> sb.StaR(n_hidden=16, n_epochs=2).fit(adata).embed(adata).shape
    (200, 30)
    """

    _MODEL_CLASS = StarModel

    @omit_defaults
    def __init__(
        self,
        *,
        recipe: Recipe = "fast",
        n_genes: int = 3000,
        n_hidden: int = 512,
        n_latent: int = 30,
        prior: bool = True,
        alpha: float = 0.5,
        beta: float = 0.05,
        anneal: bool = True,
        swa: bool = True,
        n_epochs: int = 80,
        learning_rate: float = 2e-3,
        weight_decay: float = 1e-4,
        batch_size: int | None = None,
        n_neighbors: int = 6,
        radius: float | None = None,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self._create_model(locals())


@omit_defaults
def star_prior(
    adata: AnnData,
    n_latent: int = 30,
    *,
    n_genes: int = 3000,
    alpha: float = 0.5,
    beta: float = 0.05,
    anneal: bool = True,
    n_neighbors: int = 6,
    radius: float | None = None,
    layer: str | None = None,
    spatial_key: str = "spatial",
    sample_key: str | None = None,
    allow_fractional: bool = False,
    mask_var: GeneMask = None,
) -> "AnchorLoss":  # noqa: UP037  (`inspect.signature` would look the name up)
    """Compute StaR's prior as a loss term for any torch encoder.

    Parameters
    ----------
    adata
        Raw counts and coordinates.
    n_latent
        The number of outputs of the encoder.
    n_genes, alpha, beta, anneal, n_neighbors, radius
        As in `StaR`.
    layer, spatial_key, sample_key, allow_fractional
        As in `find_domains`.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.

    Returns
    -------
    AnchorLoss
        Add ``anchor(latent, progress)`` to the loss, where `progress` goes from 0 to 1 over
        training. ``anchor.mean`` is the prior mean, as spots by `n_latent`.

    Examples
    --------
    >>> import stbridge as sb
    >>> anchor = sb.star_prior(sb.simulate(200, 50, 3), n_latent=5)
    >>> import torch
    >>> float(anchor(torch.as_tensor(anchor.mean), progress=1.0))
    0.0
    """
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )
    return create_anchor_loss(
        dataset,
        n_latent=n_latent,
        n_genes=n_genes,
        alpha=alpha,
        beta=beta,
        anneal=anneal,
        n_neighbors=n_neighbors,
        radius=radius,
    )
