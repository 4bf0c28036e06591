## Splits a SpatialExperiment into components, and builds one from components,
## for r_runtime/conversion.py.

.requireSpe <- function() {
    if (!requireNamespace("SpatialExperiment", quietly = TRUE)) {
        .stopInputError(
            "Conversion needs SpatialExperiment: in R, run ",
            "BiocManager::install(\"SpatialExperiment\")."
        )
    }
}

.readRdsComponents <- function(path) {
    suppressPackageStartupMessages(.getSpeComponents(.readRds(path)))
}

.getSpeComponents <- function(x) {
    notes <- character()
    spe <- withCallingHandlers(
        .asSpatialExperiment(x),
        stbridge_note = function(note) {
            notes <<- c(notes, trimws(conditionMessage(note)))
            invokeRestart("muffleMessage")
        }
    )
    .checkSpeEncoding(spe)
    spe <- .fillMissingNames(spe)
    coords <- SpatialExperiment::spatialCoords(spe)
    embeddings <- as.list(SingleCellExperiment::reducedDims(spe))
    genes <- SummarizedExperiment::rowData(spe)
    isMatrixColumn <- vapply(
        as.list(genes), function(x) length(dim(x)) == 2L, NA
    )
    matrices <- list(obsm = embeddings, varm = as.list(genes[isMatrixColumn]))
    hasDefaultNames <- identical(colnames(coords), .getAxisNames(ncol(coords)))
    matrices$obsm$spatial <- if (!hasDefaultNames) coords
    columns <- lapply(matrices, function(slot) {
        Filter(length, lapply(Filter(is.matrix, slot), colnames))
    })
    .asBasicValue(list(
        assays = as.list(
            SummarizedExperiment::assays(spe, withDimnames = FALSE)
        ),
        colData = SummarizedExperiment::colData(spe),
        rowData = genes[!isMatrixColumn], rowMatrices = matrices$varm,
        spatialCoords = if (ncol(coords)) coords, reducedDims = embeddings,
        colPairs = .convertPairsToGraphs(SingleCellExperiment::colPairs(spe)),
        rowPairs = .convertPairsToGraphs(SingleCellExperiment::rowPairs(spe)),
        metadata = as.list(S4Vectors::metadata(spe)),
        imgData = .getImageRows(SpatialExperiment::imgData(spe)),
        columnNames = Filter(length, columns), notes = as.list(notes),
        omitted = as.list(.listOmittedContent(spe, embeddings))
    ))
}

## Describes the contents of `spe` that an AnnData cannot store.
.listOmittedContent <- function(spe, embeddings) {
    omittedAttributes <- unlist(Map(function(x, name) {
        standardNames <- c("dim", "dimnames")
        omitted <- if (is.matrix(x)) {
            setdiff(names(attributes(x)), standardNames)
        }
        sprintf("The attribute '%s' of reducedDims$%s", omitted, name)
    }, embeddings, names(embeddings)), use.names = FALSE)
    pairs <- c(
        as.list(SingleCellExperiment::colPairs(spe)),
        as.list(SingleCellExperiment::rowPairs(spe))
    )
    omittedValues <- unlist(Map(function(hits, name) {
        omitted <- setdiff(names(S4Vectors::mcols(hits)), .getWeightName(hits))
        sprintf("The value '%s' of the pairs '%s'", omitted, name)
    }, pairs, names(pairs)), use.names = FALSE)
    ranges <- SummarizedExperiment::rowRanges(spe)
    c(
        sprintf(
            "The alternative experiment '%s'",
            SingleCellExperiment::altExpNames(spe)
        ),
        if (sum(lengths(ranges))) "rowRanges",
        if (length(SingleCellExperiment::mainExpName(spe))) "mainExpName",
        omittedAttributes, omittedValues
    )
}

.getWeightName <- function(hits) {
    values <- as.list(S4Vectors::mcols(hits))
    numericValues <- Filter(function(x) is.numeric(x) || is.logical(x), values)
    if (length(numericValues)) names(numericValues)[1L]
}

.convertPairsToGraphs <- function(pairs) {
    lapply(as.list(pairs), function(hits) {
        name <- .getWeightName(hits)
        Matrix::sparseMatrix(
            S4Vectors::from(hits), S4Vectors::to(hits),
            x = if (is.null(name)) 1 else S4Vectors::mcols(hits)[[name]],
            dims = rep(S4Vectors::nnode(hits), 2L)
        )
    })
}

