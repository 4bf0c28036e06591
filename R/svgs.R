#' Find spatially variable genes
#'
#' Tests each gene for a spatial pattern beyond what sequencing depth explains,
#' at scales from neighbouring spots to the whole tissue. Sections are adjusted
#' separately, and their evidence is added into one p-value.
#'
#' @inheritParams findDomains
#' @param covariates Columns of `colData`, numeric or categorical, whose effect
#'   is removed first, or the name of the fractions from [deconvolveSpots()].
#' @param test,kernel `test = "published"` reproduces the VISGP paper, with the
#'   `kernel` of [fitVISGP()]. It ignores depth, and so calls genes that have no
#'   pattern.
#' @param key_added The stem of the names written.
#'
#' @return `spe`, with `svg_pvalue`, `svg_qvalue`, `svg_effect` (a lower bound
#'   on the fraction of variance that neighboring spots share),
#'   `svg_length_scale` (in the unit of the coordinates), `svg_mean_count`,
#'   `svg_fraction_detected` and `svg_untested_reason` in `rowData`, and the
#'   options in `metadata(spe)$svg`. Genes that are constant or seen in under
#'   two spots get `NA` statistics.
#' @examples
#' spe <- findSVGs(simulateTissue(600, 100))
#' genes <- SummarizedExperiment::rowData(spe)
#' table(genes$role, called = genes$svg_qvalue < 0.05)
#' @export
findSVGs <- function(
    spe, covariates = NULL, sample_key = NULL, assay.type = "counts",
    allow_fractional = FALSE, key_added = "svg", test = "adjusted",
    kernel = NULL, scheduler = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    extras <- if (identical(options[["test"]], "published")) "models"
    .writeResult(spe, .runAnalysis("svgs", spe, options, extras = extras))
}
