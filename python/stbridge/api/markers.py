"""Marker genes of the groups in an AnnData."""

from os import PathLike

import pandas as pd
from anndata import AnnData

from ..analyses.markers import analysis
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset
from .path_input import open_input


def find_markers(
    adata: AnnData | str | PathLike[str],
    groupby: str = "domain",
    *,
    group: str | int | None = None,
    reference: str | int | None = None,
    n_genes: int | None = None,
    denoised: pd.DataFrame | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
) -> pd.DataFrame:
    """Rank genes for each group of spots, and test them on depth-adjusted counts.

    The p-values account for sequencing depth, and for regions and cell clusters that were found
    in the same counts.

    Spots are compared only with spots of their own section. Groups that are whole samples raise
    `InputError`, because spots are not replicates. `adata` is not modified.

    Parameters
    ----------
    adata
        Raw counts, or the path of a file that `read` opens. Spots without a group or without
        counts are left out.
    groupby
        The column of ``obs`` with the groups.
    group
        Test only this group.
    reference
        Compare `group` with this group, not with all others.
    n_genes
        Keep this many genes for each group. The default is all.
    denoised
        The output of a model's ``denoise``. Only its genes are ranked, ``auc`` and
        ``log2_fold_change`` are of its values, and ``pvalue`` and ``qvalue`` are missing.
    sample_key
        The column that names each spot's section. This, `layer` and `allow_fractional` default to
        those recorded with `groupby`.
    layer
        The layer with the counts, or ``"X"``.
    allow_fractional
        Accept counts that are not integers, as decontamination and segmentation tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.

    Returns
    -------
    pandas.DataFrame
        A row for each group and gene, by descending ``score`` within a group. ``attrs`` has the
        options, and the numbers of excluded spots and untested genes.

        ``group``, ``gene``, ``symbol``, ``gene_index``
            The group, and the gene's name, symbol and position in ``var``.
        ``score``
            The confidence bound of the fold change that is nearer to 0, times ``|2 * auc - 1|``. It
            is positive only if the test, the fold change and the AUC all indicate upregulation.
        ``auc``
            The probability that expression is higher in a spot of the group than in another spot;
            ties count half.
        ``log2_fold_change``
            Of the mean depth-normalized counts.
        ``mean_in``, ``mean_out``
            Mean counts at the median depth, in the group and in the reference.
        ``fraction_in``, ``fraction_out``
            The fraction of spots in which the gene is detected, in the group and in the reference.
        ``pvalue``, ``qvalue``
            Two-sided, and Benjamini-Hochberg within the group. They are missing for a gene that is
            constant or detected in under two spots; such genes sort last.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> markers = stbridge.find_markers(adata, "annotation", n_genes=5)
    >>> markers.groupby("group", observed=True).size().tolist()
    [5, 5, 5]
    """
    dataset = to_dataset(
        open_input(adata),
        layer=layer,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        defaults_from=groupby,
    )
    return analysis.find_markers(
        dataset, groupby, group=group, reference=reference, n_genes=n_genes, denoised=denoised
    )
