## Validates the arguments of spARI() and perm_test(). Returns the labels as
## integer codes, and `sumWeights`, the function that sums the pair weights.
.prepareSpariInput <- function(
    classes, clusters, coords, distances, f, h, alpha, spe, samples
) {
    if (!is.null(spe)) {
        .checkSpe(spe)
        classes <- .getSpeLabels(spe, classes, "cell_type", "r_labels")
        clusters <- .getSpeLabels(spe, clusters, "cluster", "c_labels")
        samples <- .getSpeLabels(spe, samples, "sample_id", "samples")
        if (is.null(coords)) coords <- SpatialExperiment::spatialCoords(spe)
    }
    n <- length(classes)
    classes <- .checkLabels(classes, "r_labels", n)
    clusters <- .checkLabels(clusters, "c_labels", n)
    if (is.null(samples)) samples <- rep.int(1L, n)
    samples <- .checkLabels(samples, "samples", n)
    if (anyNA(samples)) .stopInputError("samples has missing values.")
    weights <- .createWeightFunctions(f, h, alpha)
    keptRows <- .findLabeledSpots(classes, clusters)
    sampleCodes <- .encodeLabels(samples[keptRows])
    sumWeights <- if (!is.null(distances)) {
        .createDistanceSummer(distances, n, keptRows, sampleCodes, weights)
    } else if (is.null(f) && is.null(h)) {
        .createKernelSummer(
            .normalizeCoords(coords, n, keptRows, sampleCodes), sampleCodes,
            alpha
        )
    } else {
        .createAllPairsSummer(
            .normalizeCoords(coords, n, keptRows, sampleCodes), sampleCodes,
            weights
        )
    }
    list(
        classes = .encodeLabels(classes[keptRows]),
        clusters = .encodeLabels(clusters[keptRows]),
        sumWeights = sumWeights
    )
}

.getSpeLabels <- function(spe, labels, defaultColumn, name) {
    if (is.null(labels)) labels <- defaultColumn
    if (!is.character(labels) || length(labels) != 1L) {
        return(labels)
    }
    columns <- SummarizedExperiment::colData(spe)
    if (!labels %in% names(columns)) {
        .stopInputError(
            "colData(spe) has no column ", .formatNames(labels), ": set ", name,
            " to one of ", .formatNames(names(columns)), "."
        )
    }
    columns[[labels]]
}

.checkLabels <- function(labels, name, n) {
    if (inherits(labels, "Rle")) labels <- S4Vectors::decode(labels)
    if (is.null(labels) || !is.atomic(labels)) {
        .stopInputError(name, " must be a vector, with a label for each spot.")
    }
    if (length(labels) != n) {
        .stopInputError(
            name, " has ", length(labels), " labels, but r_labels ", n, "."
        )
    }
    ## A level of NA, as addNA() makes, hides a missing label from is.na().
    if (anyNA(levels(labels))) as.character(labels) else labels
}

.findLabeledSpots <- function(classes, clusters) {
    keptRows <- seq_along(classes)
    if (anyNA(classes) || anyNA(clusters)) {
        keptRows <- which(!is.na(classes) & !is.na(clusters))
        nDropped <- length(classes) - length(keptRows)
        message("Spots left out for lack of a label: ", nDropped, ".")
    }
    if (length(keptRows) < 2L) {
        .stopInputError("At least two spots must have both labels.")
    }
    keptRows
}

.createWeightFunctions <- function(f, h, alpha) {
    if (!.isNumber(alpha) || alpha <= 0 || alpha >= 1) {
        .stopInputError("alpha_val must be a number between 0 and 1.")
    }
    list(
        f = .wrapWeightFunction(
            f, "f_func_input", function(t) alpha * exp(-t^2)
        ),
        h = .wrapWeightFunction(
            h, "h_func_input", function(t) -alpha * expm1(-t^2)
        )
    )
}

.wrapWeightFunction <- function(userWeight, name, defaultWeight) {
    if (is.null(userWeight)) {
        return(defaultWeight)
    }
    if (!is.function(userWeight)) {
        .stopInputError(name, " must be a function of distance.")
    }
    function(t) {
        values <- if (length(t)) userWeight(t) else numeric()
        if (!is.numeric(values) || !length(values) %in% c(1L, length(t)) ||
                !is.finite(sum(values, 0))) {
            .stopInputError(
                name, " must give a finite number for each distance."
            )
        }
        if (length(values) < length(t) &&
                any(values != c(userWeight(min(t)), userWeight(max(t))))) {
            .stopInputError(
                name, " must be vectorised, as pmin() and pmax() are."
            )
        }
        rep_len(values, length(t))
    }
}

## A vector for each axis, scaled to [-1/2, 1/2] within each sample.
.normalizeCoords <- function(coords, n, keptRows, sampleCodes) {
    if (is.null(coords)) .stopInputError("Give coords, dist_mat or spe.")
    coords <- as.matrix(coords)
    if (nrow(coords) != n || !ncol(coords) %in% seq_len(3L)) {
        .stopInputError(
            "coords must have ", n, " rows and one to three columns, not ",
            nrow(coords), " and ", ncol(coords), "."
        )
    }
    if (length(keptRows) < n) {
        if (is.null(rownames(coords))) rownames(coords) <- seq_len(n)
        coords <- coords[keptRows, , drop = FALSE]
    }
    coords <- unname(.checkFiniteMatrix(coords, "coords"))
    scaleAxis <- function(x) {
        width <- max(x) - min(x)
        if (width > 0) (x - min(x)) / width - 0.5 else 0 * x
    }
    lapply(seq_len(ncol(coords)), function(axis) {
        x <- as.numeric(coords[, axis])
        if (max(sampleCodes) > 1L) {
            stats::ave(x, sampleCodes, FUN = scaleAxis)
        } else {
            scaleAxis(x)
        }
    })
}
