#' Model single cells in their niches, with scVIVA
#'
#' A variational autoencoder whose latent space encodes a cell's state and its
#' neighbourhood. It is for single cells with cell types, not for spots.
#' `runScVIVA()` fits it and stores the latent space. `mapQuery()` fits only
#' the batch effects of new data, which may lack some genes and cell types.
#' Use its model for the query, and the first model for the reference.
#'
#' @inheritParams fitStaR
#' @param cell_type_key The column of `colData` with the cell types. A cell
#'   without one is modelled, but is in no niche. For `mapQuery()`, the default
#'   is the column that `model` was fitted with.
#' @param ... `runScVIVA()` passes these to `fitScVIVA()`, where an unknown
#'   option raises an error. `mapQuery()` takes `n_epochs`, and the options of
#'   [embedSpots()].
#' @param recipe `"fast"` or `"published"`. The latter trains for more epochs at
#'   a constant learning rate, and changes the defaults to `batch_size = 128`,
#'   `learning_rate = 0.001` and `precision = "float32"`. An option that is
#'   passed overrides the recipe.
#' @param n_neighbors The number of cells in a niche.
#' @param n_components The number of principal components that describe the
#'   cells of a niche.
#' @param likelihood The distribution of the counts: `"poisson"` or `"nb"`.
#' @param latent_prior `"standard"` (normal) or `"mixture"` (of Gaussians).
#' @param classifier Whether the loss includes a cell type classifier on the
#'   latent mean.
#' @param niche_weight The weight of the niche terms in the loss.
#' @param n_epochs The number of epochs. By default it is chosen from the number
#'   of cells, up to 400.
#' @param patience Stop early once the loss of the held-out cells has not
#'   improved for this many epochs.
#' @param train_share The fraction of the cells to train on. The others are held
#'   out.
#' @param batch_size Cells per mini-batch.
#' @param batch_key The column that names each cell's batch. The default is one
#'   batch.
#' @param use_rep A `reducedDim` that describes the neighbours, instead of
#'   `n_components` principal components.
#' @param key_added The stem of the names written.
#' @param model A fitted scVIVA model.
#'
#' @return `fitScVIVA()` and `mapQuery()` give a model. `runScVIVA()` gives
#'   `spe`, with `X_scviva` in `reducedDims` and the model in
#'   `metadata(spe)$scviva$model`.
#' @seealso [nicheDE()], [nicheComposition()]
#' @examples
#' spe <- simulateTissue(400, 60, kind = "cells")
#' spe <- runScVIVA(spe, n_epochs = 10)
#' S4Vectors::metadata(spe)$scviva$model
#' @export
fitScVIVA <- function(
    spe, cell_type_key = "cell_type", ..., recipe = "fast", n_neighbors = 20,
    n_components = 10, n_hidden = 128, n_latent = 10, likelihood = "poisson",
    latent_prior = "standard", classifier = TRUE, niche_weight = 10,
    n_epochs = NULL, patience = NULL, train_share = 0.9, batch_size = 256,
    learning_rate = 0.005, weight_decay = 1e-6, precision = "auto",
    batch_key = NULL, use_rep = NULL, sample_key = NULL, assay.type = "counts",
    allow_fractional = FALSE, random_state = 0, device = "auto",
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions(...)
    .fitModel("scVIVA", spe, options)
}

#' @rdname fitScVIVA
#' @export
runScVIVA <- function(spe, ..., key_added = "scviva") {
    options <- .getUserOptions()
    .checkExperiment(spe)
    .callModel("scVIVA", "check_output_keys", spe, options, counts = FALSE)
    model <- fitScVIVA(spe, ...)
    options$device <- model$options$device
    result <- .applyModel(model, "annotation", spe, options)
    result$record$model <- model
    .writeResult(spe, result)
}

#' @rdname fitScVIVA
#' @export
mapQuery <- function(model, spe, cell_type_key = NULL, ..., batch_key = NULL) {
    options <- .getUserOptions(...)
    .asModel(.applyModel(model, "map_query", spe, options, "scVIVA"))
}

