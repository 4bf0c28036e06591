#' Label every spot from examples
#'
#' Learns your own regions from a few labeled spots, or from an annotated
#' reference section, and labels every spot with a region and a confidence.
#'
#' @inheritParams findDomains
#' @param label_key The column of `colData` with examples of at least two
#'   regions, or a vector with a value per spot. `NA` and blank strings are
#'   unlabeled spots. With `reference`, these are the labels of the reference.
#' @param reference A SpatialExperiment of the same tissue, with raw counts.
#'   `sample_key` and `assay.type` apply to it if it has an entry of that name.
#'
#' @return `spe`, with the factor `region` and `region_confidence` in `colData`.
#'   The confidence estimates the probability that the label is correct.
#'   `metadata(spe)$region` holds the options and a `description` for a methods
#'   section.
#' @seealso [findDomains()], [renameDomains()]
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3)
#' examples <- replace(spe$annotation, -seq(1, 600, by = 20), NA)
#' spe <- annotateDomains(spe, examples)
#' table(spe$region, spe$annotation)
#' @export
annotateDomains <- function(
    spe, label_key, reference = NULL, sample_key = NULL, assay.type = NULL,
    allow_fractional = NULL, key_added = "region", scheduler = NULL,
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    reference <- options[["reference"]]
    options[["reference"]] <- NULL
    result <- .runAnalysis("regions", spe, options, reference = reference)
    .writeResult(spe, result)
}
