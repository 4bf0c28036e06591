## Encodes a SpatialExperiment, runs a Python analysis on it, and writes the
## result back. Python defines the checks, the defaults and the result names.

.checkSpe <- function(spe) {
    if (!methods::is(spe, "SpatialExperiment")) {
        .stopInputError(
            "Expected a SpatialExperiment, not ", class(spe)[1L], "."
        )
    }
}

.checkExperiment <- function(spe) {
    if (!methods::is(spe, "SingleCellExperiment")) {
        .stopInputError(
            "Expected a SpatialExperiment or a SingleCellExperiment, not ",
            class(spe)[1L], "."
        )
    }
}

.isRecord <- function(x) is.list(x) && "stbridge_version" %in% names(x)

## The arguments that the user gave to the calling function, and those in `...`,
## other than `spe`. Missing and NULL arguments take Python's defaults.
##
## The caller must read its optional arguments from this list: one that a
## wrapper has forwarded while missing cannot be evaluated.
.getUserOptions <- function(...) {
    caller <- parent.frame()
    parameters <- formals(sys.function(sys.parent()))
    parameters[c("spe", "...")] <- NULL
    isMissing <- .isMissing(names(parameters), caller)
    isRequired <- !nzchar(as.character(parameters))
    for (name in names(parameters)[isMissing & isRequired]) {
        .stopInputError(name, " must be given.")
    }
    if (sum(nzchar(...names())) < ...length()) {
        .stopInputError("Name every option after `...`.")
    }
    dots <- stats::setNames(sprintf("..%d", seq_len(...length())), ...names())
    dots <- dots[!.isMissing(dots, environment())]
    options <- c(
        mget(names(parameters)[!isMissing], caller),
        lapply(lapply(dots, as.name), eval, environment())
    )
    options <- Filter(Negate(is.null), options)
    Map(function(value, name) {
        if (name %in% .labelOptions && length(value) > 1L) {
            return(value)
        }
        if (is.factor(value)) value <- as.character(value)
        if (is.atomic(value) && anyNA(value)) {
            .stopInputError(name, " must not be NA.")
        }
        value
    }, options, names(options))
}

.isMissing <- function(names, frame) {
    vapply(names, function(name) eval(call("missing", name), frame), NA)
}

## Fills `assay.type`, `allow_fractional` and `extraNames` from `recorded`, the
## options of an earlier result, where `options` lacks them.
.inheritOptions <- function(options, recorded, extraNames = NULL) {
    inherited <- recorded[c("assay.type", "allow_fractional", extraNames)]
    utils::modifyList(Filter(Negate(is.null), as.list(inherited)), options)
}

## Runs `analysis` of the Python package. `counts = FALSE` sends no matrix.
## `defaultsOf` is the analysis whose earlier result supplies the defaults.
## `reference` is a second object, which Python passes to the analysis as the
## dataset `reference`. The option `label_key` then refers to that object.
.runAnalysis <- function(
    analysis, spe, options, counts = TRUE, extras = NULL, defaultsOf = analysis,
    reference = NULL
) {
    workerCount <- .getWorkerCount(options[["BPPARAM"]])
    if (!is.null(reference)) {
        reference <- .resolveReference(reference, options)
        options[["label_key"]] <- reference$options[["label_key"]]
    }
    labels <- NULL
    if (!is.null(spe)) {
        .checkExperiment(spe)
        geneMask <- .getGeneMask(spe, options[["subset.row"]])
        labels <- .resolveLabels(spe, options)
        spe <- labels$spe
        options <- labels$options
    }
    assay <- options$assay.type
    options[c("assay.type", "subset.row", "BPPARAM")] <- NULL
    if (!is.null(options$scheduler)) extras <- c(extras, "dask")
    adapter <- .getPythonModule("r_adapter.dispatch", extras)
    dataset <- NULL
    if (!is.null(spe)) {
        dataset <- .encodeInput(
            adapter, spe, assay, counts, defaultsOf, options
        )
        dataset$gene_mask <- geneMask
    }
    if (!is.null(reference)) {
        dataset$reference <- .encodeInput(
            adapter, reference$spe, reference[["assay"]], TRUE, "reference",
            reference$options
        )
        dataset$reference$options <- reference$options
    }
    value <- .receiveReply(adapter$run_analysis(
        analysis, dataset, options, .createCallbacks(), workerCount
    ))
    .storeLabels(value, spe, labels$added)
}

## As `.resolveLabels()`, for the `options` that apply to `reference`, with its
## `assay`. A `sample_key` or `assay.type` applies if `reference` has that name.
.resolveReference <- function(reference, options) {
    if (!methods::is(reference, "SingleCellExperiment")) {
        .stopInputError(
            "reference must be a SpatialExperiment or a SingleCellExperiment, ",
            "not ", class(reference)[1L], "."
        )
    }
    selectName <- function(value, validNames) {
        if (length(value) == 1L && value %in% validNames) value
    }
    resolved <- .resolveLabels(
        reference,
        options[intersect(names(options), c("label_key", "allow_fractional"))]
    )
    resolved$options$sample_key <- selectName(
        options[["sample_key"]], .getColumnNames(reference)
    )
    resolved$assay <- selectName(
        options[["assay.type"]], SummarizedExperiment::assayNames(reference)
    )
    resolved
}

## The dataset with its records. If `assay` is NULL, the recorded one is used.
.encodeInput <- function(adapter, spe, assay, counts, defaultsOf, options) {
    records <- .encodeRecords(spe)
    if (is.null(assay)) {
        assay <- adapter$get_recorded_assay(defaultsOf, records, options)
        assay <- reticulate::py_to_r(assay)
    }
    dataset <- .encodeDataset(spe, assay, counts)
    dataset[c("records", "defaults_of")] <- list(records, defaultsOf)
    dataset
}

