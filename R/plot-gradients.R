#' Plot genes and cell types against the distance to a structure
#'
#' Draws the binned profiles of the most significant genes, then those of the
#' cell types. The inside of the group is shaded. A side with a q-value below
#' 0.05 is blue, and any other is gray. Open circles are nearer than
#' `min_distance`, and were not tested.
#'
#' @param spe The result of [findGradients()]. The counts are not read.
#' @param key The `key_added` of [findGradients()].
#' @param n_genes,n_cell_types The numbers of genes and of cell types to draw,
#'   by ascending p-value. The profiles of 20 genes are stored.
#'
#' @return A ggplot, with a panel per gene and cell type.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(600, 100, n_domains = 3, kind = "cells")
#' x <- SpatialExperiment::spatialCoords(spe)[, 1]
#' spe$region <- ifelse(x < median(x), "left", "right")
#' spe <- findGradients(spe, "region", "left", cell_type_key = "cell_type")
#' plotGradients(spe)
#' @export
plotGradients <- function(
    spe, key = "distance", n_genes = 8, n_cell_types = 8
) {
    .requireGgplot2()
    record <- .getGradientRecord(spe, key)
    n_genes <- .checkInteger(n_genes, "n_genes", 0L)
    n_cell_types <- .checkInteger(n_cell_types, "n_cell_types", 0L)
    profiles <- rbind(
        .selectProfiles(record, "gene", n_genes),
        .selectProfiles(record, "cell_type", n_cell_types)
    )
    if (is.null(profiles)) {
        .stopInputError(
            "There is no profile to draw with n_genes = ", n_genes,
            " and n_cell_types = ", n_cell_types, "."
        )
    }
    titles <- stats::setNames(profiles$title, profiles$panel)
    profiles$panel <- factor(profiles$panel, unique(profiles$panel))
    group <- .truncateLabels(toString(record$params[["group"]]))
    units <- c(
        gene = "Genes: counts per 10,000", cell_type = "Cell types: fraction"
    )
    .createPlot(profiles, ggplot2::aes(
        .data$distance, .data$value,
        group = .data$side, color = .data$significant
    )) +
        ggplot2::annotate(
            "rect", xmin = -Inf, xmax = 0, ymin = -Inf, ymax = Inf,
            fill = .plotColors[["shading"]]
        ) +
        ggplot2::geom_line() +
        ggplot2::geom_point(size = 0.9) +
        ggplot2::geom_point(
            data = profiles[abs(profiles$distance) < record$min_distance, ],
            shape = 21, fill = "white", size = 1.4
        ) +
        .createSignificanceScale("colour") +
        ggplot2::scale_y_continuous(limits = c(0, NA), n.breaks = 4L) +
        ggplot2::facet_wrap(
            "panel", ncol = 4L, scales = "free_y", axes = "all_x",
            labeller = ggplot2::as_labeller(titles[!duplicated(names(titles))])
        ) +
        ggplot2::labs(
            x = paste("Signed distance to", group),
            y = paste(units[unique(profiles$kind)], collapse = "; ")
        )
}

.getGradientRecord <- function(spe, key) {
    .checkExperiment(spe)
    isName <- is.character(key) && length(key) == 1L
    record <- if (isName) S4Vectors::metadata(spe)[[key]]
    if (!.isRecord(record) || is.null(record[["gene_profiles"]])) {
        .stopInputError(
            "There are no gradients named ", .formatNames(key),
            ": run findGradients()."
        )
    }
    record
}

## The bins of the `maxCount` top features of `kind`, "gene" or "cell_type".
.selectProfiles <- function(record, kind, maxCount) {
    tests <- as.data.frame(record[[paste0(kind, "s")]])
    profiles <- as.data.frame(record[[paste0(kind, "_profiles")]])
    features <- intersect(tests[[kind]], profiles[[kind]])
    do.call(rbind, lapply(utils::head(features, maxCount), function(name) {
        bins <- profiles[profiles[[kind]] == name, ]
        rows <- tests[tests[[kind]] == name, ]
        title <- if (kind == "gene") rows$symbol[1L] else name
        data.frame(
            bins[c("side", "distance", "value")],
            kind = kind, panel = paste(kind, name),
            title = .truncateLabels(title, 24L),
            significant = bins$side %in% rows$side[.isSignificant(rows$qvalue)],
            row.names = NULL
        )
    }))
}
