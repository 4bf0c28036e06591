"""Maps of Gaussian-process fits."""

from collections.abc import Sequence

from anndata import AnnData
from matplotlib.figure import Figure

from ..api.base_model import create_model_dataset
from ..api.visgp import VISGP
from ..core.gene_names import find_genes, get_gene_labels
from ..core.validation import InputError
from .spatial import create_map_plotter


def posterior(adata: AnnData, model: VISGP, genes: str | Sequence[str]) -> Figure:
    """Map each gene's posterior mean, in standard deviations.

    Parameters
    ----------
    adata
        The spots at which to evaluate the model.
    model
        A fitted `stbridge.VISGP`.
    genes
        Names, symbols or ids of genes that the model was fitted to.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per gene and sample.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(200, 20, 3)
    >>> model = stbridge.VISGP(n_steps=5).fit(adata)
    >>> figure = stbridge.pl.posterior(adata, model, adata.var_names[0])
    """
    if not isinstance(model, VISGP):
        raise InputError(f"model must be a fitted VISGP, not {type(model).__name__}.")
    dataset = create_model_dataset(model, adata)
    gene_indices, means = find_genes(dataset.var, genes), model.embed(adata, genes)
    return create_map_plotter(adata, dataset).draw_signed_values(
        means, list(get_gene_labels(dataset.var)[gene_indices])
    )
