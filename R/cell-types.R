#' Label cells from a reference or from marker genes
#'
#' Gives each segmented cell a type and a confidence. The model allows for the
#' differences between platforms, and for counts that spill over from
#' neighboring cells. A cell that matches no type is left unassigned.
#'
#' @inheritParams findDomains
#' @param reference Single cells with raw counts and cell types, of the same
#'   species: a SingleCellExperiment, a Seurat object, or the path of an .rds
#'   file, an .h5ad file or a Zarr store. It needs no coordinates. Genes are
#'   matched by name, symbol or id.
#' @param label_key The column of the reference with the cell types or, if
#'   `reference` is an object, a vector with a value for each of its cells.
#'   Unlabeled cells, and types with fewer than 3 cells, are not used.
#' @param markers Instead of `reference`, the marker genes of each type: a named
#'   list, a data frame with the columns `cell_type` and `gene`, a result of
#'   [findDomainMarkers()], or the path of a CSV or GMT file.
#' @param assay.type The assay of `spe` that holds the counts.
#' @param assay.type.ref The assay or layer of the reference that holds its
#'   counts. The default is `"counts"`, else the first that holds counts.
#'
#' @return `spe`, with the factor `cell_type` and `cell_type_confidence` in
#'   `colData`. `metadata(spe)$cell_type` holds the options, and how much of the
#'   reference was used.
#' @seealso [deconvolveSpots()] for spots and bins, and [clusterCellStates()]
#'   for cells without a reference or markers.
#' @examples
#' tissue <- simulateTissue(1000, 200, kind = "cells")
#' reference <- tissue[, c(TRUE, FALSE)]
#' spe <- annotateCells(tissue[, c(FALSE, TRUE)], reference, key_added = "type")
#' table(spe$type, spe$cell_type)
#' @export
annotateCells <- function(
    spe, reference = NULL, label_key = "cell_type", markers = NULL,
    sample_key = NULL, assay.type = "counts", assay.type.ref = NULL,
    allow_fractional = NULL, key_added = "cell_type", scheduler = NULL,
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    options <- .encodeReferenceOptions(options)
    markers <- options[["markers"]]
    options[["markers"]] <- NULL
    if (.isTable(markers)) {
        options$marker_table <- .encodeTable(markers)
    } else if (!is.null(markers)) {
        options$markers <- .asGeneLists(markers, "markers")
    }
    .writeResult(spe, .runAnalysis("cell_labels", spe, options))
}

#' Estimate the fractions of cell types in spots
#'
#' Deconvolves each spot or bin with the cell types of a single-cell reference.
#' The fractions are of cells, not of RNA. [domainComposition()] and the option
#' `covariates` accept their name.
#'
#' @inheritParams annotateCells
#' @param key_added The name of the fractions in `reducedDims`, and of the
#'   record in `metadata`.
#'
#' @return `spe`, with the matrix `cell_fractions`, of spots by types, in
#'   `reducedDims`. `metadata(spe)$cell_fractions` holds the options, and how
#'   much of the reference was used.
#' @seealso [annotateCells()] for segmented cells.
#' @examples
#' reference <- simulateTissue(600, 200, kind = "cells")
#' spe <- deconvolveSpots(simulateTissue(600, 200), reference)
#' head(SingleCellExperiment::reducedDim(spe, "cell_fractions"))
#' head(domainComposition(spe, "cell_fractions", "annotation"))
#' @export
deconvolveSpots <- function(
    spe, reference, label_key = "cell_type", sample_key = NULL,
    assay.type = "counts", assay.type.ref = NULL, allow_fractional = NULL,
    key_added = "cell_fractions", scheduler = NULL, subset.row = NULL,
    BPPARAM = NULL
) {
    options <- .getUserOptions()
    if (is.null(reference)) .stopInputError("reference must be given.")
    options <- .encodeReferenceOptions(options)
    .writeResult(spe, .runAnalysis("cell_fractions", spe, options))
}
