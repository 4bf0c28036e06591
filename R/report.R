#' Write an interactive HTML report
#'
#' Writes the report of `stbridge run` for the results in `spe`: one file that
#' opens offline, with a map over the tissue image, a section for each result
#' that `spe` stores or that is passed as a table, and a methods paragraph.
#' The markers of the domains are computed.
#'
#' @param spe A SpatialExperiment with raw counts and any results.
#' @param path The file, which is written atomically. An existing file is
#'   replaced only if it is a stbridge report.
#' @param title The heading. The default is `"Results"`.
#' @param genes Names, symbols or ids of genes for the map, besides the markers
#'   and variable genes.
#' @param key The column of `colData(spe)` with the domains. The default is the
#'   result of [findDomains()].
#' @param truth A column of `colData(spe)` to score the domains against.
#' @param cell_type_key The column with your own cell types. The default is
#'   `"cell_type"`, if present.
#' @param colocalization The result of [findColocalization()].
#' @param comparison The result of [compareConditions()].
#' @param interactions The result of [findInteractions()] with or without
#'   `cell_type_key`, or a list of both.
#' @param enrichment The result of [enrichGenes()].
#' @param sample_key,assay.type,allow_fractional As for [findDomains()]. The
#'   defaults are those recorded with the domains.
#' @return The absolute path of the file, invisibly.
#' @examples
#' spe <- findDomains(simulateTissue(400, 60, 3), 3)
#' writeReport(spe, tempfile(fileext = ".html"), title = "A simulated tissue")
#' @export
writeReport <- function(
    spe, path, title = NULL, genes = NULL, key = NULL, truth = NULL,
    cell_type_key = NULL, colocalization = NULL, comparison = NULL,
    interactions = NULL, enrichment = NULL, sample_key = NULL,
    assay.type = NULL, allow_fractional = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (!is.character(options$path) || length(options$path) != 1L) {
        .stopInputError("path must be the name of one file.")
    }
    options$path <- path.expand(options$path)
    isTable <- names(options) %in%
        c("colocalization", "comparison", "interactions", "enrichment")
    metadata <- S4Vectors::metadata(spe)
    isUsed <- vapply(metadata, .isRecord, NA) |
        grepl("^spatial$|^stbridge_|_colors$", names(metadata))
    options <- c(options[!isTable], list(
        tables = .encodeValue(options[isTable]),
        metadata = .encodeValue(metadata[isUsed]),
        images = .encodeReportImages(spe)
    ))
    invisible(.runAnalysis("report", spe, options))
}

## The image of each sample that has the largest scale factor, as "hires".
.encodeReportImages <- function(spe) {
    if (!methods::is(spe, "SpatialExperiment")) {
        return(list())
    }
    images <- SpatialExperiment::imgData(spe)
    if (!NROW(images)) {
        return(list())
    }
    ## These two are the tissue images of Space Ranger, which has others too.
    isTissue <- images$image_id %in% c("hires", "lowres")
    images <- images[order(!isTissue, -images$scaleFactor), ]
    rows <- .getImageRows(images[!duplicated(images$sample_id), ])
    isUsable <- vapply(rows, function(row) {
        is.array(row$pixels) && is.finite(row$scale)
    }, NA)
    if (!all(isUsable)) {
        warning(
            "The report omits the images ",
            .formatNames(names(rows)[!isUsable]),
            ", which are remote, unreadable or without a scale factor.",
            call. = FALSE
        )
    }
    unname(lapply(rows[isUsable], utils::modifyList, list(id = "hires")))
}

## Encodes a record or a result table for `decode_value` in r_adapter/.
.encodeValue <- function(x) {
    if (.isTable(x)) {
        return(.encodeResultTable(x))
    }
    if (is.list(x)) {
        x <- .asBasicList(Filter(Negate(is.null), unclass(x)), .encodeValue)
        keys <- as.list(names(x))
        return(list(kind = "list", names = keys, value = unname(x)))
    }
    isScalar <- length(x) == 1L && !is.object(x) && is.null(dim(x))
    if (is.matrix(x) || (isScalar && !is.na(x))) {
        return(list(kind = "native", value = unname(x)))
    }
    if (isScalar) {
        return(list(kind = "native", value = NaN))
    }
    list(kind = "vector", value = .encodeColumn(x))
}

.encodeResultTable <- function(table) {
    attrs <- as.list(attr(table, "stbridge"))
    table <- as.data.frame(table, optional = TRUE)
    isLogical <- vapply(table, is.logical, NA)
    isComplete <- !vapply(table, anyNA, NA)
    table[isLogical] <- lapply(table[isLogical], as.numeric)
    encoded <- .encodeTable(table)
    if (!is.character(attr(table, "row.names"))) encoded$index <- list()
    list(
        kind = "table", value = encoded, attrs = .encodeValue(attrs),
        text_columns = as.list(names(Filter(is.character, table))),
        logical_columns = as.list(names(table)[isLogical & isComplete])
    )
}