.getImageRows <- function(images) {
    rows <- lapply(seq_len(NROW(images)), function(row) {
        list(
            sample = as.character(images$sample_id[row]),
            id = as.character(images$image_id[row]),
            scale = images$scaleFactor[row],
            pixels = .getPixels(images$data[[row]])
        )
    })
    stats::setNames(rows, paste(images$sample_id, images$image_id, sep = "/"))
}

## A remote or unreadable image is returned unchanged, and reported as omitted.
.getPixels <- function(image) {
    if (methods::is(image, "RemoteSpatialImage")) {
        return(image)
    }
    raster <- tryCatch(SpatialExperiment::imgRaster(image), error = identity)
    if (inherits(raster, "error")) {
        return(image)
    }
    channels <- t(grDevices::col2rgb(as.matrix(raster), alpha = TRUE))
    if (all(channels[, 4L] == 255L)) channels <- channels[, -4L, drop = FALSE]
    array(channels, c(dim(raster), ncol(channels)))
}

.createSpe <- function(encodedComponents) {
    .requireSpe()
    components <- .decodeComponent(encodedComponents)
    genes <- .createDataFrame(components$var, s4 = TRUE)
    spots <- .createDataFrame(components$obs, s4 = TRUE)
    columns <- components$names$columns
    varm <- .setDimnames(components$varm, columns$varm, rownames(genes))
    for (name in names(varm)) {
        genes[[make.unique(c(names(genes), name))[ncol(genes) + 1L]]] <-
            varm[[name]]
    }
    coords <- if (!is.null(components$coords)) {
        matrices <- list(spatial = as.matrix(components$coords))
        matrices <- .setDimnames(matrices, columns$obsm, rownames(spots))
        .setAxisNames(matrices$spatial)
    }
    spe <- SpatialExperiment::SpatialExperiment(
        assays = components$layers, rowData = genes, colData = spots,
        spatialCoords = coords, metadata = components$uns,
        reducedDims = .setDimnames(
            components$obsm, columns$obsm, rownames(spots)
        ),
        imgData = .createImageTable(components$images)
    )
    ## The constructor turns a factor into a character vector.
    if (is.factor(spots$sample_id)) spe$sample_id <- spots$sample_id
    SingleCellExperiment::colPairs(spe) <- lapply(components$obsp, .asSelfHits)
    SingleCellExperiment::rowPairs(spe) <- lapply(components$varp, .asSelfHits)
    if (length(components$raw)) {
        SingleCellExperiment::altExp(spe, "raw", withDimnames = FALSE) <-
            SummarizedExperiment::SummarizedExperiment(
                components$raw["counts"], rowData = components$raw$var
            )
    }
    spe
}

.getAxisNames <- function(axisCount) {
    c("x", "y", "z", paste0("axis", 3L + seq_len(axisCount)))[
        seq_len(axisCount)
    ]
}

.setAxisNames <- function(coords) {
    colnames(coords) <- colnames(coords) %||% .getAxisNames(ncol(coords))
    coords
}

.setDimnames <- function(matrices, columns, rows) {
    Map(function(x, name) {
        if (is.null(dim(x))) x <- as.matrix(x)
        if (length(columns[[name]]) == ncol(x)) colnames(x) <- columns[[name]]
        if (!is.data.frame(x)) rownames(x) <- rows
        x
    }, matrices, names(matrices))
}

.asSelfHits <- function(graph) {
    edges <- Matrix::mat2triplet(.asGeneralSparse(graph))
    S4Vectors::SelfHits(edges$i, edges$j, nrow(graph), x = edges$x)
}

.createImageTable <- function(rows) {
    if (!length(rows)) {
        return(NULL)
    }
    rows <- unname(rows)
    S4Vectors::DataFrame(
        sample_id = vapply(rows, `[[`, "", "sample"),
        image_id = vapply(rows, `[[`, "", "id"),
        data = I(lapply(rows, function(row) {
            raster <- grDevices::as.raster(row$pixels, max = 255L)
            SpatialExperiment::SpatialImage(raster)
        })),
        scaleFactor = vapply(rows, `[[`, 0, "scale")
    )
}
