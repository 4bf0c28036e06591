skip_if_not_installed("ggplot2")

spe <- simulateTissue(300, 60, n_domains = 3, kind = "cells")
fractions <- prop.table(
    t(as.matrix(SummarizedExperiment::assay(spe)[1:3, ])) + 0.5, 1L
)
colnames(fractions) <- c("T", "B", "NK")
SingleCellExperiment::reducedDim(spe, "cell_fractions") <- fractions
spe$score <- replace(seq_len(300)^2, 7L, NA)

expectInputError <- function(code, message) {
    expect_error(code, message, class = "stbridge_input_error")
}
getFills <- function(plot) ggplot2::layer_data(plot, 2L)$fill

## The hexadecimal colors of the spots in all the panels of a Python map.
getPythonFills <- function(name, spe, ...) {
    plots <- .getPythonModule("pl")
    getColors <- reticulate::py_eval(paste(
        "lambda figure: [__import__('matplotlib').colors.to_hex(color)",
        "for axes in figure.axes for spots in axes.collections",
        "if type(spots).__name__ == 'EllipseCollection'",
        "for color in spots.get_facecolors()]"
    ))
    getColors(plots[[name]](asAnnData(spe), ...))
}

## matplotlib quantizes a colormap to 256 colors, and ggplot2 interpolates it.
expectSimilarColors <- function(actual, expected, tolerance = 4) {
    expect_length(actual, length(expected))
    differences <- grDevices::col2rgb(actual) - grDevices::col2rgb(expected)
    expect_lte(max(abs(differences)), tolerance)
}

## Renders the panel alone. Returns a function that gives the color at fractions
## of its width and height, from the top left corner.
renderPanel <- function(plot) {
    path <- withr::local_tempfile(fileext = ".png")
    withr::with_png(path, width = 200, height = 200, code = {
        grobs <- ggplot2::ggplotGrob(plot)
        grid::grid.draw(grobs$grobs[[grep("^panel", grobs$layout$name)]])
    })
    pixels <- grDevices::as.raster(png::readPNG(path)[, , 1:3])
    function(x, y) tolower(as.matrix(pixels)[cbind(200 * y, 200 * x)])
}

createSpots <- function(x, y, ...) {
    SpatialExperiment::SpatialExperiment(
        colData = S4Vectors::DataFrame(...), spatialCoords = cbind(x, y)
    )
}

test_that("the palette equals Python's", {
    palette <- .getPythonModule("core.palette")
    expected <- vapply(0:199, \(i) as.character(palette$get_color(i)), "")
    expect_identical(.getPaletteColors(1:200), expected)
    expect_identical(.missingSpotColor, as.character(palette$MISSING_COLOR))
})

test_that("labels have Python's colors", {
    spe$number <- rep(c(0L, 3L, 25L), 100L)
    spe$text <- rep(c("b", "B", "a10", "a9", NA), 60L)
    spe$stored <- factor(rep(c("z", "a"), 150L), c("z", "unused", "a"))
    S4Vectors::metadata(spe)$stored_colors <- c("#112233", "#445566", "red")
    for (key in c("number", "text", "stored", "cell_fractions")) {
        expect_identical(
            getFills(plotDomains(spe, key)), getPythonFills("domains", spe, key)
        )
    }
    plot <- plotDomains(spe[, -1L], spe$number[-1L], palette = c(`3` = "red"))
    expect_identical(getFills(plot)[1:3], c(
        "#ff0000", domainColors(spe, "number")[["25"]], "#000000"
    ))
})

