#' Plot the top markers of each group
#'
#' Draws a dot plot. A dot's area is the fraction of the group's spots in which
#' the gene is detected. Its color is the mean log-normalized count, min-max
#' scaled across the groups.
#'
#' @inheritParams plotDomains
#' @param groupby The column of `colData` with the groups, or a vector.
#' @param table The result of [findDomainMarkers()] for the genes of `spe`. By
#'   default it is computed.
#' @param n_genes The number of markers per group.
#' @param assay.type,allow_fractional As in [findDomainMarkers()].
#'
#' @return A ggplot, with a row for each group and a column for each gene.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' plotMarkers(simulateTissue(600, 60, n_domains = 3), "annotation")
#' @export
plotMarkers <- function(
    spe, groupby = "domain", table = NULL, n_genes = 3, palette = NULL,
    assay.type = NULL, allow_fractional = NULL
) {
    .requireGgplot2()
    .checkExperiment(spe)
    geneCount <- .checkInteger(n_genes, "n_genes", 1L)
    groups <- .getColorableLabels(spe, groupby, "groupby")
    groups <- droplevels(replace(groups, !.flagTissueSpots(spe), NA))
    colors <- .resolveColors(spe, groupby, palette)[levels(groups)]
    table <- table %||% findDomainMarkers(
        spe, groupby, n_genes = geneCount, assay.type = assay.type,
        allow_fractional = allow_fractional
    )
    rows <- .selectMarkerRows(spe, table, geneCount)
    genes <- .describeGenes(spe)
    assay <- assay.type %||% .getRecordedOption(spe, groupby, "assay.type")
    values <- .computeLogExpression(spe, rows, genes$is_gene, assay)
    dots <- .summarizeByGroup(values, groups)
    .drawDotPlot(dots, genes$labels[rows], colors) +
        ggplot2::labs(x = NULL, y = .getKeyTitle(groupby, "group"))
}

## The unique rows of `spe` of the first `geneCount` markers of each group.
.selectMarkerRows <- function(spe, table, geneCount) {
    table <- .checkResultTable(
        table, c("group", "gene", "gene_index"), "findDomainMarkers()"
    )
    ranks <- stats::ave(seq_len(nrow(table)), table$group, FUN = seq_along)
    table <- table[ranks <= geneCount, ]
    geneNames <- rownames(spe)[table$gene_index]
    isMismatch <- table$gene_index > nrow(spe)
    if (!is.null(geneNames)) isMismatch <- isMismatch | geneNames != table$gene
    if (any(isMismatch, na.rm = TRUE)) {
        .stopInputError(
            "table is from an object with other rows: gene_index does not ",
            "match for ", .formatNames(table$gene[which(isMismatch)]), "."
        )
    }
    unique(table$gene_index)
}

## A row for each group and column of `values`. Spots without a group are
## excluded.
.summarizeByGroup <- function(values, groups) {
    values <- values[!is.na(groups), , drop = FALSE]
    groups <- groups[!is.na(groups)]
    means <- rowsum(values, groups) / tabulate(groups)
    scaled <- apply(means, 2L, function(x) {
        (x - min(x)) / max(diff(range(x)), 1e-12)
    })
    data.frame(
        group = factor(levels(groups), levels(groups))[row(means)],
        position = c(col(means)), mean = c(means), scaled_mean = c(scaled),
        detected = c(rowsum((values > 0) + 0, groups) / tabulate(groups))
    )
}

.drawDotPlot <- function(dots, symbols, colors) {
    dots$symbol <- symbols[dots$position]
    .createPlot(dots, ggplot2::aes(.data$position, .data$group)) +
        ggplot2::geom_point(
            ggplot2::aes(size = .data$detected, fill = .data$scaled_mean),
            shape = 21, stroke = 0.25, color = "#555555"
        ) +
        ggplot2::annotate(
            "point", x = 0, y = names(colors), color = unname(colors),
            shape = 15, size = 3
        ) +
        .createColormapScale(
            "Reds", "Mean expression", c(0, 1),
            breaks = c(0, 1), labels = c("lowest", "highest")
        ) +
        ggplot2::scale_size_area(
            "Detected in", max_size = 5, limits = c(0, 1),
            breaks = c(0.1, 0.5, 1), labels = scales::label_percent()
        ) +
        ggplot2::scale_x_continuous(
            breaks = seq_along(symbols), labels = .truncateLabels(symbols),
            expand = ggplot2::expansion(add = 0.6),
            guide = ggplot2::guide_axis(angle = 90)
        ) +
        ggplot2::scale_y_discrete(
            labels = .truncateLabels, limits = rev(names(colors))
        ) +
        ggplot2::theme(legend.key.height = grid::unit(0.8, "lines"))
}
