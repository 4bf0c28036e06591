#' Simulate a tissue
#'
#' Counts with known domains, cell types, uneven depth and planted hotspot,
#' streak and gradient genes.
#'
#' @param n_spots The number of spots or cells over all sections.
#' @param n_genes The number of genes.
#' @param n_domains The number of domains.
#' @param kind `"spots"` or `"cells"`.
#' @param n_sections The number of sections.
#' @param depth The mean count of a spot (1,000; of a cell, 250).
#' @param density In place of `depth`, the fraction of counts that are not zero.
#' @param random_state The seed.
#'
#' @return A SpatialExperiment with sparse `counts`, the true `annotation` and
#'   `cell_type` in `colData`, and each gene's `role` in `rowData`.
#' @examples
#' simulateTissue(600, 100)
#' @export
simulateTissue <- function(
    n_spots = 3000, n_genes = 500, n_domains = 5, kind = "spots",
    n_sections = 1, depth = NULL, density = NULL, random_state = 0
) {
    options <- .getUserOptions()
    dataset <- .runAnalysis("simulation", NULL, options)
    dimnames(dataset$counts) <- list(
        rownames(dataset$var), rownames(dataset$obs)
    )
    colnames(dataset$coords) <- c("x", "y")
    dataset$obs$sample_id <- as.character(dataset$obs$sample)
    dataset$obs$sample <- NULL
    SpatialExperiment::SpatialExperiment(
        assays = list(counts = dataset$counts), colData = dataset$obs,
        rowData = dataset$var, spatialCoords = dataset$coords,
        metadata = list(simulation = dataset$record)
    )
}
