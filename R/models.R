## A model is a list that holds its saved bytes, so that saveRDS() keeps it.

.getRequiredExtras <- function(methods) {
    if (any(c("star", "spot2vector") %in% methods)) "models"
}

.callModel <- function(kind, action, spe, options, counts = TRUE) {
    options <- c(options, list(kind = kind, action = action))
    .runAnalysis("models", spe, options, counts, extras = "models")
}

.asModel <- function(fields) structure(fields, class = "stbridgeModel")

.fitModel <- function(kind, spe, options) {
    .checkExperiment(spe)
    .asModel(.callModel(kind, "fit", spe, options))
}

.checkModel <- function(model, kind = model$kind) {
    if (!inherits(model, "stbridgeModel")) {
        .stopInputError("Expected a fitted model, not ", class(model)[1L], ".")
    }
    if (model$kind != kind) {
        .stopInputError("This needs a ", kind, " model, not ", model$kind, ".")
    }
}

## `assay.type`, `allow_fractional` and `sample_key` default to the fit's.
.applyModel <- function(model, action, spe, options, kind = model$kind) {
    .checkModel(model, kind)
    .checkExperiment(spe)
    if (!is.null(options[["subset.row"]])) {
        .stopInputError("A model keeps its genes: pass subset.row to the fit.")
    }
    spe <- .restoreLabels(spe, model[["labels"]])
    columns <- .getColumnNames(spe)
    hasSampleKey <- isTRUE(model$source[["sample_key"]] %in% columns)
    options <- .inheritOptions(
        options, model$source, if (hasSampleKey) "sample_key"
    )
    options$model <- model$bytes
    .callModel(kind, action, spe, options)
}

#' Use, save and load a fitted model
#'
#' A model also survives `saveRDS()`. A file from `saveModel()` can be read in
#' Python too, and loading one runs no code.
#'
#' @param model,x A fitted model.
#' @param spe A SpatialExperiment with raw counts. Its genes are matched to the
#'   model's by name.
#' @param ... `assay.type`, `sample_key` and `allow_fractional`, which default
#'   to those of the fit; `device`; `BPPARAM`; and the model's own options,
#'   such as `mix` for Spot2vector.
#' @param path The file. It replaces only another model of stbridge's.
#' @param kind If given, such as `"StaR"`, a file with another model raises an
#'   error.
#'
#' @return `embedSpots()` gives a matrix with a row for each spot, and
#'   `loadModel()` a model: a list with its `options`, `genes`, and a
#'   `table` of the fit.
#' @examples
#' spe <- simulateTissue(300, 60, n_domains = 3)
#' model <- fitStaR(spe, n_hidden = 32, n_latent = 8, n_epochs = 20)
#' path <- tempfile()
#' saveModel(model, path)
#' head(embedSpots(loadModel(path), spe))
#' @export
embedSpots <- function(model, spe, ...) {
    options <- .getUserOptions(...)
    embedding <- .applyModel(model, "embed", spe, options)
    if (is.matrix(embedding)) rownames(embedding) <- colnames(spe)
    embedding
}

#' @rdname embedSpots
#' @export
saveModel <- function(model, path) {
    .checkModel(model)
    options <- list(model = model$bytes, path = path, device = "cpu")
    .callModel(model$kind, "save", NULL, options)
    invisible(path)
}

#' @rdname embedSpots
#' @export
loadModel <- function(path, kind = NULL) {
    .asModel(.callModel(kind, "load", NULL, list(path = path)))
}

#' @rdname embedSpots
#' @export
print.stbridgeModel <- function(x, ...) {
    cat("A fitted", x$kind, "model of", length(x$genes), "genes\n")
    invisible(x)
}

## Transposes table `index` from Python's spots by genes to genes by spots.
.asGeneMatrix <- function(tables, spots, index = 1L) {
    matrix(
        tables$values[index, , ], length(tables$columns),
        byrow = TRUE, dimnames = list(tables$columns, spots)
    )
}
