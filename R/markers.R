#' Find the markers of domains
#'
#' Tests depth-adjusted counts within sections, and ranks genes by a confidence
#' bound of their effect. The p-values allow for regions that were clustered
#' from the same counts. Spots are not replicates, so groups that are whole
#' samples raise an error.
#'
#' @inheritParams findDomains
#' @param groupby The column of `colData` with the groups.
#' @param group,reference Test only `group`, against `reference` or the rest.
#' @param n_genes How many genes to keep for each group. The default is all.
#' @param denoised The matrix of genes by spots that `denoise()` gives, matched
#'   to `spe` by its dimnames. Only its genes are ranked, `auc` and
#'   `log2_fold_change` are of its values, and `pvalue` and `qvalue` are `NA`.
#' @param sample_key,assay.type,allow_fractional As in [findDomains()]. They
#'   default to those recorded with `groupby`.
#'
#' @return A data frame with `group`, `gene`, `symbol`, `gene_index` (the row
#'   of `spe`), `score` (by which each group's genes are ranked), `auc`,
#'   `log2_fold_change`, `mean_in`, `mean_out`, `fraction_in`, `fraction_out`,
#'   `pvalue` and `qvalue`. Its attribute `"stbridge"` holds the options.
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3)
#' findDomainMarkers(spe, "annotation", n_genes = 2)
#' @export
findDomainMarkers <- function(
    spe, groupby = "domain", group = NULL, reference = NULL, n_genes = NULL,
    denoised = NULL, sample_key = NULL, assay.type = NULL,
    allow_fractional = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .runAnalysis("markers", spe, .encodeDenoised(options))
}
