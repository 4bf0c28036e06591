#' Compare conditions, with patients as the replicates
#'
#' Tests how the abundance of domains and cell types, their colocalization and
#' their expression differ between conditions. Each condition is compared with
#' `baseline`. If replicates occur in several conditions, the tests are paired.
#'
#' @inheritParams findSVGs
#' @param spe All sections of a study, with raw counts and shared domains or
#'   cell types.
#' @param condition_key The column of `colData` with the conditions, or a vector
#'   with a value for each spot. Each condition needs at least two replicates.
#' @param replicate_key A column or a vector that names the patients or animals.
#' @param groupby Names of columns with labels or of `reducedDims` with
#'   fractions, or one vector of labels. The default is those of `"domain"`,
#'   `"cell_type"` and `"cell_fractions"` that exist.
#' @param baseline The condition that the others are compared with. The default
#'   is the first level.
#' @param covariates Columns of `colData`, numeric or categorical, with one
#'   value for each replicate in each condition.
#' @param colocalization Compare colocalization, which needs coordinates.
#' @param expression Compare expression in each group, which needs the Python
#'   package PyDESeq2.
#' @param assay.type The assay with the counts. This, `sample_key` and
#'   `allow_fractional` default to those recorded with `groupby`.
#'
#' @return A list of data frames, each with the options and the design in its
#'   attribute `"stbridge"`. The three tables of tests are sorted by `pvalue`,
#'   and have `groupby`, `condition`, `baseline`, `n_replicates`, `n_baseline`
#'   and `qvalue`. A skipped one has no rows.
#'
#'   * `abundance`: each `group`'s `mean` and `baseline_mean` fraction, and
#'     `effect`, the adjusted difference of the transformed fractions.
#'   * `colocalization`: for each `source` and `target`, the `mean` and
#'     `baseline_mean` log2 enrichment within `radius`, and `effect`, their
#'     adjusted difference.
#'   * `expression`: for each `group` and `gene`, `mean_count` and
#'     `log2_fold_change`.
#'   * `replicates`: each `group`'s `n_spots` and `fraction` in each `replicate`
#'     and `condition`.
#' @seealso [plotConditions()], and [pseudobulk()] for designs of your own.
#' @examples
#' spe <- simulateTissue(1200, 60, n_domains = 3, n_sections = 6)
#' spe$treated <- as.integer(factor(spe$sample_id)) > 3
#' result <- compareConditions(spe, "treated", "sample_id", expression = FALSE)
#' result$abundance
#' @export
compareConditions <- function(
    spe, condition_key, replicate_key, groupby = NULL, baseline = NULL,
    covariates = NULL, colocalization = TRUE, expression = TRUE,
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL,
    scheduler = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (is.null(condition_key) || is.null(replicate_key)) {
        .stopInputError("condition_key and replicate_key must be given.")
    }
    needsCounts <- !isFALSE(options[["expression"]])
    .runAnalysis(
        "conditions", spe, .encodeLogicalLabels(options, "baseline"),
        counts = needsCounts, extras = if (needsCounts) "conditions"
    )
}
