test_that("a rerun keeps an edited table, and accepts a subset", {
    spe <- simulateTissue(200, 60, n_domains = 3)
    sets <- list(a = rownames(spe)[1:10], b = rownames(spe)[11:20])
    spe <- scoreGeneSets(spe, sets)
    expect_equal(ncol(scoreGeneSets(spe[, 150:1], sets)), 150L)
    SingleCellExperiment::reducedDim(spe, "gene_set_scores")[1L, 1L] <- 99
    expect_error(scoreGeneSets(spe, sets), "columns or values were edited")
})
