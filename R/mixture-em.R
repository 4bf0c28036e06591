## EM for mclust's covariance models, by matrix products. mclust's own EM loops
## over rows, and Mclust() runs it twice. The initializations, the constraints
## and the stopping rule here are those of .selectMclustFit().

## Returns a fit whose `predictLabels(x)` labels rows, or NULL if a
## covariance is singular from both initializations.
.selectMixtureFit <- function(data, nClusters, model) {
    center <- colMeans(data)
    centerRows <- function(x) x - rep(center, each = nrow(x))
    centered <- unname(centerRows(data))
    fitFromPartition <- function(rows, labels) {
        initialSteps <- .createEmSteps(centered[rows, ], model)
        steps <- .createEmSteps(centered, model)
        .runEm(steps, initialSteps$maximize(mclust::unmap(labels)))
    }
    rows <- sample.int(nrow(data), .nInitialRows)
    ## mclust looks for its own helpers in the frame that calls it.
    options <- mclust::mclust.options()
    tree <- do.call(
        "hc", list(data[rows, ], options$hcModelName, use = options$hcUse),
        envir = asNamespace("mclust")
    )
    defaultFit <- fitFromPartition(rows, mclust::hclass(tree, nClusters))
    rows <- sort(sample.int(nrow(data), .nInitialRows))
    tree <- stats::hclust(stats::dist(data[rows, ]), "ward.D2")
    wardFit <- fitFromPartition(rows, stats::cutree(tree, nClusters))
    fit <- .selectByBic(defaultFit, wardFit)
    if (!is.null(fit)) {
        fit$predictLabels <- function(x) {
            rowSteps <- .createEmSteps(centerRows(x), model)
            max.col(rowSteps$computeLogDensities(fit$parameters), "first")
        }
    }
    fit
}

## Iterates from `parameters`. Returns NULL if a covariance becomes singular.
.runEm <- function(steps, parameters) {
    tolerance <- mclust::emControl()$tol[1L]
    previous <- -Inf
    while (!is.null(parameters)) {
        densities <- steps$computeLogDensities(parameters)
        maxima <- densities[
            cbind(seq_len(nrow(densities)), max.col(densities, "first"))
        ]
        densities <- exp(densities - maxima)
        totals <- drop(densities %*% rep(1, ncol(densities)))
        logLikelihood <- sum(maxima, log(totals))
        parameters <- steps$maximize(densities / totals)
        change <- abs(logLikelihood - previous) / (1 + abs(logLikelihood))
        if (change <= tolerance) break
        previous <- logLikelihood
    }
    ## The penalty of the BIC is omitted: it is equal for all initializations.
    if (!is.null(parameters)) {
        list(parameters = parameters, bic = 2 * logLikelihood)
    }
}

## Returns the two steps of EM on the rows of `x`. `maximize(z)` gives the
## parameters for the responsibilities `z`, or NULL if they are degenerate.
## `computeLogDensities(parameters)` gives a rows by clusters matrix of joint
## log densities, up to a term per row whose sum over rows is 0.
.createEmSteps <- function(x, model) {
    steps <- if (model == "EEE") {
        .createSharedSteps(x)
    } else if (endsWith(model, "I")) {
        .createDiagonalSteps(x, model)
    } else {
        .createFullSteps(x, model)
    }
    maximize <- function(z) {
        sizes <- colSums(z)
        if (min(sizes) <= sqrt(.Machine$double.eps)) {
            return(NULL)
        }
        means <- crossprod(x, z) / rep(sizes, each = ncol(x))
        moments <- list(sizes = sizes, means = means)
        covariances <- steps$estimateCovariances(z, moments)
        ## Upper Cholesky factors, for each cluster or one for all.
        roots <- lapply(covariances, function(covariance) {
            tryCatch(chol(covariance), error = function(condition) NULL)
        })
        isSingular <- vapply(roots, .isSingularRoot, NA, minVariances)
        if (!length(roots) || any(isSingular)) {
            return(NULL)
        }
        logDeterminants <- vapply(roots, function(r) 2 * sum(log(diag(r))), 0)
        constants <- log(sizes / nrow(x)) -
            (logDeterminants + ncol(x) * log(2 * pi)) / 2
        list(means = means, roots = roots, constants = constants)
    }
    ## Smaller variances are rounding errors of the second moments.
    minVariances <- 1e-13 * colMeans(x^2)
    list(maximize = maximize, computeLogDensities = steps$computeLogDensities)
}

.isSingularRoot <- function(root, minVariances) {
    is.null(root) || !isTRUE(all(diag(root)^2 > minVariances))
}

