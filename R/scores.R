#' Score domains against an annotation
#'
#' Spots that lack either label are left out.
#'
#' @inheritParams findDomains
#' @param truth The column of `colData` with the annotation.
#' @param key The column with the domains.
#'
#' @return A data frame with a row for each section, and one named `"pooled"`
#'   when there are several: `sample`, `n_spots`, `ARI`, `NMI` and `spARI`.
#'   Beside each score, a column such as `ARI_tiles` gives the mean score of as
#'   many random contiguous tiles as there are domains.
#' @seealso [spARI()]
#' @examples
#' spe <- findDomains(simulateTissue(600, 100, n_domains = 3), 3)
#' scoreDomains(spe, "annotation")
#' @export
scoreDomains <- function(spe, truth, key = "domain", sample_key = NULL) {
    options <- .getUserOptions()
    .runAnalysis("scores", spe, options, counts = FALSE)
}
