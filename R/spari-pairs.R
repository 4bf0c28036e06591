## Weights summed pair by pair: for `dist_mat`, or a user-defined f or h.
.maxAllPairsSpots <- 100000L
.maxDenseSpots <- 50000L # as in core/limits.py
.blockSize <- 2^20

## `pairs` lists spots i and j with their weights f and h.
.sumPairWeights <- function(pairs, classes, clusters) {
    sameClass <- classes[pairs$i] == classes[pairs$j]
    sameCluster <- clusters[pairs$i] == clusters[pairs$j]
    c(
        discordant = sum(pairs$f[sameCluster > sameClass]) +
            sum(pairs$h[sameClass > sameCluster]),
        f = sum(pairs$f), h = sum(pairs$h)
    )
}

.weightPairs <- function(i, j, t, sampleCodes, weights) {
    isRecorded <- t > 0 & sampleCodes[i] == sampleCodes[j]
    t <- t[isRecorded]
    list(
        i = i[isRecorded], j = j[isRecorded], f = weights$f(t), h = weights$h(t)
    )
}

## Iterates over all pairs i < j of each group of spots, a block at a time.
.createBlockSummer <- function(groups, getDistances, sampleCodes, weights) {
    function(classes, clusters, cells) {
        total <- c(discordant = 0, f = 0, h = 0)
        for (spots in groups) {
            offsets <- seq_along(spots) - 1L
            for (block in split(offsets, cumsum(offsets / .blockSize) %/% 1)) {
                i <- spots[sequence(block)]
                j <- rep.int(spots[block + 1L], block)
                pairs <- .weightPairs(
                    i, j, getDistances(i, j), sampleCodes, weights
                )
                total <- total + .sumPairWeights(pairs, classes, clusters)
            }
        }
        total
    }
}

.createAllPairsSummer <- function(axes, sampleCodes, weights) {
    if (max(tabulate(sampleCodes)) > .maxAllPairsSpots) {
        .stopInputError(
            "A custom f or h needs all pairs, which is limited to ",
            .maxAllPairsSpots, " spots per section. Give a sparse dist_mat, ",
            "or use the default weights."
        )
    }
    getDistances <- function(i, j) {
        sqrt(Reduce(`+`, lapply(axes, function(x) (x[i] - x[j])^2)))
    }
    .createBlockSummer(
        .getGroupIndices(sampleCodes), getDistances, sampleCodes, weights
    )
}

.createDistanceSummer <- function(
    distances, n, keptRows, sampleCodes, weights
) {
    if (isS4(distances) && methods::is(distances, "sparseMatrix")) {
        general <- methods::as(distances, "generalMatrix")
        stored <- Matrix::mat2triplet(methods::as(general, "CsparseMatrix"))
        if (is.null(stored$x)) stored$x <- rep(1, length(stored$i))
        distances <- .createTriplets(
            stored$i, stored$j, stored$x, dim(distances)
        )
    }
    isSparse <- inherits(distances, "stbridge_triplets")
    if (!isSparse && n > .maxDenseSpots) {
        .stopInputError(
            "A dense dist_mat is limited to ", .maxDenseSpots, " spots. ",
            "Give coords or a sparse dist_mat."
        )
    }
    if (!isSparse) distances <- as.matrix(distances)
    size <- if (isSparse) distances$size else dim(distances)
    if (any(size != n)) {
        .stopInputError(
            "dist_mat must be ", n, " x ", n, ", not ", size[1L], " x ",
            size[2L], "."
        )
    }
    if (isSparse) {
        pairs <- .getStoredPairs(distances, keptRows, sampleCodes, weights)
        return(function(classes, clusters, cells) {
            .sumPairWeights(pairs, classes, clusters)
        })
    }
    getDistances <- function(i, j) {
        .mergeTriangles(
            distances[cbind(keptRows[i], keptRows[j])],
            distances[cbind(keptRows[j], keptRows[i])]
        )
    }
    .createBlockSummer(
        .getGroupIndices(sampleCodes), getDistances, sampleCodes, weights
    )
}

## A sparse matrix that needs no package, with each entry stored once.
.createTriplets <- function(i, j, x, size) {
    structure(
        list(i = i, j = j, x = as.numeric(x), size = size),
        class = "stbridge_triplets"
    )
}

.getStoredPairs <- function(stored, keptRows, sampleCodes, weights) {
    position <- integer(stored$size[1L])
    position[keptRows] <- seq_along(keptRows)
    i <- position[stored$i]
    j <- position[stored$j]
    isUsed <- i > 0L & j > 0L & i != j
    low <- pmin(i, j)[isUsed]
    high <- pmax(i, j)[isUsed]
    ordering <- order(low, high, method = "radix")
    low <- low[ordering]
    high <- high[ordering]
    x <- stored$x[isUsed][ordering]
    ## After sorting, the entries (i, j) and (j, i) are adjacent.
    duplicates <- which(diff(low) == 0L & diff(high) == 0L)
    mirrored <- numeric(length(x))
    mirrored[duplicates] <- x[duplicates + 1L]
    first <- setdiff(seq_along(x), duplicates + 1L)
    t <- .mergeTriangles(x[first], mirrored[first])
    .weightPairs(low[first], high[first], t, sampleCodes, weights)
}

## A distance may be stored above the diagonal, below it, or equally in both.
.mergeTriangles <- function(upper, lower) {
    if (is.character(upper) || !is.finite(sum(upper, lower, 0)) ||
            min(upper, lower, 0) < 0) {
        .stopInputError("dist_mat must hold finite, non-negative numbers.")
    }
    t <- pmax(upper, lower)
    if (any(abs(upper - lower) > 1e-6 * t & upper > 0 & lower > 0)) {
        .stopInputError(
            "dist_mat gives a pair two distances: make it symmetric."
        )
    }
    t
}
