## Converts the options that follow Bioconductor's conventions.

## `subset.row` as a logical for each row of `spe`.
.getGeneMask <- function(spe, rows) {
    if (is.null(rows)) {
        return(NULL)
    }
    if (methods::is(rows, "Rle")) rows <- as.vector(rows)
    if (is.character(rows)) {
        unknown <- setdiff(rows, rownames(spe))
        if (length(unknown)) {
            .stopInputError(
                "subset.row has ", length(unknown), " names that are not in ",
                "rownames(spe): ", .formatNames(unknown), "."
            )
        }
        rows <- which(rownames(spe) %in% rows)
    }
    isValid <- if (is.logical(rows)) {
        length(rows) == nrow(spe)
    } else {
        is.numeric(rows) && all(rows == round(rows), abs(rows) <= nrow(spe)) &&
            (all(rows >= 0) || all(rows <= 0))
    }
    if (!isValid) {
        .stopInputError(
            "subset.row must be row names, indices of one sign up to ",
            nrow(spe), ", or a logical vector of length ", nrow(spe), "."
        )
    }
    mask <- replace(logical(nrow(spe)), rows, TRUE)
    if (!any(mask)) .stopInputError("subset.row selects no gene.")
    .as1dArray(mask)
}

.getWorkerCount <- function(BPPARAM) {
    if (is.null(BPPARAM)) {
        return(NULL)
    }
    if (!methods::is(BPPARAM, "BiocParallelParam")) {
        .stopInputError(
            "BPPARAM must be a BiocParallelParam, such as ",
            "BiocParallel::MulticoreParam(2), not ", class(BPPARAM)[1L], "."
        )
    }
    max(as.integer(BiocParallel::bpnworkers(BPPARAM)), 1L)
}
