expectNearlyEqual <- function(actual, expected) {
    expect_equal(unname(actual), unname(expected), tolerance = 1e-12)
}

test_that("values computed with the authors' package match", {
    cases <- jsonlite::fromJSON(test_path("spari-cases.json"))
    cases$custom_weights$f_func_input <- function(t) 0.7 / (1 + t)
    cases$custom_weights$h_func_input <- function(t) 0.7 * t / (1 + t)
    for (case in cases) {
        arguments <- case[intersect(names(case), names(formals(spARI)))]
        expectNearlyEqual(do.call(spARI, arguments), c(case$spRI, case$spARI))
    }
    case <- cases$sparse_distances
    stored <- Matrix::Matrix(case$dist_mat, sparse = TRUE)
    general <- methods::as(stored, "generalMatrix")
    for (distances in list(
        stored, general, methods::as(general, "TsparseMatrix"),
        Matrix::triu(general), as.dist(case$dist_mat)
    )) {
        actual <- spARI(case$r_labels, case$c_labels, dist_mat = distances)
        expectNearlyEqual(actual, c(case$spRI, case$spARI))
    }
})

test_that("the authors' example matches", {
    file <- file.path(
        Sys.getenv("STBRIDGE_DATA"), "..", "expected", "spari_example.csv"
    )
    skip_if_not(file.exists(file), "STBRIDGE_DATA is not set")
    x <- read.csv(file)
    expectNearlyEqual(
        spARI(x$true, x$c1, x[1:2]), c(0.926006431411347, 0.671608885103166)
    )
    expectNearlyEqual(
        spARI(x$true, x$c2, x[1:2]), c(0.917019969048449, 0.631726035139055)
    )
})

test_that("the published sparse example of 100,000 points matches", {
    skip_if_not_installed("FNN")
    set.seed(123)
    n <- 1e5
    neighbors <- FNN::get.knn(matrix(runif(n * 2), n, 2), k = 5)
    distances <- Matrix::sparseMatrix(
        rep(seq_len(n), 5), c(neighbors$nn.index),
        x = c(neighbors$nn.dist), dims = c(n, n)
    )
    set.seed(123)
    classes <- clusters <- sample(1:15, n, replace = TRUE)
    clusters[sample(which(classes == 1), 5000)] <- 2
    clusters[sample(which(classes == 3), 5000)] <- 4
    actual <- spARI(classes, clusters, dist_mat = distances)
    expect_equal(round(unname(actual), 7), c(0.9834065, 0.8752946))
})

test_that("the linear sum equals all pairs, with any axes and repeats", {
    for (seed in 1:12) {
        x <- simulateSpots(150, 1 + seed %% 3, seed)
        if (seed > 6) x$coords <- round(x$coords / 200)
        expected <- computeReferenceSpari(
            x$classes, x$clusters, computeUnitDistances(x$coords)
        )
        expectNearlyEqual(spARI(x$classes, x$clusters, x$coords), expected)
    }
})

test_that("blocks and chunks lose no pair", {
    x <- simulateSpots(4500)
    x$classes <- x$clusters <- rep(1, 4500)
    x$classes[1:100] <- x$clusters[50:200] <- 2
    expectNearlyEqual(
        spARI(x$classes, x$clusters, x$coords),
        spARI(
            x$classes, x$clusters, x$coords,
            f_func_input = function(t) 0.8 * exp(-t^2)
        )
    )
})

test_that("samples are scaled separately, and share no recorded pair", {
    x <- simulateSpots(120)
    samples <- rep(c("a", "b"), 60)
    x$coords[samples == "b", ] <- 5 * x$coords[samples == "b", ]
    t <- matrix(0, 120, 120)
    for (spots in split(1:120, samples)) {
        t[spots, spots] <- computeUnitDistances(x$coords[spots, ])
    }
    spe <- SpatialExperiment::SpatialExperiment(
        colData = data.frame(
            cell_type = x$classes, cluster = x$clusters, sample_id = samples
        ),
        spatialCoords = x$coords
    )
    expectNearlyEqual(
        spARI(spe = spe), computeReferenceSpari(x$classes, x$clusters, t)
    )
    constant <- function(t) 0.5
    expectNearlyEqual(
        spARI("cluster", "cell_type", spe = spe, f_func_input = constant),
        computeReferenceSpari(x$clusters, x$classes, t, f = constant)
    )
    expect_error(spARI("layer", spe = spe), "no column 'layer'")
})

