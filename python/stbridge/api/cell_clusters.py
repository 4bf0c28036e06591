"""Non-spatial clusters of the cells in an AnnData."""

from typing import Literal, overload

from anndata import AnnData

from ..analyses.cell_types import clustering
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_recorded_dataset, write_result


@overload
def cluster_cells(
    adata: AnnData,
    resolution: float = ...,
    *,
    n_genes: int = ...,
    use_rep: str | None = ...,
    batch_key: str | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    random_state: int = ...,
    copy: Literal[False] = ...,
) -> None: ...
@overload
def cluster_cells(
    adata: AnnData,
    resolution: float = ...,
    *,
    n_genes: int = ...,
    use_rep: str | None = ...,
    batch_key: str | None = ...,
    sample_key: str | None = ...,
    layer: str | None = ...,
    allow_fractional: bool | None = ...,
    mask_var: GeneMask = ...,
    key_added: str = ...,
    random_state: int = ...,
    copy: Literal[True],
) -> AnnData: ...
def cluster_cells(
    adata: AnnData,
    resolution: float = 1.0,
    *,
    n_genes: int = 2000,
    use_rep: str | None = None,
    batch_key: str | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    key_added: str = "cell_cluster",
    random_state: int = 0,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by expression alone, with the Leiden algorithm on principal components.

    All sections are clustered together, and no coordinates are needed.

    Parameters
    ----------
    adata
        Raw counts. A cell without counts gets no cluster.
    resolution
        Leiden's resolution. A higher value gives more clusters.
    n_genes
        The number of highly variable genes. A smaller panel is used whole.
    use_rep
        Cluster this entry of ``obsm`` instead of the counts. No embedding is written.
    batch_key
        The column of ``obs`` with the batches, whose offsets in the embedding are removed. By
        default, nothing is corrected.
    sample_key
        The column that names each cell's section. It is recorded for `find_markers`, and does not
        change the clusters. This, `layer` and `allow_fractional` default to those of earlier
        results.
    layer
        The layer with the counts, or ``"X"``.
    allow_fractional
        Accept counts that are not integers, as decontamination and segmentation tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward depth.
    key_added
        The name of the result in ``obs`` and ``uns``.
    random_state
        The seed of the Leiden algorithm.
    copy
        Return an annotated copy, and leave `adata` unchanged.

    Returns
    -------
    AnnData or None
        The copy, if `copy` is set. These entries are written:

        ``obs[key_added]``
            The cluster, from ``"1"`` for the largest.
        ``obsm["X_pca"]``
            The components that were clustered. An ``X_pca`` from another source is never replaced:
            the components are then in ``obsm[f"X_{key_added}"]``.
        ``uns[key_added]``
            The options, ``n_clusters``, ``n_genes``, ``n_empty_spots`` and ``embedding_key``.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> stbridge.cluster_cells(adata)
    >>> adata.obsm["X_pca"].shape
    (600, 50)
    >>> markers = stbridge.find_markers(adata, "cell_cluster", n_genes=5)
    """
    dataset = to_recorded_dataset(
        adata,
        key_added,
        layer=layer,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        in_place=not copy,
    )
    result = clustering.cluster_cells(
        dataset,
        resolution,
        n_genes=n_genes,
        use_rep=use_rep,
        batch_key=batch_key,
        key_added=key_added,
        random_state=random_state,
    )
    return write_result(adata, dataset, result, copy)
