createEdgeCaseSpe <- function() {
    counts <- Matrix::Matrix(0:11, 3, 4, sparse = TRUE)
    dimnames(counts) <- list(c("g", "g", "NA"), letters[1:4])
    spe <- SpatialExperiment::SpatialExperiment(
        assays = list(counts = counts, logcounts = log1p(as.matrix(counts))),
        colData = S4Vectors::DataFrame(
            grade = ordered(c("hi", NA, "NA", "hi"), c("lo", "NA", "hi")),
            flag = c(TRUE, NA, FALSE, TRUE), n = c(1L, NA, -3L, 4L),
            word = c("NA", NA, "\u00e9", ""), sample_id = c("q", "q", "p", "p")
        ),
        spatialCoords = cbind(x = c(1, 2, 3, 4), y = c(8, 6, 7, 5)),
        reducedDims = list(PCA = cbind(PC1 = 1:4 / 3, PC2 = 4:1 / 7)),
        metadata = list(
            a = list(b = 1:3, c = "NA"), d = data.frame(u = 1:2), e = integer()
        )
    )
    raster <- grDevices::as.raster(array(1:18 * 9L, c(2, 3, 3)), max = 255)
    SpatialExperiment::imgData(spe) <- S4Vectors::DataFrame(
        sample_id = "p", image_id = "lowres",
        data = I(list(SpatialExperiment::SpatialImage(raster))),
        scaleFactor = 0.25
    )
    SingleCellExperiment::colPair(spe, "knn") <-
        S4Vectors::SelfHits(1:2, c(3L, 1L), 4L, x = c(0.5, 2))
    spe
}

test_that("a round trip loses nothing", {
    spe <- createEdgeCaseSpe()
    expect_no_warning(back <- asSpatialExperiment(asAnnData(spe)))
    for (accessor in list(
        dimnames, SummarizedExperiment::colData, S4Vectors::metadata,
        SingleCellExperiment::counts, SingleCellExperiment::logcounts,
        SingleCellExperiment::reducedDims, SingleCellExperiment::colPairs,
        SpatialExperiment::imgRaster, SpatialExperiment::scaleFactors,
        function(x) as.list(as.data.frame(SpatialExperiment::spatialCoords(x)))
    )) {
        expect_identical(accessor(back), accessor(spe))
    }
    expect_identical(spe, createEdgeCaseSpe())
})

test_that("Python sees missing values as missing", {
    isMissing <- reticulate::py_eval(
        "lambda a, name: a.obs[name].isna().tolist()"
    )
    adata <- asAnnData(createEdgeCaseSpe())
    for (name in c("grade", "flag", "n", "word")) {
        expect_identical(isMissing(adata, name), c(FALSE, TRUE, FALSE, FALSE))
    }
})

test_that("absent names, another main assay and sample levels are restored", {
    spe <- createEdgeCaseSpe()
    dimnames(spe) <- NULL
    spe$sample_id <- factor(spe$sample_id, c("q", "p"))
    back <- asSpatialExperiment(asAnnData(spe, assay.type = "logcounts"))
    expect_null(rownames(back))
    expect_null(colnames(back))
    expect_identical(back$sample_id, spe$sample_id)
    expect_identical(
        SingleCellExperiment::logcounts(back),
        SingleCellExperiment::logcounts(spe)
    )
})

test_that("a sparse DelayedArray stays sparse", {
    skip_if_not_installed("DelayedArray")
    spe <- createEdgeCaseSpe()
    counts <- SingleCellExperiment::counts(spe)
    SingleCellExperiment::counts(spe) <- DelayedArray::DelayedArray(counts)
    back <- asSpatialExperiment(asAnnData(spe))
    expect_identical(SingleCellExperiment::counts(back), counts)
})

test_that("omitted content is reported, and invalid input is rejected", {
    spe <- createEdgeCaseSpe()
    protein <- list(SingleCellExperiment::counts(spe))
    SingleCellExperiment::altExp(spe, "protein") <-
        SummarizedExperiment::SummarizedExperiment(protein)
    expect_warning(asAnnData(spe), "alternative experiment 'protein'")
    expect_error(asAnnData(spe, "none"), class = "stbridge_input_error")
    expect_error(asSpatialExperiment(1), "Expected an AnnData")
})

test_that("a result can be rerun on either side", {
    spe <- findDomains(simulateTissue(200, 40), n_domains = 3)
    adata <- asAnnData(spe)
    .getPythonModule("api.domains")$find_domains(adata, 3L)
    back <- asSpatialExperiment(adata)
    expect_identical(back$domain, spe$domain)
    expect_identical(findDomains(back, n_domains = 3)$domain, spe$domain)
})
