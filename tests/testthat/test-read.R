tissue <- simulateTissue(120, 30)
tissueCounts <- SingleCellExperiment::counts(tissue)
tissueCoords <- unname(SpatialExperiment::spatialCoords(tissue))

## Runs Python `code` on `tissue` as `adata`, and saves the result.
writeH5ad <- function(code = "") {
    path <- tempfile(fileext = ".h5ad")
    variables <- reticulate::dict(adata = asAnnData(tissue), path = path)
    reticulate::import_builtins()$exec(
        paste("import numpy as np", code, "adata.write_h5ad(path)", sep = "\n"),
        variables
    )
    path
}

writeRds <- function(x) {
    path <- tempfile(fileext = ".rds")
    saveRDS(x, path)
    path
}

expectTissue <- function(spe) {
    coords <- SpatialExperiment::spatialCoords(spe)
    expect_identical(SingleCellExperiment::counts(spe), tissueCounts)
    expect_identical(unname(coords), tissueCoords)
}

test_that("an .h5ad file is read, with named coordinates", {
    spe <- readSpatial(writeH5ad())
    expectTissue(spe)
    expect_identical(SpatialExperiment::spatialCoordsNames(spe), c("x", "y"))
})

test_that("several paths are sections, and notes are messages", {
    paths <- c(a = writeH5ad(), b = writeRds(tissue[1:20, ]))
    expect_no_warning(notes <- capture_messages(spe <- readSpatial(paths)))
    expect_match(notes, "a: dropped 10 of 30 genes", all = FALSE)
    expect_identical(dim(spe), c(20L, 240L))
    expect_identical(as.character(spe$sample_id), rep(c("a", "b"), each = 120))
})

test_that("options reach the reader", {
    paths <- c(tempfile(fileext = ".csv"), tempfile(fileext = ".csv"))
    utils::write.csv(t(as.matrix(tissueCounts)), paths[1])
    coords <- data.frame(x = 1:120, y = 120:1, row.names = colnames(tissue))
    utils::write.csv(coords, paths[2])
    spe <- suppressMessages(readSpatial(paths[1], coordinates = paths[2]))
    expect_identical(SingleCellExperiment::counts(spe), tissueCounts)
    expect_equal(SpatialExperiment::spatialCoords(spe), as.matrix(coords))
})

test_that("invalid paths and options are input errors", {
    path <- writeRds(1:3)
    expectInputError <- function(call, message) {
        expect_error(call, message, class = "stbridge_input_error")
    }
    expectInputError(readSpatial(path), "rds: Expected a SpatialExperiment")
    expectInputError(readSpatial(path, bin_size = 8), "bin_size")
    expectInputError(readSpatial(path, backed = TRUE), "not available in R")
    expectInputError(readSpatial(path, size = 1), "no option 'size'")
    expectInputError(readSpatial(c(a = path, a = path)), "must be unique")
    expectInputError(readSpatial(tempfile()), "does not exist")
    expectInputError(readSpatial(tissue), "path must be")
})

test_that("is_single is no library, and the image is converted", {
    removeSamples <- "del adata.obs['sample_id']"
    flag <- "adata.uns['spatial'] = {'is_single': True}"
    image <- paste(
        "adata.uns['spatial']['lib'] = {",
        "'images': {'hires': np.zeros((2, 3, 3), np.uint8)},",
        "'scalefactors': {'tissue_hires_scalef': 0.5}}"
    )
    spe <- readSpatial(writeH5ad(paste(removeSamples, flag, sep = "\n")))
    expect_identical(unique(spe$sample_id), "sample01")
    for (sample in c("lib", tissue$sample_id[1])) {
        code <- c(if (sample == "lib") removeSamples, flag, image)
        spe <- readSpatial(writeH5ad(paste(code, collapse = "\n")))
        expect_identical(SpatialExperiment::imgData(spe)$sample_id, sample)
        expect_identical(SpatialExperiment::scaleFactors(spe), 0.5)
    }
})

test_that("counts in raw and coordinates in obs are converted", {
    normalize <- "adata.raw = adata.copy(); adata.X = adata.X.log1p()"
    expectTissue(suppressMessages(readSpatial(writeH5ad(normalize))))
    path <- writeH5ad(paste0(normalize, "; adata = adata[:, [7, 2]].copy()"))
    spe <- suppressMessages(readSpatial(path))
    expect_identical(SingleCellExperiment::counts(spe), tissueCounts[c(8, 3), ])
    raw <- SingleCellExperiment::altExp(spe, "raw")
    expect_identical(SummarizedExperiment::assay(raw), tissueCounts)
    path <- writeH5ad(
        "adata.obs[['center_x', 'center_y']] = adata.obsm.pop('spatial')"
    )
    expectTissue(suppressMessages(readSpatial(path)))
})

