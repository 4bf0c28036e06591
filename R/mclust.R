#' Cluster an embedding with mclust
#'
#' Fits a Gaussian mixture with the mclust package. It runs natively in R.
#'
#' Two initializations are fitted: mclust's default, and Ward's method on the
#' untransformed columns. The second is kept if its BIC is higher by over 10.
#'
#' Above 2,000 spots, the initializations use 2,000 of them, and EM runs on all
#' spots by matrix products, with mclust's constraints and stopping rule. The
#' models EVE and VVE keep mclust's own EM up to 10,000 spots.
#'
#' Directions in which the embedding does not vary are dropped first, since
#' mclust cannot fit them. If the model still cannot be fitted, that is an
#' error: no other model is tried.
#'
#' @param x A matrix with a row for each spot, or a SpatialExperiment.
#' @param n_clusters The number of clusters.
#' @param model One of mclust's covariance models. `"EEE"` is one covariance
#'   shared by all clusters.
#' @param use_rep With a SpatialExperiment, the `reducedDim` to cluster.
#' @param key_added With a SpatialExperiment, the column of `colData` to write.
#' @param random_state The seed of the 2,000 spots from which mclust starts on
#'   larger inputs. R's random number generator state is preserved.
#'
#' @return A factor of labels, or the SpatialExperiment with that factor in
#'   `colData` and the options in `metadata`.
#' @examples
#' table(runMclust(iris[, 1:4], 3), iris$Species)
#' @export
runMclust <- function(
    x, n_clusters, model = "EEE", use_rep = "X_domain", key_added = "mclust",
    random_state = 0
) {
    if (!methods::is(x, "SingleCellExperiment")) {
        if (!missing(use_rep) || !missing(key_added)) {
            .stopInputError("use_rep and key_added need a SpatialExperiment.")
        }
        labels <- .fitMclust(x, n_clusters, model, random_state)
        return(factor(labels, seq_len(n_clusters)))
    }
    embeddingNames <- SingleCellExperiment::reducedDimNames(x)
    if (!isTRUE(use_rep %in% embeddingNames)) {
        .stopInputError(
            "use_rep must be a reducedDim: ", .formatNames(embeddingNames), "."
        )
    }
    .checkMclustKey(x, key_added)
    embedding <- SingleCellExperiment::reducedDim(x, use_rep)
    labels <- .fitMclust(embedding, n_clusters, model, random_state)
    labels <- factor(labels, seq_len(n_clusters))
    columns <- paste0(key_added, c("", "_provenance"))
    x[[key_added]] <- labels
    x[[columns[2L]]] <- .createProvenance(labels, as.matrix(embedding))
    params <- mget(c("n_clusters", "model", "use_rep", "random_state"))
    embeddingRecord <- S4Vectors::metadata(x)[[sub("^X_", "", use_rep)]]
    if (.isRecord(embeddingRecord)) {
        params <- .inheritOptions(
            params, embeddingRecord$params, c("layer", "sample_key")
        )
    }
    .setRecord(x, key_added, list(
        stbridge_version = unname(getNamespaceVersion("stbridge")),
        params = params, written = list(obs = columns)
    ))
}

## runMclust() must not start Python, so these two functions follow
## core/ownership.py and core/label_provenance.py.
.checkMclustKey <- function(x, key) {
    record <- S4Vectors::metadata(x)[[key]]
    provenance <- x[[paste0(key, "_provenance")]]
    labels <- as.character(x[[key]])
    if (.isRecord(record) && "n_clusters" %in% names(record$params)) {
        isUnedited <- if (is.null(provenance)) {
            all(labels %in% seq_len(record$params$n_clusters))
        } else {
            is.null(x[[key]]) || identical(labels, sub("^.*:", "", provenance))
        }
        reason <- if (!isUnedited) {
            "whose labels were edited after stbridge wrote them"
        }
    } else {
        isPresent <- length(record) || length(labels) || length(provenance)
        reason <- if (isPresent) "which stbridge did not write"
    }
    if (!is.null(reason)) {
        .stopInputError(
            "The result would replace ", .formatNames(key), ", ", reason,
            ". Set key_added to another name."
        )
    }
}

