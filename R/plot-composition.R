#' Plot the labels or fractions in each group
#'
#' Draws [domainComposition()] as a stacked bar for each group, beside its
#' number of spots: by default, the cell types of each domain.
#'
#' @inheritParams plotDomains
#' @param key The column of `colData` with the labels, a vector of labels, or
#'   the name of fractions in `reducedDims`.
#' @param groupby The column of `colData` with the groups, or a vector.
#'
#' @return A ggplot.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 60, n_domains = 3, kind = "cells")
#' plotComposition(spe, "cell_type", "annotation")
#' @export
plotComposition <- function(
    spe, key = "cell_type", groupby = "domain", palette = NULL
) {
    .requireGgplot2()
    .checkExperiment(spe)
    .getColorableLabels(spe, key, "key")
    .getColorableLabels(spe, groupby, "groupby")
    colors <- .resolveColors(spe, key, palette)
    table <- domainComposition(spe, key, groupby)
    groups <- unique(as.character(table$group))
    table$label <- factor(table$label, unique(as.character(table$label)))
    table$position <- match(table$group, groups)
    sizes <- round(c(rowsum(table$n_spots, table$position)))
    .createPlot(table, ggplot2::aes(.data$fraction, .data$position)) +
        ggplot2::geom_col(
            ggplot2::aes(fill = .data$label), width = 0.8, orientation = "y",
            position = ggplot2::position_stack(reverse = TRUE)
        ) +
        .createLabelScale("fill", .getKeyTitle(key, "label"), colors) +
        ggplot2::scale_x_continuous(
            if (.isTableKey(spe, key)) "Mean fraction" else "Share of spots",
            labels = scales::label_percent(), expand = c(0, 0)
        ) +
        ggplot2::scale_y_reverse(
            .getKeyTitle(groupby, "group"), breaks = seq_along(groups),
            labels = .truncateLabels(groups),
            expand = ggplot2::expansion(add = 0.1),
            sec.axis = ggplot2::dup_axis(
                name = "Spots", labels = scales::label_comma()(sizes)
            )
        ) +
        ggplot2::theme(
            axis.ticks.y = ggplot2::element_blank(),
            axis.line.y.right = ggplot2::element_blank()
        )
}
