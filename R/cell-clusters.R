#' Cluster cells by expression
#'
#' Runs the Leiden algorithm on principal components. All sections are clustered
#' together, and no coordinates are needed.
#'
#' @inheritParams findDomains
#' @param spe A SpatialExperiment or a SingleCellExperiment with raw counts. A
#'   cell without counts gets no cluster.
#' @param resolution Leiden's resolution. A higher value gives more clusters.
#' @param n_genes The number of highly variable genes. A smaller panel is used
#'   whole.
#' @param batch_key The column of `colData` with the batches, whose offsets in
#'   the embedding are removed. By default, nothing is corrected.
#' @param sample_key The column that names each cell's section. It is recorded
#'   for [findDomainMarkers()], and does not change the clusters.
#' @param random_state The seed of the Leiden algorithm.
#'
#' @return `spe`, with the factor `cell_cluster` (numbered from the largest) in
#'   `colData`, and the components `X_pca` in `reducedDims`. An `X_pca` from
#'   another source is kept, and the components are then `X_cell_cluster`.
#'   `metadata(spe)$cell_cluster` holds the options.
#' @seealso [annotateCells()], [findDomainMarkers()]
#' @examples
#' spe <- clusterCellStates(simulateTissue(600, 200, kind = "cells"))
#' table(spe$cell_cluster, spe$cell_type)
#' head(findDomainMarkers(spe, "cell_cluster"))
#' @export
clusterCellStates <- function(
    spe, resolution = 1, n_genes = 2000, use_rep = NULL, batch_key = NULL,
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL,
    key_added = "cell_cluster", random_state = 0, scheduler = NULL,
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    counts <- is.null(options[["use_rep"]])
    .writeResult(spe, .runAnalysis("cell_clusters", spe, options, counts))
}