## One covariance for all clusters. The log densities are then linear in `x`,
## and no step costs more than rows * columns * clusters.
.createSharedSteps <- function(x) {
    gram <- crossprod(x)
    augmented <- cbind(x, 1)
    list(
        estimateCovariances = function(z, moments) {
            between <- moments$means %*% (moments$sizes * t(moments$means))
            list((gram - between) / nrow(x))
        },
        computeLogDensities = function(parameters) {
            precision <- chol2inv(parameters$roots[[1L]])
            slopes <- precision %*% parameters$means
            ## The quadratic term is equal for all clusters, so its mean over
            ## rows gives the same responsibilities and log likelihood.
            intercepts <- parameters$constants -
                colSums(slopes * parameters$means) / 2 -
                sum(precision * gram) / (2 * nrow(x))
            augmented %*% rbind(slopes, intercepts)
        }
    )
}

.createDiagonalSteps <- function(x, model) {
    squares <- x^2
    features <- cbind(squares, x, 1)
    list(
        estimateCovariances = function(z, moments) {
            variances <- crossprod(z, squares) / moments$sizes -
                t(moments$means^2)
            covariances <- lapply(asplit(variances, 1L), function(values) {
                diag(as.vector(values))
            })
            .constrainCovariances(covariances, moments$sizes, model)
        },
        computeLogDensities = function(parameters) {
            precisions <- vapply(parameters$roots, diag, numeric(ncol(x)))^-2
            slopes <- precisions * parameters$means
            intercepts <- parameters$constants -
                colSums(slopes * parameters$means) / 2
            features %*% rbind(-precisions / 2, slopes, intercepts)
        }
    )
}

.createFullSteps <- function(x, model) {
    augmented <- cbind(x, 1)
    halves <- rep(0.5, ncol(x))
    previous <- list2env(list(axes = diag(ncol(x))))
    list(
        estimateCovariances = function(z, moments) {
            covariances <- lapply(seq_len(ncol(z)), function(k) {
                weights <- z[, k] / moments$sizes[k]
                ## The omitted rows together weigh less than a rounding error.
                rows <- which(weights > .Machine$double.eps / nrow(x))
                crossprod(x[rows, , drop = FALSE] * sqrt(weights[rows])) -
                    tcrossprod(moments$means[, k])
            })
            ## mclust iterates a shared orientation from the identity, so it
            ## converges sooner in the previous iteration's axes.
            axes <- previous$axes
            rotated <- lapply(covariances, function(s) t(axes) %*% s %*% axes)
            fitted <- lapply(
                .constrainCovariances(rotated, moments$sizes, model),
                function(s) axes %*% s %*% t(axes)
            )
            if (length(fitted)) {
                spectrum <- eigen(fitted[[1L]], symmetric = TRUE)
                assign("axes", spectrum$vectors, previous)
            }
            fitted
        },
        computeLogDensities = function(parameters) {
            vapply(seq_along(parameters$roots), function(k) {
                whitening <- backsolve(parameters$roots[[k]], diag(ncol(x)))
                shift <- -parameters$means[, k] %*% whitening
                parameters$constants[k] -
                    drop((augmented %*% rbind(whitening, shift))^2 %*% halves)
            }, numeric(nrow(x)))
        }
    )
}

## Returns the maximum likelihood covariances under `model`, or NULL, given the
## clusters' sample covariances. mclust's M step depends on the data only
## through those, so it runs on 2 * columns points per cluster that have them.
.constrainCovariances <- function(covariances, sizes, model) {
    nColumns <- nrow(covariances[[1L]])
    proportions <- sizes / sum(sizes)
    points <- do.call(rbind, lapply(covariances, function(covariance) {
        spectrum <- eigen(covariance, symmetric = TRUE)
        axes <- sqrt(nColumns * pmax(spectrum$values, 0)) * t(spectrum$vectors)
        rbind(axes, -axes)
    }))
    z <- diag(proportions / max(proportions)) %x% rep(1, 2L * nColumns)
    maximize <- getExportedValue("mclust", paste0("mstep", model))
    sigma <- maximize(points, z, warn = FALSE)$parameters$variance$sigma
    if (is.null(sigma) || !all(is.finite(sigma))) {
        return(NULL)
    }
    constrained <- asplit(unname(sigma), 3L)
    ## mclust assumes that each row of `z` sums to 1, which affects only a
    ## common factor. At the maximum, the mean of these traces is `nColumns`.
    traces <- tryCatch(
        mapply(
            function(fitted, sample) sum(chol2inv(chol(fitted)) * sample),
            constrained, covariances
        ),
        error = function(condition) NULL
    )
    if (!is.null(traces)) {
        lapply(constrained, `*`, sum(proportions * traces) / nColumns)
    }
}
