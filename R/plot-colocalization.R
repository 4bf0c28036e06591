#' Plot attraction and avoidance between cell types
#'
#' Draws each pair's log2 enrichment as a heatmap, with a dot where the q-value
#' is below 0.05. Types with similar neighbors are adjacent. The diagonal and
#' untested pairs are gray.
#'
#' @param table The result of [findColocalization()], or some of its rows.
#'
#' @return A ggplot.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 60, n_domains = 4, kind = "cells")
#' plotColocalization(findColocalization(spe, "cell_type"))
#' @export
plotColocalization <- function(table) {
    .requireGgplot2()
    table <- .checkResultTable(
        table, c("source", "target", "log2_enrichment", "qvalue"),
        "findColocalization()"
    )
    effects <- .createPairMatrix(table, "log2_enrichment")
    limit <- .clipValues(max(abs(effects), 0, na.rm = TRUE), 1, 3)
    profiles <- .clipValues(replace(effects, is.na(effects), 0), -limit, limit)
    diag(profiles) <- limit
    tree <- stats::hclust(stats::dist(profiles), "average")
    types <- factor(rownames(effects), rownames(effects)[tree$order])
    tiles <- data.frame(
        source = types[row(effects)], target = types[col(effects)],
        log2_enrichment = c(effects),
        qvalue = c(.createPairMatrix(table, "qvalue"))
    )
    .createPlot(tiles, ggplot2::aes(.data$target, .data$source)) +
        ggplot2::geom_tile(ggplot2::aes(fill = .data$log2_enrichment)) +
        ggplot2::geom_point(
            data = tiles[.isSignificant(tiles$qvalue), ],
            shape = 21, size = 1.8, stroke = 0.3, fill = "black",
            color = "white"
        ) +
        .createDivergingScale("fill", "log2 enrichment", limit) +
        .createMatrixAxes(.truncateLabels) +
        ggplot2::coord_fixed(expand = FALSE) +
        ggplot2::labs(
            x = NULL, y = NULL,
            title = sprintf("Colocalization (dots: q < %g)", .plotFdr)
        ) +
        ggplot2::theme(
            axis.line = ggplot2::element_blank(),
            axis.ticks = ggplot2::element_blank()
        )
}

## A symmetric matrix of types by types, with NA for pairs that are not listed.
.createPairMatrix <- function(table, columnName) {
    pairs <- c(as.character(table$source), as.character(table$target))
    types <- sort(unique(pairs), method = "radix")
    indices <- matrix(match(pairs, types), ncol = 2L)
    values <- matrix(NA_real_, length(types), length(types))
    values[rbind(indices, indices[, 2:1])] <- table[[columnName]]
    dimnames(values) <- list(types, types)
    values
}
