## Genes `a` and `b` follow one wave, and `c` its opposite.
grid <- as.matrix(expand.grid(x = 1:20, y = 1:20))
wave <- sin(grid[, "x"] / 2) * cos(grid[, "y"] / 3) + sin(grid[, "y"]) / 2
means <- 5 * exp(rbind(wave, wave, -wave, matrix(0, 20, 400)))
set.seed(1)
counts <- matrix(stats::rpois(length(means), means), 23)
dimnames(counts) <- list(letters[1:23], paste0("s", 1:400))
spe <- SpatialExperiment::SpatialExperiment(
    assays = list(counts = counts), spatialCoords = grid
)
pairs <- data.frame(ligand = "a", receptor = factor(c("c", "a", "b", "zz")))

test_that("a shared pattern is called, from a data frame or a file", {
    actual <- findInteractions(spe, pairs)
    expect_equal(actual$receptor, c("b", "c", "a"))
    expect_equal(actual$qvalue < 0.05, c(TRUE, FALSE, NA))
    expect_equal(actual$specificity_pvalue, c(0.5, 1, NA))
    expect_equal(
        attr(actual, "stbridge")[c("n_listed", "n_missing", "missing_names")],
        list(n_listed = 4L, n_missing = 1L, missing_names = "zz")
    )
    path <- tempfile(fileext = ".csv")
    utils::write.csv2(pairs, path)
    expect_equal(findInteractions(spe, path), actual)
    expect_equal(findInteractions(spe, S4Vectors::DataFrame(pairs)), actual)
    expect_equal(findInteractions(spe, pairs[3, ])$pvalue, actual$pvalue[1])
})

test_that("a missing name is rejected", {
    expect_error(findInteractions(spe, NULL), class = "stbridge_input_error")
    expect_error(findInteractions(NULL, pairs), "Expected a SpatialExperiment")
    pairs$receptor[2] <- NA
    expect_error(
        findInteractions(spe, pairs), "Row 2 .* no receptor",
        class = "stbridge_input_error"
    )
})

test_that("the map follows the wave", {
    map <- interactionMap(spe, "a", "b")
    expect_equal(rownames(map), colnames(spe))
    expect_equal(map[, "meeting"], sqrt(map[, "ligand"] * map[, "receptor"]))
    expect_gt(cor(map[, "meeting"], exp(wave)), 0.9)
})
