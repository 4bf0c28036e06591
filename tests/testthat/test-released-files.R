test_that("a released StaR model gives its stored embedding after readRDS", {
    dataDirectory <- Sys.getenv("STBRIDGE_DATA")
    skip_if_not(nzchar(dataDirectory), "STBRIDGE_DATA is not set")
    path <- file.path(dataDirectory, "..", "released", "star.rds")
    skip_if_not(
        file.exists(path), "there is no released/star.rds beside STBRIDGE_DATA"
    )
    released <- readRDS(path)
    expect_output(print(released$model), "A fitted StaR model")
    ## The tolerance allows for float32 rounding, which differs between CPUs.
    expect_equal(
        embedSpots(released$model, released$spe), released$embedding,
        tolerance = 1e-5
    )
})
