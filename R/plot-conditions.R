#' Plot the differences between conditions
#'
#' Draws the rows with the smallest p-values in one table of
#' [compareConditions()], each with its q-value.
#'
#' @param result The result of [compareConditions()].
#' @param table `"abundance"` draws each replicate's fraction of each group.
#'   `"colocalization"` and `"expression"` draw the differences from the
#'   baseline, in color where the q-value is below 0.05.
#' @param n_rows The maximum number of rows.
#'
#' @return A ggplot.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(1200, 60, n_domains = 3, n_sections = 6)
#' spe$treated <- as.integer(factor(spe$sample_id)) > 3
#' result <- compareConditions(spe, "treated", "sample_id", expression = FALSE)
#' plotConditions(result)
#' plotConditions(result, "colocalization")
#' @export
plotConditions <- function(result, table = "abundance", n_rows = 20) {
    .requireGgplot2()
    tests <- .getConditionTable(result, table)
    rows <- utils::head(
        tests[order(tests$pvalue), ], .checkInteger(n_rows, "n_rows", 1L)
    )
    rows$position <- seq_len(nrow(rows))
    conditions <- sort(unique(as.character(tests$condition)), method = "radix")
    baseline <- as.character(rows$baseline[1L])
    plot <- if (table == "abundance") {
        .plotReplicateFractions(rows, result$replicates, baseline, conditions)
    } else {
        .plotConditionEffects(rows, table, baseline, conditions)
    }
    qvalues <- ifelse(
        is.na(rows$qvalue), "untested", sprintf("q = %.2g", rows$qvalue)
    )
    plot +
        ggplot2::scale_y_reverse(
            NULL, breaks = rows$position, expand = c(0, 0),
            limits = c(nrow(rows), 0) + 0.5,
            labels = .formatTestLabels(rows, table, length(conditions) > 1L),
            sec.axis = ggplot2::dup_axis(labels = qvalues)
        ) +
        ggplot2::theme(
            axis.ticks.y = ggplot2::element_blank(),
            axis.line.y.right = ggplot2::element_blank()
        )
}

.getConditionTable <- function(result, table) {
    tableNames <- c("abundance", "colocalization", "expression")
    if (!is.character(table) || !isTRUE(table %in% tableNames)) {
        .stopInputError("table must be one of ", .formatNames(tableNames), ".")
    }
    if (!is.list(result) || !all(c(table, "replicates") %in% names(result))) {
        .stopInputError(
            "result must be the result of compareConditions(), with all its ",
            "tables."
        )
    }
    .checkResultTable(
        result[[table]], c("condition", "baseline", "pvalue", "qvalue"),
        paste(table, "from compareConditions()")
    )
}

.formatTestLabels <- function(rows, table, showCondition) {
    parts <- lapply(rows, .truncateLabels, 24L)
    labels <- switch(table,
        abundance = paste(parts$groupby, parts[["group"]]),
        colocalization = paste(
            parts$groupby, parts$source, "with", parts$target
        ),
        expression = paste(parts$symbol, "in", parts$groupby, parts[["group"]])
    )
    if (showCondition) sprintf("%s (%s)", labels, parts$condition) else labels
}

.plotReplicateFractions <- function(rows, replicates, baseline, conditions) {
    points <- merge(
        rows[c("groupby", "group", "condition", "position")], replicates,
        by = c("groupby", "group"), suffixes = c("_tested", "")
    )
    points$condition <- factor(points$condition, c(baseline, conditions))
    isBaseline <- points$condition == baseline
    points$position <- points$position + ifelse(isBaseline, -0.18, 0.18)
    isTested <- points$condition == as.character(points$condition_tested)
    points <- points[which(isBaseline | isTested), ]
    colors <- c(
        .plotColors[["muted"]], rep_len(.conditionColors, length(conditions))
    )
    stripes <- seq(1L, nrow(rows), by = 2L)
    .createPlot(points, ggplot2::aes(.data$fraction, .data$position)) +
        ggplot2::annotate(
            "rect", xmin = -Inf, xmax = Inf, ymin = stripes - 0.5,
            ymax = stripes + 0.5, fill = .plotColors[["shading"]]
        ) +
        ggplot2::geom_point(
            ggplot2::aes(color = .data$condition), alpha = 0.8, size = 1.8
        ) +
        ggplot2::scale_colour_manual(
            NULL, values = stats::setNames(colors, levels(points$condition)),
            labels = .truncateLabels
        ) +
        ggplot2::scale_x_continuous(
            "Fraction of each replicate", limits = c(0, NA),
            labels = function(fractions) paste0(100 * fractions, "%")
        )
}

.plotConditionEffects <- function(rows, table, baseline, conditions) {
    isExpression <- table == "expression"
    if (isExpression) rows$effect <- rows$log2_fold_change
    rows$effect[is.na(rows$effect)] <- 0
    rows$significant <- .isSignificant(rows$qvalue)
    title <- paste0(
        if (isExpression) "log2 fold change" else "Change in log2 enrichment",
        if (length(conditions) == 1L) {
            paste0(", ", .truncateLabels(conditions, 16L))
        },
        " vs. ", .truncateLabels(baseline, 16L)
    )
    .createPlot(rows, ggplot2::aes(.data$effect, .data$position)) +
        ggplot2::geom_col(
            ggplot2::aes(fill = .data$significant),
            width = 0.65, orientation = "y"
        ) +
        ggplot2::geom_vline(xintercept = 0, linewidth = 0.3) +
        .createSignificanceScale("fill") +
        ggplot2::labs(x = title)
}
