#' Map domains or other labels
#'
#' Draws a panel for each section, with the y axis pointing down as in an image.
#' Spots are sized from their spacing. Those whose `in_tissue` is false are not
#' drawn. A plot of more than 50,000 spots is rasterized: where spots share a
#' pixel, it shows the label of one of them, or their mean value.
#'
#' @param spe A SpatialExperiment, or a SingleCellExperiment with coordinates.
#' @param key The column of `colData` with the labels, or a vector with a label
#'   for each spot. Missing labels are gray. For the name of fractions in
#'   `reducedDims`, each spot has the type with the largest fraction.
#' @param image Whether to draw over each section's image in `imgData`, if it
#'   has one. Of several, the one with the largest scale factor is used.
#' @param palette Colors named by label, which override those of
#'   [domainColors()].
#' @param sample_key The column of `colData` with the sections, or a vector. The
#'   default is the one that an earlier analysis recorded, else `sample_id`.
#'
#' @return A ggplot.
#' @seealso [plotValues()], [plotGenes()] and [plotFractions()] map numbers.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 60, n_domains = 3, n_sections = 2)
#' plotDomains(spe, "annotation", palette = c(domain_1 = "black"))
#' @export
plotDomains <- function(
    spe, key = "domain", image = TRUE, palette = NULL, sample_key = NULL
) {
    .requireGgplot2()
    spe <- .asSpatialExperiment(spe)
    labels <- .getColorableLabels(spe, key, "key")
    colors <- .resolveColors(spe, key, palette)
    viewports <- .createViewports(spe, key, sample_key, image)
    map <- .tabulateMap(viewports, list(labels))
    .createMapPlot(map, viewports) +
        .createLabelScale("fill", .getKeyTitle(key, "label"), colors)
}

.getKeyTitle <- function(key, default) if (.isString(key)) key else default

#' Map a numeric column
#'
#' Draws one value per spot as [plotDomains()] draws labels. All sections share
#' the color scale, and missing values are gray.
#'
#' @inheritParams plotDomains
#' @param key A numeric column of `colData`, a column of a matrix in
#'   `reducedDims` such as one cell type's fraction, or a vector with a value
#'   for each spot.
#' @param limits The range of the color scale. The default is the 1st to the
#'   99th percentile.
#'
#' @return A ggplot.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 60, n_domains = 3)
#' spe$depth <- Matrix::colSums(SummarizedExperiment::assay(spe))
#' plotValues(spe, "depth")
#' @export
plotValues <- function(
    spe, key, limits = NULL, image = TRUE, sample_key = NULL
) {
    .requireGgplot2()
    spe <- .asSpatialExperiment(spe)
    if (missing(key)) .stopInputError("key must be given.")
    isRange <- is.numeric(limits) && length(limits) == 2L &&
        all(is.finite(limits)) && limits[1L] < limits[2L]
    if (!is.null(limits) && !isRange) {
        .stopInputError("limits must be two numbers in increasing order.")
    }
    values <- .getSpotValues(spe, key)
    viewports <- .createViewports(spe, key, sample_key, image)
    map <- .tabulateMap(viewports, list(values))
    .createMapPlot(map, viewports) + .createColormapScale(
        "viridis", .truncateLabels(.getKeyTitle(key, "value")),
        limits %||% .computeRobustRange(map$spots$value)
    )
}

#' Map genes
#'
#' Draws log(1 + counts), after scaling each spot to the median depth, as
#' [plotDomains()] draws labels. A gene's color scale runs from zero to the 99th
#' percentile of the spots that express it. With several genes, each panel's
#' title gives that limit, and the legend is relative to it.
#'
#' @inheritParams plotDomains
#' @param names Up to 60 gene names, symbols or ids.
#' @param denoised The matrix of genes by spots that [denoise()] gives, to draw
#'   instead of the counts. It is matched to `spe` by its dimnames.
#' @param assay.type The assay with the counts. The default is the one that an
#'   earlier analysis recorded, else `"counts"`.
#'
#' @return A ggplot, with a panel for each gene and section.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 60, n_domains = 3)
#' plotGenes(spe, rownames(spe)[1:2])
#' @export
plotGenes <- function(
    spe, names, image = TRUE, denoised = NULL, sample_key = NULL,
    assay.type = NULL
) {
    .requireGgplot2()
    spe <- .asSpatialExperiment(spe)
    if (missing(names)) .stopInputError("names must be given.")
    genes <- .describeGenes(spe, .checkMapNames(names, "names"))
    values <- if (is.null(denoised)) {
        assay <- assay.type %||% .getRecordedOption(spe, "svg", "assay.type")
        .computeLogExpression(spe, genes$rows, genes$is_gene, assay)
    } else {
        .selectDenoised(spe, genes$rows, denoised)
    }
    colnames(values) <- genes$labels[genes$rows]
    .plotColumns(
        .createViewports(spe, "svg", sample_key, image), values, "magma_r",
        "Expression", function(x) .computeRobustRange(x[x > 0])[2L]
    )
}

