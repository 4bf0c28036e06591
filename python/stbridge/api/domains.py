"""Spatial domains of an AnnData."""

from os import PathLike
from typing import Any, Literal, TypedDict, Unpack, overload

from anndata import AnnData

from ..analyses.domains import analysis
from ..analyses.domains.parameters import ClusteringMethod, DomainMethod
from ..core.result import get_embedding_result
from ..core.selection import GeneMask
from ..core.validation import check_unused_options
from ..io.anndata_adapter import to_dataset, write_result
from .path_input import open_input


class ModelOptions(TypedDict, total=False):
    """The options of `StaR` and `Spot2vector` that are not parameters of `find_domains`."""

    recipe: Literal["fast", "published"]
    device: str | None
    n_hidden: int
    n_latent: int
    prior: bool
    beta: float
    n_epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    weight_decay: float
    # StaR only
    anneal: bool
    swa: bool
    # Spot2vector only
    n_similar: int
    reverse_edges: bool | None
    loss: Literal["counts", "published", "zinb"]
    epsilon: float
    theta_penalty: float
    train_mix: float
    mix: float | None
    genes_per_step: int | None
    precision: Literal["auto", "float32", "bfloat16"] | None


class DomainOptions(ModelOptions, total=False):
    """The keyword-only parameters of `find_domains` other than `copy`, for its overloads."""

    cluster: ClusteringMethod | None
    smooth: bool
    n_genes: int | None
    pool_size: int | None
    alpha: float | None
    use_rep: str | None
    sample_key: str | None
    batch_key: str | None
    n_neighbors: int | None
    radius: float | None
    layer: str | None
    spatial_key: str | None
    allow_fractional: bool | None
    mask_var: GeneMask
    key_added: str
    random_state: int
    scheduler: Any


