## Labels that are given as vectors. Python takes column names, so each vector
## becomes a column of a local copy of the object. Results and models store the
## vectors that later calls inherit.

.labelOptions <- c(
    "groupby", "key", "truth", "sample_key", "batch_key", "cell_type_key",
    "covariates", "label_key", "condition_key", "replicate_key", "within"
)

## Returns `spe` with a column for each vector in `options`, `options` with the
## names of those columns, and the names that were `added`.
.resolveLabels <- function(spe, options) {
    original <- .getColumnNames(spe)
    for (record in Filter(.isRecord, S4Vectors::metadata(spe))) {
        spe <- .restoreLabels(spe, record[["labels"]], allowMissing = TRUE)
    }
    for (option in intersect(names(options), .labelOptions)) {
        vectors <- .listLabelVectors(spe, options[[option]], option)
        columnNames <- character()
        for (index in seq_along(vectors)) {
            labels <- .alignLabels(spe, vectors[[index]], option)
            name <- .findEqualColumn(spe, labels)
            if (is.null(name)) {
                candidates <- c(.getColumnNames(spe), names(vectors)[index])
                name <- make.unique(candidates)[length(candidates)]
                spe[[name]] <- labels
            }
            columnNames[index] <- name
        }
        if (length(vectors)) options[[option]] <- columnNames
    }
    added <- setdiff(.getColumnNames(spe), original)
    list(spe = spe, options = options, added = added)
}

.getColumnNames <- function(spe) names(SummarizedExperiment::colData(spe))

## An existing column keeps its provenance and its recorded options.
.findEqualColumn <- function(spe, labels) {
    Find(
        function(name) identical(unname(spe[[name]]), labels),
        .getColumnNames(spe)
    )
}

## The vectors in `value`, by column name; none if `value` names columns.
.listLabelVectors <- function(spe, value, option) {
    if (option == "groupby" && .isListOfKeys(spe, value)) {
        return(NULL)
    }
    if (option != "covariates") {
        return(if (length(value) != 1L) stats::setNames(list(value), option))
    }
    if (is.matrix(value)) value <- as.data.frame(value)
    if (.isTable(value) || (is.list(value) && any(lengths(value) > 1L))) {
        vectors <- as.list(value)
        columnNames <- names(vectors) %||% character(length(vectors))
        columnNames[!nzchar(columnNames)] <- option
        return(stats::setNames(vectors, columnNames))
    }
    isText <- is.character(value) || is.list(value)
    if (length(value) > 1L && (!isText || length(value) == ncol(spe))) {
        stats::setNames(list(value), option)
    }
}

## Whether `value` names columns or reducedDims, rather than labeling the spots.
.isListOfKeys <- function(spe, value) {
    keys <- c(.getColumnNames(spe), SingleCellExperiment::reducedDimNames(spe))
    is.character(value) && length(value) != ncol(spe) && any(value %in% keys)
}

## Checks `labels`, and orders them by their names if those are the spots'.
.alignLabels <- function(spe, labels, option) {
    if (methods::is(labels, "Rle")) labels <- S4Vectors::decode(labels)
    if (!is.atomic(labels) || length(labels) != ncol(spe)) {
        .stopInputError(
            option, " must name a column of colData(spe), or be a vector with ",
            "a value for each of the ", ncol(spe), " spots, not a ",
            class(labels)[1L], " of length ", length(labels), "."
        )
    }
    spots <- colnames(spe)
    if (length(spots) && !anyDuplicated(spots) &&
            all(spots %in% names(labels))) {
        labels <- labels[match(spots, names(labels))]
    }
    labels <- unname(labels)
    dim(labels) <- NULL
    labels
}

## Sections can share barcodes, so an identifier includes the total count.
.getSpotIds <- function(spe) {
    totals <- if (length(SummarizedExperiment::assays(spe))) {
        counts <- SummarizedExperiment::assay(spe, withDimnames = FALSE)
        if (!is.matrix(counts)) counts <- .asGeneralSparse(counts)
        Matrix::colSums(counts)
    }
    paste(colnames(spe), totals)
}

## Stores the `added` columns in a model, or those that later analyses inherit
## in the record of a result.
.storeLabels <- function(value, spe, added) {
    if (!length(added) || !is.list(value) || is.data.frame(value)) {
        return(value)
    }
    selectColumns <- function(columnNames) {
        columns <- as.list(SummarizedExperiment::colData(spe)[columnNames])
        if (length(columns)) list(spots = .getSpotIds(spe), columns = columns)
    }
    if (!is.null(value[["bytes"]])) {
        value$labels <- selectColumns(added)
    } else if (!is.null(value[["key"]])) {
        inherited <- unlist(value$record$params[c("sample_key", "covariates")])
        value$record$labels <- selectColumns(intersect(added, inherited))
    }
    value
}

## Adds the `stored` columns that `spe` lacks, if it has only stored spots. With
## `allowMissing`, other spots get NA, so that a use of the column is an error.
.restoreLabels <- function(spe, stored, allowMissing = FALSE) {
    columnNames <- setdiff(names(stored$columns), .getColumnNames(spe))
    if (!length(columnNames)) {
        return(spe)
    }
    spots <- .getSpotIds(spe)
    indices <- seq_len(ncol(spe))
    if (!identical(spots, stored$spots)) {
        ambiguous <- stored$spots[duplicated(stored$spots)]
        indices <- match(spots, stored$spots, incomparables = ambiguous)
        indices <- indices[seq_len(ncol(spe))]
    }
    if (allowMissing || !anyNA(indices)) {
        for (name in columnNames) spe[[name]] <- stored$columns[[name]][indices]
    }
    spe
}

## A logical column is encoded as text, so the labels in `optionNames` are too.
.encodeLogicalLabels <- function(options, optionNames) {
    for (name in intersect(optionNames, names(Filter(is.logical, options)))) {
        options[[name]] <- as.character(options[[name]])
    }
    options
}