.createProvenance <- function(labels, embedding) {
    sums <- c(tabulate(labels), rowsum(rowSums(embedding^2), labels))
    bytes <- charToRaw(paste(sprintf("%.9g", sums), collapse = " "))
    runId <- substr(tools::md5sum(bytes = bytes), 1L, 8L)
    factor(labels, levels(labels), paste0(runId, ":", levels(labels)))
}

.requireMclust <- function() {
    if (!requireNamespace("mclust", quietly = TRUE)) {
        .stopInputError(
            "mclust is needed: in R, run install.packages('mclust')."
        )
    }
}

## The number of rows that an initialization clusters hierarchically.
.nInitialRows <- 2000L

## Fits `nClusters` components to the rows `fitRows`, and labels all rows.
.fitMclust <- function(x, nClusters, model, seed, fitRows = seq_len(NROW(x))) {
    .requireMclust()
    x <- .checkFiniteMatrix(x, "The embedding")
    nClusters <- .checkInteger(nClusters, "n_clusters", 1L)
    seed <- .checkInteger(seed, "random_state", 0L)
    models <- mclust::mclust.options("emModelNames")
    if (!isTRUE(model %in% models)) {
        .stopInputError("model must be one of ", .formatNames(models), ".")
    }
    if (length(fitRows) <= nClusters) {
        .stopInputError(
            nClusters, " clusters need more than ", length(fitRows), " spots."
        )
    }
    x <- .dropDependentColumns(x, fitRows)
    ## In one dimension, mclust's model names have only their first letter.
    if (ncol(x) == 1L) model <- substr(model, 1L, 1L)
    ## The M step of EVE and VVE is iterative, and dominates with fewer rows.
    maxRows <- if (model %in% c("EVE", "VVE")) 10000L else .nInitialRows
    isLarge <- length(fitRows) > maxRows && min(ncol(x), nClusters) > 1L
    selectFit <- if (isLarge) .selectMixtureFit else .selectMclustFit
    fit <- .runWithSeed(
        seed, selectFit(x[fitRows, , drop = FALSE], nClusters, model)
    )
    if (is.null(fit)) {
        .stopInputError(
            "mclust cannot fit ", nClusters, " clusters with the model ", model,
            ": a covariance is singular. Ask for fewer clusters or dimensions."
        )
    }
    labels <- if (isLarge) {
        fit$predictLabels(x)
    } else {
        mclust::predict.Mclust(fit, x)$classification
    }
    if (length(unique(labels)) < nClusters) {
        warning("mclust left some clusters empty.", call. = FALSE)
    }
    labels
}

## mclust's default initialization whitens the data, and can then miss clusters
## that only a few columns separate. Ward's method on the untransformed columns
## does not. Fits both, and selects by BIC.
.selectMclustFit <- function(data, n, model) {
    ## mclust looks for its own helpers in the frame that calls it.
    frame <- list2env(
        list(data = data, n = n, model = model),
        parent = asNamespace("mclust")
    )
    fitModel <- function(initialization) {
        code <- "Mclust(data, n, model, initialization = %s, verbose = FALSE)"
        eval(str2lang(sprintf(code, initialization)), frame)
    }
    defaultFit <- fitModel("NULL")
    if (ncol(data) == 1L) {
        return(defaultFit)
    }
    frame$rows <- sort(sample.int(nrow(data), min(nrow(data), .nInitialRows)))
    wardFit <- fitModel(
        "list(hcPairs = hc(data[rows, ], 'EII', use = 'VARS'), subset = rows)"
    )
    .selectByBic(defaultFit, wardFit)
}

## A BIC difference of 10 is the conventional threshold for strong evidence.
.selectByBic <- function(defaultFit, wardFit) {
    isWardBetter <- max(wardFit$bic, -Inf) > max(defaultFit$bic, -Inf) + 10
    if (isWardBetter) wardFit else defaultFit
}

## Drops constant and linearly dependent columns, by pivoted QR decomposition.
.dropDependentColumns <- function(x, fitRows) {
    centered <- scale(x[fitRows, , drop = FALSE], scale = FALSE)
    isVarying <- apply(
        x[fitRows, , drop = FALSE], 2L, function(v) any(v != v[1L])
    )
    if (!any(isVarying)) {
        .stopInputError("The embedding is the same for every spot.")
    }
    pivots <- qr(centered[, isVarying, drop = FALSE], tol = 1e-5)
    independent <- sort(pivots$pivot[seq_len(pivots$rank)])
    x[, which(isVarying)[independent], drop = FALSE]
}
