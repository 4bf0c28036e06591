## Reads the labels, values and expression that the plots draw.

.maxLabelCount <- 200L

.isString <- function(x) is.character(x) && length(x) == 1L && !is.na(x)

## The column of colData that `key` names, or `key` as a vector of the spots.
.getSpotColumn <- function(spe, key, option) {
    if (.isString(key)) {
        if (!key %in% .getColumnNames(spe)) {
            .stopInputError(
                option, " = '", key, "' is not a column of colData(spe); ",
                "there are ", .formatNames(.getColumnNames(spe)), "."
            )
        }
        key <- spe[[key]]
    }
    .alignLabels(spe, key, option)
}

## Whether `key` names a reduced dimension. A column of colData has priority.
.isTableKey <- function(spe, key) {
    .isString(key) && !key %in% .getColumnNames(spe) &&
        key %in% SingleCellExperiment::reducedDimNames(spe)
}

## The matrix of spots by columns that `key` is or names in reducedDims.
.getSpotTable <- function(spe, key) {
    tableNames <- SingleCellExperiment::reducedDimNames(spe)
    if (.isString(key) && key %in% tableNames) {
        key <- SingleCellExperiment::reducedDim(spe, key)
    } else if (is.null(dim(key))) {
        .stopInputError(
            "key = ", .formatNames(key), " is not in reducedDims(spe); there ",
            "are ", .formatNames(tableNames), "."
        )
    }
    values <- as.matrix(key)
    if (!is.numeric(values) || nrow(values) != ncol(spe)) {
        .stopInputError(
            "key must be a numeric table with a row for each of the ",
            ncol(spe), " spots."
        )
    }
    colnames(values) <- colnames(values) %||% seq_len(ncol(values))
    values
}

## A factor with its unused levels. For a table of fractions, each spot has the
## type with the largest fraction.
.getSpotLabels <- function(spe, key, option) {
    if (.isTableKey(spe, key)) {
        fractions <- .getSpotTable(spe, key)
        if (any(fractions < 0, na.rm = TRUE)) {
            .stopInputError(
                option, " = '", key, "' has negative values, so it does not ",
                "hold fractions. Use plotFractions() to map its columns."
            )
        }
        indices <- max.col(fractions, "first")
        indices[which(rowSums(fractions) == 0)] <- NA
        return(factor(indices, seq_len(ncol(fractions)), colnames(fractions)))
    }
    labels <- .getSpotColumn(spe, key, option)
    factor(
        labels, levels(labels) %||% sort(unique(labels), method = "radix")
    )
}

## As `.getSpotLabels()`, without unused levels, and few enough to color.
.getColorableLabels <- function(spe, key, option) {
    labels <- droplevels(.getSpotLabels(spe, key, option))
    if (nlevels(labels) > .maxLabelCount) {
        .stopInputError(
            option, if (.isString(key)) sprintf(" = '%s'", key),
            " has ", nlevels(labels), " different values, and at most ",
            .maxLabelCount, " can be distinguished by color. Use ",
            "plotValues() for a numeric column."
        )
    }
    labels
}

## The numbers that `key` is, or names in colData or else in one reducedDim.
.getSpotValues <- function(spe, key) {
    if (.isString(key) && !key %in% .getColumnNames(spe)) {
        tables <- Filter(
            function(table) key %in% colnames(table),
            as.list(SingleCellExperiment::reducedDims(spe))
        )
        if (length(tables) > 1L) {
            .stopInputError(
                "key = '", key, "' is a column of several reducedDims: ",
                .formatNames(names(tables)), ". Use plotFractions()."
            )
        }
        if (length(tables)) {
            return(as.numeric(tables[[1L]][, key]))
        }
    }
    values <- .getSpotColumn(spe, key, "key")
    if (!is.numeric(values) && !is.logical(values)) {
        .stopInputError(
            "key holds values of class ", class(values)[1L], ", not numbers. ",
            "Use plotDomains() for labels."
        )
    }
    as.numeric(values)
}

## The `option` of the result `key`, else of "domain", else of another result.
.getRecordedOption <- function(spe, key, option) {
    records <- Filter(.isRecord, S4Vectors::metadata(spe))
    keys <- c(if (.isString(key)) key, "domain", names(records))
    for (record in records[intersect(keys, names(records))]) {
        if (length(record$params[[option]])) {
            return(record$params[[option]])
        }
    }
    NULL
}

## Whether each spot is analyzed: `in_tissue` is not false, or the object was
## read with `all_spots`.
.flagTissueSpots <- function(spe) {
    flags <- spe[["in_tissue"]]
    if (is.null(flags) || isTRUE(.getRecordedOption(spe, NULL, "all_spots"))) {
        return(rep(TRUE, ncol(spe)))
    }
    values <- unique(flags)
    isFalse <- tolower(values) %in% c("0", "0.0", "false", "f", "no")
    !isFalse[match(flags, values)]
}

## The `rows` of the genes `geneNames`, and `labels` and `is_gene` of all rows.
.describeGenes <- function(spe, geneNames = NULL) {
    genes <- SummarizedExperiment::rowData(.fillMissingNames(spe))
    reply <- reticulate::py_to_r(
        .getPythonModule("r_adapter.gene_lookup")$describe_genes(
            .encodeTable(genes), as.list(enc2utf8(as.character(geneNames)))
        )
    )
    if (!is.null(reply$error)) .stopInputError(reply$error)
    reply
}

## A matrix of spots by `rows`: log(1 + counts) at the median depth. Only the
## rows in the mask `isGene` count toward the depth.
.computeLogExpression <- function(spe, rows, isGene, assay) {
    counts <- SummarizedExperiment::assay(
        spe, .checkAssay(spe, assay %||% "counts"), withDimnames = FALSE
    )
    if (!is.matrix(counts)) counts <- .asGeneralSparse(counts)
    depths <- as.vector(Matrix::crossprod(counts, as.numeric(isGene)))
    values <- t(as.matrix(counts[rows, , drop = FALSE]))
    if (!all(is.finite(depths)) || any(values < 0, depths < 0)) {
        .stopInputError(
            "The assay ", .formatNames(assay %||% "counts"), " has negative ",
            "or missing values: set assay.type to the raw counts."
        )
    }
    target <- stats::median(depths[depths > 0 & .flagTissueSpots(spe)])
    log1p(values * ifelse(depths > 0, target / depths, 0))
}
