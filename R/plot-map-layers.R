## The ggplot2 layers of a map. Spots have a radius in data units, so they
## scale with the figure. The y axis is reversed.

.maxVectorSpots <- 50000L # per plot; more are slow to draw and make a large PDF

## `values` is a list of factors or of numeric vectors. Returns their `spots`
## in every viewport, and a row of `panels` for each combination of the two.
.tabulateMap <- function(viewports, values) {
    panels <- expand.grid(
        section = seq_along(viewports), column = seq_along(values)
    )
    spotCount <- length(values) * sum(lengths(lapply(viewports, `[[`, "x")))
    resolution <- if (spotCount > .maxVectorSpots) {
        max(round(800 / sqrt(nrow(panels))), 200)
    }
    tables <- Map(function(viewport, column, panel) {
        spots <- data.frame(
            x = viewport$x, y = viewport$y, value = column[viewport$indices]
        )
        pixelSize <- max(viewport$size) / (resolution %||% NA)
        if (!is.na(pixelSize)) spots <- .averageByPixel(spots, pixelSize)
        cbind(spots, radius = viewport$radius, pixelSize, panel)
    }, viewports[panels$section], values[panels$column], seq_len(nrow(panels)))
    spots <- list2DF(lapply(
        stats::setNames(nm = names(tables[[1L]])),
        function(name) unlist(lapply(tables, `[[`, name), use.names = FALSE)
    ))
    spots$column <- panels$column[spots$panel]
    list(spots = spots, panels = panels)
}

## A row per occupied pixel, with the mean value or the label of its first spot.
.averageByPixel <- function(spots, pixelSize) {
    columns <- round(spots$x / pixelSize)
    rows <- round(spots$y / pixelSize)
    pixels <- as.integer(
        columns - min(columns) + (diff(range(columns)) + 1) * (rows - min(rows))
    )
    isFirst <- !duplicated(pixels)
    values <- spots$value[isFirst]
    if (!is.factor(values)) {
        isFinite <- is.finite(spots$value)
        sums <- rowsum(
            cbind(replace(spots$value, !isFinite, 0), isFinite), pixels,
            reorder = FALSE
        )
        dimnames(sums) <- NULL
        values <- sums[, 1L] / sums[, 2L]
    }
    data.frame(
        x = columns[isFirst] * pixelSize, y = rows[isFirst] * pixelSize,
        value = values
    )
}

## Draws `map`, from `.tabulateMap()`, with `fill` naming a column of its spots.
## `columnTitles` has a title for each of its columns.
.createMapPlot <- function(map, viewports, fill = "value", columnTitles = "") {
    panels <- map$panels
    titles <- .formatPanelTitles(panels, viewports, columnTitles)
    corners <- do.call(rbind, Map(function(viewport, panel) {
        data.frame(
            x = viewport$lower[1L] + c(0, viewport$size[1L]),
            y = viewport$lower[2L] + c(0, viewport$size[2L]), panel
        )
    }, unname(viewports[panels$section]), seq_len(nrow(panels))))
    images <- lapply(viewports, `[[`, "image")[panels$section]
    size <- viewports[[1L]]$size
    plot <- .createPlot(map$spots, ggplot2::aes(.data$x, .data$y)) +
        .createImageLayer(corners, images) +
        .createSpotLayer(fill, lengths(images) > 0L) +
        ggplot2::scale_y_reverse() +
        ggplot2::coord_cartesian(expand = FALSE) +
        ggplot2::facet_wrap(
            "panel", scales = "free",
            ncol = .countPanelColumns(length(viewports), length(columnTitles)),
            labeller = ggplot2::as_labeller(function(x) titles[as.integer(x)])
        ) +
        ggplot2::theme(
            aspect.ratio = size[2L] / size[1L],
            axis.line = ggplot2::element_blank(),
            axis.text = ggplot2::element_blank(),
            axis.ticks = ggplot2::element_blank(),
            axis.title = ggplot2::element_blank()
        )
    if (any(nzchar(titles))) {
        return(plot)
    }
    plot + ggplot2::theme(strip.text = ggplot2::element_blank())
}