#' Map cell type fractions or other scores
#'
#' Draws each column of a table as [plotDomains()] draws labels. A column's
#' color scale runs from zero to its 99th percentile, but at least to 0.1 (or to
#' the maximum of the columns, if that is lower). If the table has negative
#' values, the scales are centered on zero. With several columns, each panel's
#' title gives its limit, and the legend is relative to it.
#'
#' @inheritParams plotDomains
#' @param key The name of a matrix in `reducedDims`, such as the result of
#'   [deconvolveSpots()], [scoreGeneSets()] or [findPatterns()], or a matrix
#'   with a row for each spot, in the order of `spe`.
#' @param columns The names of up to 60 columns. The default is all.
#'
#' @return A ggplot, with a panel for each column and section.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' reference <- simulateTissue(600, 200, kind = "cells")
#' plotFractions(deconvolveSpots(simulateTissue(600, 200), reference))
#' @export
plotFractions <- function(
    spe, key = "cell_fractions", columns = NULL, image = TRUE, sample_key = NULL
) {
    .requireGgplot2()
    spe <- .asSpatialExperiment(spe)
    table <- .getSpotTable(spe, key)
    if (is.numeric(columns)) columns <- as.character(columns)
    columns <- .checkMapNames(columns %||% colnames(table), "columns")
    if (!all(columns %in% colnames(table))) {
        .stopInputError(
            "key has no column ",
            .formatNames(setdiff(columns, colnames(table))), "; it has ",
            .formatNames(colnames(table)), "."
        )
    }
    values <- table[, columns, drop = FALSE]
    viewports <- .createViewports(spe, key, sample_key, image)
    title <- .getKeyTitle(key, "value")
    if (any(table < 0, na.rm = TRUE)) {
        return(.plotColumns(viewports, values, "coolwarm", title, function(x) {
            .computeRobustRange(abs(x))[2L]
        }))
    }
    ## The lower bound keeps an absent type's noise from filling its scale.
    minLimit <- min(0.1, max(values, 0, na.rm = TRUE))
    .plotColumns(viewports, values, "magma_r", title, function(x) {
        max(.computeRobustRange(x)[2L], minLimit)
    })
}

.checkMapNames <- function(values, option) {
    if (is.factor(values)) values <- as.character(values)
    if (!is.character(values) || anyNA(values)) {
        .stopInputError(option, " must be a character vector without NA.")
    }
    if (!length(values) %in% seq_len(60L)) {
        .stopInputError(
            "Set ", option, " to between 1 and 60 names, not ", length(values),
            "."
        )
    }
    values
}

## A matrix of the spots of `spe` by its `rows`. Spots without a value are NA.
.selectDenoised <- function(spe, rows, denoised) {
    genes <- rownames(spe)[rows]
    if (!is.matrix(denoised) || !all(genes %in% rownames(denoised))) {
        .stopInputError(
            "denoised must be the matrix that denoise() gives, with the rows ",
            .formatNames(setdiff(genes, rownames(denoised))), "."
        )
    }
    spots <- seq_len(ncol(spe))
    if (!identical(colnames(denoised), colnames(spe)) ||
            ncol(denoised) != ncol(spe)) {
        spots <- match(colnames(spe), colnames(denoised))
        if (all(is.na(spots)) || anyDuplicated(colnames(spe)) ||
                anyDuplicated(colnames(denoised))) {
            .stopInputError(
                "The columns of denoised must be the spots of spe, in the ",
                "same order or with unique names."
            )
        }
    }
    t(denoised[genes, spots, drop = FALSE])
}

## Maps each column of `values` up to its `computeLimit()`. A ggplot has one
## fill scale, so several columns are divided by their limits.
.plotColumns <- function(viewports, values, colormap, title, computeLimit) {
    map <- .tabulateMap(
        viewports, lapply(seq_len(ncol(values)), \(i) unname(values[, i]))
    )
    limits <- vapply(
        split(map$spots$value, map$spots$column), computeLimit, 0,
        USE.NAMES = FALSE
    )
    limits[limits <= 0] <- 1
    unitRange <- c(if (colormap == "coolwarm") -1 else 0, 1)
    title <- .truncateLabels(title)
    titles <- .truncateLabels(colnames(values), 24L)
    if (length(limits) == 1L) {
        return(
            .createMapPlot(map, viewports, "value", titles) +
                .createColormapScale(colormap, title, limits * unitRange)
        )
    }
    map$spots$relative <- map$spots$value / limits[map$spots$column]
    titles <- sprintf("%s\nlimit %.3g", titles, limits)
    .createMapPlot(map, viewports, "relative", titles) + .createColormapScale(
        colormap, paste0(title, "\n(% of limit)"), unitRange,
        labels = scales::label_percent()
    )
}
