test_that("labels equal those of Mclust()", {
    mclustBIC <- mclust::mclustBIC # Mclust() looks for it in the caller
    expected <- mclust::Mclust(iris[1:4], 3, "EEE", verbose = FALSE)
    actual <- runMclust(iris[1:4], 3)
    expect_equal(as.integer(actual), unname(expected$classification))
})

test_that("a singular embedding is fitted, or rejected with the reason", {
    x <- as.matrix(iris[1:4])
    expect_equal(runMclust(cbind(x, 1, x[, 1] - x[, 2]), 3), runMclust(x, 3))
    expect_equal(nlevels(droplevels(runMclust(cbind(x[, 3], 0), 2))), 2)
    expect_error(runMclust(cbind(x, iris$Species), 3, "VVV"), "singular")
    expect_error(runMclust(x * 0, 3), "same for every spot")
})

test_that("a SpatialExperiment gets labels, and keeps user columns", {
    spe <- SpatialExperiment::SpatialExperiment(
        colData = iris[5], reducedDims = list(X_domain = as.matrix(iris[1:4]))
    )
    spe <- runMclust(runMclust(spe, 2), 3)
    expect_equal(spe$mclust, runMclust(iris[1:4], 3))
    expect_error(runMclust(spe, 3, key_added = "Species"), "did not write")
})

test_that("EM by matrix products equals mclust's EM for every model", {
    x <- as.matrix(iris[1:4])
    z <- mclust::unmap(rep(1:3, c(40, 80, 30)))
    for (model in mclust::mclust.options("emModelNames")) {
        runReferenceEm <- getExportedValue("mclust", paste0("me", model))
        expected <- runReferenceEm(x, z)
        steps <- .createEmSteps(x, model)
        actual <- .runEm(steps, steps$maximize(z))
        expect_equal(
            actual$bic / 2, expected$loglik,
            tolerance = 1e-3, label = model
        )
    }
})

test_that("above 2,000 rows, labels equal those of Mclust()", {
    truth <- rep(1:3, c(500, 700, 900))
    x <- .runWithSeed(1, matrix(rnorm(4200), ncol = 2)) + 3 * truth + 1e6
    expected <- .runWithSeed(0, .selectMclustFit(x, 3, "EEE"))
    expect_equal(
        as.integer(runMclust(x, 3)), unname(expected$classification)
    )
})

test_that("EM by matrix products rejects a singular covariance", {
    x <- cbind(as.matrix(iris[1:4]), as.integer(iris$Species) / 7)
    for (model in c("EEE", "VVI", "VEE", "VVV")) {
        steps <- .createEmSteps(x, model)
        expect_null(.runEm(steps, steps$maximize(mclust::unmap(iris$Species))))
    }
})
