#' Convert between SpatialExperiment, AnnData and Seurat
#'
#' Assays, coordinates, sample ids, images, scale factors, reduced dimensions,
#' graphs and metadata are carried over, with factor levels and missing values
#' intact. Sparse matrices stay sparse. Anything that the target class cannot
#' store, such as an alternative experiment, is named in a warning, or for a
#' Seurat object in a message.
#'
#' These run the same code as `from_spe` and `to_spe` in Python. `asAnnData()`
#' needs the Python packages rpy2 and anndata2ri.
#'
#' @param spe A SpatialExperiment, a SingleCellExperiment with coordinates, or
#'   a Seurat object.
#' @param assay.type The assay that becomes `X`; the others become layers. The
#'   default is `"X"`, else `"counts"`, else the first.
#' @param adata A Python AnnData, as reticulate holds it, a Seurat object, or
#'   a SingleCellExperiment with coordinates.
#' @param sample_key The column of `obs` that becomes `sample_id`. The default
#'   is `"sample_id"`, the column recorded with a result, or `"sample"`: the
#'   first that holds several sections.
#' @param spatial_key The entry of `obsm` that becomes `spatialCoords`. The
#'   default is what the analyses use. Both keys apply only to an AnnData.
#' @return `asAnnData()` returns a Python AnnData. `asSpatialExperiment()`
#'   returns a SpatialExperiment, where `X` is the assay `counts` if it holds
#'   counts and no layer has that name, and otherwise the assay `X`.
#' @examples
#' spe <- simulateTissue(200, 30)
#' adata <- asAnnData(spe)
#' adata
#' asSpatialExperiment(adata)
#' @export
asAnnData <- function(spe, assay.type = NULL) {
    on.exit(.sharedObjects$spe <- NULL)
    .sharedObjects$spe <- .asSpatialExperiment(spe)
    .runAnalysis("conversion", NULL, list(assay = assay.type), extras = "r")
}

#' @rdname asAnnData
#' @export
asSpatialExperiment <- function(adata, sample_key = NULL, spatial_key = NULL) {
    options <- list(sample_key = sample_key, spatial_key = spatial_key)
    if (!.isSeurat(adata) && !methods::is(adata, "SingleCellExperiment")) {
        if (!is.environment(adata) && !reticulate::is_py_object(adata)) {
            .stopInputError(
                "Expected an AnnData, a Seurat object or a ",
                "SingleCellExperiment, not ", class(adata)[1L], "."
            )
        }
        options$adata <- adata
        return(.createSpe(.runAnalysis("conversion", NULL, options)))
    }
    if (length(unlist(options))) {
        .stopInputError("sample_key and spatial_key apply only to an AnnData.")
    }
    .asSpatialExperiment(adata)
}

## reticulate cannot pass an R object to rpy2, so both use this environment.
.sharedObjects <- new.env(parent = emptyenv())
