spe <- simulateTissue(300, 60, n_domains = 3, kind = "cells")
coords <- SpatialExperiment::spatialCoords(spe)
side <- unname(ifelse(coords[, 1] < median(coords[, 1]), "left", "right"))
getPvalues <- function(spe, ...) {
    unname(SummarizedExperiment::rowData(findSVGs(spe, ...))$svg_pvalue)
}
expectInputError <- function(code, message) {
    expect_error(code, message, class = "stbridge_input_error")
}

test_that("subset.row equals removing the other genes", {
    expected <- c(rep(NA, 10), getPvalues(spe[11:60, ]))
    for (rows in list(60:11, -(1:10), 1:60 > 10, rownames(spe)[11:60])) {
        expect_equal(getPvalues(spe, subset.row = rows), expected)
    }
    markers <- findDomainMarkers(spe, "annotation", subset.row = 11:60)
    expect_setequal(markers$gene_index, 11:60)
    model <- fitStaR(spe, n_hidden = 8, n_latent = 2, n_epochs = 2,
        subset.row = 11:60
    )
    expect_contains(rownames(spe)[11:60], model$genes)
    for (rows in list(61, c(-1, 1), 1.5, TRUE, "absent", integer(), NA)) {
        expectInputError(findSVGs(spe, subset.row = rows), "subset.row")
    }
})

test_that("a vector of labels equals a column, and adds none", {
    labeled <- spe
    labeled$side <- side
    expected <- findDomainMarkers(labeled, "side")$pvalue
    reversed <- rev(stats::setNames(side, colnames(spe)))
    for (labels in list(side, factor(side), S4Vectors::Rle(side), reversed)) {
        expect_equal(findDomainMarkers(spe, labels)$pvalue, expected)
    }
    expected <- getPvalues(labeled, "side")
    expect_equal(getPvalues(spe, side), expected)
    expect_equal(getPvalues(spe, data.frame(side)), expected)
    expect_identical(
        SummarizedExperiment::colData(findSVGs(spe, side)),
        SummarizedExperiment::colData(spe)
    )
    expect_equal(scoreDomains(spe, replace(side, 1:5, NA), side)$n_spots, 295)
    expect_identical(pseudobulk(spe, side)$groupby, c("left", "right"))
    expectInputError(findDomainMarkers(spe, side[-1]), "each of the 300 spots")
})

test_that("later calls inherit a vector, also for reordered spots", {
    result <- findDomains(spe, 3, sample_key = side)[, 280:1]
    expect_equal(
        scoreDomains(result, "annotation"),
        scoreDomains(result, "annotation", sample_key = side[280:1])
    )
    expect_contains(scoreDomains(result, "annotation")$sample, side)
    model <- fitScVIVA(spe, side, n_epochs = 2)
    observed <- nicheComposition(model, spe, observed = TRUE)
    expect_identical(colnames(observed), c("left", "right"))
    other <- simulateTissue(300, 60, kind = "cells", random_state = 1)
    expectInputError(nicheComposition(model, other, TRUE), "cell_type_key")
})

test_that("a SingleCellExperiment with coordinates gives the same result", {
    sce <- SingleCellExperiment::SingleCellExperiment(
        SummarizedExperiment::assays(spe)
    )
    expectInputError(findSVGs(sce), "no coordinates")
    embedded <- sce
    SingleCellExperiment::reducedDim(embedded, "spatial") <- coords
    sce$x <- coords[, 1]
    sce$y <- coords[, 2]
    expected <- findDomains(spe, 3)$domain
    for (input in list(embedded, sce)) {
        actual <- suppressMessages(findDomains(input, 3))
        expect_identical(class(actual), class(sce))
        expect_identical(actual$domain, expected)
    }
})

test_that("spots outside the tissue and antibodies get NA", {
    spe$in_tissue <- seq_len(300) > 20
    actual <- suppressMessages(findDomains(spe, 3))$domain
    expect_true(all(is.na(actual[1:20])))
    expect_identical(actual[-(1:20)], findDomains(spe[, -(1:20)], 3)$domain)
    spe$in_tissue <- NULL
    expected <- c(rep(NA, 5), getPvalues(spe[-(1:5), ]))
    for (name in c("feature_types", "Type")) {
        typed <- spe
        SummarizedExperiment::rowData(typed)[[name]] <-
            rep(c("Antibody Capture", "Gene Expression"), c(5, 55))
        expect_message(actual <- getPvalues(typed), "5 features")
        expect_equal(actual, expected)
    }
})

test_that("BPPARAM changes no result", {
    expect_identical(
        findSVGs(spe, BPPARAM = BiocParallel::SnowParam(2)), findSVGs(spe)
    )
    expectInputError(findSVGs(spe, BPPARAM = 2), "BiocParallelParam")
})

test_that("loadModel reads the kind from the file", {
    path <- tempfile()
    expectInputError(loadModel(path), "no file")
    saveModel(fitVISGP(spe, rownames(spe)[1], n_steps = 1), path)
    expect_identical(loadModel(path), loadModel(path, "VISGP"))
    expectInputError(loadModel(path, "StaR"), "is a VISGP model")
    writeLines("text", path)
    expectInputError(loadModel(path), "not a whole stbridge model")
})

test_that("errors show R's values and have a bounded length", {
    expectInputError(findDomains(spe, TRUE), "not TRUE\\.")
    expectInputError(fitStaR(spe, swa = 1), "TRUE or FALSE, not 1\\.$")
    error <- expectInputError(findDomains(spe, 1:5000 + 0), "not c\\(1, 2, ")
    expect_lt(nchar(conditionMessage(error)), 800)
})
