## The default weights from coordinates, exactly and in linear time.
##
## On [-1/2, 1/2], exp(-(u - v)^2) is the sum over k of phi_k(u) phi_k(v), with
## phi_k(u) = exp(-u^2) u^k sqrt(2^k / k!), and 13 terms reach rounding error.
## Summing products of phi over a set of spots gives its moments. Their squares
## add up to the kernel's sum over all ordered pairs of the set, and they add
## over sets, so all sums follow from the cells of the contingency table.
.nTerms <- 13L
.chunkSize <- 4096L

.createKernelSummer <- function(axes, sampleCodes, alpha) {
    duplicates <- .findDuplicateLocations(axes, sampleCodes)
    scales <- 2^(seq_len(.nTerms) - 1) / factorial(seq_len(.nTerms) - 1)
    scales <- as.vector(Reduce(outer, rep(list(scales), length(axes))))
    sumMoments <- function(spots) .computeMoments(axes, spots)
    sumSquares <- function(sums) sum(scales * sums^2)
    bySample <- .getGroupIndices(sampleCodes)
    function(classes, clusters, cells) {
        sums <- Reduce(`+`, lapply(bySample, function(spots) {
            .sumKernelByGroup(
                spots, classes, clusters, cells, sumMoments, sumSquares
            )
        }))
        ## Only pairs in one sample at distinct locations have weights.
        sets <- list(
            all = sampleCodes, class = classes, cluster = clusters, cell = cells
        )
        countSamplePairs <- function(set) {
            .countPairsWithin(.combineCodes(set, sampleCodes))
        }
        nCoincident <- vapply(sets, function(set) {
            if (!length(duplicates$spots)) {
                return(0)
            }
            .countPairsWithin(
                .combineCodes(set[duplicates$spots], duplicates$locations)
            )
        }, 0)
        fSums <- (sums - length(cells)) / 2 - nCoincident
        hSums <- vapply(sets, countSamplePairs, 0) - nCoincident - fSums
        alpha * c(
            discordant = fSums[["cluster"]] - fSums[["cell"]] +
                hSums[["class"]] - hSums[["cell"]],
            f = fSums[["all"]], h = hSums[["all"]]
        )
    }
}

## The kernel summed over ordered pairs, self-pairs included, of one sample:
## over all spots, within classes, within clusters and within cells.
.sumKernelByGroup <- function(
    spots, classes, clusters, cells, sumMoments, sumSquares
) {
    byClass <- rep(list(0), max(classes))
    byCluster <- rep(list(0), max(clusters))
    cell <- 0
    for (positions in .getGroupIndices(cells[spots])) {
        if (!length(positions)) next
        members <- spots[positions]
        sums <- sumMoments(members)
        class <- classes[members[1L]]
        cluster <- clusters[members[1L]]
        byClass[[class]] <- byClass[[class]] + sums
        byCluster[[cluster]] <- byCluster[[cluster]] + sums
        cell <- cell + sumSquares(sums)
    }
    c(
        all = sumSquares(Reduce(`+`, byClass)),
        class = sum(vapply(byClass, sumSquares, 0)),
        cluster = sum(vapply(byCluster, sumSquares, 0)),
        cell = cell
    )
}

## Without the constants of phi, which `sumSquares` applies.
.computeMoments <- function(axes, spots) {
    total <- 0
    for (start in seq.int(1L, length(spots), .chunkSize)) {
        chunk <- spots[start:min(start + .chunkSize - 1L, length(spots))]
        terms <- lapply(axes, function(axis) .computePowers(axis[chunk]))
        total <- total + switch(length(axes),
            colSums(terms[[1L]]),
            crossprod(terms[[1L]], terms[[2L]]),
            vapply(seq_len(.nTerms), function(k) {
                crossprod(terms[[1L]], terms[[2L]] * terms[[3L]][, k])
            }, numeric(.nTerms^2))
        )
    }
    as.vector(total)
}

.computePowers <- function(u) {
    columns <- vector("list", .nTerms)
    columns[[1L]] <- exp(-u * u)
    for (k in 2:.nTerms) columns[[k]] <- columns[[k - 1L]] * u
    powers <- unlist(columns)
    dim(powers) <- c(length(u), .nTerms)
    powers
}

## The spots that share their location with another, and a code per location.
.findDuplicateLocations <- function(axes, sampleCodes) {
    keys <- c(list(sampleCodes), axes)
    ordering <- do.call(order, c(keys, method = "radix"))
    ## After sorting, duplicates are adjacent. Each key filters the candidates.
    duplicates <- seq_len(length(ordering) - 1L)
    for (key in rev(keys)) {
        isEqual <- key[ordering[duplicates]] == key[ordering[duplicates + 1L]]
        duplicates <- duplicates[isEqual]
    }
    positions <- sort(union(duplicates, duplicates + 1L))
    list(
        spots = ordering[positions],
        locations = cumsum(!(positions - 1L) %in% duplicates)
    )
}
