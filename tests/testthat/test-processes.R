skip_if_not(Sys.info()[["sysname"]] == "Linux")

## timeout(1) kills the whole process group, so no deadlocked worker remains.
runScript <- function(name) {
    output_path <- tempfile(fileext = ".rds")
    original_directory <- setwd(test_path("scripts"))
    on.exit(setwd(original_directory))
    status <- system2(
        "timeout",
        c(
            "-s KILL 600", shQuote(file.path(R.home("bin"), "Rscript")), name,
            shQuote(output_path)
        ),
        env = c(
            "OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive",
            "CUDA_VISIBLE_DEVICES=",
            paste0("R_LIBS=", shQuote(paste(.libPaths(), collapse = ":")))
        )
    )
    if (status != 0L) stop(name, " exited with status ", status, ".")
    readRDS(output_path)
}

after_fit <- runScript("fork-after-fit.R")
expected <- after_fit$parent

test_that("workers forked after fitting match the parent", {
    expect_identical(expected$sweep$error, "")
    expect_identical(after_fit$bplapply, list(expected, expected))
})

test_that("no Python thread remains that could hold the GIL during a fork", {
    expect_identical(after_fit$parent_thread_count, 1L)
})

test_that("a worker's Python discards the parent's threads", {
    expect_identical(after_fit$thread_counts, list(1L, 1L))
})

test_that("using torch first changes no result, also in a forked worker", {
    actual <- runScript("import-torch-first.R")
    expect_identical(actual$parent, expected)
    expect_identical(actual$worker, expected)
})
