#' Find genes and cell types that change with distance to a structure
#'
#' Measures each spot's signed distance to the boundary of a domain or a group
#' of cells, and tests genes and cell types for a trend along it. Each side is
#' tested separately, so a marker that only differs between the sides has no
#' gradient. The null is an independent gene of the same smoothness.
#'
#' @inheritParams findSVGs
#' @param groupby The column of `colData` with domains or cell types, or a
#'   vector with a label for each spot.
#' @param group The label to measure the distance to, or several, which are
#'   merged.
#' @param cell_type_key A column or a vector with cell types, or the
#'   `reducedDim` with their fractions. The default is `groupby`.
#' @param cell_type One or several labels of `cell_type_key`. Genes are then
#'   tested in those cells only.
#' @param min_distance,max_distance Test only the spots whose absolute distance
#'   is in this range, in the unit of the coordinates. By default, spots that
#'   are adjacent to the other side are excluded, since they contain some of its
#'   transcripts; `min_distance = 0` includes them.
#' @param assay.type The assay with the counts. This, `sample_key` and
#'   `allow_fractional` default to those recorded with `groupby`.
#' @param key_added The name of the distances in `colData`, and of the record in
#'   `metadata`.
#'
#' @return `spe`, with `distance` in `colData`: negative inside the group, and
#'   `NA` in a section without a boundary.
#'
#'   `metadata(spe)$distance$genes` has a row for each tested gene and side,
#'   sorted by p-value: `gene`, `symbol`, `side` (`"inside"` or `"outside"`),
#'   `log2_fold_change` (between the boundary and `effect_distance`),
#'   `effect_distance`, `direction` (an increase is outward on both sides),
#'   `pvalue` and `qvalue`. `metadata(spe)$distance$cell_types` is the same
#'   table for cell types.
#' @seealso [plotGradients()]
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3, kind = "cells")
#' x <- SpatialExperiment::spatialCoords(spe)[, 1]
#' spe$region <- ifelse(x < median(x), "left", "right")
#' spe <- findGradients(spe, "region", "left", cell_type_key = "cell_type")
#' summary(spe$distance)
#' head(S4Vectors::metadata(spe)$distance$genes)
#' @export
findGradients <- function(
    spe, groupby, group, cell_type_key = NULL, cell_type = NULL,
    min_distance = NULL, max_distance = NULL, covariates = NULL,
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL,
    key_added = "distance", scheduler = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (is.null(groupby) || is.null(group)) {
        .stopInputError("groupby and group must be given.")
    }
    options <- .encodeLogicalLabels(options, c("group", "cell_type"))
    .writeResult(spe, .runAnalysis("gradients", spe, options))
}
