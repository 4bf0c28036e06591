## Prints a name and seconds for each job of r_interface.py.
library(stbridge)

printSeconds <- function(name, job, repeats = 1) {
    times <- replicate(repeats, {
        start <- Sys.time()
        job()
        as.numeric(Sys.time() - start, units = "secs")
    })
    cat(name, median(times), "\n")
}

makeSpariArguments <- function(n) {
    set.seed(1)
    coords <- matrix(runif(2 * n), n)
    classes <- cut(coords[, 1], 7, labels = FALSE)
    clusters <- ifelse(runif(n) < 0.7, classes, sample(7, n, replace = TRUE))
    list(r_labels = classes, c_labels = clusters, coords = coords)
}

source("tests/testthat/helper-spari.R")
arguments <- makeSpariArguments(1e4)
printSeconds("pairs", function() {
    distances <- computeUnitDistances(arguments$coords)
    computeReferenceSpari(arguments$r_labels, arguments$c_labels, distances)
})
printSeconds("blocks", function() {
    do.call(spARI, c(arguments, f_func_input = function(t) 0.8 * exp(-t^2)))
})
printSeconds("linear", function() do.call(spARI, arguments), 21)
arguments <- makeSpariArguments(1e7)
printSeconds("huge", function() {
    spARI(arguments$r_labels, arguments$c_labels, arguments$coords)
})
arguments <- c(
    makeSpariArguments(4000),
    replicate_times = 1000, use_parallel = FALSE
)
printSeconds("permutations", function() do.call(perm_test, arguments))

spe <- simulateTissue(200000, 300, 7, kind = "cells", density = 0.25)
printSeconds("find_domains", function() findDomains(spe, 7), 5)
printSeconds("find_svgs", function() findSVGs(spe), 5)
