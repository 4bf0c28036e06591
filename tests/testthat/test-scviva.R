spe <- simulateTissue(500, 60, n_domains = 3, kind = "cells")
spe <- runScVIVA(spe, n_epochs = 100)
model <- S4Vectors::metadata(spe)$scviva$model

test_that("the latent space is stored, and a query shares it", {
    latent <- SingleCellExperiment::reducedDim(spe, "X_scviva")
    expect_equal(latent, embedSpots(model, spe))
    query <- spe[, spe$cell_type == spe$cell_type[1L]]
    mapped <- mapQuery(model, query, n_epochs = 2)
    expect_equal(
        embedSpots(mapped, query), latent[colnames(query), ],
        tolerance = 1e-5
    )
    expect_equal(dim(embedSpots(model, spe, n_draws = 10)), c(10, 500, 10))
})

test_that("observed niches are the twenty nearest cells' types", {
    neighbors <- FNN::get.knn(
        SpatialExperiment::spatialCoords(spe), 20
    )$nn.index
    observed <- nicheComposition(model, spe, observed = TRUE)
    type <- colnames(observed)[2L]
    expected <- rowMeans(matrix(spe$cell_type[neighbors] == type, 500))
    expect_equal(unname(observed[, type]), expected, tolerance = 1e-6)
    states <- nicheState(model, spe, observed = TRUE)
    expect_identical(states[, , 1L] != 0, observed > 0)
    fractions <- normalisedExpression(model, spe)
    expect_equal(unname(colSums(fractions)), rep(1, 500), tolerance = 1e-5)
})

test_that("fold changes are those of the counts", {
    type <- spe$cell_type[1L]
    actual <- nicheDE(model, spe, group = type)
    expect_identical(rownames(spe)[actual$gene_index], actual$gene)
    expect_identical(actual$n_group[1L], sum(spe$cell_type == type))
    counts <- SummarizedExperiment::assay(spe)[actual$gene, ]
    sums <- as.matrix(counts %*% outer(spe$cell_type == type, 1:0, `==`))
    expect_gt(cor(actual$lfc_median, log2(sums[, 1L] / sums[, 2L])), 0.8)
    lvmResult <- lvmDE(model, spe, group = type)
    expect_equal(sort(lvmResult$lfc_median), sort(actual$lfc_median))
})

test_that("a key in use is rejected before the fit", {
    SingleCellExperiment::reducedDim(spe, "X_mine") <- matrix(0, 500, 2)
    expect_error(
        runScVIVA(spe, cell_type_key = "absent", key_added = "mine"),
        "would replace 'X_mine'"
    )
    expect_error(lvmDE(model, spe, draws = 10), "no option 'draws'")
})
