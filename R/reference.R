## A single-cell reference, for the analyses in R and for .rds files in Python.

## `options`, with `reference` as a path for Python to read, or as its counts
## and tables. A vector in `label_key` becomes a column of the reference.
.encodeReferenceOptions <- function(options) {
    reference <- options[["reference"]]
    assay <- options[["assay.type.ref"]]
    options[["assay.type.ref"]] <- NULL
    if (is.character(reference)) {
        if (length(reference) != 1L) {
            .stopInputError("reference must be one path, or an object.")
        }
        reference <- path.expand(reference)
        if (.isRdsFile(reference)) reference <- .readRdsAs(reference, identity)
    }
    options[["reference_layer"]] <- assay
    if (is.null(reference) || is.character(reference)) {
        if (length(options[["label_key"]]) > 1L) {
            .stopInputError(
                "label_key can be a vector only if reference is an object."
            )
        }
        return(options)
    }
    reference <- .asReference(reference, assay)
    labels <- .resolveLabels(reference, options[names(options) == "label_key"])
    options[["label_key"]] <- labels$options[["label_key"]]
    components <- .getReferenceComponents(labels$spe)
    options[["reference"]] <- list(
        matrix = .encodeMatrix(components$counts),
        obs = .encodeTable(components$obs), var = .encodeTable(components$var)
    )
    options
}

.readRdsReference <- function(path, assay = NULL) {
    suppressPackageStartupMessages({
        reference <- .asReference(.readRds(path), assay)
        components <- .getReferenceComponents(reference)
        for (table in components[c("obs", "var")]) .checkEncoding(table)
        .asBasicValue(components)
    })
}

.getReferenceComponents <- function(reference) {
    list(
        counts = SummarizedExperiment::assay(reference, withDimnames = FALSE),
        obs = SummarizedExperiment::colData(reference),
        var = SummarizedExperiment::rowData(.fillMissingNames(reference))
    )
}

## `x` as a SummarizedExperiment with one assay: `assay`, else the first that
## holds counts. zellkonverter stores AnnData's .raw as the experiment "raw".
.asReference <- function(x, assay) {
    .requireSpe()
    if (.isSeurat(x)) x <- .convertSeuratCells(x)
    if (!methods::is(x, "SummarizedExperiment")) {
        .stopInputError(
            "reference must be a SingleCellExperiment, a Seurat object or a ",
            "path, not ", class(x)[1L], "."
        )
    }
    if (!length(SummarizedExperiment::assays(x))) {
        .stopInputError("The reference has no assay.")
    }
    spots <- SummarizedExperiment::colData(x)
    assay <- assay %||% .findCountAssay(x)
    if (is.null(assay) && methods::is(x, "SingleCellExperiment") &&
            "raw" %in% SingleCellExperiment::altExpNames(x)) {
        raw <- SingleCellExperiment::altExp(x, "raw")
        assay <- .findCountAssay(raw, " of the alternative experiment 'raw'")
        if (!is.null(assay)) x <- raw
    }
    assay <- .checkAssay(x, assay %||% 1L, "The reference's assay ")
    x <- .fillMissingNames(x)
    counts <- SummarizedExperiment::assay(x, assay, withDimnames = FALSE)
    dimnames(counts) <- NULL
    SummarizedExperiment::SummarizedExperiment(
        list(counts = counts),
        rowData = SummarizedExperiment::rowData(x), colData = spots
    )
}

## The index of the first assay of `x` that holds counts, or NULL. "counts" and
## similar names have priority.
.findCountAssay <- function(x, location = "") {
    assays <- SummarizedExperiment::assays(x, withDimnames = FALSE)
    assayNames <- names(assays) %||% character(length(assays))
    indices <- order(assayNames != "counts", !grepl("count", assayNames))
    index <- Find(function(index) .isCountMatrix(assays[[index]]), indices)
    if (length(index) && (assayNames[index] != "counts" || nzchar(location))) {
        .emitNote(
            "The counts of the reference are taken from its assay '",
            assayNames[index], "'", location, "."
        )
    }
    index
}

## is_count_matrix() of core/counts.py, for use without Python.
.isCountMatrix <- function(x) {
    values <- as.matrix(x[, seq_len(min(ncol(x), 200L)), drop = FALSE])
    is.numeric(values) &&
        isTRUE(any(values > 0) && all(values >= 0, values == round(values)))
}
