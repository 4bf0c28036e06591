#' Find colocalized ligands and receptors
#'
#' `findInteractions()` tests whether each ligand and its receptor colocalize
#' more than two independent genes of the same smoothness would, given
#' sequencing depth. `interactionMap()` gives one pair's colocalization per
#' spot.
#'
#' @inheritParams findSVGs
#' @param pairs A data frame or the path of a CSV file, with the columns
#'   `ligand` and `receptor` or in another layout of connectomeDB, CellChat,
#'   CellPhoneDB or LIANA. A complex is written `A_B`.
#' @param cell_type_key The column of `colData` with each cell's type, or a
#'   vector of types. With it, each pair is tested for each sender and receiver
#'   type, between cells that touch.
#' @param ligand,receptor One gene or complex each.
#'
#' @return `findInteractions()` gives a data frame with a row for each different
#'   pair whose genes have counts, sorted by p-value: `ligand`, `receptor`, `kl`
#'   (the divergence between their Gaussian-process profiles), `effect` (the
#'   spatial part of their correlation), `pvalue`, `qvalue` and
#'   `specificity_pvalue` (the fraction of the table's receptors that are at
#'   least as close to the ligand). Pairs with one gene on both sides, or with a
#'   gene under 10 counts, are not tested and get `NA`. The attribute
#'   `"stbridge"` holds the options. A pair that is listed in both directions
#'   has two rows, and is one test.
#'
#'   With `cell_type_key`, there is a row for each tested combination of a pair,
#'   a `sender` and a `receiver` type, without `kl` and `specificity_pvalue`.
#'   `n_contacts` counts the contacts between the two types, and `effect` is the
#'   correlation of ligand and receptor over them. The rows are sorted by
#'   q-value. [plotInteractions()] draws this table.
#'
#'   `interactionMap()` gives a matrix with a row for each spot: the profiles
#'   `ligand` and `receptor`, which have mean 1 in each section, and their
#'   geometric mean `meeting`.
#' @examples
#' spe <- simulateTissue(600, 100)
#' genes <- rownames(spe)
#' pairs <- data.frame(ligand = genes[1:20], receptor = genes[21:40])
#' result <- findInteractions(spe, pairs)
#' head(result)
#' map <- interactionMap(spe, result$ligand[1], result$receptor[1])
#' spe$meeting <- map[, "meeting"]
#'
#' cells <- simulateTissue(1000, 100, n_domains = 3, kind = "cells")
#' pairs <- data.frame(ligand = rownames(cells)[1], receptor = rownames(cells))
#' head(findInteractions(cells, pairs, cell_type_key = "cell_type"))
#' @export
findInteractions <- function(
    spe, pairs, covariates = NULL, sample_key = NULL, assay.type = "counts",
    allow_fractional = FALSE, subset.row = NULL, BPPARAM = NULL,
    cell_type_key = NULL, scheduler = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (is.null(pairs)) .stopInputError("pairs must be given.")
    if (.isTable(pairs)) {
        # reticulate would turn a missing name into the text "NA".
        asText <- function(x) replace(as.character(x), is.na(x), "")
        columns <- Filter(.isAtomicVector, as.list(pairs))
        options$pairs <- list2DF(lapply(columns, asText))
    }
    .runAnalysis("interactions", spe, options)
}

#' @rdname findInteractions
#' @export
interactionMap <- function(
    spe, ligand, receptor, covariates = NULL, sample_key = NULL,
    assay.type = NULL, allow_fractional = NULL, subset.row = NULL,
    BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    map <- do.call(cbind, .runAnalysis("meeting", spe, options))
    rownames(map) <- colnames(spe)
    map
}
