#' Fit a Gaussian process to each gene
#'
#' VISGP's sparse variational Gaussian process, fitted to depth-adjusted
#' counts, in each section apart. [findSVGs()] has the test.
#'
#' @inheritParams fitStaR
#' @inheritParams findSVGs
#' @param genes Gene names, symbols or ids. `fitVISGP()` takes by default all
#'   with 10 counts or more, and `predictVISGP()` all that were fitted.
#' @param ... Must be empty: an unknown option raises an error.
#' @param recipe `"fast"` fits the depth-adjusted residuals of [findSVGs()].
#'   `"published"` fits raw counts, by default with 20 learned inducing points
#'   and 25 steps.
#' @param kernel `"rbf"`, `"matern"` (smoothness 5/2), or `"sum"` for their
#'   mean.
#' @param n_inducing,learn_inducing,n_steps The number of inducing points,
#'   whether their locations are optimised for each gene, and the number of
#'   gradient steps. The defaults are 20 learned points and 25 steps or, for
#'   short length scales, up to 256 fixed points and 2 steps.
#' @param random_state The random seed.
#' @param model From `fitVISGP()`.
#' @param coords A matrix of locations, in the unit of the fitted coordinates.
#' @param sample The section, if several were fitted.
#'
#' @return A model, whose `table` has each gene's `length_scale` and
#'   `spatial_share`. `predictVISGP()` gives the posterior `mean` and `variance`
#'   of the spatial part, as genes by locations. Their unit is the gene's
#'   standard deviation.
#' @examples
#' spe <- simulateTissue(300, 60)
#' model <- fitVISGP(spe, rownames(spe)[1:3])
#' model$table
#' predictVISGP(model, SpatialExperiment::spatialCoords(spe)[1:2, ])
#' @export
fitVISGP <- function(
    spe, genes = NULL, ..., recipe = "fast", kernel = "rbf", n_inducing = NULL,
    learn_inducing = NULL, n_steps = NULL, random_state = 0, covariates = NULL,
    sample_key = NULL, assay.type = "counts", allow_fractional = FALSE,
    device = "auto", scheduler = NULL, subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions(...)
    .fitModel("VISGP", spe, options)
}

#' @rdname fitVISGP
#' @export
predictVISGP <- function(
    model, coords, genes = NULL, sample = NULL, device = "auto"
) {
    options <- .getUserOptions()
    .checkModel(model, "VISGP")
    if (is.data.frame(coords)) options$coords <- as.matrix(coords)
    options$model <- model$bytes
    posterior <- .callModel("VISGP", "predict", NULL, options)
    lapply(c(mean = 1L, variance = 2L), function(index) {
        .asGeneMatrix(posterior, rownames(coords), index)
    })
}
