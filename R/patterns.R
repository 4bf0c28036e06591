#' Group variable genes into spatial patterns
#'
#' Genes are grouped by where they are high, given sequencing depth. If
#' [findSVGs()] has not been run, it is. Nothing is random.
#'
#' @inheritParams findSVGs
#' @param n_patterns How many patterns, up to 50. By default the number is
#'   chosen from the data.
#' @param genes Names, symbols or ids of the genes to group, in place of the
#'   variable ones.
#' @param covariates Columns of `colData` whose effect is removed first. Without
#'   `genes`, the default is those that [findSVGs()] was given.
#' @param svg_key The `key_added` that [findSVGs()] was given.
#' @param key_added The stem of the names written.
#'
#' @return `spe`, with three columns in `rowData`: the factor `pattern`
#'   (numbered from the largest, and `NA` for other genes),
#'   `pattern_correlation` (how well the gene's spatial part follows it) and
#'   `pattern_moran` (Moran's I of the depth-adjusted counts, for every gene
#'   that varies). `reducedDim(spe, "X_pattern")` has each pattern's map as a
#'   column, in standard deviations.
#' @examples
#' spe <- findPatterns(simulateTissue(600, 100, n_domains = 3))
#' genes <- SummarizedExperiment::rowData(spe)
#' table(genes$pattern, genes$role)
#' @export
findPatterns <- function(
    spe, n_patterns = NULL, genes = NULL, covariates = NULL, svg_key = "svg",
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL,
    key_added = "pattern", subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    columns <- SummarizedExperiment::rowData(.fillMissingNames(spe))
    hasSvgResult <- "svg_qvalue" %in% names(columns)
    isDefaultKey <- identical(options[["svg_key"]] %||% "svg", "svg")
    if (is.null(options[["genes"]]) && isDefaultKey && !hasSvgResult) {
        patternOnly <- c("n_patterns", "svg_key", "key_added")
        svgOptions <- options[!names(options) %in% patternOnly]
        svgs <- .runAnalysis("svgs", spe, svgOptions, defaultsOf = "patterns")
        spe <- .writeResult(spe, svgs)
    }
    .writeResult(spe, .runAnalysis("patterns", spe, options))
}
