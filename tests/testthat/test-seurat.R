skip_if_not_installed("SeuratObject")

seuratCounts <- Matrix::Matrix(
    as.numeric(0:23 %% 7), 4, 6,
    sparse = TRUE, dimnames = list(paste0("g", 1:4), paste0("c", 1:6))
)
seuratCoords <- cbind(x = 1:6 * 10, y = 6:1 + 0.5)
rownames(seuratCoords) <- colnames(seuratCounts)

createFov <- function(cells, coords = seuratCoords, key = "fov_") {
    centroids <- SeuratObject::CreateCentroids(as.data.frame(coords[cells, ]))
    SeuratObject::CreateFOV(centroids, assay = "RNA", key = key)
}

createSeurat <- function(createAssay = SeuratObject::CreateAssay5Object) {
    seurat <- SeuratObject::CreateSeuratObject(createAssay(seuratCounts))
    seurat$batch <- rep(c("a", "b"), 3)
    suppressWarnings(seurat[["fov"]] <- createFov(6:1)) # unordered cells
    seurat
}

test_that("an Assay and an Assay5 keep counts, columns and coordinates", {
    for (createAssay in c(
        SeuratObject::CreateAssayObject, SeuratObject::CreateAssay5Object
    )) {
        seurat <- createSeurat(createAssay)
        SeuratObject::LayerData(seurat, "data") <- log1p(seuratCounts)
        SeuratObject::LayerData(seurat, "scale.data") <-
            as.matrix(seuratCounts[1:2, ])
        seurat[["RNA"]][["symbol"]] <-
            stats::setNames(LETTERS[1:4], rownames(seuratCounts))
        embedding <- cbind(PC_1 = seuratCoords[, 1], PC_2 = 0)
        seurat[["pca"]] <-
            SeuratObject::CreateDimReducObject(embedding, assay = "RNA")
        expect_message(spe <- asSpatialExperiment(seurat), "'scale.data' lacks")
        expect_identical(SingleCellExperiment::counts(spe), seuratCounts)
        expect_equal(SingleCellExperiment::logcounts(spe), log1p(seuratCounts))
        expect_identical(SpatialExperiment::spatialCoords(spe), seuratCoords)
        expect_identical(SingleCellExperiment::reducedDim(spe), embedding)
        expect_identical(spe$batch, rep(c("a", "b"), 3))
        expect_identical(
            SummarizedExperiment::rowData(spe)$symbol, LETTERS[1:4]
        )
    }
})

test_that("split layers are joined in the order of the cells", {
    seurat <- createSeurat()
    seurat[["RNA"]] <- split(seurat[["RNA"]], seurat$batch)
    expect_identical(SeuratObject::Layers(seurat), c("counts.a", "counts.b"))
    spe <- asSpatialExperiment(seurat)
    expect_identical(SingleCellExperiment::counts(spe), seuratCounts)
})

test_that("merged objects are sections, and absent genes are zero", {
    first <- SeuratObject::CreateSeuratObject(seuratCounts[2:4, 1:3])
    second <- SeuratObject::CreateSeuratObject(seuratCounts[4:1, 4:6])
    first[["left"]] <- createFov(1:3, key = "left_")
    second[["right"]] <- createFov(4:6, key = "right_")
    expect_message(
        spe <- asSpatialExperiment(merge(first, second)), "lacks 1 of 4 genes"
    )
    expected <- as.matrix(seuratCounts)
    expected[1, 1:3] <- 0
    counts <- as.matrix(SingleCellExperiment::counts(spe))
    expect_identical(counts[rownames(expected), ], expected)
    expect_identical(spe$sample_id, rep(c("left", "right"), each = 3))
})

test_that("a crop is no section, and cells without a position are counted", {
    seurat <- SeuratObject::CreateSeuratObject(seuratCounts)
    seurat[["crop"]] <- createFov(1:2, key = "crop_")
    seurat[["fov"]] <- createFov(1:5)
    notes <- capture_messages(spe <- asSpatialExperiment(seurat))
    expect_match(toString(notes), "'crop' was left out.*1 of 6 cells")
    expect_identical(spe$sample_id, rep("fov", 5))
})

test_that("a segmentation gives the centers of its polygons", {
    vertices <- data.frame(
        x = rep(seuratCoords[, 1], each = 4) + c(-1, 1, 1, -1),
        y = rep(seuratCoords[, 2], each = 4) + c(-1, -1, 1, 1),
        cell = rep(rownames(seuratCoords), each = 4)
    )
    for (compact in c(FALSE, TRUE)) {
        seurat <- SeuratObject::CreateSeuratObject(seuratCounts)
        seurat[["fov"]] <- SeuratObject::CreateFOV(
            SeuratObject::CreateSegmentation(vertices, compact = compact),
            assay = "RNA"
        )
        coords <- SpatialExperiment::spatialCoords(asSpatialExperiment(seurat))
        expect_equal(coords, seuratCoords)
    }
})

test_that("every Visium layout has the pixel column as x", {
    ## Seurat, not SeuratObject, defines these classes, so slots are set here.
    pixels <- array(1:18 * 9, c(2, 3, 3))
    createVisium <- function(image, className, ...) {
        attributes(image)[c("image", "scale.factors", ...names())] <- list(
            pixels / 255, list(hires = 0.2, lowres = 0.03), ...
        )
        attr(image, "class") <- structure(className, package = "Seurat")
        image
    }
    transposed <- `colnames<-`(seuratCoords[, 2:1], c("x", "y"))
    seurat <- createSeurat()
    for (image in list(
        createVisium(createFov(1:6, transposed), "VisiumV1",
            coordinates = data.frame(
                imagerow = seuratCoords[, 2], imagecol = seuratCoords[, 1]
            )
        ),
        createVisium(createFov(1:6, transposed), "VisiumV2"),
        createVisium(
            createFov(1:6), "VisiumV2", coords_x_orientation = "horizontal"
        )
    )) {
        attr(seurat, "images") <- list(slice = image)
        spe <- asSpatialExperiment(seurat)
        expect_identical(SpatialExperiment::spatialCoords(spe), seuratCoords)
        expect_identical(SpatialExperiment::scaleFactors(spe), 0.03)
        expect_identical(
            SpatialExperiment::imgRaster(spe),
            grDevices::as.raster(pixels, max = 255)
        )
    }
})

test_that("an active assay without counts is not converted", {
    seurat <- createSeurat()
    assay <- SeuratObject::CreateAssayObject(data = log1p(seuratCounts))
    suppressWarnings(seurat[["integrated"]] <- assay) # no counts
    SeuratObject::DefaultAssay(seurat) <- "integrated"
    notes <- capture_messages(spe <- asSpatialExperiment(seurat))
    expect_match(notes[1], "'RNA' was converted")
    expect_identical(SingleCellExperiment::counts(spe), seuratCounts)
})

test_that("without images, the coordinates come from columns", {
    seurat <- SeuratObject::CreateSeuratObject(seuratCounts)
    expect_error(asSpatialExperiment(seurat), "has no coordinates")
    seurat[[c("x", "y")]] <- as.data.frame(seuratCoords)
    path <- tempfile(fileext = ".rds")
    saveRDS(seurat, path)
    expect_message(spe <- readSpatial(path), "columns 'x', 'y'")
    expect_identical(SpatialExperiment::spatialCoords(spe), seuratCoords)
})
