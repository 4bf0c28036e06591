## The region of each section that a panel shows, as in pl/viewport.py.

## A viewport per section, by name. All have the same aspect ratio.
.createViewports <- function(spe, key, sampleKey, image) {
    if (!isTRUE(image) && !isFALSE(image)) {
        .stopInputError("image must be TRUE or FALSE.")
    }
    sampleKey <- sampleKey %||% .getRecordedOption(spe, key, "sample_key") %||%
        "sample_id"
    resolved <- .resolveLabels(spe, list(sample_key = sampleKey))
    sections <- .getSpotLabels(
        resolved$spe, resolved$options$sample_key, "sample_key"
    )
    indices <- which(.flagTissueSpots(spe))
    coords <- SpatialExperiment::spatialCoords(spe)
    if (!length(indices)) .stopInputError("spe has no spots in the tissue.")
    if (ncol(coords) < 2L) {
        .stopInputError("spatialCoords(spe) must have the columns x and y.")
    }
    if (anyNA(sections[indices])) {
        .stopInputError("sample_key must have a value for each spot.")
    }
    .checkFiniteMatrix(coords[indices, , drop = FALSE], "spatialCoords(spe)")
    viewports <- lapply(
        split(indices, sections[indices], drop = TRUE), .createViewport,
        unname(coords)
    )
    ratios <- vapply(viewports, function(x) x$size[2L] / x$size[1L], 0)
    ratio <- .clipValues(stats::median(ratios), 0.3, 2.5)
    lapply(viewports, function(viewport) {
        size <- max(viewport$size / c(1, ratio)) * c(1, ratio)
        viewport$lower <- viewport$lower - (size - viewport$size) / 2
        viewport$size <- size
        if (image) viewport$image <- .cropImage(spe, viewport)
        viewport
    })
}

.createViewport <- function(indices, coords) {
    isInlier <- .flagInliers(coords[indices, 1L], coords[indices, 2L])
    indices <- indices[isInlier]
    x <- coords[indices, 1L]
    y <- coords[indices, 2L]
    radius <- .estimateSpotRadius(x, y)
    size <- c(diff(range(x)), diff(range(y)))
    margin <- radius + 0.02 * max(size)
    list(
        indices = indices, x = x, y = y, outsideCount = sum(!isInlier),
        radius = max(radius, max(size) / 800),
        lower = c(min(x), min(y)) - margin, size = size + 2 * margin
    )
}

## Whether each point is within one box width of the bounding box trimmed by
## 0.5% a side.
.flagInliers <- function(x, y) {
    trimCount <- if (length(x) >= 10L) max(length(x) %/% 200L, 1L) else 0L
    ranks <- c(1L + trimCount, length(x) - trimCount)
    xRange <- sort(x, partial = ranks)[ranks]
    yRange <- sort(y, partial = ranks)[ranks]
    width <- max(diff(xRange), diff(yRange))
    width == 0 | (
        x >= xRange[1L] - width & x <= xRange[2L] + width &
            y >= yRange[1L] - width & y <= yRange[2L] + width
    )
}

## Half the median distance to the third nearest neighbor, at which the spots of
## a lattice touch and scattered cells cover most of the tissue. At most 101
## points are queried, each against a window in the order of x.
.estimateSpotRadius <- function(x, y) {
    sorted <- order(x, y)
    windowSize <- ceiling(20 * sqrt(length(x)))
    ranks <- unique(round(seq(1, length(x), length.out = 101L)))
    distances <- vapply(ranks, function(rank) {
        window <- sorted[
            seq(max(rank - windowSize, 1), min(rank + windowSize, length(x)))
        ]
        squares <- (x[window] - x[sorted[rank]])^2 +
            (y[window] - y[sorted[rank]])^2
        squares <- sort(squares[squares > 0])
        if (length(squares)) sqrt(squares[min(3L, length(squares))]) else 2
    }, 0)
    stats::median(distances) / 2
}

## The section's image with the largest scale factor, as a `raster` cropped to
## the viewport with its `x` and `y` edges; NULL if there is none.
.cropImage <- function(spe, viewport) {
    images <- SpatialExperiment::imgData(spe)
    sampleId <- unique(spe$sample_id[viewport$indices])
    rows <- which(images$sample_id %in% sampleId & images$scaleFactor > 0)
    if (length(sampleId) != 1L || !length(rows)) {
        return(NULL)
    }
    row <- rows[which.max(images$scaleFactor[rows])]
    scale <- images$scaleFactor[row]
    raster <- tryCatch(
        SpatialExperiment::imgRaster(images$data[[row]]),
        error = function(e) {
            .stopInputError(
                "The image of sample '", sampleId, "' cannot be read (",
                conditionMessage(e), "). Set image = FALSE."
            )
        }
    )
    first <- pmax(floor(viewport$lower * scale), 0)
    last <- pmin(
        ceiling((viewport$lower + viewport$size) * scale), rev(dim(raster))
    )
    if (any(last <= first)) {
        return(NULL)
    }
    list(
        raster = raster[
            seq(first[2L] + 1, last[2L]), seq(first[1L] + 1, last[1L])
        ],
        x = c(first[1L], last[1L]) / scale, y = c(first[2L], last[2L]) / scale
    )
}
