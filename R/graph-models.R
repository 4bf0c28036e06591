#' Fit StaR or Spot2vector
#'
#' StaR is a graph variational autoencoder whose prior, a smoothed PCA, is the
#' same for every seed. Spot2vector has one encoder on the spatial graph and
#' one on the expression graph, and also denoises. For domains alone, use
#' `findDomains(spe, method = "star")` or `"spot2vector"`.
#'
#' @section Recipes:
#' The defaults shown are those of `recipe = "fast"`, which initialises the
#' encoders from a PCA. `"published"` initialises them randomly, and changes the
#' defaults of omitted options. An option that is passed overrides the recipe.
#'
#' * StaR: `n_epochs = 800` and `learning_rate = 0.001`.
#' * Spot2vector: `loss = "published"`, `n_epochs = 1500`,
#'   `learning_rate = 0.0001`, `reverse_edges = TRUE` and
#'   `precision = "float32"`. Every step decodes all genes.
#'
#' @inheritParams findDomains
#' @param ... Must be empty: an unknown option raises an error.
#' @param recipe `"fast"` or `"published"`; see Recipes.
#' @param n_genes The number of highly variable genes.
#' @param n_hidden,n_latent The widths of the hidden and latent layers.
#' @param prior Whether to use StaR's prior. For StaR, `FALSE` replaces it with
#'   N(0, I).
#' @param alpha The strength of the prior's Laplacian smoothing.
#' @param beta The weight of the prior's term in the loss.
#' @param anneal Whether that weight rises from 0 to `beta` during training.
#' @param swa Whether to average the weights over the last quarter of training.
#' @param n_epochs The number of epochs. If it is omitted and the fast recipe
#'   uses mini-batches, the default is a number of steps instead. 0 gives the
#'   untrained model.
#' @param learning_rate,weight_decay The settings of the Adam optimiser.
#' @param batch_size Spots per mini-batch. By default all spots form one batch,
#'   unless there are more than 16,384 or their activations would exceed 2 GB.
#' @param n_neighbors,radius The spatial graph links each spot to its
#'   `n_neighbors` nearest, or to all within `radius`. Pass at most one of them.
#' @param n_similar The number of nearest neighbours in the expression graph.
#' @param reverse_edges Whether a spot aggregates over the spots that have it as
#'   a neighbour in the expression graph, instead of over its own neighbours.
#' @param loss `"counts"` is the zero-inflated negative binomial likelihood of
#'   the counts, given each spot's depth. `"zinb"` applies that likelihood to
#'   log-normalized values, and `"published"` is the authors' surrogate for it.
#' @param epsilon The offset in the published loss. Passing it changes the
#'   default `loss` to that one.
#' @param theta_penalty The penalty on the inverse dispersions.
#' @param train_mix,mix The weight of the expression encoder in training and in
#'   the embedding. By default `mix` is chosen from the data.
#' @param genes_per_step The number of genes decoded in each step.
#' @param precision The type of the decoders' matrix products in training.
#'   `"auto"` selects bfloat16 on a CPU that has instructions for it.
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one.
#'
#' @return A model, for [embedSpots()] and, if it is Spot2vector, [denoise()].
#' @examples
#' spe <- simulateTissue(300, 60, n_domains = 3)
#' fitStaR(spe, n_hidden = 32, n_latent = 8, n_epochs = 20)
#' @export
fitStaR <- function(
    spe, ..., recipe = "fast", n_genes = 3000, n_hidden = 512, n_latent = 30,
    prior = TRUE, alpha = 0.5, beta = 0.05, anneal = TRUE, swa = TRUE,
    n_epochs = 80, learning_rate = 0.002, weight_decay = 1e-4,
    batch_size = NULL, n_neighbors = 6, radius = NULL, sample_key = NULL,
    assay.type = "counts", allow_fractional = FALSE, random_state = 0,
    device = "auto", subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions(...)
    .fitModel("StaR", spe, options)
}

#' @rdname fitStaR
#' @export
fitSpot2vector <- function(
    spe, ..., recipe = "fast", n_genes = 8000, n_hidden = 512, n_latent = 32,
    n_similar = 4, reverse_edges = FALSE, loss = "counts", epsilon = 0.01,
    theta_penalty = 1e-4, train_mix = 0.5, mix = NULL, prior = FALSE,
    beta = 0.01, genes_per_step = 512, precision = "auto", n_epochs = 100,
    learning_rate = 0.002, weight_decay = 1e-4, batch_size = NULL,
    n_neighbors = 6, radius = NULL, sample_key = NULL, assay.type = "counts",
    allow_fractional = FALSE, random_state = 0, device = "auto",
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions(...)
    .fitModel("Spot2vector", spe, options)
}

#' Denoise expression and divide a domain, with Spot2vector
#'
#' @inheritParams embedSpots
#' @param model From [fitSpot2vector()].
#' @param genes Gene names, symbols or ids. The default is all the model's.
#' @param quantity `"expression"`, or another parameter of the decoded
#'   distribution: `"inverse_dispersion"` (theta) or `"dropout"` (the
#'   probability of an excess zero).
#' @param domain The domain to divide, a value of the column `groupby`.
#' @param n_subdomains The number of subdomains.
#' @param groupby The column of `colData` with the domains.
#' @param key_added The name of the column to write.
#'
#' @return `denoise()` gives a matrix of genes by spots; expression is log(1 +
#'   counts per 10,000). `findSubdomains()` gives `spe`, with the factor
#'   `subdomain` in `colData`, and each one's best 100 markers against the
#'   others in `metadata(spe)$subdomain$markers`.
#' @examples
#' spe <- simulateTissue(300, 60, n_domains = 3)
#' model <- fitSpot2vector(spe, n_hidden = 32, n_latent = 8, n_epochs = 20)
#' denoise(model, spe)[1:3, 1:3]
#' spe <- findSubdomains(model, spe, "domain_1", groupby = "annotation")
#' table(spe$subdomain)
#' @export
denoise <- function(model, spe, genes = NULL, ..., quantity = "expression") {
    options <- .getUserOptions(...)
    values <- .applyModel(model, "denoise", spe, options, "Spot2vector")
    .asGeneMatrix(values, colnames(spe))
}

#' @rdname denoise
#' @export
findSubdomains <- function(
    model, spe, domain, n_subdomains = 2, groupby = "domain",
    key_added = "subdomain", ...
) {
    options <- .getUserOptions(...)
    .writeResult(
        spe, .applyModel(model, "subdomains", spe, options, "Spot2vector")
    )
}