.formatPanelTitles <- function(panels, viewports, columnTitles) {
    outsideCounts <- vapply(viewports, `[[`, 0L, "outsideCount")
    sectionTitles <- paste0(
        if (length(viewports) > 1L) .truncateLabels(names(viewports)),
        ifelse(
            outsideCounts > 0L,
            sprintf("\n%d far outside this view", outsideCounts), ""
        )
    )
    trimws(paste0(
        columnTitles[panels$column], "\n", trimws(sectionTitles)[panels$section]
    ))
}

## A row holds all the sections of a column, or of two if they are few.
.countPanelColumns <- function(sectionCount, columnCount) {
    if (sectionCount == 1L || columnCount == 1L) {
        count <- sectionCount * columnCount
        return(max(min(count, 4L), ceiling(sqrt(count))))
    }
    sectionCount * if (sectionCount <= 3L) 2L else 1L
}

## `corners` sets the limits of each panel, and `images` has an entry for each.
.createImageLayer <- function(corners, images) {
    force(images)
    geom <- ggplot2::ggproto(
        NULL, ggplot2::Geom, required_aes = c("x", "y", "index"),
        draw_panel = function(data, panel_params, coord) {
            image <- images[[data$index[1L]]]
            if (is.null(image)) {
                return(grid::nullGrob())
            }
            edges <- data.frame(x = image$x, y = -image$y)
            .createRasterGrob(
                image$raster, coord$transform(edges, panel_params)
            )
        }
    )
    ggplot2::layer(
        geom, "identity", corners, ggplot2::aes(index = .data$panel), "identity"
    )
}

.createRasterGrob <- function(raster, edges) {
    grid::rasterGrob(
        raster, mean(edges$x), mean(edges$y),
        abs(diff(edges$x)), abs(diff(edges$y))
    )
}

## Spots are translucent in the panels where `hasImage` is TRUE.
.createSpotLayer <- function(fill, hasImage) {
    force(hasImage)
    geom <- ggplot2::ggproto(
        NULL, ggplot2::Geom,
        required_aes = c("x", "y", "radius", "index"), optional_aes = "pixel",
        default_aes = ggplot2::aes(fill = .missingSpotColor),
        draw_key = function(data, params, size) {
            grid::circleGrob(
                r = 0.3, gp = grid::gpar(fill = data$fill, col = NA)
            )
        },
        draw_panel = function(data, panel_params, coord) {
            if (hasImage[data$index[1L]]) {
                data$fill <- scales::alpha(data$fill, 215 / 255)
            }
            draw <- if (is.na(data$pixel[1L])) .drawCircles else .drawPixels
            draw(data, function(x) coord$transform(x, panel_params))
        }
    )
    mapping <- ggplot2::aes(
        fill = .data[[fill]], radius = .data$radius, pixel = .data$pixelSize,
        index = .data$panel, group = 1L
    )
    ggplot2::layer(geom, "identity", NULL, mapping, "identity")
}

## `transform` converts the columns x and y to fractions of the panel.
.drawCircles <- function(spots, transform) {
    centers <- transform(spots[c("x", "y")])
    ## A circle's "npc" unit is the shorter side of the panel.
    offsets <- transform(
        data.frame(x = c(0, spots$radius[1L]), y = c(0, spots$radius[1L]))
    )
    grid::circleGrob(
        centers$x, centers$y, max(abs(diff(offsets$x)), abs(diff(offsets$y))),
        gp = grid::gpar(fill = spots$fill, col = NA)
    )
}

## Draws each spot as a disk of pixels. The nearest spot colors a pixel.
.drawPixels <- function(spots, transform) {
    pixelSize <- spots$pixel[1L]
    radius <- max(spots$radius[1L] / pixelSize, 0.5)
    padding <- ceiling(radius)
    columns <- round((spots$x - min(spots$x)) / pixelSize) + padding + 1
    rows <- round((max(spots$y) - spots$y) / pixelSize) + padding + 1
    pixels <- matrix("transparent", max(rows) + padding, max(columns) + padding)
    offsets <- expand.grid(x = -padding:padding, y = -padding:padding)
    distances <- sqrt(offsets$x^2 + offsets$y^2)
    for (index in order(-distances)) {
        if (distances[index] > radius + 0.25) next
        pixels[cbind(rows + offsets$y[index], columns + offsets$x[index])] <-
            spots$fill
    }
    margins <- c(-1, 1) * (padding + 0.5) * pixelSize
    .createRasterGrob(grDevices::as.raster(pixels), transform(data.frame(
        x = range(spots$x) + margins, y = range(spots$y) + margins
    )))
}
