## Converts R's other single-cell classes to a SpatialExperiment.

.asSpatialExperiment <- function(x) {
    .requireSpe()
    if (.isSeurat(x)) {
        .convertSeurat(x)
    } else if (methods::is(x, "SpatialExperiment")) {
        x
    } else if (methods::is(x, "SingleCellExperiment")) {
        .convertSce(x)
    } else {
        .stopInputError(
            "Expected a SpatialExperiment, a SingleCellExperiment or a ",
            "Seurat object, not ", class(x)[1L], "."
        )
    }
}

## A message about a selected default or dropped data.
.emitNote <- function(...) {
    note <- simpleMessage(paste0(..., "\n"))
    class(note) <- c("stbridge_note", class(note))
    message(note)
}

## `coords` defaults to the coordinates in reducedDims or colData.
.convertSce <- function(sce, coords = NULL) {
    if (is.null(coords)) {
        keys <- SingleCellExperiment::reducedDimNames(sce)
        ranks <- match(tolower(keys), c("spatial", "x_spatial"))
        if (all(is.na(ranks))) {
            coords <- .findCoordinateColumns(SummarizedExperiment::colData(sce))
        } else {
            key <- keys[which.min(ranks)]
            coords <- as.matrix(SingleCellExperiment::reducedDim(sce, key))
            SingleCellExperiment::reducedDim(sce, key) <- NULL
        }
    }
    if (!is.numeric(coords)) .stopInputError("Coordinates must be numbers.")
    samples <- sce[["sample_id"]] %||% rep("sample01", ncol(sce))
    if (anyNA(samples)) .stopInputError("sample_id must not have NA values.")
    genes <- rownames(sce)
    sce <- .fillMissingNames(sce)
    sce[["sample_id"]] <- as.character(samples)
    spe <- SpatialExperiment::toSpatialExperiment(
        sce, spatialCoords = .setAxisNames(coords)
    )
    if (is.factor(samples)) spe$sample_id <- samples
    if (anyNA(genes)) rownames(spe) <- genes
    spe
}

## AXIS_COLUMNS of core/coordinate_columns.py, for use without Python.
.axisColumns <- list(
    c("x", "y"), c("x_centroid", "y_centroid"), c("center_x", "center_y"),
    c("centroid_x", "centroid_y"), c("xcoord", "ycoord"),
    c("x_coord", "y_coord"), c("coord_x", "coord_y"),
    c("spatial_x", "spatial_y"), c("x_location", "y_location"),
    c("sdimx", "sdimy"), c("pixel_x", "pixel_y"), c("x_pixel", "y_pixel"),
    c("pxl_col_in_fullres", "pxl_row_in_fullres"), c("imagecol", "imagerow"),
    c("centerx_global_px", "centery_global_px")
)

## The only numeric x and y columns of `spots`, with any z, as a matrix.
.findCoordinateColumns <- function(spots) {
    columns <- Filter(is.numeric, as.list(spots))
    keys <- gsub("[. ]+", "_", tolower(names(columns)))
    pairs <- Filter(function(axes) all(axes %in% keys), .axisColumns)
    pairs <- lapply(pairs, function(axes) {
        axes <- union(axes, chartr("x", "z", axes[1L]))
        columns[match(axes, keys, nomatch = 0L)]
    })
    labels <- vapply(pairs, function(pair) .formatNames(names(pair)), "")
    if (length(pairs) != 1L) {
        problem <- if (length(pairs)) {
            labels <- paste(labels, collapse = "; ")
            paste0("Several sets of columns could be coordinates: ", labels)
        } else {
            "The object has no coordinates"
        }
        .stopInputError(
            problem, ". Put x and y in a reduced dimension named 'spatial'."
        )
    }
    .emitNote("The coordinates are the columns ", labels, ".")
    `rownames<-`(do.call(cbind, pairs[[1L]]), rownames(spots))
}