test_that("values, genes and fractions have Python's colors", {
    expectSimilarColors(
        getFills(plotValues(spe, "score")),
        getPythonFills("values", spe, "score")
    )
    SummarizedExperiment::rowData(spe)$symbol <- paste0("S", 1:60)
    SummarizedExperiment::rowData(spe)$feature_types <-
        rep(c("Gene Expression", "Antibody Capture"), c(50L, 10L))
    for (genes in list("S2", c(rownames(spe)[9L], "S2", "S55"))) {
        expectSimilarColors(
            getFills(plotGenes(spe, genes)), getPythonFills("genes", spe, genes)
        )
    }
    SingleCellExperiment::reducedDim(spe, "signed") <- fractions - 0.3
    for (key in c("cell_fractions", "signed")) {
        expectSimilarColors(
            getFills(plotFractions(spe, key)),
            getPythonFills("fractions", spe, key), 8
        )
    }
    expectInputError(plotValues(spe, "NK"), "several reducedDims")
})

test_that("plotValues finds a column of the fractions", {
    expect_equal(plotValues(spe, "NK")$data$value, unname(fractions[, "NK"]))
})

test_that("denoised values are matched by name", {
    denoised <- as.matrix(SummarizedExperiment::assay(spe))[1:2, ] + 0.5
    plot <- plotGenes(spe, rownames(spe)[2L], denoised = denoised[2:1, 300:1])
    expect_equal(plot$data$value, unname(denoised[2L, ]))
    expectInputError(
        plotGenes(spe, rownames(spe)[3L], denoised = denoised), "with the rows"
    )
})

test_that("each section has a panel, without off-tissue spots or outliers", {
    spots <- createSpots(
        c(1:20, 1e6, 1:20 * 100), c(1:21, 1:20 * 100), domain = rep(1L, 41L),
        sample_id = rep(c("a", "b"), c(21L, 20L)), in_tissue = 1:41 != 30L
    )
    plot <- plotDomains(spots)
    expect_identical(tabulate(plot$data$panel), c(20L, 19L))
    expect_match(
        ggplot2::get_strip_labels(plot)$facets[1L, 1L], "a\n1 far outside"
    )
    expect_equal(plot$data$radius[21L], 100 * plot$data$radius[1L])
    plot <- plotDomains(spots, sample_key = 1:41 %% 3)
    expect_setequal(plot$data$panel, 1:3)
})

test_that("the image and the spots have the same orientation and scale", {
    skip_if_not_installed("png")
    ## The tissue spans 400 to 800, where the image has four colored quadrants.
    pixels <- matrix("#000000", 120L, 100L)
    pixels[36:60, 36:60] <- "#ff0000"
    pixels[36:60, 61:85] <- "#00ff00"
    pixels[61:85, 36:60] <- "#0000ff"
    pixels[61:85, 61:85] <- "#ffff00"
    x <- c(400, 401, 402, 403, 800, 799, 798, 797)
    spots <- createSpots(x, x, domain = rep(1L, 8L))
    SpatialExperiment::imgData(spots) <- S4Vectors::DataFrame(
        sample_id = "sample01", image_id = "lowres",
        data = I(list(SpatialExperiment::SpatialImage(as.raster(pixels)))),
        scaleFactor = 0.1
    )
    expect_identical(
        renderPanel(plotDomains(spots))(
            c(0.46, 0.54, 0.46, 0.54), c(0.46, 0.46, 0.54, 0.54)
        ),
        c("#ff0000", "#00ff00", "#0000ff", "#ffff00")
    )
    getColor <- renderPanel(plotDomains(spots, image = FALSE))
    expect_identical(getColor(0.25, 0.75), "#ffffff")
})

test_that("circles and pixels are drawn at their coordinates", {
    skip_if_not_installed("png")
    for (size in c(20L, 240L)) {
        grid <- expand.grid(x = seq_len(size), y = seq_len(size))
        domain <- 1L + (grid$x > size / 2) + 2L * (grid$y > size / 2)
        plot <- plotDomains(createSpots(grid$x, grid$y, domain = domain))
        expect_identical(anyNA(plot$data$pixelSize), size == 20L)
        expect_equal(plot$data$radius[1L], 0.5)
        expectSimilarColors(
            renderPanel(plot)(c(0.24, 0.76, 0.24), c(0.24, 0.24, 0.76)),
            .baseColors[1:3], 25
        )
    }
})

