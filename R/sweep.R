#' Run domain methods over seeds and sections
#'
#' Shows how much a method's result depends on its seed, and whether one method
#' scores higher than another. Each section is analysed alone.
#'
#' @inheritParams findDomains
#' @param methods One method, or a vector or list of them, which may be named.
#'   A method is a name that [findDomains()] knows, a list of its options such
#'   as `list(method = "prior", alpha = 2)`, or a function that takes one
#'   section's SpatialExperiment and a seed, and returns a label for each spot.
#' @param seeds How many seeds, counted from 0, or a vector or list of them.
#' @param truth The column of `colData` with the annotation. Without it, seeds
#'   are compared with each other.
#' @param n_domains For the methods of this package. The default is each
#'   section's number of labels in `truth`, and without `truth` it is chosen
#'   from the data.
#' @param folder The directory in which each finished run is saved. The same
#'   call then resumes, also with more seeds. Other settings or data raise an
#'   error.
#'
#' @return A list of three data frames.
#'   * `runs`: a row a run, with `ARI`, `NMI` and `spARI`, or without `truth`
#'     its `agreement` (mean ARI) with other seeds. A failed run has no scores,
#'     and its reason in `error`.
#'   * `summary`: for each method, section and score, `n_runs`, `n_failed`,
#'     `mean`, `median`, `p5`, `p95` and `cv`. With several sections, also for
#'     the sample `"pooled"`.
#'   * `tests`: one-sided Wilcoxon signed-rank tests of `method` over
#'     `baseline`, on the sections' means.
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3)
#' tiles <- function(section, seed) {
#'     set.seed(seed)
#'     kmeans(SpatialExperiment::spatialCoords(section), 3)$cluster
#' }
#' result <- seedSweep(spe, list("prior", tiles = tiles), 3, "annotation")
#' result$summary
#' @seealso [plotSweep()] draws the result.
#' @export
seedSweep <- function(
    spe, methods, seeds = 10, truth = NULL, n_domains = NULL, folder = NULL,
    sample_key = NULL, assay.type = "counts", allow_fractional = FALSE,
    scheduler = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .checkExperiment(spe)
    if (is.function(methods) || "method" %in% names(methods)) {
        methods <- list(if (is.function(methods)) methods else as.list(methods))
    }
    extras <- .getRequiredExtras(unlist(Filter(Negate(is.function), methods)))
    options$methods <- lapply(seq_along(methods), function(index) {
        name <- c(names(methods)[index], "")[1L]
        method <- methods[[index]]
        if (is.function(method)) {
            code <- .serializeFunction(method)
            callback <- .createSweepCallback(method, spe)
            list(name = name, call = callback, source = code)
        } else {
            list(name = name, spec = method)
        }
    })
    assays <- SummarizedExperiment::assayNames(spe)
    counts <- !is.null(options[["assay.type"]]) || "counts" %in% assays
    .runAnalysis("sweep", spe, options, counts, extras)
}

## Identifies a function by its code and by the scalars in its closure, which
## distinguish the products of a function factory.
.serializeFunction <- function(method) {
    closure <- environment(method)
    enclosed <- if (!is.null(closure) && !identical(closure, topenv(closure))) {
        mget(intersect(all.names(body(method)), names(closure)), closure)
    }
    scalars <- Filter(function(x) is.atomic(x) && length(x) == 1L, enclosed)
    paste(deparse(c(method, scalars)), collapse = "\n")
}

## Wraps a user's function as a Python callback. An error fails only that run.
.createSweepCallback <- function(method, spe) {
    force(method)
    function(spots, seed) {
        sampleSpe <- spe[, as.vector(reticulate::py_to_r(spots))]
        tryCatch(
            {
                labels <- method(sampleSpe, reticulate::py_to_r(seed))
                list(labels = .encodeSweepLabels(labels, colnames(sampleSpe)))
            },
            error = function(e) list(error = conditionMessage(e))
        )
    }
}

.encodeSweepLabels <- function(labels, spots) {
    if (is.null(labels) || !is.atomic(labels)) {
        .stopInputError(
            "Expected a vector of labels, not ", class(labels)[1L], "."
        )
    }
    canMatchNames <- length(labels) == length(spots) && !anyDuplicated(spots)
    if (canMatchNames && all(spots %in% names(labels))) {
        labels <- labels[match(spots, names(labels))]
    }
    .as1dArray(as.numeric(factor(as.vector(labels))))
}
