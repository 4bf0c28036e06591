#' Name and merge domains
#'
#' Renames labels, and merges those that get the same name. Markers and sums
#' that are computed afterward use the new labels. The labels count as your own
#' data, so [findDomains()] does not replace them.
#'
#' @param spe A SpatialExperiment or SingleCellExperiment with labels.
#' @param mapping A named vector or list, whose names are the labels to change
#'   and whose values are their new names. A name that is not a label raises an
#'   error. All labels change at once, so two can be swapped.
#' @param key The name of the column of `colData` with the labels.
#'
#' @return `spe`, with the new labels as a factor. The `description` in
#'   `metadata(spe)[[key]]` lists the changes.
#' @examples
#' spe <- findDomains(simulateTissue(600, 100, n_domains = 3), 3)
#' spe <- renameDomains(spe, c("1" = "tumor", "2" = "stroma", "3" = "tumor"))
#' table(spe$domain)
#' @export
renameDomains <- function(spe, mapping, key = "domain") {
    options <- .getUserOptions()
    .checkExperiment(spe)
    key <- options[["key"]] %||% "domain"
    if (!is.character(key) || length(key) != 1L) {
        .stopInputError("key must be the name of a column of colData(spe).")
    }
    options$mapping <- .encodeMapping(mapping)
    metadata <- S4Vectors::metadata(spe)
    colorsKey <- paste0(key, "_colors")
    options$stored_colors <- metadata[[colorsKey]]
    renamed <- .runAnalysis("renaming", spe, options, counts = FALSE)
    for (name in names(renamed$obs)) spe[[name]] <- renamed$obs[[name]]
    if (colorsKey %in% names(metadata)) metadata[[colorsKey]] <- renamed$colors
    ## cbind() leaves one record per object under the same key.
    indices <- which(names(metadata) == key)
    for (index in seq_along(renamed$record_updates)) {
        update <- renamed$record_updates[[index]]
        metadata[[indices[index]]][names(update)] <- update
    }
    S4Vectors::metadata(spe) <- metadata
    spe
}

.encodeMapping <- function(mapping) {
    labels <- names(mapping)
    if (is.null(labels) || anyDuplicated(labels)) {
        .stopInputError(
            "mapping must be named by the old labels, each once, as in ",
            "c(\"1\" = \"tumor\", \"2\" = \"stroma\")."
        )
    }
    if (anyNA(mapping)) .stopInputError("mapping must not be NA.")
    lapply(as.list(mapping), as.vector)
}
