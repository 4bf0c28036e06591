## Converts a Seurat object. Its slots are read as attributes, because method
## dispatch would need Seurat, which defines the classes of Visium images.

.isSeurat <- function(x) isS4(x) && class(x)[1L] == "Seurat"

.getSlot <- function(x, name) attr(x, name, exact = TRUE)

.convertSeurat <- function(seurat) {
    assayName <- .selectSeuratAssay(seurat)
    content <- .getSeuratAssayContent(.getSlot(seurat, "assays")[[assayName]])
    spots <- .getSlot(seurat, "meta.data")
    cells <- intersect(rownames(spots), colnames(content$assays[[1L]]))
    images <- .getSlot(seurat, "images")
    positions <- .getSeuratPositions(images, cells)
    if (!is.null(positions)) cells <- rownames(positions)
    sce <- .createSceFromSeurat(seurat, assayName, content, cells)
    .reportOmittedSeuratContent(seurat, assayName)
    if (is.null(positions)) {
        return(.convertSce(sce))
    }
    if (!is.null(sce[["sample_id"]])) {
        name <- utils::tail(make.unique(c(names(spots), "sample_id"), "_"), 1L)
        sce[[name]] <- sce[["sample_id"]]
        .emitNote("The column 'sample_id' is kept as '", name, "'.")
    }
    sce[["sample_id"]] <- positions$image
    spe <- .convertSce(sce, as.matrix(positions[c("x", "y")]))
    .addSeuratImages(spe, images)
}

## The assay with counts, as a SingleCellExperiment without coordinates.
.convertSeuratCells <- function(seurat) {
    assayName <- .selectSeuratAssay(seurat)
    content <- .getSeuratAssayContent(.getSlot(seurat, "assays")[[assayName]])
    cells <- intersect(
        rownames(.getSlot(seurat, "meta.data")), colnames(content$assays[[1L]])
    )
    .createSceFromSeurat(seurat, assayName, content, cells)
}

.createSceFromSeurat <- function(seurat, assayName, content, cells) {
    spots <- .getSlot(seurat, "meta.data")
    identities <- .getSlot(seurat, "active.ident")
    spots[["ident"]] <- spots[["ident"]] %||%
        unname(identities[rownames(spots)])
    if (length(cells) < nrow(spots)) {
        .emitNote(
            nrow(spots) - length(cells), " of ", nrow(spots), " cells were ",
            "left out: they have no position, or are not in the assay '",
            assayName, "'."
        )
    }
    SingleCellExperiment::SingleCellExperiment(
        lapply(content$assays, .alignMatrix, rownames(content$genes), cells),
        rowData = content$genes, colData = spots[cells, , drop = FALSE],
        reducedDims = .getSeuratEmbeddings(seurat, cells),
        metadata = as.list(.getSlot(seurat, "misc"))
    )
}

## The active assay, unless it is derived from another, as "SCT" and
## "integrated" are: then the assay of the images, else the first with counts.
.selectSeuratAssay <- function(seurat) {
    assays <- .getSlot(seurat, "assays")
    active <- .getSlot(seurat, "active.assay")
    hasCounts <- vapply(assays, function(assay) {
        layerNames <- names(.getSeuratLayers(assay))
        class(assay)[1L] != "SCTAssay" && any(startsWith(layerNames, "counts"))
    }, NA)
    imageAssays <- lapply(.getSlot(seurat, "images"), .getSlot, "assay")
    candidates <- c(active, unlist(imageAssays), names(assays))
    selected <- c(intersect(candidates, names(assays)[hasCounts]), active)[1L]
    if (selected != active) {
        .emitNote(
            "The assay '", selected, "' was converted, as the active assay '",
            active, "' has no raw counts."
        )
    }
    selected
}

## The non-empty layers of an Assay or Assay5, with their dimnames.
.getSeuratLayers <- function(assay) {
    layers <- .getSlot(assay, "layers")
    if (is.null(layers)) {
        slots <- stats::setNames(nm = c("counts", "data", "scale.data"))
        layers <- lapply(slots, .getSlot, x = assay)
        if (identical(layers$counts, layers$data)) layers$data <- NULL
        return(Filter(function(layer) all(dim(layer) > 0L), layers))
    }
    genes <- .getSeuratMembership(assay, "features")
    cells <- .getSeuratMembership(assay, "cells")
    Map(function(layer, name) {
        dimnames(layer) <- list(
            rownames(genes)[genes[, name]], rownames(cells)[cells[, name]]
        )
        layer
    }, layers, names(layers))
}

