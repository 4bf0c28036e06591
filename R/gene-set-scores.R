#' Score spots for gene sets
#'
#' A score is the mean, over a set's genes, of the z-score of count / depth, so
#' its expectation does not depend on depth. No coordinates are needed.
#'
#' @inheritParams findDomains
#' @param spe A SpatialExperiment or a SingleCellExperiment with raw counts.
#' @param gene_sets The path of a GMT file, or a named list of gene names.
#' @param min_size A set is scored if at least this many of its genes are in the
#'   data and vary.
#' @param key_added The name of the scores in `reducedDims`, and of the record
#'   in `metadata`.
#'
#' @return `spe`, with the matrix `gene_set_scores`, of spots by sets, in
#'   `reducedDims`. A spot without counts has `NA`.
#'   `metadata(spe)$gene_set_scores` holds the options, and the numbers of sets,
#'   genes and spots that were excluded.
#' @seealso [enrichGenes()]
#' @examples
#' spe <- simulateTissue(600, 100)
#' sets <- list(first = rownames(spe)[1:10], second = rownames(spe)[11:30])
#' spe <- scoreGeneSets(spe, sets)
#' head(SingleCellExperiment::reducedDim(spe, "gene_set_scores"))
#' @export
scoreGeneSets <- function(
    spe, gene_sets, min_size = 1, assay.type = NULL, allow_fractional = NULL,
    key_added = "gene_set_scores", scheduler = NULL, subset.row = NULL,
    BPPARAM = NULL
) {
    options <- .getUserOptions()
    options["gene_sets"] <- list(.asGeneLists(gene_sets, "gene_sets"))
    .writeResult(spe, .runAnalysis("gene_set_scores", spe, options))
}
