## The coordinates and pixels in the `images` slot of a Seurat object.

## A table of x, y and the image's name for those of `cells` that an image has,
## or NULL if none has any. An image that repeats cells of a larger one, as the
## result of Crop() does, is not a section.
.getSeuratPositions <- function(images, cells) {
    positions <- data.frame(
        x = rep(NA_real_, length(cells)), y = NA_real_, image = NA_character_,
        row.names = cells
    )
    coords <- lapply(images, .getSeuratCoordinates)
    for (name in names(images)[order(-vapply(coords, nrow, 0L))]) {
        rows <- match(rownames(coords[[name]]), cells, nomatch = 0L)
        if (!any(rows > 0L) || !all(is.na(positions$image[rows]))) {
            .emitNote(
                "The image '", name, "' was left out: it has no cells of the ",
                "assay, or repeats those of another image."
            )
            next
        }
        positions$x[rows] <- coords[[name]][rows > 0L, 1L]
        positions$y[rows] <- coords[[name]][rows > 0L, 2L]
        positions$image[rows] <- name
    }
    hasPosition <- !is.na(positions$image)
    if (any(hasPosition)) positions[hasPosition, ]
}

## A matrix with a named row per cell. In Visium, x is the pixel column.
.getSeuratCoordinates <- function(image) {
    table <- .getSlot(image, "coordinates") # VisiumV1, SlideSeq and STARmap
    if (!is.null(table)) {
        axes <- if (is.null(table$imagecol)) {
            c("x", "y")
        } else {
            c("imagecol", "imagerow")
        }
        ## Seurat stores text if the file of positions had a header.
        table[axes] <- lapply(table[axes], as.numeric)
        return(as.matrix(table[axes], rownames.force = TRUE))
    }
    boundaries <- .getSlot(image, "boundaries")
    if (!length(boundaries)) {
        return(matrix(0, 0L, 2L))
    }
    centroids <- Filter(function(x) class(x)[1L] == "Centroids", boundaries)
    coords <- .getBoundaryCenters(c(centroids, boundaries)[[1L]])
    ## Without this orientation, the x of a VisiumV2 is the pixel row.
    isTransposed <- class(image)[1L] == "VisiumV2" &&
        !identical(.getSlot(image, "coords_x_orientation"), "horizontal")
    coords[, if (isTransposed) c(2L, 1L) else c(1L, 2L), drop = FALSE]
}

.getBoundaryCenters <- function(boundary) {
    if (class(boundary)[1L] == "Centroids") {
        coords <- .getSlot(boundary, "coords")
        return(`rownames<-`(coords, .getSlot(boundary, "cells")))
    }
    polygons <- .getSlot(boundary, "polygons")
    if (!length(polygons)) { # a compact Segmentation has only vertices
        vertices <- .getSlot(boundary, "sf.data")
        sums <- rowsum(cbind(vertices$x, vertices$y, 1), vertices$cell)
        return(sums[, c(1L, 2L), drop = FALSE] / sums[, 3L])
    }
    coords <- t(vapply(polygons, .getSlot, numeric(2L), "labpt"))
    `rownames<-`(coords, vapply(polygons, .getSlot, "", "ID"))
}

.addSeuratImages <- function(spe, images) {
    rows <- list()
    for (name in intersect(names(images), spe$sample_id)) {
        pixels <- .getSlot(images[[name]], "image")
        if (!length(pixels)) next
        factors <- unclass(.getSlot(images[[name]], "scale.factors"))
        coords <- SpatialExperiment::spatialCoords(spe)[spe$sample_id == name, ]
        ## Seurat does not record which image it loaded. Space Ranger's lowres
        ## image has at most 600 pixels a side.
        size <- max(dim(pixels))
        isHires <- size > 600L && isTRUE(max(coords) * factors$hires <= size)
        id <- if (isHires) "hires" else "lowres"
        rows[[name]] <- list(
            sample = name, id = id, pixels = round(pixels * 255),
            scale = factors[[id]] %||% NA_real_
        )
    }
    if (length(rows)) SpatialExperiment::imgData(spe) <- .createImageTable(rows)
    spe
}