.createCallbacks <- function() {
    lapply(
        c(
            .computeSpariFromCodes = .computeSpariFromCodes,
            .fitMclust = .fitMclust
        ),
        .createCallback
    )
}

## Evaluates `call`, signals the conditions in its reply, and returns the value.
.receiveReply <- function(call) {
    reply <- tryCatch(
        reticulate::py_to_r(call),
        python.builtin.Exception = function(e) {
            stop(.truncateMessage(conditionMessage(e)), call. = FALSE)
        }
    )
    if (!is.null(reply$error)) .stopInputError(reply$error)
    for (note in reply$notes) message(note)
    for (note in reply$warnings) warning(note, call. = FALSE)
    .decodeValue(reply$value)
}

## Wraps an R function as a callback, so that Python can call it without rpy2.
.createCallback <- function(rFunction) {
    function(...) {
        arguments <- .decodeValue(lapply(list(...), reticulate::py_to_r))
        tryCatch(
            list(value = as.array(unname(do.call(rFunction, arguments)))),
            stbridge_input_error = function(e) {
                list(error = conditionMessage(e))
            }
        )
    }
}

.encodeDataset <- function(spe, assay, counts) {
    spe <- .fillMissingNames(spe)
    coords <- if (methods::is(spe, "SpatialExperiment")) {
        SpatialExperiment::spatialCoords(spe)
    }
    embeddings <- lapply(SingleCellExperiment::reducedDims(spe), function(x) {
        if (.isTable(x)) as.matrix(x) else x
    })
    spots <- SummarizedExperiment::colData(spe)
    genes <- SummarizedExperiment::rowData(spe)
    existingKeys <- list(
        obs = names(spots), var = names(genes), obsm = names(embeddings),
        uns = names(S4Vectors::metadata(spe))
    )
    c(
        if (counts) .encodeCounts(spe, if (is.null(assay)) "counts" else assay),
        if (!counts && !is.null(assay)) list(assay = assay),
        list(
            positions = if (length(coords)) .asDouble(coords),
            obs = .encodeTable(spots), var = .encodeTable(genes),
            embeddings = lapply(Filter(is.matrix, embeddings), .asDouble),
            embedding_columns = lapply(embeddings, function(x) {
                .encodeText(colnames(x))
            }),
            existing_keys = lapply(existingKeys, as.list)
        )
    )
}

## A repeated key, as cbind() leaves, gets a numeric suffix.
.encodeRecords <- function(spe) {
    records <- Filter(.isRecord, S4Vectors::metadata(spe))
    names(records) <- make.unique(as.character(names(records)))
    lapply(records, function(record) {
        Filter(length, record[intersect(names(record), .recordFields)])
    })
}

.recordFields <- c(
    "stbridge_version", "params", "written", "n_domains", "n_patterns",
    "n_domains_found", "description", "embedding_key", "embedding_checksum",
    "table_checksums"
)

## Returns `assay` if it is the name or index of an assay of `spe`.
.checkAssay <- function(spe, assay, messagePrefix = "assay.type = ") {
    assayNames <- SummarizedExperiment::assayNames(spe)
    assayIndices <- seq_along(SummarizedExperiment::assays(spe))
    if (length(assay) != 1L ||
            !(assay %in% assayNames || assay %in% assayIndices)) {
        .stopInputError(
            messagePrefix, .formatNames(assay),
            " is not an assay; there are ",
            .formatNames(assayNames), "."
        )
    }
    assay
}

.encodeCounts <- function(spe, assay) {
    .checkAssay(spe, assay)
    getAssay <- function(name) {
        SummarizedExperiment::assay(spe, name, withDimnames = FALSE)
    }
    ## The first 200 spots suffice for Python to tell which assay has counts.
    encodeOtherAssays <- function() {
        spots <- seq_len(min(ncol(spe), 200L))
        otherNames <- setdiff(SummarizedExperiment::assayNames(spe), assay)
        lapply(stats::setNames(nm = otherNames), function(name) {
            .encodeMatrix(getAssay(name)[, spots, drop = FALSE])
        })
    }
    list(
        matrix = .encodeMatrix(getAssay(assay)), assay = assay,
        other_assays = encodeOtherAssays
    )
}

## Writes the columns, embeddings and record of `result` into `spe`.
.writeResult <- function(spe, result) {
    for (name in names(result$obs)) spe[[name]] <- result$obs[[name]]
    genes <- rownames(spe)
    spe <- .fillMissingNames(spe)
    for (name in names(result$var)) {
        SummarizedExperiment::rowData(spe)[[name]] <- result$var[[name]]
    }
    if (anyNA(genes)) rownames(spe) <- genes
    for (name in names(result$obsm)) {
        SingleCellExperiment::reducedDim(spe, name) <- result$obsm[[name]]
    }
    .setRecord(spe, result$key, result$record)
}

## cbind() leaves one record per object under the same key; all are replaced.
.setRecord <- function(spe, key, record) {
    metadata <- S4Vectors::metadata(spe)
    metadata[names(metadata) %in% key & duplicated(names(metadata))] <- NULL
    metadata[[key]] <- record
    S4Vectors::metadata(spe) <- metadata
    spe
}

## rowData() fails if a gene's name is missing.
.fillMissingNames <- function(spe) {
    if (anyNA(rownames(spe))) rownames(spe)[is.na(rownames(spe))] <- ""
    spe
}
