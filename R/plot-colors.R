## The colors of core/palette.py and of matplotlib's colormaps, for use without
## Python. test-plots.R checks that they equal Python's.

.baseColors <- c(
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#f0e442", "#5b3a94", "#8c564b", "#a6d854", "#1b2a49", "#f7b6d2",
    "#9e1b42", "#7fe0d0", "#5f6b1e", "#b39ddb", "#ffcf9e", "#6e6e6e",
    "#e7298a", "#0b5351"
)
.missingSpotColor <- "#d9d9d9"

#' Get the color of each label
#'
#' The colors are those of every plot, in R and in Python. Integer labels, such
#' as domains, have a fixed color per number. Other labels use
#' `metadata(spe)[[paste0(key, "_colors")]]` if it has a color per level, and
#' otherwise the palette in the order of the levels.
#'
#' @inheritParams plotDomains
#'
#' @return A character vector of hexadecimal colors, named by label.
#' @examples
#' domainColors(simulateTissue(200, 30, n_domains = 3), "annotation")
#' @export
domainColors <- function(spe, key = "domain") {
    .checkExperiment(spe)
    labels <- levels(.getSpotLabels(spe, key, "key"))
    stored <- if (.isString(key)) {
        unlist(S4Vectors::metadata(spe)[[paste0(key, "_colors")]])
    }
    colors <- if (all(grepl("^(0|[1-9][0-9]*)$", labels))) {
        numbers <- as.numeric(labels)
        replace(.getPaletteColors(pmax(numbers, 1)), numbers == 0, "#000000")
    } else if (length(stored) == length(labels) &&
                   !all(grepl("^[0-9]+$", labels))) {
        .asHexColors(stored, paste0("metadata(spe)$", key, "_colors"))
    } else {
        .getPaletteColors(seq_along(labels))
    }
    stats::setNames(colors, labels)
}

## The colors at the one-based `indices`. Hues beyond `.baseColors` advance by
## the golden angle.
.getPaletteColors <- function(indices) {
    hues <- (0.02 + (indices - 1 - length(.baseColors)) * 0.381966) %% 1
    shades <- (indices - 1) %% 3 + 1
    colors <- tolower(grDevices::hsv(
        hues, c(0.9, 0.5, 0.95)[shades], c(0.95, 0.8, 0.6)[shades]
    ))
    isBase <- indices <= length(.baseColors)
    replace(colors, isBase, .baseColors[indices[isBase]])
}

.asHexColors <- function(colors, name) {
    channels <- tryCatch(grDevices::col2rgb(colors), error = function(e) {
        .stopInputError(name, " must hold colors: ", conditionMessage(e), ".")
    })
    tolower(grDevices::rgb(t(channels), maxColorValue = 255))
}

## `domainColors()`, with the colors that `palette` names replaced.
.resolveColors <- function(spe, key, palette) {
    colors <- domainColors(spe, key)
    labels <- intersect(names(palette), names(colors))
    if (length(palette) && !length(labels)) {
        .stopInputError(
            "palette names none of the labels, which are ",
            .formatNames(names(colors)), "."
        )
    }
    if (length(labels)) {
        colors[labels] <- .asHexColors(unlist(palette[labels]), "palette")
    }
    colors
}

.createLabelScale <- function(aesthetic, title, colors) {
    ggplot2::scale_discrete_manual(
        aesthetic, name = .truncateLabels(title), values = colors,
        na.value = .missingSpotColor,
        guide = ggplot2::guide_legend(
            theme = ggplot2::theme(legend.key.size = grid::unit(0.8, "lines"))
        ),
        labels = function(labels) {
            ifelse(is.na(labels), "no label", .truncateLabels(labels))
        }
    )
}

## A fill scale of the matplotlib `colormap`. Values outside `limits` take the
## extreme colors.
.createColormapScale <- function(colormap, title, limits, ...) {
    colors <- switch(colormap,
        viridis = scales::pal_viridis()(256L),
        magma_r = scales::pal_viridis(option = "magma", direction = -1)(256L),
        Reds = scales::pal_brewer(palette = "Reds")(9L),
        coolwarm = c(
            "#3b4cc0", "#6282ea", "#8db0fe", "#b9d0f9", "#dddcdc", "#f5c4ac",
            "#f4987a", "#dd5f4b", "#b40426"
        )
    )
    ggplot2::scale_fill_gradientn(
        title, colours = colors, limits = limits, oob = scales::oob_squish,
        na.value = .missingSpotColor, ...
    )
}

## The 1st and 99th percentiles, so that outliers do not compress a color scale.
.computeRobustRange <- function(values) {
    values <- values[is.finite(values)]
    if (!length(values)) {
        return(c(0, 1))
    }
    limits <- stats::quantile(values, c(0.01, 0.99), names = FALSE)
    if (limits[1L] == limits[2L]) limits <- range(values)
    limits - c(limits[1L] == limits[2L], 0)
}
