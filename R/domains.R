#' Find spatial domains
#'
#' Partitions tissue into regions with similar gene expression. The default
#' method is a consensus of Gaussian mixture models over several smoothing
#' scales. It needs no training and is deterministic.
#'
#' The Python package does the work, so both languages give the same result.
#' Passing `NULL` for an option selects its default.
#'
#' @param spe A SpatialExperiment with raw counts, or a SingleCellExperiment
#'   with coordinates in the `reducedDim` `"spatial"` or in `colData`. An option
#'   that names a column of `colData` also takes a vector with a value per spot.
#' @param n_domains The number of domains, up to 100. By default it is
#'   chosen from the data.
#' @param method `"consensus"`, `"prior"` for StaR's prior, or the trained
#'   models `"star"` and `"spot2vector"`.
#' @param ... For the trained models, the options of [fitStaR()] and
#'   [fitSpot2vector()].
#' @param n_genes The number of genes to select. The default is 2,000 for
#'   `"consensus"`, 3,000 for `"prior"`, and the model's own for a trained
#'   model.
#' @param pool_size The number of neighbouring spots that `"consensus"` sums
#'   before clustering. By default it is selected from the depth, and is 1 in
#'   sections of under 6,000 spots.
#' @param alpha The strength of the Laplacian smoothing in `"prior"` and
#'   `"star"`, by default 0.5.
#' @param cluster The clustering method, if not the default of `method`:
#'   `"consensus"`, `"mixture"`, `"mclust"`, `"bayesian"`, `"leiden"` or
#'   `"louvain"`.
#' @param smooth `FALSE` clusters cell types instead of regions: there is no
#'   pooling, spatial smoothing or neighbor vote, and `n_domains` is required.
#'   `cluster` then defaults to `"mixture"`, and Spot2vector's `mix` to 0.8.
#' @param use_rep A `reducedDim` to use instead of the counts.
#' @param sample_key The column of `colData` that names each spot's section, if
#'   `sample_id` does not.
#' @param batch_key The groups between which technical differences are removed.
#'   The default is the sections; a constant column removes none.
#' @param n_neighbors,radius A spot's neighbours are its 6 nearest, or
#'   `n_neighbors`, or all within `radius`.
#' @param assay.type The assay that holds the counts. `NULL` selects the assay
#'   of the earlier result that is used, if any, and otherwise `"counts"`.
#' @param allow_fractional Accept counts that are not integers, as
#'   decontamination tools write them.
#' @param key_added The stem of the names written.
#' @param random_state The seed for training and for some clustering methods.
#' @param scheduler The address of a Dask scheduler, or a client made through
#'   reticulate, whose workers share the work. They must be able to read this
#'   package's directory, and have its Python dependencies.
#' @param subset.row The genes to analyze, as a logical, integer or character
#'   vector. The others do not count toward a spot's depth, and get `NA` in
#'   `rowData`.
#' @param BPPARAM A BiocParallelParam, whose number of workers is the number of
#'   threads. By default that is the number that BLAS uses, up to 8. The threads
#'   that train a model follow `OMP_NUM_THREADS`.
#'
#' @return `spe`, with the factor `domain` (numbered from the largest) and
#'   `domain_confidence` (from 0 to 1) in `colData`, and the embedding
#'   `X_domain` in `reducedDims`. `metadata(spe)$domain` holds the options, a
#'   `description` for a methods section and, if the number of domains was
#'   chosen, the `evidence`. Its `supported` is `FALSE` if several domains were
#'   requested of data without any spatial pattern. With several sections,
#'   `sharing` says which of them have each domain.
#' @examples
#' spe <- simulateTissue(600, 100, n_domains = 3)
#' spe <- findDomains(spe, n_domains = 3)
#' table(spe$domain, spe$annotation)
#' @export
findDomains <- function(
    spe, n_domains = NULL, method = "consensus", ..., n_genes = NULL,
    pool_size = NULL, alpha = NULL, cluster = NULL, smooth = TRUE,
    use_rep = NULL, sample_key = NULL, batch_key = NULL, n_neighbors = NULL,
    radius = NULL, assay.type = NULL, allow_fractional = NULL,
    key_added = "domain", random_state = 0, scheduler = NULL,
    subset.row = NULL, BPPARAM = NULL
) {
    options <- .getUserOptions(...)
    counts <- is.null(options[["use_rep"]]) ||
        !is.null(options[["assay.type"]])
    extras <- .getRequiredExtras(options[["method"]])
    .writeResult(spe, .runAnalysis("domains", spe, options, counts, extras))
}
