#' Plot ligand-receptor pairs by sender and receiver type
#'
#' A large dot is significant at a false discovery rate of 5%, a small gray one
#' is not, and a combination without a dot was not tested.
#'
#' @param table The result of [findInteractions()] with `cell_type_key`, or some
#'   of its rows.
#' @param n_top The number of rows, by ascending q-value, whose pairs and types
#'   are shown.
#'
#' @return A ggplot, with a row per pair and a column per sender and receiver.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(1000, 60, n_domains = 3, kind = "cells")
#' genes <- rownames(spe)
#' pairs <- data.frame(ligand = genes[1:10], receptor = genes[11:20])
#' plotInteractions(findInteractions(spe, pairs, cell_type_key = "cell_type"))
#' @export
plotInteractions <- function(table, n_top = 30) {
    .requireGgplot2()
    table <- .checkResultTable(
        table,
        c("ligand", "receptor", "sender", "receiver", "pvalue", "qvalue"),
        "findInteractions() with cell_type_key"
    )
    table <- table[order(table$qvalue, table$pvalue), ]
    top <- utils::head(table, .checkInteger(n_top, "n_top", 1L))
    pairs <- unique(top[c("ligand", "receptor")])
    types <- unique(top[order(top$sender, top$receiver), ][
        c("sender", "receiver")
    ])
    table$row <- factor(.matchRows(table, pairs), seq_len(nrow(pairs)))
    table$column <- factor(.matchRows(table, types), seq_len(nrow(types)))
    table <- table[!is.na(table$row) & !is.na(table$column), ]
    maxScore <- 10
    table$score <- pmin(-log10(table$qvalue), maxScore)
    isCalled <- .isSignificant(table$qvalue)
    subtitle <- "Gray: tested, not significant"
    if (!any(isCalled)) {
        subtitle <- paste0("Nothing is significant at FDR 5%\n", subtitle)
    }
    .createPlot(table, ggplot2::aes(.data$column, .data$row)) +
        ggplot2::geom_blank() +
        ggplot2::geom_point(data = table[!isCalled, ], size = 1, col = "gray") +
        ggplot2::geom_point(
            ggplot2::aes(color = .data$score), table[isCalled, ], size = 4
        ) +
        ggplot2::scale_colour_viridis_c(
            "-log10 q", direction = -1, limits = c(0, maxScore),
            guide = if (any(isCalled)) "colourbar" else "none"
        ) +
        .createMatrixAxes(.formatArrows(types), .formatArrows(pairs)) +
        ggplot2::labs(
            x = "Sender -> receiver", y = "Ligand -> receptor",
            subtitle = subtitle
        )
}

## The index of each row of `table` in `keys`, by the two columns of `keys`.
.matchRows <- function(table, keys) {
    encodeRows <- function(rows) {
        codes <- Map(match, rows[names(keys)], keys)
        paste(codes[[1L]], codes[[2L]])
    }
    match(encodeRows(table), encodeRows(keys))
}

## A label for each row of the two columns of `keys`, named by its index.
.formatArrows <- function(keys) {
    parts <- lapply(keys, .truncateLabels, 20L)
    stats::setNames(paste(parts[[1L]], "->", parts[[2L]]), seq_len(nrow(keys)))
}
