#' Spatially aware Rand index
#'
#' Compares a clustering with a reference partition, and weights each pair on
#' which they disagree by its distance. It runs natively in R.
#'
#' A pair of spots on which the partitions agree weighs 1. At distance
#' \eqn{t}, a pair that shares a cluster but not a reference class weighs
#' \eqn{f(t) = \alpha e^{-t^2}}, and one that shares a class but not a cluster
#' weighs \eqn{h(t) = \alpha - \alpha e^{-t^2}}. spRI is the mean weight, and
#' spARI is spRI adjusted for chance.
#'
#' Each axis of `coords` is scaled to \[0, 1\], section by section, and an axis
#' with one value is ignored. A distance of zero means "not recorded": \eqn{f}
#' and \eqn{h} count as 0 there, as they do for repeated locations and between
#' sections. Spots without a label are left out, with a message.
#'
#' From coordinates with the default weights, the result is exact and takes
#' linear time. Sparse distances take one pass. A custom \eqn{f} or \eqn{h}
#' with coordinates needs all pairs, and is limited to 100,000 spots in a
#' section.
#'
#' @param r_labels,c_labels The reference and the clustering, a label for each
#'   spot. With `spe` they may name columns of `colData(spe)`, and default to
#'   `"cell_type"` and `"cluster"`.
#' @param coords A matrix or data frame of one to three coordinates.
#' @param dist_mat Distances, used as they are and in preference to `coords`: a
#'   matrix, a sparse matrix, a `dist` object or a 0/1 adjacency matrix. A pair
#'   may be recorded on one side of the diagonal, or equally on both.
#' @param f_func_input,h_func_input Vectorised functions of distance, in place
#'   of the default \eqn{f} and \eqn{h}.
#' @param alpha_val \eqn{\alpha}, between 0 and 1.
#' @param spe A SpatialExperiment that holds the labels, the coordinates and,
#'   in `sample_id`, the sections.
#' @param samples Each spot's section, when there are several. With `spe` it
#'   may name a column.
#'
#' @return `c(spRI = , spARI = )`.
#' @seealso [perm_test()], [scoreDomains()]
#' @references The index is that of the spARI package by Yinqiao Yan.
#' @examples
#' data("spARI_example_data")
#' with(spARI_example_data, spARI(true_labels, c1_labels, coords))
#' with(spARI_example_data, spARI(true_labels, c2_labels, coords))
#' @export
spARI <- function(
    r_labels = NULL, c_labels = NULL, coords = NULL, dist_mat = NULL,
    f_func_input = NULL, h_func_input = NULL, alpha_val = 0.8, spe = NULL,
    samples = NULL
) {
    input <- .prepareSpariInput(
        r_labels, c_labels, coords, dist_mat, f_func_input, h_func_input,
        alpha_val, spe, samples
    )
    .computeSpari(input$classes, input$clusters, input$sumWeights)
}

## `sumWeights(classes, clusters, cells)` sums f and h over the pairs on which
## the partitions disagree (`discordant`), and over all pairs (`f`, `h`).
.computeSpari <- function(classes, clusters, sumWeights) {
    cells <- .combineCodes(classes, clusters)
    nPairs <- choose(length(classes), 2)
    p <- .countPairsWithin(classes) / nPairs
    q <- .countPairsWithin(clusters) / nPairs
    pBoth <- .countPairsWithin(cells) / nPairs
    sums <- sumWeights(classes, clusters, cells) / nPairs
    spRI <- 1 - p - q + 2 * pBoth + sums[["discordant"]]
    expected <- p * q + (1 - p) * (1 - q) +
        (1 - p) * q * sums[["f"]] + p * (1 - q) * sums[["h"]]
    if (expected == 1) {
        return(c(spRI = 1, spARI = 1))
    }
    c(spRI = spRI, spARI = (spRI - expected) / (1 - expected))
}

.encodeLabels <- function(labels) {
    if (is.factor(labels)) labels <- as.integer(labels)
    match(labels, unique(labels))
}

## Codes for the combinations of two sets of codes.
.combineCodes <- function(a, b) {
    size <- as.numeric(max(a)) * max(b)
    if (size > length(a)) {
        return(.encodeLabels(a + (b - 1) * max(a)))
    }
    combined <- a + (b - 1L) * max(a)
    cumsum(tabulate(combined, size) > 0L)[combined]
}

.countPairsWithin <- function(codes) sum(choose(tabulate(codes), 2))

## The indices of each of the codes 1, 2 and so on.
.getGroupIndices <- function(codes) {
    levels <- as.character(seq_len(max(codes)))
    split(seq_along(codes), structure(codes, levels = levels, class = "factor"))
}

## The callback of scoreDomains(), whose labels Python has checked and encoded.
.computeSpariFromCodes <- function(classes, clusters, coords, samples) {
    spARI(classes, clusters, coords, samples = samples)[["spARI"]]
}