test_that("a SingleCellExperiment needs unambiguous coordinates", {
    sce <- SingleCellExperiment::SingleCellExperiment(
        list(counts = tissueCounts)
    )
    sce$X <- sce$center_x <- tissueCoords[, 1]
    sce$Y <- tissueCoords[, 2]
    expectTissue(suppressMessages(readSpatial(writeRds(sce))))
    sce$center_y <- 0
    expect_error(asSpatialExperiment(sce), "'X', 'Y'; 'center_x', 'center_y'")
    SingleCellExperiment::reducedDim(sce, "spatial") <- tissueCoords
    SingleCellExperiment::altExp(sce, "protein") <- sce[1:2, ]
    S4Vectors::metadata(sce)$lab <- "A"
    spe <- asSpatialExperiment(sce)
    expectTissue(spe)
    expect_identical(SingleCellExperiment::altExpNames(spe), "protein")
    expect_identical(S4Vectors::metadata(spe), list(lab = "A"))
})

test_that("a SparseArray is converted and analyzed as a sparse matrix", {
    skip_if_not_installed("SparseArray")
    expected <- SummarizedExperiment::rowData(findSVGs(tissue))
    for (className in c("SVT_SparseMatrix", "COO_SparseMatrix")) {
        counts <- methods::as(tissueCounts, className)
        DelayedArray::type(counts) <- "integer"
        spe <- tissue
        SingleCellExperiment::counts(spe) <- counts
        expectTissue(asSpatialExperiment(asAnnData(spe)))
        expect_identical(SummarizedExperiment::rowData(findSVGs(spe)), expected)
    }
})

test_that("undeclared Latin-1 text is an error that names its location", {
    text <- rawToChar(as.raw(c(0x63, 0x61, 0x66, 0xe9)))
    spe <- tissue
    for (column in list(text, factor(text), S4Vectors::Rle(text, 120))) {
        spe$note <- column
        for (run in c(findSVGs, asAnnData, \(x) readSpatial(writeRds(x)))) {
            expect_error(
                run(spe), "'caf<e9>' in the column 'note'",
                class = "stbridge_input_error"
            )
        }
    }
    spe <- tissue
    S4Vectors::metadata(spe)$lab <- list(city = text)
    expect_error(asAnnData(spe), "metadata$lab$city", fixed = TRUE)
    spe <- tissue
    rownames(spe)[1] <- text
    expect_error(findSVGs(spe), "row names")
    Encoding(text) <- "latin1"
    rownames(spe)[1] <- text
    back <- asSpatialExperiment(asAnnData(spe))
    expect_identical(rownames(back)[1], "caf\u00e9")
})

test_that("slashes in names and NA in a text matrix survive a round trip", {
    spe <- tissue
    spe[["CD4/CD8"]] <- 1:120
    S4Vectors::metadata(spe)$m <- matrix(c("a", NA), 1)
    back <- asSpatialExperiment(asAnnData(spe))
    expect_identical(back[["CD4/CD8"]], 1:120)
    expect_identical(S4Vectors::metadata(back)$m, matrix(c("a", NA), 1))
})

test_that("an .rds file is read with any compression, and twice compressed", {
    path <- tempfile(fileext = ".rds")
    for (compress in list(FALSE, "xz", "bzip2", "gzip")) {
        saveRDS(tissue, path, compress = compress)
        expectTissue(readSpatial(path))
    }
    connection <- gzfile(paste0(path, ".gz"), "wb")
    writeBin(readBin(path, "raw", file.size(path)), connection)
    close(connection)
    expectTissue(readSpatial(paste0(path, ".gz")))
    spe <- suppressMessages(readSpatial(c(a = paste0(path, ".gz"))))
    expect_identical(SingleCellExperiment::counts(spe), tissueCounts)
    expect_identical(unique(as.character(spe$sample_id)), "a")
    save(tissue, file = path)
    expect_error(readSpatial(path), "not written by saveRDS")
})

test_that("counts that start with empty spots are named counts", {
    path <- writeH5ad(paste(
        "adata = type(adata)(adata.X[[0] * 200 + [1]])",
        "adata.X.data[:adata.X.indptr[200]] = 0; adata.X.eliminate_zeros()",
        sep = "\n"
    ))
    counts <- SingleCellExperiment::counts(suppressMessages(readSpatial(path)))
    expect_identical(sum(counts), sum(tissueCounts[, 2]))
})
