"""Ligand-receptor pairs of an AnnData."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from ..analyses.interactions import analysis
from ..analyses.interactions.pair_layouts import Pairs
from ..core.dask_executor import use_scheduler
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset


def find_interactions(
    adata: AnnData,
    pairs: Pairs,
    *,
    cell_type_key: str | None = None,
    covariates: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str = "spatial",
    allow_fractional: bool = False,
    mask_var: GeneMask = None,
    scheduler: object = None,
) -> pd.DataFrame:
    """Find ligands and receptors that are colocalized, given depth and their smoothness.

    The test is deterministic, and `adata` is not modified.

    Parameters
    ----------
    adata
        Raw counts, with coordinates in ``obsm[spatial_key]``.
    pairs
        A data frame or a CSV file with the columns ``ligand`` and ``receptor``, or in another
        layout of connectomeDB, CellChat, CellPhoneDB or LIANA. A complex is written ``A_B``.
    cell_type_key
        The column of ``obs`` with each cell's type. With it, each pair is tested for each sender
        and receiver type, between cells that touch.
    covariates
        Columns of ``obs``, numeric or categorical, whose effect is removed first. With cell types,
        the test asks for colocalization beyond that of the two genes' cell types.
    sample_key
        The column of ``obs`` that names each spot's section. Sections are adjusted separately, and
        their scores are summed into one p-value.
    layer
        The layer that holds the counts, if ``X`` does not.
    spatial_key
        The entry of ``obsm`` that holds the coordinates.
    allow_fractional
        Accept counts that are not integers, as decontamination tools write them.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names. The
        others do not count toward a spot's depth.
    scheduler
        As in `stbridge.find_svgs`.

    Returns
    -------
    pandas.DataFrame
        A row for each distinct pair whose genes have counts, by ascending ``pvalue``. ``attrs`` has
        the options and the counts ``n_listed``, ``n_repeated``, ``n_missing``, ``n_untested`` and
        ``n_tested``. A pair with one gene on both sides has only ``kl``; one with a gene that is
        constant, is detected in one spot or has under 10 counts has NaN throughout. A pair that is
        listed in both directions has two rows, and is one test.

        ``ligand``, ``receptor``
            The names, as in `pairs`.
        ``kl``
            KL(ligand ‖ receptor) between the Gaussian-process profiles, in nats.
        ``effect``
            The part of the two sides' depth-adjusted correlation that is spatial.
        ``pvalue``, ``qvalue``
            One-sided, against independent genes of the same smoothness, and its Benjamini-Hochberg
            adjustment.
        ``specificity_pvalue``
            The fraction of the table's receptors that are at least as close to the ligand, by
            ``kl``.

        With `cell_type_key`, a row for each tested combination of a pair and two types, without
        ``kl`` and ``specificity_pvalue``. ``attrs["combinations"]`` counts the others.

        ``sender``, ``receiver``, ``n_contacts``
            The types that express the ligand and the receptor, and their number of contacts.
        ``effect``, ``correlation_pvalue``
            The correlation over contacts of the sender's ligand with the receiver's receptor.
        ``ligand_log2_fold_change``, ``receptor_log2_fold_change``, ``induction_pvalue``
            Each side's rate in the cells that touch the other type, over that in the rest of its
            own type, and the test that both are raised.
        ``pvalue``, ``qvalue``
            The combination of the two tests, and its false discovery rate over all rows, which
            are in that order.

    Examples
    --------
    >>> import pandas as pd
    >>> import stbridge
    >>> adata = stbridge.simulate(600, 100, 3)
    >>> genes = adata.var_names
    >>> pairs = pd.DataFrame({"ligand": genes[:10], "receptor": genes[10:20]})
    >>> stbridge.find_interactions(adata, pairs).columns.tolist()
    ['ligand', 'receptor', 'kl', 'effect', 'pvalue', 'qvalue', 'specificity_pvalue']
    """
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
    )
    with use_scheduler(scheduler):
        return analysis.find_interactions(dataset, pairs, covariates, cell_type_key)
