#' The cell types of each domain, or the domains of each sample
#'
#' Counts the labels in each group of spots. Spots without a value in either
#' column are left out, with a warning. There are no p-values, because spots
#' are not replicates.
#'
#' @inheritParams findDomains
#' @param key The column of `colData` with the labels to count, or the
#'   `reducedDim` with the fractions from [deconvolveSpots()], which are summed.
#' @param groupby The column with the groups to count them in.
#'
#' @return A data frame with a row for each `group` and `label`, zeros
#'   included: `n_spots`, their `fraction` of the group, and `fold_enrichment`,
#'   which is that over the label's fraction of all spots. Its attribute
#'   `"stbridge"` holds the options.
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3, n_sections = 2)
#' types <- domainComposition(spe, "cell_type", "annotation")
#' xtabs(fraction ~ label + group, types)
#' domainComposition(spe, "annotation", "sample_id")
#' @export
domainComposition <- function(spe, key = "cell_type", groupby = "domain") {
    .runAnalysis("composition", spe, .getUserOptions(), counts = FALSE)
}

#' Sum counts by sample and domain
#'
#' Gives what edgeR and DESeq2 take, to compare conditions with samples, not
#' spots, as the replicates.
#'
#' @inheritParams findDomains
#' @param groupby The column of `colData` with the groups. Spots without one are
#'   left out, with a warning. To sum whole samples, name the same column as
#'   `sample_key`.
#' @param sample_key The column that names the replicates. The default is the
#'   sections that the domains were found with, else `sample_id`. Where a donor
#'   has several sections, name the donors' column.
#' @param assay.type The assay with the counts. This and `allow_fractional`
#'   default to those recorded with `groupby`.
#' @param allow_fractional Accept counts that are not integers. The sums are
#'   rounded.
#'
#' @return A SummarizedExperiment with a column for each sample and group that
#'   have spots in common. The assay `counts` is a matrix of integers, or of
#'   doubles if a sum is too large for one. `colData` has the sample, the group,
#'   every column that is constant within each sample (such as donor or
#'   condition), and `n_spots`. `metadata()$pseudobulk` holds the options.
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3, n_sections = 2)
#' summed <- pseudobulk(spe, "annotation")
#' SummarizedExperiment::colData(summed)
#' @export
pseudobulk <- function(
    spe, groupby = "domain", sample_key = NULL, assay.type = NULL,
    allow_fractional = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    labels <- .resolveLabels(spe, options)
    spe <- labels$spe
    result <- .runAnalysis("pseudobulk", spe, labels$options)
    counts <- t(result$counts)
    if (max(counts) <= .Machine$integer.max) storage.mode(counts) <- "integer"
    spots <- SummarizedExperiment::colData(spe)
    samples <- spots[result$spots + 1L, result$columns, drop = FALSE]
    ## An empty level makes a design singular.
    isFactor <- vapply(samples, is.factor, NA)
    samples[isFactor] <- lapply(samples[isFactor], droplevels)
    samples$n_spots <- result$n_spots
    rownames(samples) <- result$names
    genes <- SummarizedExperiment::rowData(.fillMissingNames(spe))
    genes <- genes[result$genes + 1L, , drop = FALSE]
    rownames(genes) <- NULL
    summed <- SummarizedExperiment::SummarizedExperiment(
        list(counts = counts),
        rowData = genes,
        colData = samples, metadata = list(pseudobulk = result$record)
    )
    rownames(summed) <- rownames(spe)[result$genes + 1L]
    summed
}