@overload
def find_domains(
    adata: str | PathLike[str],
    n_domains: int | None = ...,
    method: DomainMethod = ...,
    *,
    copy: bool = ...,
    **options: Unpack[DomainOptions],
) -> AnnData: ...
@overload
def find_domains(
    adata: AnnData,
    n_domains: int | None = ...,
    method: DomainMethod = ...,
    *,
    copy: Literal[False] = ...,
    **options: Unpack[DomainOptions],
) -> None: ...
@overload
def find_domains(
    adata: AnnData | str | PathLike[str],
    n_domains: int | None = ...,
    method: DomainMethod = ...,
    *,
    copy: Literal[True],
    **options: Unpack[DomainOptions],
) -> AnnData: ...
@overload
def find_domains(
    adata: AnnData | str | PathLike[str],
    n_domains: int | None = ...,
    method: DomainMethod = ...,
    *,
    copy: bool = ...,
    **options: Unpack[DomainOptions],
) -> AnnData | None: ...
def find_domains(
    adata: AnnData | str | PathLike[str],
    n_domains: int | None = None,
    method: DomainMethod = "consensus",
    *,
    cluster: ClusteringMethod | None = None,
    smooth: bool = True,
    n_genes: int | None = None,
    pool_size: int | None = None,
    alpha: float | None = None,
    use_rep: str | None = None,
    sample_key: str | None = None,
    batch_key: str | None = None,
    n_neighbors: int | None = None,
    radius: float | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    key_added: str = "domain",
    random_state: int = 0,
    scheduler: Any = None,
    copy: bool = False,
    **model_options: Unpack[ModelOptions],
) -> AnnData | None:
    """Partition the tissue into spatial domains, regions with similar expression.

    Parameters
    ----------
    adata
        Raw counts, with coordinates in ``obsm[spatial_key]``, or a path to read them from. The
        counts of an .h5ad file or Zarr store stay on disk.
    n_domains
        The number of domains, up to 100. By default it is selected from the data.
    method
        ``"consensus"``, ``"prior"`` for StaR's prior, or the trained models ``"star"`` and
        ``"spot2vector"``, which need the ``models`` extra.
    cluster
        The clustering method: ``"consensus"``, ``"mixture"``, ``"mclust"`` (which needs R),
        ``"bayesian"``, ``"leiden"`` or ``"louvain"``. The default is ``"mixture"`` for
        ``method="prior"``, and otherwise ``"consensus"``.
    smooth
        ``False`` clusters cell types instead of regions: there is no pooling, spatial smoothing
        or neighbor vote, and `n_domains` is required. `cluster` then defaults to ``"mixture"``,
        and Spot2vector's `mix` to 0.8.
    n_genes
        The number of genes to select. The default is 2,000 for ``"consensus"``, 3,000 for
        ``"prior"``, and the model's own for a trained model.
    pool_size
        The number of neighboring spots that ``"consensus"`` sums before clustering. By default it
        is selected from the depth, and is 1 in sections of fewer than 6,000 spots.
    alpha
        The strength of the Laplacian smoothing in ``"prior"`` and ``"star"``, by default 0.5.
    use_rep
        An entry of ``obsm`` to use instead of the counts. It is smoothed as the method smooths
        its own principal components.
    sample_key
        The column of ``obs`` that names each spot's section. Domains are shared between sections,
        and spots of different sections are never neighbors.
    batch_key
        The column of ``obs`` with the batches whose technical differences are corrected. The
        default is the sections; a constant column disables the correction.
    n_neighbors, radius
        A spot's neighbors are its `n_neighbors` nearest spots, by default 6, or else all spots
        within `radius`. Only one of the two may be given.
    layer
        The layer that holds the counts, if ``X`` does not.
    spatial_key
        The entry of ``obsm`` that holds the coordinates, in one to three dimensions. The default
        is ``"spatial"``, or the one recorded by the result that wrote `use_rep`.
    allow_fractional
        Accept non-integer counts, such as those from decontamination tools.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.
    key_added
        The name of the label column, and the stem of the other names written.
    random_state
        The seed for training, and for mclust, Bayesian, Leiden and Louvain clustering. All other
        steps are deterministic.
    scheduler
        A Dask ``Client``, or the address of its scheduler, to distribute the work.
    copy
        Return an annotated copy instead of writing into `adata`.
    **model_options
        Further options of `StaR` or `Spot2vector`, if `method` names one of them.

    Returns
    -------
    The annotated AnnData if `copy` is true or `adata` is a path, and otherwise ``None``. These
    fields are written:

    ``obs["domain"]``
        Categories ``"1"``, ``"2"`` and so on, from the largest domain to the smallest.
    ``obs["domain_confidence"]``
        From 0 to 1: the support for that label at the spot and its neighbors. A spot without
        counts has the domain of the nearest spot with counts, and a confidence of 0.
    ``obsm["X_domain"]``
        The smoothed embedding.
    ``uns["domain"]``
        The options and version, ``n_domains``, a ``description`` for a methods section and, if
        the number was selected, the ``evidence``. ``supported`` is false if several domains were
        requested for data without any spatial pattern. With several sections, ``sharing`` says
        which of them have each domain.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, n_domains=3)
    >>> stbridge.find_domains(adata, n_domains=3)
    >>> list(adata.obs["domain"].cat.categories)
    ['1', '2', '3']
    """
    if use_rep is not None:
        check_unused_options("use_rep", layer=layer)
    is_path = isinstance(adata, str | PathLike)
    adata = open_input(adata)
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        defaults_from=get_embedding_result(getattr(adata, "uns", {}), use_rep),
        in_place=not copy,
    )
    result = analysis.find_domains(
        dataset,
        n_domains,
        method=method,
        cluster=cluster,
        smooth=smooth,
        n_genes=n_genes,
        pool_size=pool_size,
        alpha=alpha,
        use_rep=use_rep,
        batch_key=batch_key,
        n_neighbors=n_neighbors,
        radius=radius,
        key_added=key_added,
        random_state=random_state,
        scheduler=scheduler,
        **model_options,
    )
    annotated_copy = write_result(adata, dataset, result, copy)
    return adata if is_path and not copy else annotated_copy