#' scVIVA's expression and niches
#'
#' @inheritParams denoise
#' @param model From [fitScVIVA()].
#' @param batch Decode every cell as if it were in this batch.
#' @param observed Return the observed neighbourhood of each cell, rather than
#'   the one predicted from its counts.
#'
#' @return `normalisedExpression()`: each gene's expected fraction of a cell's
#'   counts, as genes by cells. `nicheComposition()`: cells by types.
#'   `nicheState()`: cells by types by components, the mean embedding of the
#'   neighbours of each type; an observed one is zero for an absent type.
#' @examples
#' spe <- simulateTissue(400, 60, kind = "cells")
#' model <- fitScVIVA(spe, n_epochs = 10)
#' head(nicheComposition(model, spe))
#' dim(nicheState(model, spe, observed = TRUE))
#' normalisedExpression(model, spe)[1:3, 1:3]
#' @export
nicheComposition <- function(model, spe, observed = FALSE, ...) {
    options <- .getUserOptions(...)
    fractions <- .applyModel(model, "niche_composition", spe, options, "scVIVA")
    t(.asGeneMatrix(fractions, colnames(spe)))
}

#' @rdname nicheComposition
#' @export
nicheState <- function(model, spe, observed = FALSE, ...) {
    options <- .getUserOptions(...)
    states <- .applyModel(model, "niche_state", spe, options, "scVIVA")
    dimnames(states) <- list(colnames(spe), model$cell_types, NULL)
    states
}

#' @rdname nicheComposition
#' @export
normalisedExpression <- function(model, spe, genes = NULL, batch = NULL, ...) {
    options <- .getUserOptions(...)
    fractions <- .applyModel(model, "normalised", spe, options, "scVIVA")
    .asGeneMatrix(fractions, colnames(spe))
}

#' Differential expression with scVIVA
#'
#' `lvmDE()` gives the probability that a cell of a group differs from one of
#' the reference. Segmentation errors assign neighbours' molecules to a cell,
#' so `nicheDE()` also compares the neighbours, to distinguish the group's
#' markers from that contamination.
#'
#' @inheritParams nicheComposition
#' @param groupby The column of `colData` with the groups. The default is the
#'   cell types.
#' @param group,reference One or several groups (by default each in turn), and
#'   the one to compare with (by default all the rest).
#' @param cell_type Take only cells of this type, as to compare it between
#'   domains.
#' @param ... `device`, as in [embedSpots()]. An unknown option raises an error.
#' @param n_draws The number of pairs of posterior draws.
#' @param delta,fdr The minimum log2 fold change, and the posterior expected
#'   false discovery rate of `is_de`. `nicheDE()` also accepts one value for
#'   each of four comparisons: the group with the reference, the group with its
#'   neighbours, those neighbours with the reference, and those neighbours with
#'   the reference's.
#' @param pseudocount Added to both expression fractions. By default it is
#'   estimated from the genes that are nearly absent from a group.
#' @param batch_correction Whether to distribute the draws evenly over the
#'   batches, instead of using each cell's.
#' @param n_neighbors,radius A cell's neighbours are the cells of other types
#'   among its `n_neighbors` nearest, or within `radius`. Pass at most one of
#'   them.
#' @param min_local The `local_probability` that a marker must exceed.
#' @param random_state The random seed of the draws.
#' @param sample_key,assay.type,allow_fractional As in [fitScVIVA()]. Each
#'   defaults to the value that `model` was fitted with.
#'
#' @return A data frame with a row for each group and gene: `lfc_median`,
#'   `probability`, `is_de` and the groups' sizes. `nicheDE()` adds the
#'   neighbours' columns, `local_probability` and `is_marker`.
#' @examples
#' spe <- simulateTissue(400, 60, kind = "cells")
#' model <- fitScVIVA(spe, n_epochs = 100)
#' markers <- nicheDE(model, spe, group = spe$cell_type[1])
#' head(markers[c("gene", "lfc_median", "is_de", "is_marker")])
#' @export
nicheDE <- function(
    model, spe, groupby = NULL, group = NULL, reference = NULL, ...,
    cell_type = NULL, n_draws = 5000, delta = 0.15, fdr = 0.05,
    pseudocount = NULL, batch_correction = FALSE, n_neighbors = 6,
    radius = NULL, min_local = 0.5, random_state = 0, sample_key = NULL,
    assay.type = NULL, allow_fractional = NULL
) {
    options <- .getUserOptions(...)
    .applyModel(model, "niche_de", spe, options, "scVIVA")
}

#' @rdname nicheDE
#' @export
lvmDE <- function(
    model, spe, groupby = NULL, group = NULL, reference = NULL, ...,
    cell_type = NULL, n_draws = 5000, delta = 0.15, fdr = 0.05,
    pseudocount = NULL, batch_correction = FALSE, random_state = 0,
    sample_key = NULL, assay.type = NULL, allow_fractional = NULL
) {
    options <- .getUserOptions(...)
    .applyModel(model, "differential_expression", spe, options, "scVIVA")
}
