#' Permutation test for spARI
#'
#' Tests whether [spARI()] is above zero, by shuffling both sets of labels over
#' the locations. It runs natively in R.
#'
#' That null is weak: any contiguous regions beat shuffled labels.
#' [scoreDomains()] shows the score of random tiles, which is a fairer baseline.
#'
#' @inheritParams spARI
#' @param use_parallel Distribute the replicates over `BPPARAM`. The result is
#'   the same either way.
#' @param replicate_times The number of shuffles.
#' @param random_seed The seed of the shuffles. R's random number generator
#'   state is preserved.
#' @param BPPARAM A BiocParallel back end.
#'
#' @return `c(spARI_obs = , "p-value" = )`. The p-value is one more than the
#'   number of replicates at or above the observed value, over one more than
#'   the number of replicates, so it is never 0.
#' @examples
#' data("spARI_example_data")
#' with(
#'     spARI_example_data,
#'     perm_test(true_labels, c1_labels, coords, use_parallel = FALSE)
#' )
#' @export
perm_test <- function(
    r_labels = NULL, c_labels = NULL, coords = NULL, dist_mat = NULL,
    f_func_input = NULL, h_func_input = NULL, alpha_val = 0.8, spe = NULL,
    use_parallel = TRUE, replicate_times = 100, random_seed = 42,
    samples = NULL, BPPARAM = BiocParallel::bpparam()
) {
    nReplicates <- .checkInteger(replicate_times, "replicate_times", 1L)
    seed <- .checkInteger(random_seed, "random_seed", 0L)
    if (!isTRUE(use_parallel) && !isFALSE(use_parallel)) {
        .stopInputError("use_parallel must be TRUE or FALSE.")
    }
    if (!use_parallel && !missing(BPPARAM)) {
        .stopInputError("BPPARAM cannot be used with use_parallel = FALSE.")
    }
    input <- .prepareSpariInput(
        r_labels, c_labels, coords, dist_mat, f_func_input, h_func_input,
        alpha_val, spe, samples
    )
    observed <- .computeSpari(input$classes, input$clusters, input$sumWeights)
    ## One seed per replicate makes the result independent of the scheduling.
    nullScores <- .runWithSeed(seed, {
        seeds <- sample.int(.Machine$integer.max, nReplicates)
        if (use_parallel) {
            BiocParallel::bplapply(
                seeds, .scorePermutation, input, BPPARAM = BPPARAM
            )
        } else {
            lapply(seeds, .scorePermutation, input)
        }
    })
    nExtreme <- sum(unlist(nullScores) >= observed[["spARI"]] - 1e-12)
    pvalue <- (1 + nExtreme) / (1 + nReplicates)
    c(spARI_obs = observed[["spARI"]], `p-value` = pvalue)
}

.scorePermutation <- function(seed, input) {
    labels <- .runWithSeed(
        seed, lapply(input[c("classes", "clusters")], sample)
    )
    .computeSpari(labels$classes, labels$clusters, input$sumWeights)[["spARI"]]
}
