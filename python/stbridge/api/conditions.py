"""Comparisons between the conditions of a study in an AnnData."""

from collections.abc import Sequence

from anndata import AnnData

from ..analyses.conditions import analysis
from ..analyses.conditions.result import ConditionComparison
from ..core.selection import GeneMask
from ..io.anndata_adapter import to_dataset


def compare_conditions(
    adata: AnnData,
    condition_key: str,
    replicate_key: str,
    *,
    groupby: str | Sequence[str] | None = None,
    baseline: str | int | None = None,
    covariates: str | Sequence[str] | None = None,
    colocalization: bool = True,
    expression: bool = True,
    sample_key: str | None = None,
    layer: str | None = None,
    spatial_key: str | None = None,
    allow_fractional: bool | None = None,
    mask_var: GeneMask = None,
    scheduler: object = None,
) -> ConditionComparison:
    """Test how abundance, colocalization and expression differ between conditions.

    The replicates are patients or animals, never spots or sections. Each condition is compared
    with `baseline`. If replicates occur in several conditions, the tests are paired. `adata` is
    not modified.

    Parameters
    ----------
    adata
        All sections of a study, with raw counts and shared domains or cell types.
    condition_key
        The column of ``obs`` with the conditions. Each needs at least two replicates.
    replicate_key
        The column of ``obs`` that names the patients or animals.
    groupby
        Columns of ``obs`` with labels, or tables of fractions in ``obsm``. The default is those of
        ``"domain"``, ``"cell_type"`` and ``"cell_fractions"`` that exist.
    baseline
        The condition that the others are compared with. The default is the first category.
    covariates
        Columns of ``obs``, numeric or categorical, with one value for each replicate in each
        condition.
    colocalization
        Compare colocalization, which needs coordinates.
    expression
        Compare expression in each group of labels, which needs the ``conditions`` extra. If
        `groupby` has only fractions, whole replicates are compared.
    sample_key
        The column that names each spot's section. This, `layer`, `spatial_key` and
        `allow_fractional` default to those recorded with an earlier result.
    layer
        The layer with the counts, or ``"X"``.
    spatial_key
        The entry of ``obsm`` that holds the coordinates.
    allow_fractional
        Accept counts that are not integers. Their sums are rounded.
    mask_var
        The genes to analyze: a boolean mask, a boolean column of ``var``, or gene names.
    scheduler
        A Dask ``Client``, or the address of its scheduler, whose workers sum the counts.

    Returns
    -------
    dict of pandas.DataFrame
        Each table is also an attribute, and ``attrs`` has the options and the design. The three
        tables of tests are sorted by ``pvalue``, and have ``groupby``, ``condition``,
        ``baseline``, ``n_replicates``, ``n_baseline`` and ``qvalue``. A skipped one has no rows.

        ``abundance``
            Each ``group``'s ``mean`` and ``baseline_mean`` fraction, and ``effect``, the adjusted
            difference of the arcsine square roots.
        ``colocalization``
            For each ``source`` and ``target``, the ``mean`` and ``baseline_mean`` log2 enrichment
            within ``radius``, and ``effect``, their adjusted difference.
        ``expression``
            For each ``group`` and ``gene``, ``mean_count`` and ``log2_fold_change``.
        ``replicates``
            Each ``group``'s ``n_spots`` and ``fraction`` in each ``replicate`` and ``condition``.

    Examples
    --------
    >>> import stbridge
    >>> adata = stbridge.simulate(2400, 60, 3, n_sections=6)
    >>> adata.obs["treated"] = adata.obs["sample"].cat.codes >= 3
    >>> result = stbridge.compare_conditions(
    ...     adata, "treated", "sample", groupby="annotation", sample_key="sample", expression=False
    ... )
    >>> result.abundance["n_replicates"].tolist()
    [3, 3, 3]
    """
    dataset = to_dataset(
        adata,
        layer=layer,
        spatial_key=spatial_key,
        sample_key=sample_key,
        allow_fractional=allow_fractional,
        mask_var=mask_var,
        defaults_from=groupby if isinstance(groupby, str) else "domain",
    )
    return analysis.compare_conditions(
        dataset,
        condition_key,
        replicate_key,
        groupby=groupby,
        baseline=baseline,
        covariates=covariates,
        colocalization=colocalization,
        expression=expression,
        scheduler=scheduler,
    )
