#' Ripley's curves of highly expressing spots
#'
#' Measures how clustered the spots that highly express a gene are, by Ripley's
#' K and L, as the Spot2vector paper does. There are no p-values.
#'
#' In each section, a gene's threshold is the trough between the two leftmost
#' peaks of the density of log(1 + counts per 10,000), or the median if there is
#' one peak. Lengths are in spacings: the median distance from a spot to the
#' nearest other. Spots without counts are left out.
#'
#' @inheritParams findDomains
#' @param genes Gene names, symbols or ids.
#' @param denoised Values to use in place of the counts: the matrix of genes by
#'   spots that `denoise()` gives. It is matched to `spe` by its dimnames.
#' @param max_radius The radii are 1, 2 and so on up to this many spacings.
#' @param min_peak The minimum fraction of the spots in a peak. With 0, a single
#'   outlier is a peak.
#'
#' @return A list of two data frames, both with `gene`, `symbol` and `sample`,
#'   and the options in the attribute `"stbridge"`.
#'
#'   `scores` has the maxima `K` and `L`, which are `NA` for under two high
#'   spots; the `threshold`, whether it is a trough (`bimodal`) and the number
#'   of spots over it (`n_high`); and the section's `spacing`, in the unit of
#'   the coordinates, and `area`, in squared spacings.
#'
#'   `curves` has `K` and `L` at each `radius`, beside `K_random` and
#'   `L_random`, which spots picked at random from the section would give.
#' @examples
#' spe <- simulateTissue(600, 100)
#' result <- ripleyCurves(spe, rownames(spe)[1])
#' result$scores
#' with(result$curves, matplot(radius, cbind(L, L_random), type = "l"))
#' @export
ripleyCurves <- function(
    spe, genes, denoised = NULL, max_radius = 10, min_peak = 0.01,
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL,
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions()
    .runAnalysis("ripley", spe, .encodeDenoised(options))
}
