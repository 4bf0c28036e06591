#' Find over-represented gene sets
#'
#' Hypergeometric tests against the genes that were tested, with
#' Benjamini-Hochberg correction within each group of genes. For a
#' SpatialExperiment, a set's expected overlap allows for its genes' expression.
#'
#' @param genes Gene names, or a named list of them. A SpatialExperiment stands
#'   for its variable genes and each of its patterns, and a data frame from
#'   [findInteractions()] for the genes of the called pairs.
#' @param gene_sets The path of a GMT file, or a named list of gene names.
#' @param background The genes that were tested. A SpatialExperiment and a data
#'   frame of pairs define their own.
#' @param min_size,max_size A set is tested if its number of genes in the
#'   background is in this range.
#' @param svg_key,pattern_key With a SpatialExperiment, the `key_added` of
#'   [findSVGs()] and of [findPatterns()].
#'
#' @return A data frame with a row for each `group` of genes and each set
#'   (`term`, `description`) that it overlaps, by `pvalue`: `overlap`,
#'   `set_size`, `group_size`, `background_size`, `fold_enrichment`, `qvalue`
#'   and the shared `genes`. Its attribute `"stbridge"` holds the options.
#' @examples
#' spe <- findSVGs(simulateTissue(600, 100))
#' sets <- split(rownames(spe), SummarizedExperiment::rowData(spe)$role)
#' enrichGenes(spe, sets)[, c("term", "overlap", "set_size", "qvalue")]
#' @export
enrichGenes <- function(
    genes, gene_sets, background = NULL, min_size = 5, max_size = 500,
    svg_key = NULL, pattern_key = NULL
) {
    options <- .getUserOptions()
    spe <- if (methods::is(genes, "SummarizedExperiment")) genes
    if (.isTable(genes)) {
        columns <- intersect(names(genes), .pairColumns)
        options$genes <- as.data.frame(genes[columns])
    } else {
        options$genes <- if (is.null(spe)) .asGeneLists(genes, "genes")
    }
    options["gene_sets"] <- list(.asGeneLists(gene_sets, "gene_sets"))
    ## The counts are needed if findSVGs() has recorded no mean expression.
    column <- paste0(options[["svg_key"]] %||% "svg", "_mean_count")
    counts <- !is.null(spe) && !any(
        column %in% names(SummarizedExperiment::rowData(.fillMissingNames(spe)))
    )
    .runAnalysis("enrichment", spe, options, counts = counts)
}

.pairColumns <- c("ligand", "receptor", "qvalue")

## reticulate would turn NA into "NA", and keep one of two equal names.
.asGeneLists <- function(x, name) {
    if (!is.null(dim(x))) {
        .stopInputError(
            name, " must not be a table: make a named list with split()."
        )
    }
    if (methods::is(x, "List")) x <- as.list(x)
    if (is.factor(x)) x <- as.character(x)
    if (!is.list(x)) {
        return(x[!is.na(x)])
    }
    labels <- names(x)
    if (is.null(labels) || !all(nzchar(labels)) || anyDuplicated(labels)) {
        .stopInputError("Each element of ", name, " must have a unique name.")
    }
    lapply(x, .asGeneLists, name)
}