test_that("a pixel has the mean of its finite values", {
    spots <- data.frame(x = c(5, 0, 0.1, 0.2), y = 0, value = c(7, 1, NA, 4))
    expect_equal(
        .averageByPixel(spots, 1),
        data.frame(x = c(5, 0), y = 0, value = c(7, 2.5))
    )
})

test_that("the dot plot has Python's sizes and colors", {
    figure <- .getPythonModule("pl")$markers(asAnnData(spe), "annotation")
    expected <- reticulate::py_eval(paste(
        "lambda figure: [(dots := figure.axes[0].collections[0]).get_sizes(),",
        "dots.get_array().data, dots.to_rgba(dots.get_array())]"
    ))(figure)
    plot <- plotMarkers(spe, "annotation")
    rows <- order(plot$data$group, plot$data$position)
    expect_equal(150 * plot$data$detected[rows], c(expected[[1L]]))
    expect_equal(
        plot$data$scaled_mean[rows], c(expected[[2L]]), tolerance = 1e-5
    )
    expectSimilarColors(
        ggplot2::layer_data(plot, 1L)$fill[rows], grDevices::rgb(expected[[3L]])
    )
    table <- findDomainMarkers(spe, "annotation")
    expect_identical(plotMarkers(spe, "annotation", table)$data, plot$data)
    expectInputError(plotMarkers(spe[60:1, ], "annotation", table), "rows")
})

test_that("the bars stack each group's fractions in the labels' colors", {
    plot <- plotComposition(spe, "cell_fractions", "annotation")
    bars <- ggplot2::layer_data(plot)
    bars <- bars[order(-bars$y, bars$xmin), ]
    means <- rowsum(fractions, spe$annotation) / tabulate(spe$annotation)
    expect_equal(bars$xmax - bars$xmin, c(t(means)))
    expect_identical(bars$fill, rep(.baseColors[1:3], 3L))
})

test_that("the sweep plot draws each run, and counts failures", {
    createTiles <- function(section, seed) {
        if (seed == 0) stop("no labels")
        cut(SpatialExperiment::spatialCoords(section)[, 1L], seed + 1)
    }
    result <- suppressWarnings(
        seedSweep(spe, list("prior", tiles = createTiles), 3, "annotation")
    )
    plot <- plotSweep(result, "ARI")
    runs <- result$runs[!is.na(result$runs$ARI), ]
    dots <- ggplot2::layer_data(plot, 3L)
    expect_equal(dots$x, runs$ARI)
    expect_identical(dots$colour, .baseColors[1L + (runs$method == "tiles")])
    expect_match(plot$labels$caption, "1 of tiles")
    expectInputError(plotSweep(result, "F1"), "score must be one of 'ARI'")
    expectInputError(plotSweep(result$runs), "list that seedSweep")
})

test_that("errors name the cause", {
    expectInputError(plotDomains(fractions), "Expected a SpatialExperiment")
    expectInputError(plotDomains(spe), "'domain' is not a column.*'annotation'")
    expectInputError(plotDomains(spe, "score"), "299 different values")
    expectInputError(plotDomains(spe, 1:3), "each of the 300 spots")
    expectInputError(plotDomains(spe, "annotation", NA), "TRUE or FALSE")
    expectInputError(plotDomains(spe, "annotation", palette = "red"), "none")
    expectInputError(
        plotDomains(spe, "annotation", palette = c(domain_1 = "rde")), "'rde'"
    )
    expectInputError(plotValues(spe, "annotation"), "not numbers")
    expectInputError(plotValues(spe, "score", c(1, 0)), "increasing")
    expectInputError(plotGenes(spe, "absent"), "No gene is named 'absent'")
    expectInputError(plotGenes(spe, 1:2), "character vector")
    expectInputError(plotFractions(spe, "absent"), "not in reducedDims")
    expectInputError(plotFractions(spe, columns = "X"), "no column 'X'")
})
