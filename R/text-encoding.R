## Rejects text that Python cannot decode: bytes that are not UTF-8, and whose
## encoding is not declared.

.checkSpeEncoding <- function(spe) {
    filled <- .fillMissingNames(spe)
    .checkEncoding(SummarizedExperiment::colData(filled), "colData")
    .checkEncoding(SummarizedExperiment::rowData(filled), "rowData")
    .checkEncoding(SummarizedExperiment::assayNames(spe), "assayNames")
    .checkEncoding(SpatialExperiment::spatialCoords(spe), "spatialCoords")
    .checkEncoding(SingleCellExperiment::reducedDims(spe), "reducedDims")
    .checkEncoding(S4Vectors::metadata(spe), "metadata")
    spe
}

## `path` names `x` in the error message.
.checkEncoding <- function(x, path = "colData or rowData") {
    if (methods::is(x, "Rle")) x <- S4Vectors::runValue(x)
    if (is.factor(x)) x <- levels(x)
    isTable <- .isTable(x)
    isList <- isTable || methods::is(x, "SimpleList") ||
        (is.list(x) && !is.object(x))
    if (isTable || is.matrix(x)) {
        .checkText(rownames(x), paste("the row names of", path))
        .checkText(colnames(x), paste("the column names of", path))
    } else if (isList || is.atomic(x)) {
        .checkText(names(x), paste("the names of", path))
    }
    .checkText(x, path)
    for (index in if (isList) seq_along(x)) {
        name <- names(x)[index] %||% index
        entryPath <- if (isTable) {
            paste0("the column '", name, "' of ", path)
        } else {
            paste0(path, "$", name)
        }
        .checkEncoding(x[[index]], entryPath)
    }
}

.checkText <- function(text, path) {
    if (!is.character(text) || all(validUTF8(text))) {
        return(invisible())
    }
    text <- unclass(text)[!validUTF8(text)]
    isNative <- Encoding(text) == "unknown" & l10n_info()[["Latin-1"]]
    invalid <- text[Encoding(text) != "latin1" & !isNative]
    if (length(invalid)) {
        .stopInputError(
            "The text '", iconv(invalid[1L], "UTF-8", "UTF-8", sub = "byte"),
            "' in ", path, " is not valid UTF-8. Convert it in R from its ",
            "encoding, as in iconv(x, \"latin1\", \"UTF-8\")."
        )
    }
}
