#' Read spatial transcriptomics data
#'
#' Reads every input of `stbridge.read` in Python: Space Ranger, Xenium, CosMx
#' and MERSCOPE directories, Stereo-seq files, .h5ad files, Zarr stores of
#' AnnData or SpatialData, count tables with coordinate tables, and .rds files
#' that hold a SpatialExperiment, a SingleCellExperiment with coordinates or a
#' Seurat object. Selected defaults and dropped data are reported in messages.
#'
#' A single .rds file is read without Python. Joining or naming .rds files needs
#' the Python packages rpy2 and anndata2ri.
#'
#' @param path One path, or several, which are joined on their shared genes.
#'   The sample names are the names of `path`, and are otherwise derived from
#'   the paths.
#' @param bin_size The Visium HD bin size in microns; the default is 8, or the
#'   only available size. For Stereo-seq, the side length of a bin in the file's
#'   units; the default is 50.
#' @param all_spots Also keep the Visium spots outside the tissue.
#' @param coordinates The coordinate table of each count table, in order; or a
#'   list with a file or `NULL` for each path.
#' @param table The name of the table to read from a SpatialData store that has
#'   several.
#' @param ... Other options of `stbridge.read`, except `backed`.
#' @return A SpatialExperiment, as from [asSpatialExperiment()], in memory.
#' @examples
#' path <- tempfile(fileext = ".rds")
#' saveRDS(simulateTissue(200, 30), path)
#' readSpatial(path)
#' @export
readSpatial <- function(
    path, bin_size = NULL, all_spots = FALSE, coordinates = NULL, table = NULL,
    ...
) {
    options <- .getUserOptions(...)
    path <- .checkPaths(options$path)
    options$path <- NULL
    if (isFALSE(options$all_spots)) options$all_spots <- NULL
    isRds <- .isRdsFile(path)
    if (identical(isRds, TRUE) && is.null(names(path)) && !length(options)) {
        return(.readRdsAsSpe(path))
    }
    options$path <- as.list(path)
    extras <- if (any(isRds)) "r"
    .createSpe(.runAnalysis("read", NULL, options, extras = extras))
}

.checkPaths <- function(path) {
    if (is.list(path) && all(lengths(path) == 1L)) path <- unlist(path)
    if (!is.character(path) || !length(path) || anyNA(path)) {
        .stopInputError("path must be a character vector of one or more paths.")
    }
    if (anyDuplicated(names(path)) || anyNA(names(path))) {
        .stopInputError(
            "The names of path must be unique sample names, not ",
            .formatNames(names(path)), "."
        )
    }
    stats::setNames(path.expand(path), names(path))
}

.isRdsFile <- function(path) {
    grepl("\\.rds(\\.gz)?$", path, ignore.case = TRUE) &
        utils::file_test("-f", path)
}

.readRdsAsSpe <- function(path) {
    .readRdsAs(path, function(x) .checkSpeEncoding(.asSpatialExperiment(x)))
}

## `convert` applied to the object in `path`. An input error names the file.
.readRdsAs <- function(path, convert) {
    tryCatch(
        convert(.readRds(path)),
        stbridge_input_error = function(e) {
            .stopInputError("Cannot read ", path, ": ", conditionMessage(e))
        }
    )
}

## GEO compresses an .rds file a second time, which readRDS() does not undo.
.readRds <- function(path) {
    stopDamaged <- function(e) {
        .stopInputError("it may be truncated or damaged: ", conditionMessage(e))
    }
    magic <- tryCatch(.readMagicNumber(path), error = stopDamaged)
    isGzip <- identical(magic, as.raw(c(0x1f, 0x8b)))
    if (length(magic) == 2L && !isGzip && magic[2L] != charToRaw("\n")) {
        .stopInputError(
            "it was not written by saveRDS(). If save() wrote it, load() it ",
            "in R and save the object with saveRDS()."
        )
    }
    connection <- gzfile(path, "rb")
    if (isGzip) connection <- gzcon(connection)
    on.exit(close(connection))
    tryCatch(readRDS(connection), error = stopDamaged)
}

## The first two bytes of the file, after decompression.
.readMagicNumber <- function(path) {
    connection <- gzfile(path, "rb")
    on.exit(close(connection))
    readBin(connection, "raw", 2L)
}
