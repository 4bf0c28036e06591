#' Test cell types for attraction and avoidance
#'
#' Tests each pair of cell types over a range of radii, given each type's own
#' clustering. The test is deterministic and reads no counts.
#'
#' @inheritParams findDomains
#' @param groupby The column of `colData` with the labels, a vector with a label
#'   for each spot, or the `reducedDim` with the fractions from
#'   [deconvolveSpots()]. Spots without a value are excluded.
#' @param radii The distances to test, in the unit of the coordinates. The
#'   default is multiples of the contact radius, which is estimated from the
#'   distances between neighbors.
#' @param within A column or a vector with domains. Each is analyzed separately,
#'   so two types are not called for sharing a domain.
#'
#' @return A data frame with a row for each unordered pair of different types,
#'   sorted by p-value: `source`, `target`, `log2_enrichment` (positive for
#'   attraction, negative for avoidance), the most significant `radius`,
#'   `pvalue` and `qvalue`. An untested pair has `NA`. The attribute
#'   `"stbridge"` holds the options, and the counts of what was excluded.
#' @seealso [plotColocalization()]
#' @examples
#' spe <- simulateTissue(600, 60, n_domains = 4, kind = "cells")
#' head(findColocalization(spe, "cell_type"))
#' head(findColocalization(spe, "cell_type", within = "annotation"))
#' @export
findColocalization <- function(
    spe, groupby, radii = NULL, within = NULL, sample_key = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (is.null(groupby)) .stopInputError("groupby must be given.")
    .runAnalysis("colocalization", spe, options, counts = FALSE)
}
