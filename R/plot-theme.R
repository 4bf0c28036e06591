## The theme and the colors that all plots share, as in Python's `stbridge.pl`.

## ggplot2 binds this pronoun when it evaluates an aesthetic.
utils::globalVariables(".data")

.plotColors <- c(
    accent = "#2a6f97", muted = "#8d8d8d", missing = "#d0d0d0",
    shading = "#eeeeee"
)

## The Okabe-Ito colors, for the conditions other than the baseline.
.conditionColors <- c(
    "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
)

## The false discovery rate below which a plot marks a test as significant.
.plotFdr <- 0.05

.createPlot <- function(data, mapping) {
    ggplot2::ggplot(data, mapping) +
        ggplot2::theme_classic(base_size = 10) +
        ggplot2::theme(
            axis.line = ggplot2::element_line(linewidth = 0.3),
            axis.ticks = ggplot2::element_line(linewidth = 0.3),
            strip.background = ggplot2::element_blank(),
            strip.text = ggplot2::element_text(size = 9),
            plot.title = ggplot2::element_text(size = 10, hjust = 0.5),
            legend.justification = "top"
        )
}

.isSignificant <- function(qvalues) !is.na(qvalues) & qvalues < .plotFdr

## Maps TRUE to the accent color and FALSE to gray, without a legend.
.createSignificanceScale <- function(aesthetic) {
    ggplot2::scale_discrete_manual(
        aesthetic, guide = "none", values = c(
            `TRUE` = .plotColors[["accent"]], `FALSE` = .plotColors[["muted"]]
        )
    )
}

## Blue to red, from `-limit` to `limit`. Other values take the extreme colors.
.createDivergingScale <- function(aesthetic, title, limit) {
    ggplot2::scale_colour_distiller(
        title, palette = "RdBu", limits = c(-limit, limit),
        aesthetics = aesthetic, na.value = .plotColors[["missing"]],
        oob = function(values, range) .clipValues(values, range[1L], range[2L])
    )
}

.clipValues <- function(values, lower, upper) pmin(pmax(values, lower), upper)

## The ellipsis is ASCII, since the default PDF fonts lack most other glyphs.
.truncateLabels <- function(labels, maxLength = 40L) {
    labels <- as.character(labels)
    size <- nchar(labels)
    partLength <- (maxLength - 3L) %/% 2L
    truncated <- paste0(
        substr(labels, 1L, partLength), "...",
        substr(labels, size - partLength + 1L, size)
    )
    ifelse(size > maxLength, truncated, labels)
}

## The axes of a matrix of factors, with the first row at the top.
.createMatrixAxes <- function(xLabels, yLabels = xLabels) {
    list(
        ggplot2::scale_x_discrete(
            labels = xLabels, guide = ggplot2::guide_axis(angle = 90)
        ),
        ggplot2::scale_y_discrete(labels = yLabels, limits = rev)
    )
}