## A logical matrix of the features or cells of an Assay5, by its layers.
.getSeuratMembership <- function(assay, slot) {
    membership <- asS4(.getSlot(assay, slot), FALSE, complete = FALSE)
    attributes(membership) <- attributes(membership)[c("dim", "dimnames")]
    membership
}

## Split layers, such as "counts.1" and "counts.2", are joined. Other layers
## that lack genes or cells of the first, as "scale.data" does, are left out.
.getSeuratAssayContent <- function(assay) {
    layers <- .getSeuratLayers(assay)
    if (!length(layers)) .stopInputError("The Seurat assay has no layers.")
    kinds <- sub("^(counts|data|scale\\.data)\\..*", "\\1", names(layers))
    kinds <- factor(kinds, union(intersect(c("counts", "data"), kinds), kinds))
    assays <- lapply(split(layers, kinds), .joinSeuratLayers)
    isComplete <- vapply(assays, function(x) {
        all(unlist(Map(`%in%`, dimnames(assays[[1L]]), dimnames(x))))
    }, NA)
    for (name in names(assays)[!isComplete]) {
        .emitNote("The layer '", name, "' lacks genes or cells; left out.")
    }
    names(assays)[names(assays) == "data"] <- "logcounts"
    genes <- .getSlot(assay, "meta.features")
    if (is.null(genes)) {
        geneNames <- rownames(.getSeuratMembership(assay, "features"))
        genes <- list2DF(.getSlot(assay, "meta.data"), length(geneNames))
        rownames(genes) <- geneNames
    }
    isStored <- rownames(genes) %in% rownames(assays[[1L]])
    list(assays = assays[isComplete], genes = genes[isStored, , drop = FALSE])
}

## A gene that a layer lacks is zero in its cells, as in Seurat's JoinLayers().
## Of layers that share cells, the first is used.
.joinSeuratLayers <- function(layers) {
    cells <- lapply(layers, colnames)
    layerNames <- rep(names(layers), lengths(cells))
    for (name in unique(layerNames[duplicated(unlist(cells, FALSE, FALSE))])) {
        .emitNote("The layer '", name, "' repeats cells; left out.")
        layers[[name]] <- NULL
    }
    if (length(layers) == 1L) {
        return(layers[[1L]])
    }
    genes <- Reduce(union, lapply(layers, rownames))
    padded <- Map(function(layer, name) {
        missingGenes <- setdiff(genes, rownames(layer))
        if (length(missingGenes)) {
            .emitNote(
                "The layer '", name, "' lacks ", length(missingGenes), " of ",
                length(genes), " genes, which are zero in its cells."
            )
        }
        zeros <- Matrix::sparseMatrix(
            integer(), integer(),
            x = numeric(), dims = c(length(missingGenes), ncol(layer)),
            dimnames = list(missingGenes, colnames(layer))
        )
        .alignMatrix(rbind(.asGeneralSparse(layer), zeros), genes)
    }, layers, names(layers))
    do.call(cbind, unname(padded))
}

.alignMatrix <- function(x, rows, columns = colnames(x)) {
    isAligned <- identical(unname(dimnames(x)), list(rows, columns))
    if (isAligned) x else x[rows, columns, drop = FALSE]
}

## A cell that a reduction lacks gets NA.
.getSeuratEmbeddings <- function(seurat, cells) {
    lapply(.getSlot(seurat, "reductions"), function(reduction) {
        embedding <- .getSlot(reduction, "cell.embeddings")
        rows <- match(cells, rownames(embedding))
        `rownames<-`(embedding[rows, , drop = FALSE], cells)
    })
}

.reportOmittedSeuratContent <- function(seurat, assayName) {
    otherAssays <- setdiff(names(.getSlot(seurat, "assays")), assayName)
    hasMolecules <- vapply(.getSlot(seurat, "images"), function(image) {
        length(.getSlot(image, "molecules")) > 0L
    }, NA)
    omitted <- c(
        sprintf("the assay '%s'", otherAssays),
        sprintf("the graph '%s'", names(.getSlot(seurat, "graphs"))),
        sprintf("the neighbors '%s'", names(.getSlot(seurat, "neighbors"))),
        sprintf("the molecules of '%s'", names(hasMolecules)[hasMolecules])
    )
    if (length(omitted)) .emitNote("Left out: ", toString(omitted), ".")
}
