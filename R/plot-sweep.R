#' Plot the scores of a sweep
#'
#' Draws a dot for each run, over a band from the 5th to the 95th percentile. A
#' tick marks the mean. The caption counts the runs that failed.
#'
#' @param result The result of [seedSweep()].
#' @param score One of its scores, such as `"ARI"`. The default is all.
#'
#' @return A ggplot, with a panel for each score.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' spe <- simulateTissue(400, 60, n_domains = 3)
#' plotSweep(seedSweep(spe, "prior", 3, "annotation"))
#' @export
plotSweep <- function(result, score = NULL) {
    .requireGgplot2()
    bands <- .selectSweepScores(result, score)
    methods <- unique(as.character(bands$method))
    samples <- unique(as.character(bands$sample))
    stride <- length(methods) + 0.8
    bands$method <- factor(bands$method, methods)
    bands$position <- stride * (match(bands$sample, samples) - 1) +
        as.integer(bands$method)
    bands <- bands[!is.na(bands$mean), ]
    mapping <- ggplot2::aes(y = .data$position, color = .data$method)
    colors <- stats::setNames(.getPaletteColors(seq_along(methods)), methods)
    .createPlot(.listSweepRuns(result$runs, bands), mapping) +
        .createSweepLayers(bands) +
        .createLabelScale(c("colour", "fill"), "method", colors) +
        ggplot2::scale_y_reverse(
            NULL, labels = .truncateLabels(samples),
            breaks = stride * seq_along(samples) - stride +
                (length(methods) + 1) / 2
        ) +
        ggplot2::facet_wrap(
            "score", nrow = 1L, scales = "free_x", strip.position = "bottom",
            labeller = ggplot2::as_labeller(function(scores) {
                replace(scores, scores == "agreement", "ARI between seeds")
            })
        ) +
        ggplot2::labs(x = NULL, caption = .formatFailures(result$runs)) +
        ggplot2::theme(
            strip.placement = "outside", panel.spacing = grid::unit(1, "lines"),
            axis.ticks.y = ggplot2::element_blank()
        )
}

## The rows of `result$summary` for `score`, which becomes a factor.
.selectSweepScores <- function(result, score) {
    if (!is.list(result) || !all(c("runs", "summary") %in% names(result))) {
        .stopInputError("result must be the list that seedSweep() returns.")
    }
    bands <- .checkResultTable(
        result$summary, c("method", "sample", "score", "mean", "p5", "p95"),
        "seedSweep()"
    )
    scores <- unique(as.character(bands$score))
    if (!is.null(score) && !(.isString(score) && score %in% scores)) {
        .stopInputError("score must be one of ", .formatNames(scores), ".")
    }
    bands$score <- factor(bands$score, score %||% scores)
    bands <- bands[!is.na(bands$score), ]
    if (all(is.na(bands$mean))) {
        .stopInputError("No run has a score: see result$runs$error.")
    }
    bands
}

## The runs of each row of `bands`, with a deterministic vertical jitter.
.listSweepRuns <- function(runs, bands) {
    do.call(rbind, lapply(seq_len(nrow(bands)), function(index) {
        band <- bands[index, c("method", "sample", "score", "position")]
        isIncluded <- runs$method == as.character(band$method) &
            (runs$sample == as.character(band$sample) | band$sample == "pooled")
        values <- runs[[as.character(band$score)]][isIncluded]
        values <- values[!is.na(values)]
        dots <- cbind(band[rep(1L, length(values)), ], value = values)
        jitter <- (0.5 + 0.618 * (seq_along(values) - 1)) %% 1 - 0.5
        dots$position <- dots$position + 0.5 * jitter
        dots
    }))
}

.createSweepLayers <- function(bands) {
    list(
        ggplot2::geom_rect(
            ggplot2::aes(
                xmin = .data$p5, xmax = .data$p95, fill = .data$method,
                ymin = .data$position - 0.4, ymax = .data$position + 0.4
            ),
            bands, alpha = 0.2, inherit.aes = FALSE, show.legend = FALSE
        ),
        ggplot2::geom_linerange(
            ggplot2::aes(
                x = .data$mean,
                ymin = .data$position - 0.42, ymax = .data$position + 0.42
            ),
            bands, color = "#222222", linewidth = 0.4, inherit.aes = FALSE
        ),
        ggplot2::geom_point(ggplot2::aes(.data$value), size = 1, alpha = 0.8)
    )
}

.formatFailures <- function(runs) {
    hasFailed <- !is.na(runs$error) & runs$error != ""
    counts <- table(as.character(runs$method[hasFailed]))
    if (length(counts)) {
        paste("Failed runs:", toString(paste(counts, "of", names(counts))))
    }
}