test_that("missing labels and flat axes are left out", {
    x <- simulateSpots(60)
    expected <- spARI(x$classes[-1:-2], x$clusters[-1:-2], x$coords[-1:-2, ])
    x$classes[1] <- x$clusters[2] <- NA
    x$coords[1, ] <- c(1e6, NA)
    expect_message(
        actual <- spARI(factor(x$classes), x$clusters, cbind(x$coords, 7)),
        "lack of a label: 2"
    )
    expectNearlyEqual(actual, expected)
})

test_that("identical partitions score 1", {
    x <- simulateSpots(30)
    for (labels in list(x$classes, rep("a", 30), 1:30)) {
        expectNearlyEqual(spARI(labels, labels, x$coords), c(1, 1))
    }
})

test_that("errors name the invalid argument", {
    x <- simulateSpots(30)
    computeScore <- function(...) spARI(x$classes, x$clusters, ...)
    t <- computeUnitDistances(x$coords)
    expect_error(computeScore(), "Give coords")
    expect_error(computeScore(x$coords[-1, ]), "30 rows")
    expect_error(computeScore(replace(x$coords, 4, Inf)), "spots '4'")
    expect_error(computeScore(x$coords, alpha_val = 1), "alpha_val")
    expect_error(computeScore(x$coords, f_func_input = max), "vectorised")
    expect_error(
        computeScore(x$coords, h_func_input = function(t) t / 0), "finite"
    )
    expect_error(computeScore(dist_mat = -t), "non-negative")
    expect_error(computeScore(dist_mat = replace(t, 2, 9)), "symmetric")
    expect_error(spARI(1:3, 1:4, x$coords), "4 labels")
    many <- rep(1:2, 50001)
    expect_error(spARI(many, many, many, f_func_input = exp), "limited to")
})

test_that("perm_test counts replicates, alike serially and in parallel", {
    x <- simulateSpots(80)
    runTest <- function(clusters, ...) {
        perm_test(x$classes, clusters, x$coords, replicate_times = 39, ...)
    }
    expect_equal(runTest(x$clusters, use_parallel = FALSE)[["p-value"]], 1 / 40)
    unrelated <- rep(1:4, 20)
    serial <- runTest(unrelated, use_parallel = FALSE)
    expect_gt(serial[["p-value"]], 0.05)
    workers <- BiocParallel::MulticoreParam(2)
    rngState <- .Random.seed
    expect_identical(runTest(unrelated, BPPARAM = workers), serial)
    expect_identical(.Random.seed, rngState)
})

test_that("perm_test is calibrated on unrelated labels", {
    pvalues <- vapply(1:60, function(seed) {
        x <- simulateSpots(30, seed = seed)
        perm_test(
            sample(x$classes), sample(x$clusters), x$coords,
            use_parallel = FALSE, replicate_times = 19, random_seed = seed
        )[["p-value"]]
    }, 0)
    expect_lt(abs(mean(pvalues) - 0.525), 0.1)
})

test_that("labels may be run-length encoded, and a level of NA is missing", {
    xy <- cbind(1:8, c(3, 1, 4, 1, 5, 9, 2, 6))
    classes <- c(NA, 1, 1, 1, 2, 2, 2, 3)
    clusters <- c(1, 1, 1, 2, 2, 2, 3, 3)
    expect_message(
        actual <- spARI(addNA(classes), S4Vectors::Rle(clusters), xy),
        "lack of a label: 1"
    )
    expectNearlyEqual(actual, spARI(classes[-1], clusters[-1], xy[-1, ]))
})
